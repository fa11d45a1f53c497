"""Give a retrain's loops the ids that the incumbent uses for the same records."""

from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np

from releasegate.artifact.partition import Partition, count_overlaps


def align_loop_ids(candidate: Partition, incumbent: Partition) -> dict[str, str]:
    """Map the candidate's loop ids one to one to new ids, matching greedily by the largest overlap.

    A loop with no match gets an id that the incumbent does not use. An optimal assignment differs only
    where loops have split or merged, and takes minutes on a partition of singletons.
    """
    # Loops are ordered by their first rows, so that ties do not depend on their ids.
    codes, first_rows = np.unique(candidate.codes, return_index=True)
    first_rows = first_rows[codes >= 0]
    candidate_codes, incumbent_codes, overlap_counts = count_overlaps(
        candidate.codes, incumbent.get_codes(candidate.ids)
    )
    order = np.lexsort((first_rows[candidate_codes], -overlap_counts))
    matches: dict[int, str] = {}
    unmatched_loops = dict(enumerate(incumbent.loops))
    for code, match in zip(candidate_codes[order].tolist(), incumbent_codes[order].tolist(), strict=True):
        if code not in matches and match in unmatched_loops:
            matches[code] = unmatched_loops.pop(match)
    unused_ids = _generate_unused_ids(incumbent.loops)
    return {
        candidate.loops[code]: matches.get(code) or next(unused_ids)
        for code in np.argsort(first_rows).tolist()
    }


def _generate_unused_ids(used_ids: Iterable[str]) -> Iterator[str]:
    numbers = [int(loop) for loop in used_ids if loop.isdecimal() and len(loop) < 100]
    return map(str, count(max(numbers, default=-1) + 1))
