"""The entry point of a Job. It has no API token, so it reports through its log and termination message."""

import hashlib
import os
import sys
from pathlib import Path

from releasegate import clock
from releasegate.errors import InputError, UnavailableError
from releasegate.evaluation.compression import decompress_json
from releasegate.evaluation.protocol import PREPARE_FAILED_EXIT_CODE, TASK_VARIABLE, JobResult, Task
from releasegate.evaluation.runner import evaluate_request
from releasegate.names import EVIDENCE_MOUNTS, REQUEST_ID_VARIABLE, REQUEST_VARIABLE
from releasegate.release.request import EvaluationRequest, Findings
from releasegate.storage.fetch import Fetcher
lazy from releasegate.evaluation.tasks import run_task

TERMINATION_LOG = Path("/dev/termination-log")


def run_job() -> None:
    if REQUEST_ID_VARIABLE not in os.environ:
        raise InputError("only the operator's Jobs run this; use `releasegate evaluate`")
    result = JobResult(
        request_id=os.environ[REQUEST_ID_VARIABLE], as_of=clock.format_timestamp(clock.get_now())
    )
    task = Task.model_validate_json(os.environ[TASK_VARIABLE]) if TASK_VARIABLE in os.environ else None
    try:
        with Fetcher(mounts=Path(EVIDENCE_MOUNTS)) as fetcher:
            findings = run_task(task, fetcher) if task else _run_gates(result.as_of, fetcher)
            result = result.replace(findings=findings)
    except InputError as error:
        result = result.replace(error=str(error), retry=isinstance(error, UnavailableError))
    if task is None or task.action != "prepare":
        _write_result(result)
    elif result.error:  # only a nonzero exit code prevents the user's container from starting
        TERMINATION_LOG.write_text(result.error[:2000])
        sys.exit(PREPARE_FAILED_EXIT_CODE)


def _run_gates(as_of: str, fetcher: Fetcher) -> Findings:
    request = EvaluationRequest.model_validate_json(decompress_json(os.environ[REQUEST_VARIABLE]))
    return evaluate_request(request.replace(as_of=as_of), fetcher)


def _write_result(result: JobResult) -> None:
    """Log the result, and write only its digest to the termination message, which is limited to 4 KiB."""
    line = result.model_dump_json(exclude_none=True)
    print(f"\n{line}", flush=True)
    TERMINATION_LOG.write_text(hashlib.sha256(line.encode()).hexdigest())
