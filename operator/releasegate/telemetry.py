"""Counters and timings of the process itself. Series about objects are in controller/metrics.py."""

from prometheus_client import Counter, Gauge, Histogram

LEADER = Gauge("releasegate_leader", "1 on the replica that reconciles.")
VERDICTS = Counter("releasegate_verdicts", "Evaluations sealed.", ["verdict"])
HISTORY_ENTRIES = Counter("releasegate_history_acts", "History entries sealed, by type.", ["type"])
JOB_FAILURES = Counter("releasegate_job_failures", "Job attempts that produced no result.", ["reason"])
RECONCILE_ERRORS = Counter("releasegate_reconcile_errors", "Reconciles that failed, and are retried.")
EVALUATION_SECONDS = Histogram(
    "releasegate_evaluation_duration_seconds",
    "From the start of an evaluation to its sealed verdict.",
    buckets=(1, 2, 3, 5, 10, 30, 60, 300, 900, 3600, 14400),
)
RECONCILE_SECONDS = Histogram("releasegate_reconcile_duration_seconds", "One reconcile of one Deployment.")
ADMISSION_SECONDS = Histogram("releasegate_admission_duration_seconds", "One admission review.", ["webhook"])
