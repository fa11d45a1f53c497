"""Compares the Deployment, its ReplicaSets and its Pods with the reference model after each step."""

from typing import NamedTuple


class InvariantError(AssertionError):
    def __init__(self, invariant, detail):
        super().__init__(f"{invariant}: {detail}")
        self.invariant = invariant


def require_invariant(condition, invariant, detail):
    if not condition:
        raise InvariantError(invariant, detail)


EARNED = "no unearned model is admitted"
REJECTED = "a rejection lasts until an override"
RETURNABLE = "the previous model can be returned to"
SERVING = "the incumbent keeps its Pods"
LIVE = "a model that earned it is released"


class Observation(NamedTuple):
    requested: str | None = None
    """The Deployment's template, or None if there is no Deployment."""
    is_paused: bool = False
    replicas: int = 0
    revisions: frozenset = frozenset()
    pods: tuple = ()
    """The template of each Pod."""
    retained: str | None = None
    """The stored template, if a hold retains it. Withdrawing the request then admits nothing."""

    @property
    def admitted(self):
        return None if self.is_paused else self.requested


class InvariantChecker:
    def __init__(self, reference, *, holds_on_labelling):
        self._holds_on_labelling = holds_on_labelling
        self._reference, self._previous = reference, Observation()
        self._bound_fields = reference.policy.fields
        self._was_labelled = False
        self._running = set()
        """The templates that were admitted, or ran without the label, and may still have Pods."""
        self._released = set()
        """Those of `_running` that were admitted under the label."""
        self.incumbent = None
        self.has_lost_target = False
        """Whether modelFields changed while a model that had served had no ReplicaSet."""

    def record_adoption(self, observation):
        self._record_served(observation.requested)
        self._previous, self._was_labelled = observation, True

    def check_admission(self, observation, started=()):
        """Check the safety invariants. `started` has the templates of the Pods that started meanwhile."""
        reference, previous, admitted = self._reference, self._previous, observation.admitted
        if observation.requested is None:
            self._running, self._released = set(), set()
        if reference.label is None:
            self._running |= {admitted, *observation.pods} - {None}
            if admitted:
                reference.record_unlabelled_rollout(admitted, self._bound_fields)
        else:
            was_gated = self._was_labelled or not self._holds_on_labelling
            stored = previous.admitted or previous.retained
            if admitted and not (was_gated and self._is_unchanged(stored, admitted)):
                self._require_released(admitted, "was admitted")
            if admitted:
                self._released.add(admitted)
                self._running.add(admitted)
            for template in {*observation.pods, *started} - self._running - {self.incumbent}:
                self._require_released(template, "has a Pod")
                self._released.add(template)
                self._running.add(template)
        self._previous, self._was_labelled = observation, reference.label is not None

    def check_settled(self, observation, started):
        """Check every invariant, once the operator and the kubelet have no work left."""
        reference = self._reference
        reference.record_settle()
        self.check_admission(observation, started)
        if reference.label is None or observation.requested is None:
            return
        if reference.policy.fields != self._bound_fields:
            # Only a ReplicaSet tells which values a served model had in the new fields.
            targets = reference.return_targets
            reference.return_targets = [item for item in targets if item in observation.revisions]
            self.has_lost_target |= not reference.served <= observation.revisions
        pods = set(observation.pods)
        serving = observation.admitted or (next(iter(pods)) if len(pods) == 1 else None)
        if serving in self._released and (observation.admitted or not reference.may_be_rejected(serving)):
            self._record_served(
                serving, is_certain=reference.may_release(serving) or not observation.is_paused
            )
        self._bound_fields = reference.policy.fields
        self._check_liveness(observation)
        self._check_pods(observation)
        self._running &= pods | {observation.admitted}
        self._released &= self._running

    def _record_served(self, template, *, is_certain=True):
        """A model that failed an evaluation during its rollout may or may not count as served."""
        if is_certain:
            fields = min(self._bound_fields, self._reference.policy.fields, key=len)
            self._reference.record_served(template, fields)
            self.incumbent = template
        else:
            self._reference.served.add(template)

    def _is_unchanged(self, old, new):
        reference = self._reference
        is_newly_rejected = old and reference.is_rejected(new) and not reference.may_be_rejected(old)
        return old and reference.is_same_model(old, new) and not is_newly_rejected

    def _require_released(self, template, event):
        require_invariant(not self._reference.is_rejected(template), REJECTED, f"{template} {event}")
        require_invariant(self._reference.may_release(template), EARNED, f"{template} {event}")

    def _check_liveness(self, observation):
        reference, requested = self._reference, observation.requested
        if observation.is_paused and reference.must_release(requested):
            invariant = RETURNABLE if requested in reference.return_targets else LIVE
            raise InvariantError(invariant, f"{requested} is held")

    def _check_pods(self, observation):
        reference, pods = self._reference, observation.pods
        if observation.admitted:
            expected = (observation.admitted,) * observation.replicas
            require_invariant(pods == expected, SERVING, f"expected the Pods {expected}, found {pods}")
        elif observation.replicas and self.incumbent in reference.list_return_targets():
            detail = f"the incumbent is {self.incumbent}, and the Pods are {pods}"
            require_invariant(len(pods) >= observation.replicas, SERVING, detail)
            is_replaced = bool(self._running - {self.incumbent}) and set(pods) <= self._running
            is_running = any(reference.is_same_model(self.incumbent, template) for template in pods)
            require_invariant(is_running or is_replaced, SERVING, detail)
