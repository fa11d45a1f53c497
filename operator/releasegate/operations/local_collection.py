"""Collect results from servers that are already running, for `evaluate --endpoint`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import urlsplit

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import FileRef
from releasegate.errors import InputError
from releasegate.evaluation.collector import cache_key
from releasegate.evaluation.collector.attempts import allows_early_stop
from releasegate.evaluation.collector.cache_key import STOPPED, CollectedEvidence
from releasegate.evaluation.collector.pool import ProgressCallback
from releasegate.evaluation.collector.shard_runner import collect_shard
from releasegate.evaluation.protocol import EarlyStop
from releasegate.json_types import Json
from releasegate.release.benchmarks import split_request
from releasegate.release.request import EvaluationRequest
from releasegate.storage.fetch import Fetcher
from releasegate.uris import redact_uri


@dataclass(frozen=True)
class LocalCollector:
    candidate_url: str
    baseline_url: str | None
    output_directory: Path | None
    track_progress: Callable[[str, Path], AbstractContextManager[ProgressCallback]]
    """Entered once per server and benchmark, with the URL and the directory of its results."""

    def collect_evidence(
        self, request: EvaluationRequest, fetcher: Fetcher, attempt: int
    ) -> tuple[EvaluationRequest, Json]:
        """Return `request` with the collected results, and the collection details for the receipt.

        As in a cluster, only the first `attempt` can stop early.
        """
        self._validate_request(request)
        root, baselines, collections = self._create_output_directory(), {}, {}
        for name, policy in request.policy.split_benchmarks().items():
            if (url := self.baseline_url) and _needs_baseline(policy):
                baselines[name] = self._collect_results(policy, url, root / "baseline" / name, fetcher, None)
                if message := cache_key.check_baseline_errors(baselines[name].details):
                    raise InputError(f"{redact_uri(url)}: {message}")
        requests = split_request(cache_key.add_baselines(request, baselines))
        for name, benchmark in requests.items():
            policy, early_stop = benchmark.policy, None
            if policy.dataset and attempt == 1 and allows_early_stop(policy):
                seed = policy.dataset.sha256 or ""
                early_stop = EarlyStop(seed=seed, baseline=benchmark.baseline, benchmark_count=len(requests))
            directory = root / "results" / name
            collections[name] = self._collect_results(
                policy, self.candidate_url, directory, fetcher, early_stop
            )
        return cache_key.add_collections(request, collections, baselines)

    def _validate_request(self, request: EvaluationRequest) -> None:
        policy, collect = request.policy, request.policy.collect
        gates_results = policy.suite_traits.gates_results
        for url in (self.candidate_url, self.baseline_url or self.candidate_url):
            _validate_url(url)
        if collect is None or (not gates_results and collect.endpoint is None):
            raise InputError(
                "--endpoint needs the request settings in spec.collect; add them to the EvalConfig"
            )
        if collect.container:
            raise InputError(
                "collect.container runs only in a cluster; run it, and name its output in evidence.results"
            )
        if field := cache_key.find_uploaded_results(request.evidence):
            raise InputError(f"--endpoint collects the results; remove the candidate's spec.evidence.{field}")
        uses_baseline = any(map(_needs_baseline, policy.split_benchmarks().values()))
        if self.baseline_url and not (gates_results and uses_baseline):
            raise InputError("no gate of the EvalConfig would use --baseline-endpoint; leave it out")

    def _create_output_directory(self) -> Path:
        if (directory := self.output_directory) is None:
            return Path(mkdtemp(prefix="releasegate-collected-"))
        try:
            directory.mkdir(parents=True, exist_ok=True)
            paths = (path for name in ("results", "baseline") for path in directory.glob(f"{name}/**/[!.]*"))
            if any(path.is_file() for path in paths):
                raise InputError(
                    f"{directory}: contains an earlier collection; give --keep another directory"
                )
        except OSError as error:
            raise InputError(f"{directory}: {error.strerror}; give --keep another directory") from None
        return directory.absolute()

    def _collect_results(
        self,
        policy: EvalConfigSpec,
        url: str,
        directory: Path,
        fetcher: Fetcher,
        early_stop: EarlyStop | None,
    ) -> CollectedEvidence:
        with self.track_progress(url, directory) as on_progress:
            try:
                directory.mkdir(parents=True, exist_ok=True)
                counts = collect_shard(
                    policy, url, fetcher, directory, on_progress=on_progress, early_stop=early_stop
                )
            except OSError as error:
                raise InputError(f"{directory}: cannot be written: {error.strerror}") from None
        details: Json = {"requests": counts.completed, "errors": dict(counts.errors)}
        if counts.stopped_after:
            details[STOPPED] = {"examples": counts.stopped_after}
        return CollectedEvidence(
            [FileRef(uri=str(directory), sha256=fetcher.get_digest(str(directory)))], details
        )


def _needs_baseline(policy: EvalConfigSpec) -> bool:
    return not policy.baseline and any(gate.uses_baseline() for gate in policy.gates.get_enabled().values())


def _validate_url(url: str) -> None:
    try:
        address = urlsplit(url)
        is_valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or "@" in address.netloc:
        raise InputError("an endpoint is a URL such as http://localhost:8000, with no user or password in it")
