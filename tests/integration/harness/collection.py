"""Runs collection Jobs in this process. A local model server stands in for the preview's Service."""

import json
import os
from unittest import mock

from dev import builders as b
from releasegate.controller.collection.job_spec import INDEX_ANNOTATION
from releasegate.controller.collection.preview import PREVIEW_LABEL
from releasegate.evaluation import job as job_module
from releasegate.evaluation import tasks
from releasegate.evaluation.protocol import TASK_VARIABLE
from tests.integration.harness.kubelet import _write_config_map

EXAMPLE_COUNT = 200


class CollectionDriver:
    def __init__(self, operator, ns, mounts):
        self._operator, self._ns, self.mounts = operator, ns, mounts
        self._started_uids, self._preview_uids = set(), set()
        self.servers = {}
        """By image: the ModelServer that responds for its preview."""
        self.preview_images = []
        """The image of each preview that a Job has used, oldest first."""

    def store_dataset(self, name="dataset", numbers=range(EXAMPLE_COUNT)):
        text = "id,input,expected\n" + "".join(f"q{number},{number},{2 * number}\n" for number in numbers)
        ref = self._ns.store_evidence(name, text, "dataset.csv")
        _write_config_map(self._ns.get("ConfigMap", name), self.mounts / "configmap" / name)
        return ref

    def build_config(self, name=b.NAME, collect=None, **spec):
        if not (self.mounts / "configmap/dataset").exists():
            self._dataset = self.store_dataset()
        spec = {"dataset": self._dataset, "results": {"scorers": [{"type": "exact"}]}, **spec}
        return b.build_eval_config(name, collect={"storage": "pvc://evidence", **(collect or {})}, **spec)

    def list_previews(self):
        return self._ns.list("Pod", PREVIEW_LABEL)

    def settle(self, max_job_count=100):
        """Settle, and run the Jobs that start, up to `max_job_count`."""
        self._operator.settle(self._ns, run_jobs=False)
        for _ in range(max_job_count):
            jobs = [job for job in self._ns.list("Job") if job["metadata"]["uid"] not in self._started_uids]
            if not jobs:
                return
            self.run_job(jobs[0])
            self._operator.settle(self._ns, run_jobs=False)

    def run_job(self, job):
        self._started_uids.add(job["metadata"]["uid"])
        template = job["spec"]["template"]
        template["metadata"]["annotations"][INDEX_ANNOTATION] = "0"
        env = {entry["name"]: entry["value"] for entry in template["spec"]["containers"][0]["env"]}
        if TASK_VARIABLE in env:
            (pod,) = self.list_previews()
            image = pod["spec"]["containers"][0]["image"]
            if pod["metadata"]["uid"] not in self._preview_uids:
                self._preview_uids.add(pod["metadata"]["uid"])
                self.preview_images.append(image)
            env[TASK_VARIABLE] = json.dumps(
                json.loads(env[TASK_VARIABLE]) | {"endpoint": self.servers[image].url}
            )
        lines, termination_log = [], self.mounts / "termination-log"
        with (
            mock.patch.dict(os.environ, env),
            mock.patch.object(tasks, "_MOUNTS", self.mounts),
            mock.patch.object(job_module, "print", lambda line, **_: lines.append(line), create=True),
            mock.patch.multiple(
                job_module, TERMINATION_LOG=termination_log, EVIDENCE_MOUNTS=str(self.mounts)
            ),
        ):
            job_module.run_job()
        self._operator.kubelet.finish_job(
            self._ns, job, log="\n".join(lines), exitCode=0, message=termination_log.read_text()
        )
