"""Replaces the kubelet: reports Pods as ready, runs gate Jobs in this process, and serves their logs."""

import os
import tempfile
from base64 import b64decode
from pathlib import Path
from unittest import mock

from aiohttp import web

from dev.api import ApiError
from dev.builders import build_manifest
from releasegate.evaluation import job as job_module
from releasegate.names import REQUEST_VARIABLE
from tests.integration.harness.controllers import is_pod_ready

NODE = "harness"
# In the past, so that minReadySeconds has elapsed.
_READY = {"type": "Ready", "status": "True", "lastTransitionTime": "2000-01-01T00:00:00Z"}


class Kubelet:
    def __init__(self, state):
        self._state = state
        self._logs = {}
        self._started_job_uids = set()
        self.keep_pending = lambda pod: False
        """A predicate for the Pods that must not become ready. Assign to it."""

    def reset(self):
        self._logs.clear()
        self._started_job_uids.clear()
        self.keep_pending = lambda pod: False

    @property
    def job_count(self):
        """The number of Jobs that have run in this case."""
        return len(self._started_job_uids)

    def create_app(self):
        async def serve_log(request):
            return web.Response(text=self._logs[request.match_info["namespace"], request.match_info["pod"]])

        app = web.Application()
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", serve_log)
        return app

    def register_node(self, admin, port):
        addresses = [{"type": "InternalIP", "address": "127.0.0.1"}]
        status = {"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}
        admin.create(build_manifest("v1", "Node", NODE, status=status))

    def start_pods(self, ns):
        """Mark Pods ready, except those that `keep_pending` selects or that require a missing ConfigMap."""
        for pod in self._state.list_objects(ns, "Pod"):
            if pod["spec"].get("schedulingGates"):
                continue
            if pod["status"]["phase"] != "Pending" or is_pod_ready(pod) or self.keep_pending(pod):
                continue
            required_names = set(_iter_required_config_maps(pod["spec"]))
            if not required_names or required_names <= self._get_config_maps(ns).keys():
                _set_pod_status(ns, pod, {"phase": "Running", "conditions": [_READY]})

    def run_jobs(self, ns):
        """Run each new gate Job to completion. Collection and custom-gate Jobs never start."""
        for job in self._state.list_objects(ns, "Job"):
            pod_spec, uid = job["spec"]["template"]["spec"], job["metadata"]["uid"]
            env = {
                entry["name"]: entry.get("value", "") for entry in pod_spec["containers"][0].get("env", [])
            }
            if uid not in self._started_job_uids and REQUEST_VARIABLE in env and not job["spec"]["suspend"]:
                log, message = _run_gate_container(pod_spec, env, self._get_config_maps(ns))
                self.finish_job(ns, job, log=log, exitCode=0, message=message)

    def finish_job(self, ns, job, log="", **terminated):
        """Create the Pod of `job`. `terminated` is its container's final state, such as `exitCode=137`."""
        name, uid, template = job["metadata"]["name"], job["metadata"]["uid"], job["spec"]["template"]
        self._started_job_uids.add(uid)
        self._logs[ns.name, name] = log
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": True}
        pod = build_manifest("v1", "Pod", name, spec=template["spec"] | {"nodeName": NODE})
        pod["metadata"] |= template["metadata"] | {"ownerReferences": [owner]}
        container = template["spec"]["containers"][0]
        container_status = {
            "name": container["name"],
            "image": container["image"],
            "state": {"terminated": terminated},
        }
        phase = "Failed" if terminated["exitCode"] else "Succeeded"
        _set_pod_status(ns, ns.create(pod), {"phase": phase, "containerStatuses": [container_status]})

    def _get_config_maps(self, ns):
        return {item["metadata"]["name"]: item for item in self._state.list_objects(ns, "ConfigMap")}


def _set_pod_status(ns, pod, status):
    try:
        ns.patch("Pod", pod["metadata"]["name"], {"status": status}, "status")
    except ApiError as error:
        if error.status != 404:  # a concurrent command can cause the Pod's deletion
            raise


def _iter_required_config_maps(pod_spec):
    volumes = pod_spec.get("volumes", [])
    sources = [
        *volumes,
        *(item for volume in volumes for item in volume.get("projected", {}).get("sources", [])),
    ]
    references = [source.get("configMap") for source in sources]
    for container in (*pod_spec.get("initContainers", []), *pod_spec["containers"]):
        references += [source.get("configMapRef") for source in container.get("envFrom", [])]
        references += [
            entry.get("valueFrom", {}).get("configMapKeyRef") for entry in container.get("env", [])
        ]
    return (reference["name"] for reference in references if reference and not reference.get("optional"))


def _run_gate_container(pod_spec, env, config_maps):
    """Call the Job's entry point with its ConfigMaps mounted, and return its log and termination message."""
    volumes = {volume["name"]: volume["configMap"] for volume in pod_spec["volumes"] if "configMap" in volume}
    with tempfile.TemporaryDirectory(prefix="releasegate-job-") as root:
        for mount in pod_spec["containers"][0]["volumeMounts"]:
            if mount["name"] in volumes:
                _write_config_map(
                    config_maps.get(volumes[mount["name"]]["name"], {}), Path(root + mount["mountPath"])
                )
        lines, termination_log = [], Path(root, "termination-log")
        # `print` is replaced instead of sys.stdout, which an in-process command may be using concurrently.
        with (
            mock.patch.dict(os.environ, env),
            mock.patch.object(job_module, "print", lambda line, **_: lines.append(f"{line}\n"), create=True),
            mock.patch.multiple(
                job_module, TERMINATION_LOG=termination_log, EVIDENCE_MOUNTS=root + job_module.EVIDENCE_MOUNTS
            ),
        ):
            job_module.run_job()
        return "".join(lines), termination_log.read_text()


def _write_config_map(config_map, directory):
    directory.mkdir(parents=True)
    for key, text in config_map.get("data", {}).items():
        (directory / key).write_bytes(text.encode())
    for key, encoded in config_map.get("binaryData", {}).items():
        (directory / key).write_bytes(b64decode(encoded))
