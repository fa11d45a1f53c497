"""The series from which the alert on a blocked workload gets its gate and reason."""

from releasegate.api.gate import GateResult
from releasegate.api.gates import HUMAN_SIGNOFF
from releasegate.controller.hold_status import HoldCause, is_hold_blocked
from releasegate.controller.metrics import Sample
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.json_types import Json
from releasegate.kube.objects import get_condition, get_name
from releasegate.release.verdict import is_blocking


def build_blocked_samples(context: ReconcileContext, resource: Json, cause: HoldCause | None) -> list[Sample]:
    """Return a sample for each blocking gate, or one with an empty `gate` if the cause is not a gate."""
    if cause is None or not is_hold_blocked(context, resource, cause):
        return []
    if cause.candidate is None:
        return [Sample("deployment_blocked", ("", "", cause.reason))]
    name, status = get_name(cause.candidate), cause.candidate["status"]
    reason = get_condition(cause.candidate, "Stalled")["reason"]
    # With no receipt, no gate was measured. A sign-off is absent only because another gate blocks.
    is_verdict = "receipt" in status and reason == status.get("verdict")
    gates = [GateResult.parse(gate) for gate in status["gates"]] if is_verdict else []
    labels = [
        (gate.name, str(gate.outcome)) for gate in gates if is_blocking(gate) and gate.name != HUMAN_SIGNOFF
    ]
    return [Sample("deployment_blocked", (name, *item)) for item in labels or [("", reason)]]
