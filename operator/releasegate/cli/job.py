"""`releasegate job`."""

from releasegate.evaluation.job import run_job


def run_command() -> None:
    """Run one gate Job's request. The operator does this."""
    run_job()
