"""Apply a StopRule to a running collection, whose requests finish in any order."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from releasegate.evaluation.collector.dataset import Example
from releasegate.evaluation.collector.stop_rule import StopRule
from releasegate.tables.columns import normalize_name_text

POSITION_COLUMN = "position"


def shuffle_examples(examples: Iterable[Example], seed: str) -> list[Example]:
    """Return the examples in an order that depends only on `seed` and their ids."""
    return sorted(examples, key=lambda example: hashlib.sha256(f"{seed}\n{example.id}".encode()).digest())


class StopMonitor:
    """Tests only the completed prefix of `examples`, because errors and short answers finish first."""

    def __init__(self, rule: StopRule, examples: Sequence[Example], run_count: int) -> None:
        self._rule, self._examples, self._run_count = rule, examples, run_count
        self._positions = {example.id: position for position, example in enumerate(examples)}
        self._outcomes: dict[int, list[bool]] = defaultdict(list)
        self.tested_count = 0
        self.is_stopped = False

    def add_outcome(self, example: Example, passed: bool) -> int:
        """Add one run of `example`, and return the example's position."""
        position = self._positions[example.id]
        self._outcomes[position].append(passed)
        while not self.is_stopped and len(self._outcomes[self.tested_count]) == self._run_count:
            rate = sum(self._outcomes.pop(self.tested_count)) / self._run_count
            example_id = normalize_name_text(self._examples[self.tested_count].id)
            self.is_stopped = self._rule.add_example(example_id, rate) is not None
            self.tested_count += 1
        return position
