"""Draws steps from a seed. A step is plain data, so a printed list of steps can be replayed."""

import itertools
import random
from typing import NamedTuple

IMAGE, ENV = "image", "env:MODEL"
ROW_COUNT = 20
STEPS_PER_SEQUENCE = 4
RESTORED_KINDS = (
    "ReplicaSet",
    "Deployment",
    "EvalConfig",
    "EvaluationReceipt",
    "ReleaseLedger",
    "ModelCandidate",
    "ReleaseDecision",
)


class Policy(NamedTuple):
    min_passed: int = 17
    """The threshold, in rows out of ROW_COUNT."""
    has_env_field: bool = False
    has_canary: bool = False

    @property
    def fields(self):
        return (IMAGE, ENV) if self.has_env_field else (IMAGE,)


class Step(NamedTuple):
    """`action` names a method of Runner. A template, such as "2x", is an image number and an env value."""

    action: str
    arguments: tuple = ()
    settles: bool = True
    """If False, only Kubernetes' controllers run before the next step."""


def format_steps(steps):
    return "[\n" + "".join(f"    {tuple(step)!r},\n" for step in steps) + "]"


def draw_sequences(seed, count):
    """Return `count` consecutive sequences for one workload. The first begins with the adoption."""
    generator = _StepGenerator(seed)
    return [generator.draw_sequence() for _ in range(count)]


class _StepGenerator:
    """It never reads the cluster. It prefers the template and the candidates of recent steps."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._templates, self._submissions = ["1x"], []
        self._policies = [Policy(17, self._draw_bool(0.5), self._draw_bool(0.25))]
        self._image_numbers, self._evidence_numbers = itertools.count(2), itertools.count(1)
        self._has_default_label = True
        self._queued = [Step("adopt", tuple(self._policies[0])), *self._draw_release()]

    def draw_sequence(self):
        steps, self._queued = self._queued, []
        while len(steps) < STEPS_PER_SEQUENCE:
            weights = self._get_weights()
            (draw,) = self._random.choices(list(weights), list(weights.values()))
            steps += draw()
        return [*steps[:-1], steps[-1]._replace(settles=True)]

    def _get_weights(self):
        return {
            self._draw_release: 5,
            self._draw_canary_release: 4,
            self._draw_competing_submissions: 5,
            self._draw_deploy: 15,
            self._draw_submit: 12,
            self._draw_candidate_revert: 2,
            self._draw_candidate_deletion: 6,
            self._draw_policy_edit: 12,
            self._draw_policy_revert: 5,
            self._draw_plan_outcome: 6 if self._policies[-1].has_canary else 0,
            self._draw_decision: 10,
            self._draw_rollback: 7,
            self._draw_scale: 6,
            self._draw_label: 3 if self._has_default_label else 30,
            self._draw_recreation: 4,
            self._draw_restart: 3,
            self._draw_restore: 1.5,
        }

    def _draw_bool(self, probability):
        return self._random.random() < probability

    def _build_step(self, action, *arguments):
        return [Step(action, arguments, self._draw_bool(0.55))]

    def _draw_template(self, repeat_weight):
        last = self._templates[-1]
        sibling, earlier = last[:-1] + "xy"[last.endswith("x")], self._random.choice(self._templates[-5:])
        (template,) = self._random.choices([last, sibling, earlier, None], [repeat_weight, 2, 4, 1.5])
        return self._record_template(template)

    def _record_template(self, template=None):
        template = template or f"{next(self._image_numbers)}x"
        self._templates = [*(item for item in self._templates if item != template), template]
        return template

    def _draw_name(self):
        is_recent = self._submissions and self._draw_bool(0.7)
        return self._submissions[-1][0] if is_recent else self._random.choice("abc")

    def _build_submit(self, template, passed):
        attempt = 2 if self._draw_bool(0.1) else 1
        name = self._random.choice("abc")
        self._submissions.append((name, template, passed, attempt, next(self._evidence_numbers)))
        return self._build_step("submit", *self._submissions[-1])

    def _draw_release(self):
        template = self._record_template()
        steps = self._build_submit(template, self._random.choice([18, 20, 20]))
        if self._draw_bool(0.75):
            steps.insert(0, Step("deploy", (template,), settles=False))
            if self._policies[-1].has_canary:
                steps += self._draw_plan_outcome()
        return steps

    def _draw_canary_release(self):
        self._policies.append(self._policies[-1]._replace(has_canary=True))
        return [Step("set_policy", tuple(self._policies[-1]), settles=False), *self._draw_release()]

    def _draw_competing_submissions(self):
        """Submit passing and failing evidence for one new model, change something, then request it."""
        template = self._record_template()
        steps = self._build_submit(template, 20) + self._build_submit(template, 2)
        changes = [self._draw_candidate_deletion, self._draw_policy_edit, self._draw_decision]
        steps += self._random.choice(changes)()
        return [steps[0]._replace(settles=True), *steps[1:], *self._build_step("deploy", template)]

    def _draw_deploy(self):
        return self._build_step("deploy", self._draw_template(4))

    def _draw_submit(self):
        return self._build_submit(self._draw_template(14), self._random.choice([2, 2, 18, 20]))

    def _draw_candidate_revert(self):
        return self._build_step("submit", *self._random.choice(self._submissions[-3:]))

    def _draw_candidate_deletion(self):
        return self._build_step("delete_candidate", self._draw_name())

    def _draw_policy_edit(self):
        policy = self._policies[-1]
        choices = [
            policy._replace(min_passed=19 if policy.min_passed == 17 else 17),
            policy._replace(has_env_field=not policy.has_env_field),
            policy._replace(has_canary=not policy.has_canary),
        ]
        self._policies += self._random.choices(choices, [2, 3, 4 if policy.has_canary else 1.5])
        return self._build_step("set_policy", *self._policies[-1])

    def _draw_policy_revert(self):
        if len(self._policies) == 1:
            return self._draw_policy_edit()
        self._policies.append(self._policies[-2])
        return self._build_step("set_policy", *self._policies[-1])

    def _draw_plan_outcome(self):
        (outcome,) = self._random.choices(["Passed", "Failed", "Inconclusive"], [4, 3, 1])
        return [Step("finish_plan", (outcome,))]

    def _draw_decision(self):
        return self._build_step(self._random.choice(["reject", "override"]), self._draw_name())

    def _draw_rollback(self):
        return [Step("roll_back")]

    def _draw_scale(self):
        if self._draw_bool(0.4):
            return self._build_step("scale", 0) + self._build_step("scale", 1)
        return self._build_step("scale", self._random.choice([0, 1, 1, 2]))

    def _draw_label(self):
        label = self._random.choice([None, None, "other"]) if self._has_default_label else "bot"
        self._has_default_label = label == "bot"
        return self._build_step("set_label", label)

    def _draw_recreation(self):
        deletion = self._build_step("delete_deployment")
        return deletion + (self._draw_submit() if self._draw_bool(0.2) else []) + self._draw_deploy()

    def _draw_restart(self):
        return self._build_step("restart")

    def _draw_restore(self):
        return [Step("restore", tuple(self._random.sample(RESTORED_KINDS, len(RESTORED_KINDS))))]
