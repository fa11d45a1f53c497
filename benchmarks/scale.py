"""Load tests of the operator: many settled candidates, a burst of new ones, and concurrent admission."""

import argparse

from benchmarks.load import admission, burst, retained_admission, settled
from dev.cluster import start_cluster

SCENARIOS = {
    "admission": admission.run_benchmark,
    "retained": retained_admission.run_benchmark,
    "settled": settled.run_benchmark,
    "burst": burst.run_benchmark,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--full", action="store_true", help="use 10 times the default sizes, where the targets apply"
    )
    parser.add_argument("--only", choices=SCENARIOS)
    arguments = parser.parse_args()
    with start_cluster() as cluster:
        for name in [arguments.only] if arguments.only else SCENARIOS:
            cluster.wait_for_deletions()
            SCENARIOS[name](cluster, 10 if arguments.full else 1)
