"""Matrix work in blocks, on the CPUs that this process is given."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from threadpoolctl import threadpool_limits


@cache
def usable_cpus() -> int:
    """The least of the CPU affinity and the cgroup's quota, which is a container's CPU limit."""
    from joblib import cpu_count

    return int(cpu_count())


def map_blocks[T](work: Callable[[slice], T], blocks: Iterable[slice]) -> list[T]:
    # BLAS would start a thread for each of the node's CPUs, and leave all but one idle between products.
    blocks = list(blocks)
    with threadpool_limits(1, user_api="blas"):
        if len(blocks) < 2:
            return [work(block) for block in blocks]
        with ThreadPoolExecutor(usable_cpus()) as pool:
            return list(pool.map(work, blocks))
