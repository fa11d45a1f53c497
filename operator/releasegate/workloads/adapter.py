"""The interface between releasegate and a workload kind. Every method is pure.

A kind implements `WorkloadAdapter`. Revisions, and copies of its Pods for previews and plans, are optional
capabilities: `RevisionAdapter` and `PodSetAdapter`.
"""

from dataclasses import dataclass
from typing import Protocol

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.api.ledger import ModelIdentity
from releasegate.json_types import Json
from releasegate.kube.kinds import Kind
from releasegate.release.workload import Hold, Revision, RolloutState


class WorkloadAdapter(Protocol):
    kind: Kind
    can_report_hold: bool = True
    """Whether a label or an annotation can be written without restarting the Pods."""

    def get_template(self, resource: Json) -> Json:
        """Return the requested form of the subtree that contains the model fields."""

    def read_model(self, template: Json, target: Target) -> ModelValues:
        """Return the values of the model fields. Raise InputError if `template` does not determine them."""

    def write_model(self, template: Json, target: Target, values: ModelValues) -> Json:
        """Return a copy of `template` that runs the model `values`."""

    def list_pod_specs(self, template: Json) -> list[Json]:
        """Return each Pod spec of `template`."""

    def get_identifying_parts(self, template: Json) -> object:
        """Return the parts of `template` that identify a model whose fields cannot be resolved."""

    def list_images(self, template: Json) -> list[str]:
        """Return the image of each container of `template`."""

    def is_copy(self, resource: Json) -> bool:
        """Return whether a creation request has metadata that only the kind's controller writes."""

    def get_hold(self, resource: Json) -> Hold:
        """Return whether the kind's controller is kept from the requested template, and by whom."""

    def apply_hold(self, resource: Json, hold: Hold, stored: Json | None) -> Json:
        """Return `resource` as admission must store it, such that `get_hold` returns `hold`.

        `stored` is the object before the request. A kind with no pause field retains its template.
        """

    def build_hold_patch(self, hold: Hold) -> Json:
        """Return the merge patch by which the operator requests `hold`. Admission makes the decision."""

    def build_rollback_patch(self, resource: Json, template: Json) -> list[Json]:
        """Return the JSON patch that requests `template` and resumes the rollout."""

    def build_template_patch(self, resource: Json, template: Json) -> list[Json]:
        """Return the JSON patch that requests `template`. It fails if the request has changed."""

    def get_rollout_state(self, resource: Json) -> RolloutState:
        """Return the progress of the rollout, from the status that the kind's controller writes."""

    def validate_workload(self, resource: Json) -> None:
        """Raise InputError if a hold would be unsafe with the settings of `resource`."""


class RevisionAdapter(Protocol):
    """A kind that keeps an object for each template that it has run."""

    revision_kind: Kind

    def get_revision_selector(self, resource: Json) -> str:
        """Return a label selector that matches at least the revisions that `resource` owns."""

    def get_revision_template(self, revision: Json) -> Json:
        """Return the template of `revision`, as the workload specified it."""

    def parse_revision(self, revision: Json, model: ModelIdentity) -> Revision:
        """Return `revision`, which runs `model`, as plain data."""

    def build_revision(self, resource: Json, template: Json) -> Json:
        """Return a revision that runs `template` for the held workload `resource`."""


@dataclass(frozen=True)
class PodSet:
    """What is needed to run Pods like a workload's beside it."""

    template: Json
    selector_keys: frozenset[str]
    """The label keys by which the workload selects its Pods."""
    min_ready_seconds: int = 0


class PodSetAdapter(Protocol):
    """A kind with a single Pod template, which previews and plans can copy."""

    def get_pod_set(self, resource: Json, template: Json | None = None) -> PodSet:
        """Return the Pod template of `template`, by default the requested one, with the selector."""


def get_selector_keys(resource: Json) -> frozenset[str]:
    selector = resource["spec"].get("selector") or {}
    expression_keys = (expression["key"] for expression in selector.get("matchExpressions", []))
    return frozenset([*selector.get("matchLabels", {}), *expression_keys])
