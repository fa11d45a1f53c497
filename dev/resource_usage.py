"""The operator's memory use and API requests, from /proc and the audit log."""

import json
import re
import time
from collections import Counter

from dev.cluster import Cluster
from dev.node.control import SealedNode


def get_memory_mib(cluster: Cluster, field: str = "VmRSS") -> float:
    """The resident memory of the largest replica. The field VmHWM is its peak."""
    statuses = [
        (SealedNode().find_process_directory(pod) / "status").read_text()
        for pod in cluster.operator.list_pods()
    ]
    return max(int(re.findall(rf"{field}:\s*(\d+)", status)[0]) for status in statuses) / 1024


def count_requests(seconds: float) -> Counter[tuple[str, str]]:
    """The operator's requests by verb and resource, from the audit log, except watches and Leases."""
    with (SealedNode.state / "log" / "audit.jsonl").open() as log:
        log.seek(0, 2)
        time.sleep(seconds)
        entries = [json.loads(line) for line in log if line.startswith('{"kind"') and line.endswith("\n")]
    requests = [(entry["verb"], entry.get("objectRef", {}).get("resource", "")) for entry in entries]
    return Counter(request for request in requests if request[0] != "watch" and request[1] != "leases")


def count_writes(requests: Counter[tuple[str, str]]) -> int:
    return sum(count for (verb, _), count in requests.items() if verb not in ("get", "list"))
