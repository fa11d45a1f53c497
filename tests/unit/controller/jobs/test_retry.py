"""Retry bookkeeping: the try count, the backoff and the stored JSON."""

from datetime import UTC, datetime, timedelta

import pytest

from releasegate.controller.jobs.retry import (
    JOB_BACKOFF,
    PREVIEW_BACKOFF,
    Failure,
    check_backoff,
    record_failure,
)
from releasegate.controller.pending import PendingResult
from releasegate.telemetry import JOB_FAILURES

NOW = datetime(2027, 1, 1, tzinfo=UTC)
CRASH = Failure(reason="crashed", message="exit code 1")


def record_failures(count, failure=CRASH):
    previous = None
    for _ in range(count):
        with record_failure(failure, previous, NOW) as recorded:
            previous = recorded
    return previous


def get_failure_count(reason):
    samples = (sample for metric in JOB_FAILURES.collect() for sample in metric.samples)
    totals = (sample for sample in samples if sample.name.endswith("_total"))
    return sum(sample.value for sample in totals if sample.labels["reason"] == reason)


@pytest.mark.parametrize(
    ("backoff", "expected"),
    [(JOB_BACKOFF, [2, 4, 8, 2048, 3600, 3600]), (PREVIEW_BACKOFF, [5, 20, 80, 21600, 21600, 21600])],
)
def test_delay_grows_exponentially_up_to_the_maximum(backoff, expected):
    assert [backoff.compute_delay(try_count) for try_count in (1, 2, 3, 11, 12, 10_000)] == expected


@pytest.mark.parametrize(("try_count", "remaining", "is_final"), [(1, 1, False), (2, 3, False), (3, 7, True)])
def test_next_try_is_due_when_the_delay_has_elapsed(try_count, remaining, is_final):
    failure, now = record_failures(try_count), NOW + timedelta(seconds=1)
    expected = PendingResult("exit code 1 (trying again)", "crashed", is_final, remaining)
    assert check_backoff(failure, JOB_BACKOFF, now) == expected
    assert check_backoff(failure, JOB_BACKOFF, now + timedelta(seconds=remaining)) is None


def test_non_retryable_failure_is_never_retried():
    failure = record_failures(1, CRASH.replace(is_retryable=False))
    expected = PendingResult("exit code 1", "crashed", final=True)
    assert check_backoff(failure, JOB_BACKOFF, NOW + timedelta(days=30)) == expected


def test_metric_counts_only_a_stored_failure():
    initial_count = get_failure_count("crashed")
    with pytest.raises(ConnectionError), record_failure(CRASH, None, NOW):
        raise ConnectionError
    assert get_failure_count("crashed") == initial_count
    record_failures(1)
    assert get_failure_count("crashed") == initial_count + 1


def test_stored_annotation_round_trips():
    text = '{"reason":"r","message":"m","retry":false,"patient":true,"tries":2,"at":"2027-01-01T00:00:00Z"}'
    failure = Failure.model_validate_json(text)
    assert (failure.is_retryable, failure.is_stalled, failure.try_count) == (False, True, 2)
    assert failure.model_dump_json() == text
