"""How many members each loop of an earlier partition retains."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from releasegate.api.gate import Measurement, Outcome
from releasegate.artifact.align import align_loop_ids
from releasegate.artifact.partition import ABSENT, UNASSIGNED, Partition
from releasegate.artifact.vectors import Indices


@dataclass(frozen=True)
class Retention:
    """Three counts for each loop of the previous partition."""

    members: Indices
    retained: Indices
    """Members that have the same loop id in the current partition."""
    absent: Indices
    """Members that are no longer in the corpus."""

    @classmethod
    def from_partitions(cls, previous: Partition, current: Partition, ids: pl.Series | None = None) -> Self:
        """Count the records in `ids`, by default all records of `previous`."""
        old = previous.codes if ids is None else previous.get_codes(ids)
        new = current.get_codes(previous.ids if ids is None else ids)
        old_codes = {loop: code for code, loop in enumerate(previous.loops)}
        # ABSENT (-2) and UNASSIGNED (-1) index the last two entries.
        new_to_old = np.array(
            [*(old_codes.get(loop, UNASSIGNED) for loop in current.loops), ABSENT, UNASSIGNED]
        )
        retained = old[new_to_old[new] == old]
        return cls(previous.count(old), previous.count(retained), previous.count(old[new == ABSENT]))

    def count_eligible(self, shared_only: bool) -> Indices:
        """Count the members that could be retained. If all of a loop's members are absent, all are lost."""
        present = self.members - self.absent
        return np.where(present > 0, present, self.members) if shared_only else self.members

    def count_lost(self, shared_only: bool = False) -> Indices:
        return self.count_eligible(shared_only) - self.retained

    def format_remedy(self, shared_only: bool) -> str:
        if shared_only or not self.absent.any():
            return "start the train from the incumbent's loops"
        return (
            f"{self.absent.sum():,} members are no longer in the corpus: restore them, "
            "or set sharedOnly if records are meant to expire"
        )


def detect_renumbering(
    evaluate_partition: Callable[[Partition], Measurement], candidate: Partition, incumbent: Partition
) -> Measurement:
    """Evaluate `candidate`. A failure gets the reason `renumbered` if aligning the loop ids would pass."""
    measurement = evaluate_partition(candidate)
    if measurement.outcome is not Outcome.FAILED:
        return measurement
    mapping = align_loop_ids(candidate, incumbent)
    aligned = evaluate_partition(replace(candidate, loops=[mapping[loop] for loop in candidate.loops]))
    if aligned.outcome is not Outcome.PASSED:
        return measurement
    return measurement.replace(
        reason="renumbered",
        message=f"{measurement.message.partition(';')[0]}; the loops are only renumbered, and would score "
        f"{aligned.measured['value']:.4g}: pack again with --align-to the incumbent's manifest",
        measured={**measurement.measured, "aligned": aligned.measured["value"]},
    )
