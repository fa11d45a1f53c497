"""Runs a list of steps in a new namespace, and shrinks a list that fails."""

from collections import Counter
from typing import NamedTuple

from tests.integration.model.runner import Runner

_MAX_REPLAYS = 40


class Result(NamedTuple):
    steps: list
    """The steps that ran, including one that failed."""
    error: Exception | None
    counts: Counter

    @property
    def failure_kind(self):
        return self.error and getattr(self.error, "invariant", type(self.error))


def run_steps(harness, steps, runner_class=Runner):
    with harness.isolate_case():
        runner = runner_class(harness)
        for index, step in enumerate(steps):
            try:
                runner.run_step(step)
            except Exception as error:  # an exception in a reconcile is a failure to shrink too
                return Result(steps[: index + 1], error, runner.counts)
        return Result(steps, None, runner.counts)


def shrink_failure(harness, result, runner_class=Runner):
    """Remove ever shorter runs of steps, while the same invariant fails. The adoption always remains."""
    replay_count, length = 0, max(len(result.steps) // 4, 1)
    while length:
        end = len(result.steps) - 1
        while end > 1 and replay_count < _MAX_REPLAYS:
            start, replay_count = max(end - length, 1), replay_count + 1
            shorter = run_steps(harness, result.steps[:start] + result.steps[end:], runner_class)
            if shorter.failure_kind == result.failure_kind:
                result = shorter
            end = min(start, len(result.steps) - 1)
        length //= 2
    return result
