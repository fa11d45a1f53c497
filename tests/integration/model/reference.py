"""The reference model. It imports nothing of releasegate, and reads no receipt, ledger or status.

It states two bounds: `may_release` is necessary for a release, and `must_release` is sufficient. Between
them, as for two evaluations in one reconcile, either result is correct.
"""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.integration.model.steps import ENV, IMAGE

DEFAULT_LABEL = "bot"
"""The EvalConfig that candidates name. The other one has the same policy and no candidates."""


def select_fields(template, fields):
    """Return the model that `template` has under the modelFields `fields`."""
    values = {IMAGE: template[:-1], ENV: template[-1]}
    return {name: values[name] for name in fields}


def has_values(template, model):
    return select_fields(template, model) == model


def have_equal_common_fields(first, second):
    return all(first[name] == second[name] for name in first.keys() & second.keys())


class Submission(NamedTuple):
    template: str
    passed: int
    attempt: int
    evidence_number: int


class Record(NamedTuple):
    """A decision or a plan's outcome. `submissions` are those that it can refer to."""

    time: int
    model: dict
    submissions: tuple = ()
    policy: tuple | None = None


@dataclass
class Reference:
    policy: tuple
    label: str | None = None
    candidates: dict = field(default_factory=dict)
    batches: list = field(default_factory=list)
    """The submissions, grouped by the settle that first evaluated them, oldest first."""
    failed_submissions: set = field(default_factory=set)
    rejections: list = field(default_factory=list)
    unsealed_rejections: list = field(default_factory=list)
    overrides: list = field(default_factory=list)
    passed_plans: list = field(default_factory=list)
    failed_plans: list = field(default_factory=list)
    served: set = field(default_factory=set)
    """Every template that has served."""
    return_targets: list = field(default_factory=list)
    """The served templates that must stay released unless rejected, oldest first."""
    _clock: itertools.count = field(default_factory=itertools.count)

    def get_model(self, template):
        return select_fields(template, self.policy.fields)

    def is_same_model(self, first, second):
        return self.get_model(first) == self.get_model(second)

    def record_rejection(self, model):
        self.unsealed_rejections.append(Record(next(self._clock), model))

    def record_override(self, submission):
        self.overrides.append(self._build_record(submission.template, [submission]))

    def record_plan(self, template, *, has_passed):
        submissions = [
            item for item in self.candidates.values() if self.is_same_model(item.template, template)
        ]
        submissions = [item for item in submissions if item in self._list_eligible_submissions(template)]
        assert submissions, f"a plan ran for {template}, which has no accepted candidate"
        (self.passed_plans if has_passed else self.failed_plans).append(
            self._build_record(template, submissions)
        )

    def record_served(self, template, fields):
        """`template` replaces any return target that is the same model under `fields`."""
        model = select_fields(template, fields)
        self.served.add(template)
        self.return_targets = [
            *(item for item in self.return_targets if not has_values(item, model)),
            template,
        ]

    def record_unlabelled_rollout(self, template, fields):
        """If `template` is a served model under `fields`, it may replace that model's template."""
        model = select_fields(template, fields)
        if any(has_values(item, model) for item in self.served):
            self.served.add(template)
            self.return_targets = [
                item for item in self.return_targets if item == template or not has_values(item, model)
            ]

    def record_settle(self):
        """The operator has sealed every decision, and evaluated every candidate."""
        self.rejections += self.unsealed_rejections
        self.unsealed_rejections = []
        if batch := set(self.candidates.values()).difference(*self.batches):
            self.batches.append(batch)
            self.failed_submissions |= {item for item in batch if item.passed < self.policy.min_passed}

    def is_rejected(self, template):
        """Whether `template` has the values of a rejection, and no later override is of that model."""
        return any(
            has_values(template, rejection.model) and not self._list_later_overrides(rejection)
            for rejection in self.rejections
        )

    def may_be_rejected(self, template):
        """Also true if only a field that is no longer a model field distinguishes it from a rejection."""
        model = self.get_model(template)
        return any(
            have_equal_common_fields(model, rejection.model)
            and not any(
                item.model in (model, rejection.model) for item in self._list_later_overrides(rejection)
            )
            for rejection in self.rejections + self.unsealed_rejections
        )

    def may_release(self, template):
        if self.is_rejected(template):
            return False
        if any(self.is_same_model(template, item) for item in self.served):
            return True
        submissions = self._list_eligible_submissions(template) if self.label == DEFAULT_LABEL else []
        return any(map(self._may_have_finished_plan, submissions))

    def must_release(self, template):
        if template in self.list_return_targets():
            return True
        submission = self.find_accepted_submission(template)
        return submission is not None and (
            not self.policy.has_canary
            or any(
                plan.submissions == (submission,) and plan.policy == self.policy for plan in self.passed_plans
            )
        )

    def list_return_targets(self):
        return [template for template in self.return_targets if not self.may_be_rejected(template)]

    def find_accepted_submission(self, template):
        """Return the latest submission of the image, if it is for `template` and nothing blocks it."""
        image = select_fields(template, [IMAGE])
        batches = (
            [item for item in batch if has_values(item.template, image)] for batch in self.batches[::-1]
        )
        match next(filter(None, batches), []):
            case [submission] if submission.template == template and submission in self.candidates.values():
                is_overridden = any(
                    item.submissions == (submission,) and item.policy == self.policy
                    for item in self.overrides
                )
                is_accepted = submission.passed >= self.policy.min_passed or is_overridden
                is_blocked = self.may_be_rejected(template) or any(
                    has_values(template, {IMAGE: plan.model[IMAGE]})
                    and max(item.attempt for item in plan.submissions) >= submission.attempt
                    for plan in self.failed_plans
                )
                return submission if is_accepted and not is_blocked and self.label == DEFAULT_LABEL else None
        return None

    def _build_record(self, template, submissions):
        return Record(next(self._clock), self.get_model(template), tuple(submissions), self.policy)

    def _list_later_overrides(self, record):
        later = (override for override in self.overrides if override.time > record.time)
        return [override for override in later if have_equal_common_fields(override.model, record.model)]

    def _list_eligible_submissions(self, template):
        """Return the accepted submissions of the model that no failed evaluation has followed."""
        eligible = []
        for batch in reversed(self.batches):
            submissions = [item for item in batch if self.is_same_model(item.template, template)]
            for submission in submissions:
                thresholds = {
                    item.policy.min_passed for item in self.overrides if submission in item.submissions
                }
                if submission.passed >= self.policy.min_passed or self.policy.min_passed in thresholds:
                    eligible.append(submission)
            overridden = {submission for item in self.overrides for submission in item.submissions}
            if self.failed_submissions.intersection(submissions) - overridden:
                break
        return eligible

    def _may_have_finished_plan(self, submission):
        failures = [
            plan
            for plan in self.failed_plans
            if has_values(submission.template, plan.model)
            and min(item.attempt for item in plan.submissions) >= submission.attempt
        ]
        if not all(map(self._list_later_overrides, failures)):
            return False
        model = self.get_model(submission.template)
        is_waived = any(
            have_equal_common_fields(model, plan.model) and self._list_later_overrides(plan)
            for plan in self.failed_plans
        )
        has_passed = any(submission in plan.submissions for plan in self.passed_plans)
        return not self.policy.has_canary or has_passed or is_waived
