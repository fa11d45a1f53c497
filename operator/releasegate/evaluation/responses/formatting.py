"""Formatting of numbers and names for the gates' messages and `measured`."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil

from releasegate.api.gate import Measurement
from releasegate.json_types import Json
from releasegate.stats.groups import MIN_GROUPS, Grouping

_MAX_NAME_BYTES = 80


def format_number(value: Fraction | float, against: float | None = None) -> str:
    """Use four significant digits, or more if `value` would otherwise round to the threshold `against`."""
    for digits in range(4, 17):
        text = f"{float(value):.{digits}g}"
        if "e+" not in text and (float(text) != against or float(value) == against):
            return text
    return repr(float(value))


def get_figure_name(uses_mean: bool) -> str:
    return "mean score" if uses_mean else "pass rate"


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def to_json_number(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else round(float(value), 4)


def truncate_name(name: str) -> str:
    """Replace unprintable characters and limit the UTF-8 length, to bound the size of a receipt."""
    encoded = "".join(char if char.isprintable() else " " for char in name[: _MAX_NAME_BYTES + 1]).encode()
    if len(encoded) <= _MAX_NAME_BYTES:
        return encoded.decode()
    return encoded[: _MAX_NAME_BYTES - 3].decode(errors="ignore") + "…"


def format_names(names: Sequence[str], limit: int = 3, separator: str = ", ") -> str:
    suffix = [f"and {len(names) - limit:,} more"] if len(names) > limit else []
    return separator.join([*names[:limit], *suffix])


def report_too_few_examples(example_count: int, required: int, /, **measured: object) -> Measurement:
    return Measurement.build_inconclusive(
        "too_few_examples",
        f"{format_count(example_count, 'example')} of the {required:,} needed; "
        f"add {required - example_count:,}",
        **measured,
        requiredExamples=required,
    )


def format_required_examples(
    required: int, example_count: int, grouping: Grouping | None, condition: str = ""
) -> str:
    suffix = ", in new groups" if grouping else ""
    return f"about {required:,} examples are required{condition}; add {required - example_count:,}{suffix}"


def describe_grouping(grouping: Grouping | None) -> Json:
    return {"groups": grouping.group_count, "designEffect": grouping.design_effect} if grouping else {}


def report_too_few_groups(grouping: Grouping, example_count: int, /, **measured: object) -> Measurement:
    group_count = grouping.group_count
    required = ceil(example_count * MIN_GROUPS / group_count)
    return Measurement.build_inconclusive(
        "too_few_groups",
        f"results.group has {format_count(group_count, 'group')} of the {MIN_GROUPS} needed; "
        f"add {MIN_GROUPS - group_count} (about {format_count(required - example_count, 'example')})",
        **measured,
        requiredExamples=required,
    )
