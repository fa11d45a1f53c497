"""GitHub-flavoured Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator, Sequence

from releasegate.api.gate import GateResult
from releasegate.json_types import Json
from releasegate.release.verdict import is_blocking
from releasegate.report import charts, tables
from releasegate.report.benchmarks import GateGroup, build_summary_cells, group_gates
from releasegate.report.formatting import format_value, sanitize_text
from releasegate.report.slices import build_slice_table
from releasegate.report.view_model import ReportData, Style, get_style

MAX_ROWS = 20
MAX_TEXT_LENGTH = 600
"""With MAX_ROWS, this keeps a report within the 65,536 characters of a GitHub comment."""
_MAX_LENGTH = 64_000
"""The details of benchmarks are omitted past this length."""

_ICONS: dict[Style, str] = {"success": "✅ ", "failure": "❌ ", "warning": "⚠️ ", "neutral": ""}
# Markdown syntax, and text that Git hosts turn into a mention, link, emoji or formula even when escaped.
_MARKUP = re.compile(
    r"[\\`*\[\]<>&@#$~!={}]|(?<![^\W_])_|_(?![^\W_])|://|www\.|:[a-z+-][\w+-]*:", re.IGNORECASE
)


def render_markdown(report: ReportData) -> str:
    main_group, benchmarks = group_gates(report)
    blocks, footer = list(_render_summary(report, main_group, benchmarks)), list(_render_footer(report))
    for index, group in enumerate(benchmarks):
        details = list(_render_benchmark(group, report))
        if len("\n\n".join([*blocks, *details, *footer])) > _MAX_LENGTH:
            blocks.append(
                f"The HTML report has the details of the other {len(benchmarks) - index} benchmarks."
            )
            break
        blocks += details
    return "\n\n".join([*blocks, *footer]) + "\n"


def _render_summary(report: ReportData, main_group: GateGroup, benchmarks: list[GateGroup]) -> Iterator[str]:
    record, headline = report.record, report.headline
    kind, name = report.workload
    unsigned = "" if report.key_id else " (unsigned)"
    yield f"## {_ICONS[headline.style]}{headline.status}{unsigned}: {_format_code(record.candidate)}"
    yield f"**Why:** {_escape_text(headline.message)}"
    yield (
        f"For the {kind} {_format_code(f'{record.namespace}/{name}')}, under "
        f"{_escape_text(tables.format_policy(record))}, at {record.at}."
    )
    yield from (f"> **Note:** {_escape_text(note)}" for note in report.notes[:MAX_ROWS])
    if benchmarks:
        rows = (
            (_format_code(group.name), _ICONS[group.style] + group.status, *build_summary_cells(group))
            for group in benchmarks
        )
        header = ("Benchmark", "Outcome", "Value", "Needs", "Examples", "From the baseline", "Blocked by")
        yield _render_table(header, rows)
    if main_group.gates:
        yield from _render_group(main_group, report)


def _render_benchmark(group: GateGroup, report: ReportData) -> Iterator[str]:
    """A benchmark's name has no character that is special in HTML."""
    tag = "details open" if group.blocking_names else "details"
    yield f"<{tag}><summary>{_ICONS[group.style]}<b>{group.name}</b>: {group.status}</summary>"
    yield from _render_group(group, report)
    yield "</details>"


def _render_group(group: GateGroup, report: ReportData) -> Iterator[str]:
    gate_rows = (_format_gate_row(gate, group.policy) for gate in group.gates)
    yield _render_table(("Gate", "Outcome", "Value", "Needs", "Why"), gate_rows)
    for title, counts in tables.build_row_count_rows(report.record, group.name):
        yield f"**{title.capitalize()}:** {counts}."
    yield from _render_slices(group)
    for gate in group.gates:
        if comparison := charts.build_comparison(gate, group.policy):
            yield f"### Against the baseline: {gate.name}"
            yield f"The difference is {comparison.summary}"
            for title, total, ids in comparison.changed_examples:
                remainder = f" and {total - len(ids):,} more" if total > len(ids) else ""
                yield f"**{title} ({total:,}):** {', '.join(map(_format_code, ids))}{remainder}"
    if trend := report.build_trend(group.name):
        yield "### Earlier models"
        points = (
            (
                record.at,
                _format_code(record.candidate),
                format_value(value),
                record.verdict,
                "yes" * is_released,
            )
            for record, value, is_released in trend.points
        )
        yield _render_table(("When", "Candidate", trend.gate_name, "Verdict", "Released"), points)


def _render_footer(report: ReportData) -> Iterator[str]:
    record = report.record
    if steps := tables.build_step_rows(report.approval_state.plan):
        yield "### Shadow and canary"
        yield _render_table(("Step", "Outcome", "Requests", "Took", "Checks"), map(_format_step_row, steps))
    if len(history := report.history[-MAX_ROWS:]) > 1:
        yield "### History"
        entries = (
            (row.timestamp, row.event, _format_code(row.user), _escape_text(row.message)) for row in history
        )
        yield _render_table(("When", "What", "By", "Why"), entries)
    files = [(role, f"{uri} sha256:{digest}") for role, uri, digest in tables.build_evidence_rows(record)]
    rows = [*tables.build_model_rows(record), *files[:MAX_ROWS], *tables.build_seal_rows(report)]
    yield "<details><summary>Model, evidence and seal</summary>"
    yield _render_table(
        ("What", "Value"), ((_escape_text(name), _format_code(value)) for name, value in rows)
    )
    yield "</details>"


def _format_gate_row(gate: GateResult, policy: Json) -> list[str]:
    chart = charts.build_chart_value(gate, policy)
    effect = (
        "" if gate.passed else ", **blocks**" if is_blocking(gate) else f" ({gate.severity}, not blocking)"
    )
    outcome = f"{_ICONS[get_style(gate.outcome)]}{gate.outcome}{effect}"
    return [gate.name, outcome, _escape_text(chart.value), chart.requirement, _escape_text(gate.message)]


def _format_step_row(step: tables.StepRow) -> list[str]:
    checks = _escape_text("; ".join(map(" ".join, step.checks)))
    return [step.title, _ICONS[step.style] + step.state, step.requests, step.duration, checks]


def _render_slices(group: GateGroup) -> Iterator[str]:
    if (table := build_slice_table(group)) is None:
        return
    yield "### Slices"
    has_baseline = table.has_baseline
    cells = [
        (
            _format_code(row.name),
            row.counts,
            row.rate,
            row.interval,
            *((row.baseline, row.difference) if has_baseline else ()),
            _ICONS[row.style] + row.status,
        )
        for row in table.rows[:MAX_ROWS]
    ]
    baseline_header = ("Baseline", "Difference") if has_baseline else ()
    yield _render_table(("Slice", "Passed", "Rate", "95% interval", *baseline_header, "Status"), cells)
    if omitted_count := len(table.rows[MAX_ROWS:]) + table.omitted_count:
        yield f"And {format_value(omitted_count)} more, which are not listed here."


def _render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', r'\|') for cell in line)} |" for line in lines)


def _escape_text(text: str) -> str:
    """Wrap each token that could be parsed as markup in a code span. The result must not start a line."""

    def escape_token(match: re.Match[str]) -> str:
        return _format_code(match[1] or match[0]) if _MARKUP.search(match[0]) else match[0]

    return re.sub(r"(?<!\S)`([^`]+)`(?=[.,;:]?(?!\S))|\S+", escape_token, _truncate_text(text))


def _format_code(text: str) -> str:
    if not (text := _truncate_text(text)).strip():
        return ""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _truncate_text(text: str) -> str:
    return sanitize_text(text if len(text) <= MAX_TEXT_LENGTH else text[: MAX_TEXT_LENGTH - 1] + "…")
