"""`wait_until` retries transient errors and propagates programming errors."""

from unittest.mock import Mock
from urllib.error import URLError

import pytest
from urllib3.exceptions import ProtocolError

from dev import SetupError
from dev.api import ApiError
from dev.polling import assert_consistently, wait_until

TRANSIENT_ERRORS = [
    ApiError(404, "not found"),
    AssertionError(),
    SetupError(),
    ConnectionRefusedError(),
    TimeoutError(),
    URLError("refused"),
    ProtocolError(),
]


@pytest.mark.parametrize("first_result", [None, False, *TRANSIENT_ERRORS], ids=repr)
def test_falsy_values_and_transient_errors_are_retried(first_result):
    assert wait_until(Mock(side_effect=[first_result, "ready"])) == "ready"


@pytest.mark.parametrize(
    "error_type", [TypeError, AttributeError, NameError, KeyError, IndexError, ValueError, FileNotFoundError]
)
def test_programming_errors_propagate_without_a_retry(error_type):
    condition = Mock(side_effect=[error_type, "ready"])
    with pytest.raises(error_type):
        wait_until(condition)
    assert condition.call_count == 1


def test_the_timeout_error_has_the_description_and_the_last_error_as_its_cause():
    error = ApiError(503, "unavailable")
    with pytest.raises(AssertionError, match=r"^timed out after 0\.05 s waiting for the ledger$") as caught:
        wait_until(Mock(side_effect=error), "the ledger", timeout=0.05)
    assert caught.value.__cause__ is error


def test_assert_consistently_fails_when_the_condition_becomes_false():
    with pytest.raises(AssertionError, match="condition became false within 60 s: the Deployment is held"):
        assert_consistently(Mock(side_effect=[True, False]), "the Deployment is held", seconds=60)
