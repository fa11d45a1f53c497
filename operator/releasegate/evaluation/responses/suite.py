"""Read the evidence of the responses suite, and evaluate its gates."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from releasegate.api import responses
from releasegate.api.evidence import FileRef, to_list
from releasegate.api.gate import GateSettings, Measurement, Outcome
from releasegate.api.references import FIGURES
from releasegate.evaluation.evidence.dataset import read_dataset
from releasegate.evaluation.evidence.judge_pairs import read_calibration
from releasegate.evaluation.evidence.reconciliation import Caveat
from releasegate.evaluation.evidence.results import Results, read_results
from releasegate.evaluation.gate import Gate, SelectedGates
from releasegate.evaluation.responses import judge_governed
from releasegate.evaluation.responses.figures import build_figures
from releasegate.evaluation.responses.inputs import ResponsesInputs
from releasegate.json_types import Json
from releasegate.release.request import EvaluationRequest, Findings
from releasegate.storage.fetch import Fetcher
from releasegate.uris import redact_uri

_INDEPENDENT_OF_RESULTS = (responses.JudgeGoverned, responses.GoldenCoverage)
_ABSOLUTE_RATES = (responses.PassRate, responses.WorstSlice)
_MAX_CAVEATS = 5
_MAX_CAVEAT_LENGTH = 600
_SAME_EVIDENCE = Caveat(
    "the results and the baseline have a run with identical bytes, which is one measurement; supply each "
    "model's own results, or set the candidate's reuseEvidence if both models really give the same output",
    "same_evidence",
)


def evaluate_suite(request: EvaluationRequest, gates: SelectedGates, fetcher: Fetcher) -> Findings:
    inputs = _read_inputs(request, gates, fetcher)
    results, baseline = inputs.results, inputs.baseline
    if results and baseline and not request.reuses_evidence and results.shares_run_with(baseline):
        inputs = inputs._replace(baseline=replace(baseline, caveats=[_SAME_EVIDENCE, *baseline.caveats]))
    measurements = {name: _run_gate(gate, inputs, settings) for name, (gate, settings) in gates.items()}
    if results and results.graders and "judgeGoverned" not in measurements:
        measurements["judgeGoverned"] = judge_governed.evaluate_gate(inputs, responses.JudgeGoverned())
    return Findings(measurements=measurements, details=_build_details(inputs))


def _read_inputs(request: EvaluationRequest, gates: SelectedGates, fetcher: Fetcher) -> ResponsesInputs:
    policy, pairs = request.policy, request.evidence.judge_pairs
    dataset = calibration = None
    if policy.dataset:
        path, name = fetcher.fetch(policy.dataset), redact_uri(policy.dataset.uri)
        dataset = read_dataset(path, name, policy.results, policy.gates.golden_coverage is not None)
    if pairs:
        calibration = read_calibration(
            fetcher.fetch(pairs), redact_uri(pairs.uri), pairs.judge, pairs.generator
        )

    def read_runs(runs: list[FileRef], consumers: SelectedGates, is_baseline: bool) -> Results | None:
        if not runs or (is_baseline and not consumers):
            return None
        roles, is_collected = _collect_roles(consumers, is_baseline), bool(request.is_collected)
        return read_results(runs, fetcher, policy.results, roles, dataset, is_baseline, is_collected)

    comparing = {
        name: (gate, settings) for name, (gate, settings) in gates.items() if settings.uses_baseline()
    }
    with ThreadPoolExecutor(1) as pool:
        baseline = pool.submit(read_runs, request.baseline, comparing, is_baseline=True)
        results = read_runs(to_list(request.evidence.results), gates, is_baseline=False)
    return ResponsesInputs(
        policy,
        results,
        baseline.result(),
        dataset,
        calibration,
        request.references or (),
        request.benchmark_count or 1,
    )


def _collect_roles(gates: SelectedGates, is_baseline: bool) -> list[str]:
    """Return the columns that gates request with the optional `list_roles` and `list_candidate_roles`."""
    function_names = ["list_roles"] if is_baseline else ["list_roles", "list_candidate_roles"]
    return [
        role
        for gate, settings in gates.values()
        for function_name in function_names
        if (list_roles := getattr(gate.load_module(), function_name, None))
        for role in list_roles(settings)
    ]


def _run_gate(gate: Gate, inputs: ResponsesInputs, settings: GateSettings) -> Measurement:
    """Evaluate `gate`, and replace a pass by Inconclusive if it relies on incomplete or unchecked results."""
    measurement = gate.evaluate(inputs, settings)
    if inputs.results is None or isinstance(settings, _INDEPENDENT_OF_RESULTS):
        return measurement
    tables = (inputs.results, inputs.baseline if settings.uses_baseline() else None)
    caveats = [caveat for results in tables if results for caveat in results.caveats]
    for message, reason in caveats:
        if reason and measurement.outcome in (Outcome.PASSED, Outcome.INCONCLUSIVE):
            return Measurement.build_inconclusive(reason, message, **measurement.measured)
    if caveats and isinstance(settings, responses.PassRate):
        suffix = f" ({len(caveats) - 1:,} more like it)" if caveats[1:] else ""
        measurement = measurement.replace(message=f"{measurement.message}; {caveats[0].message}{suffix}")
    if measurement.outcome is Outcome.PASSED and isinstance(settings, _ABSOLUTE_RATES):
        checked = inputs.results.fail_unchecked_rows()
        if (
            checked
            and _run_gate(gate, inputs._replace(results=checked), settings).outcome is not Outcome.PASSED
        ):
            message = f"{measurement.message}, but only through tests that have no assertion; add assertions"
            return Measurement.build_inconclusive("unchecked", message, **measurement.measured)
    return measurement


def _build_details(inputs: ResponsesInputs) -> Json:
    spec = inputs.policy.results
    is_graded = inputs.results and inputs.results.graders
    details: Json = {"format": spec.format, "scoredBy": "judge" if is_graded else spec.scored_by}
    for name, results in (("results", inputs.results), ("baseline", inputs.baseline)):
        if results:
            details[name] = results.build_summary()
            if caveats := results.caveats[:_MAX_CAVEATS]:
                details[name]["caveats"] = [caveat.message[:_MAX_CAVEAT_LENGTH] for caveat in caveats]
    if inputs.results and inputs.policy.gates.regression:
        details[FIGURES] = build_figures(inputs.results, inputs.baseline, inputs.policy).to_json()
    if inputs.dataset:
        details["dataset"] = {"examples": inputs.dataset.examples.height}
    return details
