"""Fault injection on the cluster. Most faults start on entry to a `with` block and last until its exit."""

import json
import os
import signal
import threading
from contextlib import contextmanager

from dev import builders
from dev.polling import wait_until
from dev.release import NAME


@contextmanager
def kill_leader(cluster, ns):
    _send_signal(cluster, [wait_until(cluster.operator.find_leader)], signal.SIGKILL)
    yield
    cluster.operator.restart()  # Otherwise the kubelet's restart backoff grows after each kill.


@contextmanager
def restart_api_server(cluster, ns):
    cluster.restart_api_server()
    yield


@contextmanager
def expire_watches(cluster, ns):
    """Suspends the operator during an API server restart, so that its watches get 410 Gone."""
    pids = _send_signal(cluster, cluster.operator.list_pods(), signal.SIGSTOP)
    try:
        ns.apply(builders.build_manifest("v1", "ConfigMap", "advances-resource-version"))
        ns.delete("ConfigMap", "advances-resource-version")
        cluster.restart_api_server()
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
    yield


@contextmanager
def delete_job(cluster, ns):
    ns.delete("Job")
    yield


@contextmanager
def delete_pod(cluster, ns):
    ns.delete("Pod", labels="batch.kubernetes.io/job-name")
    yield


@contextmanager
def rotate_token(cluster, ns):
    """Invalidates the old token and writes a new one, as the kubelet's hourly rotation does."""
    operator = cluster.operator
    volumes = "/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~projected"
    files = [
        file
        for pod in operator.list_pods()
        for file in cluster.node.get_host_path(volumes.format(**pod["metadata"])).glob("*/token")
    ]
    old_headers = {"Authorization": f"Bearer {files[0].read_text()}"}

    account = operator.get("ServiceAccount", NAME)
    operator.delete("ServiceAccount", NAME)
    account["metadata"] = {key: account["metadata"][key] for key in ("name", "labels", "annotations")}
    operator.create(account)
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
    path = operator.api.build_path("ServiceAccount", operator.name, f"{NAME}/token")
    token = operator.api.send("POST", path, request)["status"]["token"]
    stop_event = threading.Event()

    def write_new_token():  # The kubelet periodically rewrites the old token.
        while not stop_event.wait(0.05):
            for file in files:
                if file.read_text() != token:
                    file.write_text(token)

    writer_thread = threading.Thread(target=write_new_token)
    writer_thread.start()
    try:
        wait_until(
            lambda: operator.api.open("GET", "/api", {}, old_headers).status == 401,
            "the old token to be rejected",
        )
        yield
    finally:
        stop_event.set()
        writer_thread.join()
        cluster.operator.restart()


def corrupt_ledger(cluster, ns, name):
    """Invalidates the ledger's signature, until the ledger is deleted."""
    as_operator = f"--as=system:serviceaccount:{cluster.operator.name}:{NAME}"

    def try_replace_ledger():
        ledger = ns.get("ReleaseLedger", name)
        ledger["spec"]["serving"] = "something else"
        return (
            ns.kubectl("replace", as_operator, "-f-", input=json.dumps(ledger), check=False).returncode == 0
        )

    wait_until(try_replace_ledger)


def _send_signal(cluster, pods, signal_number):
    pids = [int(cluster.node.find_process_directory(pod).name) for pod in pods]
    for pid in pids:
        os.kill(pid, signal_number)
    return pids
