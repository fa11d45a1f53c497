"""Pure functions that build PromQL, and that find the selectors in a user's query."""

import re
from decimal import Decimal

from releasegate.api.checks import Counter, CounterWithoutProbes
from releasegate.controller.rollout.prometheus import HISTORY_SECONDS, format_matcher

_PATH_LABELS = ("path", "handler", "route", "http_route", "uri", "endpoint", "exported_endpoint")
"""A ServiceMonitor sets `endpoint` to a port name, and renames the server's own to `exported_endpoint`."""
_PROBE_PATHS = (
    "(/v[0-9]+|/api|/actuator|/-)?/(health([yz]|[-_]?check)?|(health/)?(readyz?|readiness|livez?|liveness)"
    "|ping|metrics|prometheus)/?"
)
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?([eE][-+]?[0-9]{1,2})?")
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`)"""
_MATCHERS = rf"""\{{(?:{_STRING}|[^{{}}"'`])*+\}}"""
_TOKEN = re.compile(
    rf"""{_STRING} | \[[^\]]*+\] | [0-9.][\w.]*+
    | (?i:by|without|on|ignoring|group_left|group_right) \s*+ \( [^)]*+ \)
    | (?i:and|or|unless|atan2|bool|offset|inf|nan|group_left|group_right) (?![\w:])
    | [a-zA-Z_][\w:]*+ (?= \s*+ (?: \( | (?i:by|without) \b ) )
    | (?P<selector> [a-zA-Z_:][\w:]*+ (?: \s*+ {_MATCHERS} )? | {_MATCHERS} )
      (?P<modifier> \s*+ (?: \[[^\]]*+\] \s*+ )? (?: @ | (?i:offset) \b ) )?""",
    re.VERBOSE,
)


def build_selector(counter: Counter, pod_matchers: str) -> str:
    labels = [
        format_matcher(name, "=~", _build_bucket_pattern(pattern) if name == "le" else pattern)
        for name, pattern in counter.labels.items()
    ]
    if isinstance(counter, CounterWithoutProbes):  # a series without the label satisfies its matcher
        labels += [
            format_matcher(name, "!~", _PROBE_PATHS) for name in _PATH_LABELS if name not in counter.labels
        ]
    # The name is quoted too, because an unquoted `nan` or `sum` would be parsed as PromQL.
    return "{" + ",".join([format_matcher("__name__", "=", counter.metric), pod_matchers, *labels]) + "}"


def find_selectors(promql: str) -> list[str]:
    """Return the selectors of a valid query that read current samples: those without `offset` or `@`."""
    uncommented = re.sub(rf"({_STRING})|#.*", lambda match: match[1] or "", promql)
    matches = (match for match in _TOKEN.finditer(uncommented) if match["selector"] and not match["modifier"])
    return list(dict.fromkeys(match["selector"] for match in matches))


def build_staleness_query(promql: str, now: float, max_age: int) -> str | None:
    """Return a query with a result if `promql` reads a sample that is older than `max_age` seconds.

    Prometheus repeats a series' last sample for five minutes, and timestamp() returns the time of that
    sample only for a plain selector. A selector whose series have all ended counts as time 0.
    """
    terms = []
    for selector in find_selectors(promql):
        ended = f"0 * count(last_over_time({selector}[{HISTORY_SECONDS}s]))"
        if re.search(r"__name__\s*(=~|!)", selector):  # timestamp() drops the names, so series could collide
            terms.append(f"({ended} unless count(last_over_time({selector}[{max_age}s])))")
        else:
            terms.append(f"(min(timestamp({selector})) or {ended}) < {now - max_age:.3f}")
    return " or ".join(terms) or None


def _build_bucket_pattern(pattern: str) -> str:
    """Match every spelling of a number. Prometheus 3 stores the bounds 1 and 1000000 as 1.0 and 1e+06."""
    if not _NUMBER.fullmatch(pattern):
        return pattern
    number = Decimal(pattern).normalize()
    plain = f"{number:f}"
    mantissa, _, exponent = f"{number:e}".partition("e")
    trailing_zeros = "0*" if "." in plain else r"(\.0+)?"
    spellings = [
        re.escape(pattern),
        re.escape(plain) + trailing_zeros,
        re.escape(f"{mantissa}e{int(exponent):+03}"),
    ]
    return "|".join(spellings)
