"""Build the rows of a report's tables: plan steps, model, evidence and seal."""

from pathlib import PurePath
from typing import Any, NamedTuple

from releasegate.api.benchmarks import UNNAMED
from releasegate.api.evidence import find_file_refs
from releasegate.api.plan_state import StepRecord
from releasegate.api.receipt import Evaluation, HistoryEntry
from releasegate.evaluation.responses.formatting import format_names
from releasegate.masking import ABSENT_ARGUMENT, mask_secrets
from releasegate.release.benchmarks import BENCHMARKS_KEY, get_benchmark_details, split_request
from releasegate.release.evaluation_inputs import rebuild_request
from releasegate.report.formatting import format_value
from releasegate.report.view_model import ReportData, Style, get_style
from releasegate.uris import get_scheme, redact_uri

type KeyValueRow = tuple[str, str]


class StepRow(NamedTuple):
    title: str
    percent: float
    state: str
    style: Style
    requests: str
    duration: str
    checks: list[KeyValueRow]


def build_step_rows(plan: HistoryEntry | None) -> list[StepRow]:
    steps = (plan.course or {}).get("steps", []) if plan else []
    return [_build_step_row(StepRecord.parse(step, "course")) for step in steps]


def _build_step_row(step: StepRecord) -> StepRow:
    title = f"{step.plan.capitalize()} at {step.weight:g}%"
    if step.state == "Pending":
        return StepRow(title, 0, "Not reached", "neutral", "", "", [])
    percent = step.weight if step.reached is None else step.reached
    title += f" (really {percent:.0f}%)" if abs(percent - step.weight) >= 0.5 else ""
    seconds = round(step.ended_at - step.started_at) if step.ended_at and step.started_at else None
    duration = "" if seconds is None else f"{seconds} s" if seconds < 120 else f"{round(seconds / 60):,} min"
    stable_suffixes = {
        name: f" (incumbent {format_value(value)})" for name, value in step.stable_values.items()
    }
    checks = [
        (name, format_value(value) + stable_suffixes.get(name, "")) for name, value in step.values.items()
    ]
    requests = f"{step.observations:,.0f} requests ({step.min_observations:,} needed)"
    return StepRow(title, percent, step.state, get_style(step.state), requests, duration, checks)


def build_model_rows(record: Evaluation) -> list[KeyValueRow]:
    """Show the full image reference, although only its digest is part of the model identity."""
    image = record.model.values.get("image")
    fields = {
        name: image if name == "image" and image else value for name, value in record.model.fields.items()
    }
    rows = [
        (name, redact_uri(mask_secrets(value, name)))
        for name, value in fields.items()
        if value != ABSENT_ARGUMENT
    ]
    if absent := [name.removeprefix("arg:") for name, value in fields.items() if value == ABSENT_ARGUMENT]:
        rows.append(("absent arguments", " ".join(absent)))
    return [*rows, ("model id", record.model.id)]


def format_policy(record: Evaluation) -> str:
    risk = [f"risk class {record.policy['riskClass']}"] if "riskClass" in record.policy else []
    return f"{record.eval_config} ({', '.join([record.policy['suite'], *risk])})"


def build_evidence_rows(record: Evaluation) -> list[tuple[str, str, str]]:
    """Return each file's role, location and digest. `evidence.baseline` is listed only if it was used."""
    requests = split_request(rebuild_request(record))
    readers: dict[tuple[str, str, str], list[str]] = {}
    for name, request in requests.items():
        file_refs = [
            *find_file_refs(request.evidence.remove_baselines()),
            *find_file_refs(request.policy.replace(baseline=None)),
            *(("baseline", ref) for ref in request.baseline),
        ]
        for role, ref in file_refs:
            readers.setdefault((role, _format_location(ref.uri), ref.sha256 or ""), []).append(name)
    return [
        (role if set(names) == requests.keys() else f"{role} of {format_names(names)}", location, digest)
        for (role, location, digest), names in readers.items()
    ]


def build_detail_rows(record: Evaluation) -> list[tuple[str, Any]]:
    rows = [(key, value) for key, value in record.details.items() if key != BENCHMARKS_KEY]
    return [*rows, *record.details.get(BENCHMARKS_KEY, {}).items()]


def build_row_count_rows(record: Evaluation, benchmark: str = UNNAMED) -> list[KeyValueRow]:
    """Account for the rows of the results and the baseline, if the receipt counts them."""
    rows = []
    for role in ("results", "baseline"):
        if "read" in (counts := get_benchmark_details(record.details, benchmark).get(role, {})):
            terms = " + ".join(f"{counts[name]:,} {name}" for name in ("used", "filtered", "errored"))
            missing = f"; {counts['missing']:,} missing, and so not passed" if counts["missing"] else ""
            rows.append((f"rows of the {role}", f"{counts['read']:,} read = {terms}{missing}"))
    return rows


def _format_location(uri: str) -> str:
    """Omit URL credentials and local parent directories, because reports are shared."""
    return redact_uri(uri) if get_scheme(uri) else "/".join(["…", *PurePath(uri).parts[1:][-2:]])


def build_seal_rows(report: ReportData) -> list[KeyValueRow]:
    record = report.record
    signature_rows = [("signature", f"verified, by the key {report.key_id}"), ("receipt", report.sealed.name)]
    return [
        *(signature_rows if report.key_id else [("signature", "none: unsigned, and not authoritative")]),
        ("sha256", report.sealed.sha256),
        ("request id", record.request_id),
        ("policy id", record.policy_id),
        ("engine", f"releasegate {record.engine}"),
    ]
