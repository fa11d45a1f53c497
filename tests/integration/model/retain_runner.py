"""Runs the same steps on a StatefulSet, whose hold retains the stored template."""

import json

from dev.builders import EVAL_CONFIG_LABEL, NAME
from tests.integration.model.invariants import Observation
from tests.integration.model.runner import Runner, build_restored_copy, parse_template


class RetainRunner(Runner):
    """It omits what docs/hold.md does not promise for this strategy: plans, and holding a bypass."""

    kind = "StatefulSet"
    holds_on_labelling = False

    def adopt(self, min_passed, has_env_field, has_canary):
        super().adopt(min_passed, has_env_field, False)

    def set_policy(self, min_passed, has_env_field, has_canary):
        super().set_policy(min_passed, has_env_field, False)

    def finish_plan(self, outcome):
        self._settle()

    def deploy(self, template):
        if self._reference.label:
            super().deploy(template)

    def set_label(self, label):
        self._settle()
        if self._observation.revisions or (label and self._observation.requested):
            if label:
                self._apply_policy(label)
            self._ns.patch(self.kind, NAME, {"metadata": {"labels": {EVAL_CONFIG_LABEL: label}}})
            self._reference.label = label
            self._check_write("set_label")

    def delete_deployment(self):
        if self._reference.label:
            super().delete_deployment()

    def restore(self, *kinds):
        super().restore(*(self.kind if kind == "Deployment" else kind for kind in kinds))

    def _build_restored_copy(self, resource):
        """Nothing in a StatefulSet shows that it is a copy, except the label that Velero adds."""
        copy = build_restored_copy(resource)
        copy["metadata"]["labels"] = copy["metadata"].get("labels", {}) | {"velero.io/restore-name": "test"}
        return copy

    def _observe(self):
        objects = self._objects = self._operator.wait_for_controllers(self._ns)
        pods = [pod for pod in objects["Pod"] if pod["metadata"].get("labels", {}).get("app") == NAME]
        self._observation = Observation()
        for resource in objects[self.kind]:
            stored = resource["spec"]["template"]["spec"]
            record = resource["metadata"].get("annotations", {}).get("releasegate.dev/requested")
            requested = json.loads(record)["spec"]["template"]["spec"] if record else stored
            is_gated = "schedulingGates" in stored
            self._observation = Observation(
                requested=parse_template(requested),
                is_paused=bool(record) or is_gated,
                replicas=resource["spec"]["replicas"],
                revisions=frozenset([] if is_gated else [parse_template(stored)]),
                retained=parse_template(stored) if record and not is_gated else None,
                pods=tuple(
                    sorted(
                        parse_template(pod["spec"]) for pod in pods if "schedulingGates" not in pod["spec"]
                    )
                ),
            )
        return self._observation
