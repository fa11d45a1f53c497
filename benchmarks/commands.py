"""Times the commands that use the cluster against kubectl, with a short and a long receipt history."""

import tempfile
import time
from collections.abc import Callable
from statistics import median

from benchmarks._timing import print_metric
from dev import builders
from dev.cluster import Cluster, start_cluster
from dev.namespace import Namespace
from dev.polling import wait_until

ROUNDS = 5
LONG_HISTORY_RECEIPTS = 1000


def time_command(ns: Namespace, *command: object) -> float:
    def time_once() -> float:
        start_time = time.monotonic()
        ns.run(*command)
        return time.monotonic() - start_time

    return median(time_once() for _ in range(ROUNDS))


def time_template_change(ns: Namespace, image: str, action: Callable[[], object]) -> float:
    start_time = time.monotonic()
    action()
    change_time = wait_until(
        lambda: ns.find_first_match_time(
            "Deployment", lambda body: image in str(body["spec"]), after=start_time
        )
    )
    ns.wait_for_rollout()
    return change_time - start_time


def promote_model(cluster: Cluster, ns: Namespace, name: str) -> None:
    ns.apply(builders.build_deployment(cluster.load_model_image(name)))
    ns.submit(name, cluster.load_model_image(name))
    ns.wait_for_phase(name, "Promoted")
    time.sleep(2)  # The terminating Pod would compete for CPU.


def benchmark_rollback(cluster: Cluster, ns: Namespace) -> None:
    incumbent_image, ungated_ns = cluster.load_model_image("v1"), cluster.create_namespace("ungated")
    ungated_ns.start_recording("Deployment")
    ungated_ns.apply(builders.build_deployment(incumbent_image, config=None))
    rollback_seconds, kubectl_seconds = [], []
    for round_index in range(ROUNDS):
        promote_model(cluster, ns, f"bad-{round_index}")
        candidate_image = cluster.load_model_image(f"bad-{round_index}")
        kubectl_seconds.append(
            time_template_change(
                ungated_ns,
                candidate_image,
                lambda image=candidate_image: ungated_ns.kubectl(
                    "set", "image", "deployment/bot", f"server={image}"
                ),
            )
        )
        time.sleep(2)
        rollback_seconds.append(
            time_template_change(ns, incumbent_image, lambda: ns.run("releasegate", "rollback", "bot"))
        )
    startup_seconds = time_command(ns, "releasegate", "rollback", "--help")
    rollback, kubectl = median(rollback_seconds), median(kubectl_seconds)
    note = f"{rollback:.2f} s, of which start-up {startup_seconds:.2f}; kubectl {kubectl:.2f} s"
    print_metric(
        "rollback, minus start-up / kubectl set image",
        (rollback - startup_seconds) / kubectl,
        "x",
        at_most=2,
        note=note,
    )


def compare_commands(ns: Namespace, reference_command: str, *commands: tuple[str, ...]) -> None:
    reference_seconds = time_command(ns, *reference_command.split())
    for command in commands:
        elapsed_seconds = time_command(ns, "releasegate", *command)
        print_metric(
            f"{command[0]} / {reference_command}",
            elapsed_seconds / reference_seconds,
            "x",
            note=f"{elapsed_seconds:.2f} s",
        )


def benchmark_read_commands(ns: Namespace) -> None:
    print(f"With {len(ns.list('EvaluationReceipt')):,} receipts")
    receipt = ns.get("ModelCandidate", "good")["status"]["receipt"]
    compare_commands(
        ns, "kubectl get modelcandidates", ("status", "bot"), ("wait", "good"), ("replay", receipt)
    )
    compare_commands(ns, "kubectl get evaluationreceipts -o json", ("history", "bot"), ("report", "good"))
    with tempfile.TemporaryDirectory() as output_directory:
        start_time = time.monotonic()
        ns.run("releasegate", "export", "--out", output_directory)
        print_metric("export", time.monotonic() - start_time, "s")
        file, key = f"{output_directory}/receipts/{receipt}.json", f"--key={output_directory}/keys"
        print_metric(
            "verify, one receipt", time_command(ns, "releasegate", "verify", file, key), "s", at_most=0.5
        )
        print_metric(
            "verify, the whole export", time_command(ns, "releasegate", "verify", output_directory, key), "s"
        )


def benchmark_decisions(ns: Namespace) -> None:
    """Times the decision commands, then creates decisions until there are LONG_HISTORY_RECEIPTS receipts."""
    print("Decisions")
    approver = ns.impersonate_user("approver", "cluster-admin")
    ns.apply(builders.build_eval_config("signed", gates={"humanSignoff": {}}))
    ns.submit("unsigned", f"localhost/model@sha256:{0:064}", evalConfig="signed", deployment="other")
    ns.wait_for_phase("unsigned", "AwaitingSignOff")
    reference_command = "kubectl create configmap floor --dry-run=server"
    compare_commands(
        approver, reference_command, *((verb, "bad-0", "--reason=timed") for verb in ("override", "reject"))
    )
    compare_commands(approver, reference_command, ("sign-off", "unsigned", "--reason=timed"))
    compare_commands(ns, reference_command, ("rotate-key",))
    receipt_count = len(ns.list("EvaluationReceipt"))
    model = {"id": ns.get("ModelCandidate", "bad-0")["status"]["model"]}
    spec = {"type": "Reject", "candidate": "bad-0", "model": model, "reason": "a long history"}
    for number in range(LONG_HISTORY_RECEIPTS - receipt_count):
        ns.create(builders.build_manifest(builders.API_VERSION, "ReleaseDecision", f"d{number}", spec=spec))
    wait_until(lambda: len(ns.list("EvaluationReceipt")) >= LONG_HISTORY_RECEIPTS, timeout=300)


if __name__ == "__main__":
    with start_cluster() as test_cluster:
        namespace = test_cluster.create_namespace("commands")
        namespace.start_recording("Deployment")
        namespace.apply(builders.build_eval_config())
        namespace.adopt(test_cluster.load_model_image("v1"))
        print(f"Commands, the median of {ROUNDS}")
        benchmark_rollback(test_cluster, namespace)
        promote_model(test_cluster, namespace, "good")
        benchmark_read_commands(namespace)
        benchmark_decisions(namespace)
        benchmark_read_commands(namespace)
