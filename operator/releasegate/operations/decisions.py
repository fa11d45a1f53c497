"""Creates ReleaseDecisions, and waits until they are sealed."""

import asyncio
import contextlib

from releasegate.api.decision import DecisionSpec, DecisionType
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.kinds import CANDIDATE, DECISION, LEDGER
from releasegate.kube.objects import get_name
from releasegate.names import to_label_value
from releasegate.operations.session import Session
from releasegate.operations.status import is_status_current
from releasegate.workload_keys import split_key

SEAL_TIMEOUT_SECONDS = 30
"""Longer than a change of leader takes."""
_STATUS_TIMEOUT_SECONDS = 10


async def decide_on_candidate(
    session: Session, name: str, decision_type: DecisionType, reason: str, receipt: str | None
) -> Json:
    """Create a decision on the model or the evaluation that the candidate's status names."""
    spec: Json = {"type": decision_type, "candidate": name, "reason": reason, "receipt": receipt}
    DecisionSpec.parse(spec, "")
    if decision_type is DecisionType.REJECT:
        if not (model_id := (await _read_current_status(session, name)).get("model")):
            raise InputError(f"the status of {name} names no model; see `releasegate status {name}`")
        spec["model"] = {"id": model_id}
    elif receipt is None:
        spec["receipt"] = (await _read_current_status(session, name)).get("receipt")
        if spec["receipt"] is None:
            raise InputError(f"{name} has no sealed evaluation to decide on; see `releasegate status {name}`")
    return await create_decision(session, name, spec)


async def _read_current_status(session: Session, name: str) -> Json:
    candidate = await session.require_resource(CANDIDATE, name)
    if is_status_current(candidate):
        return dict(candidate["status"])
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_STATUS_TIMEOUT_SECONDS):
            async for update in session.client.watch_object(CANDIDATE, session.namespace, name):
                if update and is_status_current(update):
                    return dict(update["status"])
    raise InputError(f"the operator has not processed the current spec of {name}; check that it is running")


async def create_decision(session: Session, name_prefix: str, spec: Json) -> Json:
    decision = DecisionSpec.parse(spec, "")
    prefix = f"{to_label_value(name_prefix)[:40].rstrip('-.')}-{decision.type.verb}-"
    metadata = {"generateName": prefix, "namespace": session.namespace}
    created = await session.client.create(DECISION, {"metadata": metadata, "spec": decision.to_json()})
    if "signature" not in created["spec"]:
        raise InputError(
            f"{get_name(created)} is not signed, and has no effect; install releasegate and repeat it"
        )
    return created


async def find_seal_error(session: Session, decision: Json) -> str | None:
    """Wait until the ledger contains `decision`. Return an error message if it does not in time."""
    spec = decision["spec"]
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(SEAL_TIMEOUT_SECONDS):
            async for ledger in session.client.watch_object(LEDGER, session.namespace, spec["deployment"]):
                if ledger and spec["id"] in ledger["spec"].get("decisions", []):
                    return None
    return (
        f"{get_name(decision)} was created, but not sealed within {SEAL_TIMEOUT_SECONDS} s, so it has no "
        f"effect yet; see `kubectl describe {' '.join(split_key(spec['deployment']))}` and the operator's log"
    )
