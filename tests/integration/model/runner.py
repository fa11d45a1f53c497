"""Applies each step to the cluster and to the reference model."""

import contextlib
from collections import Counter
from datetime import UTC, datetime, timedelta

from dev.api import ApiError
from dev.builders import (
    EVAL_CONFIG_LABEL,
    HELD_LABEL,
    NAME,
    build_candidate,
    build_deployment,
    build_eval_config,
    build_results_csv,
)
from tests.integration.model.invariants import (
    LIVE,
    REJECTED,
    RETURNABLE,
    InvariantChecker,
    Observation,
    require_invariant,
)
from tests.integration.model.reference import DEFAULT_LABEL, Reference, Submission
from tests.integration.model.steps import IMAGE, ROW_COUNT, Policy, Step
from tests.integration.scenarios import CANARY, build_decision

# Creation timestamps are real. This is longer than a restore's quiet period, and shorter than its timeout.
_CLOCK_OFFSET = timedelta(seconds=120)


def build_image(template):
    return f"registry.invalid/model@sha256:{template[:-1]:f<64}"


def parse_image_number(image):
    return image.rpartition(":")[2].rstrip("f")


def parse_template(pod_spec):
    (container,) = pod_spec["containers"]
    return parse_image_number(container["image"]) + container["env"][0]["value"]


def build_restored_copy(resource):
    """Return `resource` as a backup tool creates it: with no status, UID or owner."""
    metadata = {
        key: value for key, value in resource["metadata"].items() if key in ("name", "labels", "annotations")
    }
    return {key: resource[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}


class Runner:
    """Each public method other than `run_step` is an action. One that does not apply has no effect."""

    kind = "Deployment"
    holds_on_labelling = True
    _build_restored_copy = staticmethod(build_restored_copy)

    def __init__(self, operator):
        self._operator, self._ns = operator, operator.create_namespace()
        self._replicas, self._is_settled, self._started = 1, False, set()
        self._evidence, self._observation = {}, Observation()
        self.counts = Counter()
        """How often each action had an effect, and each kind of result occurred."""
        operator.kubelet.keep_pending = self._record_started_pod

    def run_step(self, step):
        action, arguments, settles = Step(*step)
        self._advance_clock()
        getattr(self, action)(*arguments)
        if settles:
            self._settle()

    def adopt(self, *policy):
        self._reference = Reference(Policy(*policy))
        self._checker = InvariantChecker(self._reference, holds_on_labelling=self.holds_on_labelling)
        self._apply_policy(DEFAULT_LABEL)
        self._ns.apply(self._build_deployment("1x"))
        self._operator.settle(self._ns)
        self._reference.label = DEFAULT_LABEL
        self._ns.apply(self._build_deployment("1x"))
        self._checker.record_adoption(self._observe())

    def deploy(self, template):
        try:
            self._ns.apply(self._build_deployment(template))
        except ApiError as error:
            is_rolling_back = len(set(self._observation.pods)) > 1 or not self._is_settled
            if not (is_rolling_back and "is under way" in error.message):
                raise
            return
        self._check_write("deploy")
        self.counts["held" if self._observation.is_paused else "admitted"] += 1

    def delete_deployment(self):
        if self._observation.requested:
            self._ns.delete(self.kind, NAME)
            self._check_write("delete_deployment")

    def scale(self, replicas):
        self._replicas = replicas
        if self._observation.requested:
            self._ns.patch(self.kind, NAME, {"spec": {"replicas": replicas}}, "scale")
            self._check_write("scale")

    def set_label(self, label):
        if not self._observation.requested:
            return
        patch = {"metadata": {"labels": {EVAL_CONFIG_LABEL: label}}}
        if label:
            self._apply_policy(label)
        else:  # as the break-glass does
            patch["metadata"]["labels"][HELD_LABEL] = None
            patch["spec"] = {"paused": None}
        self._ns.patch(self.kind, NAME, patch)
        self._reference.label = label
        self._check_write("set_label")

    def set_policy(self, *policy):
        self._reference.policy = Policy(*policy)
        for name in {DEFAULT_LABEL, self._reference.label} - {None}:
            self._apply_policy(name)
        self._check_write("set_policy")

    def submit(self, name, *values):
        submission = Submission(*values)
        template, number = submission.template, submission.evidence_number
        if number not in self._evidence:
            content = build_results_csv(submission.passed, ROW_COUNT, model=str(number))
            self._evidence[number] = self._ns.store_evidence(f"evidence-{number}", content)
        model = {"image": build_image(template), "env": {"MODEL": template[-1]}}
        spec = {"model": model, "attempt": submission.attempt, "workload": {"kind": self.kind, "name": NAME}}
        self._ns.apply(build_candidate(name, "", self._evidence[number], **spec))
        self._reference.candidates[name] = submission
        self._check_write("submit")

    def delete_candidate(self, name):
        if self._reference.candidates.pop(name, None):
            self._ns.delete("ModelCandidate", name)
            self._check_write("delete_candidate")

    def reject(self, name):
        if status := self._read_status(name):
            self._create_decision("Reject", name, model={"id": status["model"]})
            self._reference.record_rejection(
                self._reference.get_model(self._reference.candidates[name].template)
            )
            self._check_write("reject")

    def override(self, name):
        if (status := self._read_status(name)) and "receipt" in status:
            self._create_decision("Override", name, receipt=status["receipt"])
            self._reference.record_override(self._reference.candidates[name])
            self._check_write("override")

    def finish_plan(self, outcome):
        self._settle()
        reference, requested = self._reference, self._observation.requested
        if not self._has_running_plan():
            is_due = self._observation.is_paused and reference.find_accepted_submission(requested)
            require_invariant(not is_due, LIVE, f"{requested} is held, and has no running plan")
            return
        reference.record_plan(requested, has_passed=outcome == "Passed")
        self._operator.finish_plan(self._ns, outcome)
        self._check_settled()
        self.counts[f"plan_{outcome.lower()}"] += 1

    def roll_back(self):
        self._settle()
        reference, before = self._reference, self._observation
        if not (before.requested and reference.label):
            return
        incumbent, has_plan = self._checker.incumbent, self._has_running_plan()
        targets = [
            item for item in reference.list_return_targets() if not reference.is_same_model(item, incumbent)
        ]
        known_names = {item["metadata"]["name"] for item in self._objects["ReleaseDecision"]}
        result = self._operator.run_cli(self._ns, "rollback", f"{self.kind}/{NAME}", "--timeout=120s")
        after = self._observe()
        for decision in self._objects["ReleaseDecision"]:
            if decision["metadata"]["name"] not in known_names:
                fields = decision["spec"]["model"]["fields"]
                reference.record_rejection(fields | {IMAGE: parse_image_number(fields[IMAGE])})
        output = f"rollback exited {result.returncode}: {result.stdout}{result.stderr}"
        if result.returncode:
            is_excused = self._checker.has_lost_target and "no verified receipt has its values" in output
            require_invariant(not targets or is_excused, RETURNABLE, f"{targets} have served, but {output}")
            require_invariant(after == before, RETURNABLE, f"the workload changed, but {output}")
        else:
            require_invariant(after.admitted, RETURNABLE, f"the Deployment is held, but {output}")
        self._check_settled()
        self.counts["roll_back_refused" if result.returncode else "roll_back"] += 1
        if targets and not has_plan and set(before.pods) == {incumbent}:
            has_left = not reference.is_same_model(after.requested, incumbent)
            require_invariant(has_left, RETURNABLE, f"{incumbent} still serves; {output}")
            require_invariant(reference.may_be_rejected(incumbent), REJECTED, f"{incumbent} is not rejected")
            # A more recent model is also correct, if the reference cannot tell whether it is rejected.
            older = targets[:-1]
            is_skipped = after.requested in older and not reference.is_same_model(
                after.requested, targets[-1]
            )
            require_invariant(not is_skipped, RETURNABLE, f"expected {targets[-1]}, found {after.requested}")

    def restart(self):
        self._operator.restart()
        self._check_write("restart")

    def restore(self, *kinds):
        """Lose every object, then create the backup's `kinds` in order, while the operator runs."""
        self._settle()
        operator, backup, before = self._operator, self._objects, self._observation
        if before.requested:
            self._ns.delete(self.kind, NAME)
        operator.erase_custom_resources(self._ns)
        operator.restart()
        now, operator.now = operator.now, datetime.now(UTC)
        for kind in filter(backup.get, kinds):
            for resource in backup[kind]:
                with self._ignore_conflict():  # the Deployment controller can create a ReplicaSet first
                    self._ns.create(self._build_restored_copy(resource))
            operator.settle(self._ns, start_pods=False)
        operator.now = now
        self._advance_clock()
        self._is_settled = False
        self._settle()
        self.counts["restore"] += 1

    @contextlib.contextmanager
    def _ignore_conflict(self):
        try:
            yield
        except ApiError as error:
            if not (error.status == 409 and "replicasets" in error.message):
                raise

    def _advance_clock(self):
        self._operator.now = max(self._operator.now + timedelta(seconds=1), datetime.now(UTC) + _CLOCK_OFFSET)

    def _build_deployment(self, template):
        return build_deployment(
            build_image(template),
            config=self._reference.label,
            replicas=self._replicas,
            env={"MODEL": template[-1]},
        ) | {"kind": self.kind}

    def _apply_policy(self, name):
        policy = self._reference.policy
        gates = {"passRate": {"min": policy.min_passed / ROW_COUNT, "margin": 1}}
        canary = CANARY if policy.has_canary else None
        self._ns.apply(
            build_eval_config(name, target={"modelFields": list(policy.fields)}, gates=gates, canary=canary)
        )

    def _read_status(self, name):
        """Settle, because a user decides on the status of the current spec."""
        if name not in self._reference.candidates:
            return None
        self._settle()
        return next(
            item["status"] for item in self._objects["ModelCandidate"] if item["metadata"]["name"] == name
        )

    def _create_decision(self, decision_type, candidate, **spec):
        name = f"decision-{len(self._objects['ReleaseDecision'])}"
        self._ns.create(build_decision(decision_type, candidate, name, **spec))

    def _has_running_plan(self):
        plans = (ledger["spec"].get("plan") for ledger in self._objects["ReleaseLedger"])
        return any(plan and not plan.get("outcome") for plan in plans)

    def _record_started_pod(self, pod):
        self._started.add(parse_template(pod["spec"]))
        return False

    def _observe(self):
        objects = self._objects = self._operator.wait_for_controllers(self._ns)
        pods = [pod for pod in objects["Pod"] if pod["metadata"].get("labels", {}).get("app") == NAME]
        self._observation = Observation()
        for spec in (deployment["spec"] for deployment in objects["Deployment"]):
            self._observation = Observation(
                requested=parse_template(spec["template"]["spec"]),
                is_paused=spec.get("paused", False),
                replicas=spec["replicas"],
                revisions=frozenset(
                    parse_template(item["spec"]["template"]["spec"]) for item in objects["ReplicaSet"]
                ),
                pods=tuple(sorted(parse_template(pod["spec"]) for pod in pods)),
            )
        return self._observation

    def _check_write(self, action):
        self._is_settled = False
        self._checker.check_admission(self._observe())
        self.counts[action] += 1

    def _settle(self):
        if not self._is_settled:
            self._operator.settle(self._ns)
            self._check_settled()

    def _check_settled(self):
        started, self._started, self._is_settled = self._started, set(), True
        incumbent = self._checker.incumbent
        self._checker.check_settled(self._observe(), started)
        self.counts["incumbent_changed"] += incumbent != self._checker.incumbent
