"""Agreement between two partitions of the same records."""

from fractions import Fraction

import numpy as np

from releasegate.artifact.partition import ABSENT, Partition, count_overlaps
from releasegate.artifact.vectors import Indices
from releasegate.evaluation.clustering.formatting import FailingLoops, rank_loops


def compute_adjusted_rand_index(first: Indices, second: Indices) -> Fraction | None:
    """Return Hubert and Arabie's adjusted Rand index, exactly. An unassigned record is a singleton.

    Return None if `first` is one loop or all singletons, because every partition then scores 0 or 0/0.
    """
    all_pairs = len(first) * (len(first) - 1) // 2
    first_pairs, second_pairs = (_count_pairs(np.bincount(codes[codes >= 0])) for codes in (first, second))
    if first_pairs in (0, all_pairs):
        return None
    expected, maximum = (
        Fraction(first_pairs * second_pairs, all_pairs),
        Fraction(first_pairs + second_pairs, 2),
    )
    return (_count_pairs(count_overlaps(first, second)[2]) - expected) / (maximum - expected)


def compute_golden_indexes(golden: Indices, codes: Indices) -> tuple[Fraction, Fraction] | None:
    """Return the adjusted Rand index over all golden records, and over those that are not noise.

    The first penalizes loops that absorb noise. The second is needed because agreement on noise lowers the
    chance correction, which inflates the first. Return None if either is undefined.
    """
    is_labelled = golden >= 0
    labelled_index = compute_adjusted_rand_index(golden[is_labelled], codes[is_labelled])
    # As a singleton, absent noise would agree with the golden set. It counts in the largest loop instead.
    largest_loop = np.bincount(codes[codes >= 0], minlength=1).argmax()
    overall_index = compute_adjusted_rand_index(
        golden, np.where(~is_labelled & (codes == ABSENT), largest_loop, codes)
    )
    return None if overall_index is None or labelled_index is None else (overall_index, labelled_index)


def _count_pairs(sizes: Indices) -> int:
    return int((sizes * (sizes - 1) // 2).sum())


def rank_disputed_loops(partition: Partition, codes: Indices, reference: Indices) -> FailingLoops:
    """Rank loops by the count of pairs that only one of `codes` and `reference` groups together."""
    loops, groups, shared = count_overlaps(codes, reference)
    group_sizes = np.bincount(reference[reference >= 0])[groups]
    sizes = partition.count(codes)
    disputed = sizes * (sizes - 1) // 2
    np.add.at(disputed, loops, shared * (group_sizes - shared) - shared * (shared - 1) // 2)
    return rank_loops(partition.loops, disputed, disputed > 0)
