"""The rollback procedure: restore an earlier template, reject the faulty model, and wait for the rollout."""

import asyncio
import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from releasegate.api.decision import DecisionType
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.objects import get_name
from releasegate.masking import map_strings, mask_secrets
from releasegate.names import EVAL_CONFIG_LABEL, HELD_LABEL
from releasegate.operations.decisions import create_decision, find_seal_error
from releasegate.operations.rollback_target import RollbackTarget, find_missing_config_map, select_target
from releasegate.operations.session import Session
from releasegate.operations.workloads import watch_workload
from releasegate.release.identity import get_config_map_digests
from releasegate.release.redaction import redact_model
from releasegate.text import escape_control_characters
from releasegate.workload_keys import describe_key, format_key
from releasegate.workloads.reader import read_workload
from releasegate.workloads.registry import get_adapter
lazy from releasegate.operations.plan_cleanup import list_plan_replica_sets, remove_plan_replica_sets

_NO_WAIT_SECONDS = 3
_NO_LEDGER = "the target was selected without the ledger; run `releasegate reject` once the operator works"


async def roll_back(
    session: Session,
    name: str,
    *,
    to: str | None,
    reason: str,
    break_glass: bool,
    timeout_seconds: float | None,
    log: Callable[[str], None],
    confirm: Callable[[str], None] | None = None,
) -> Json:
    """Roll back, and return the result that `-o json` prints. With no timeout, do not await the rollout.

    During a hold, `confirm` is called with a description of the rollback, and raises to prevent it.
    """
    confirmed = None
    while True:  # the workload can change while the user answers
        plan_replica_sets = await list_plan_replica_sets(session, name) if break_glass else []
        target = await select_target(
            session, name, to, break_glass=break_glass, has_plan_pods=bool(plan_replica_sets)
        )
        description = _describe_rollback(format_key(name), target)
        if confirm is None or description == confirmed or not (confirmed or target.workload.is_held):
            break
        confirm(confirmed := description)
    rollback, plan_error, finished = _Rollback(session, name, target, break_glass, log), None, False
    # The patch comes first, so that a refused rejection delays nothing, unless its Pods could not start.
    if not (missing := await find_missing_config_map(session, target.model)):
        await rollback.patch_template()
    if plan_replica_sets:
        plan_error = await remove_plan_replica_sets(session, plan_replica_sets, log)
    rejection_error = await rollback.reject_model(reason)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_NO_WAIT_SECONDS if timeout_seconds is None else timeout_seconds):
            if missing:
                log(f"waiting: {missing}")
                while missing := await find_missing_config_map(session, target.model):  # noqa: ASYNC110
                    await asyncio.sleep(1)
                await rollback.patch_template()
            finished = await rollback.watch_rollout(until_complete=timeout_seconds is not None)
    is_rejected = target.model_to_reject is not None and rejection_error is None
    return {
        "deployment": format_key(name),
        "model": map_strings(target.model.values, mask_secrets),
        "modelId": target.model.id,
        "rejected": target.model_to_reject.label if target.model_to_reject and is_rejected else None,
        "notRejected": rejection_error,
        "missing": missing,
        "finished": finished,
        "canaryMayRemain": plan_error is not None,
        "evalConfigRemoved": target.workload.eval_config if break_glass and not missing else None,
    }


def _describe_rollback(name: str, target: RollbackTarget) -> str:
    workload, rejected = target.workload, target.model_to_reject
    lines = [
        f"{name} is {'held for' if workload.is_held else 'set to'} {workload.model.label}.",
        f"This rollback rejects {rejected.label if rejected else 'nothing'}, and returns to {target.label}.",
        f"To drop only a held change and reject nothing, run `releasegate cancel {name}`.",
    ]
    return "\n".join(map(escape_control_characters, lines))


@dataclass(frozen=True)
class _Rollback:
    session: Session
    name: str
    target: RollbackTarget
    break_glass: bool
    log: Callable[[str], None]

    async def patch_template(self, resource: Json | None = None) -> None:
        resource = resource or self.target.workload.resource
        adapter = get_adapter(resource)
        patch = adapter.build_rollback_patch(resource, self.target.template)
        for label in (
            (EVAL_CONFIG_LABEL, HELD_LABEL) if self.break_glass and self.target.workload.eval_config else ()
        ):
            path = f"/metadata/labels/{label.replace('/', '~1')}"
            # Removing an absent label would fail the whole patch.
            patch += [{"op": "add", "path": path, "value": ""}, {"op": "remove", "path": path}]
        path = adapter.kind.build_path(self.session.namespace, get_name(resource))
        try:
            patched = json.loads(await self.session.client.request("PATCH", path, patch))
        except ApiError as error:
            hint = "; if the operator is down, use --break-glass" if error.status == 500 else ""
            raise InputError(f"{error}{hint}") from None
        if adapter.get_hold(patched).paused:
            raise InputError(
                "admission held the old model too; see `releasegate status`, or use --break-glass"
            )
        self.log(f"the template of {get_name(patched)} is back at {self.target.label}")

    async def reject_model(self, reason: str) -> str | None:
        """Reject the faulty model, and wait until that is sealed. Return the error if it is not."""
        if (model := self.target.model_to_reject) is None:
            return None if self.target.ledger else _NO_LEDGER
        spec = {"type": DecisionType.REJECT, "deployment": self.name, "model": redact_model(model).to_json()}
        try:
            decision = await create_decision(self.session, self.name, spec | {"reason": reason})
            return await find_seal_error(self.session, decision)
        except InputError as error:
            return str(error)

    async def watch_rollout(self, *, until_complete: bool) -> bool:
        """Return whether only the old model serves. Patch again if a re-apply preceded the rejection."""
        client, target, rejected = self.session.client, self.target, self.target.model_to_reject
        adapter = get_adapter(target.workload.resource)
        async for resource in watch_workload(self.session, target.workload.resource):
            if resource is None:
                raise InputError(f"the {describe_key(self.name)} was deleted")
            is_paused = adapter.get_hold(resource).paused
            digests = get_config_map_digests(target.model)
            ledger = target.ledger and target.ledger.replace(
                config_maps=(target.ledger.config_maps or {}) | digests
            )
            current = await read_workload(client, resource, target.model_fields, ledger, revisions=is_paused)
            if current.rolled_out_model and current.rolled_out_model.id == target.model.id:
                return True
            if current.is_held or (rejected and current.model.id == rejected.id):
                await self.patch_template(resource)
            elif current.is_paused or current.model.id != target.model.id:
                raise InputError(
                    f"someone else has changed {format_key(self.name)} since; see `releasegate status`"
                )
            if current.rollout.is_stuck or not until_complete:
                break
        return False
