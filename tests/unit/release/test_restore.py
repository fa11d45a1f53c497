"""How long a reconcile waits for the rest of a restore."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.clock import format_timestamp
from releasegate.release.history import LedgerState
from releasegate.release.restore import CreationTimes, get_restore_delay, is_history_complete
from tests.support.release import EMPTY, NOON, build_ledger_state

NOW = datetime.fromisoformat(NOON)
COMPLETE = build_ledger_state(("Adoption", "a"), ("Promotion", "b"), ("Reject", "b"))
INCOMPLETE = replace(COMPLETE, history=COMPLETE.history[:-1])
ages = st.integers(0, 600)


def format_creation_time(age_seconds):
    return format_timestamp(NOW - timedelta(seconds=age_seconds))


@pytest.mark.parametrize("missing_index", range(3))
def test_history_is_incomplete_if_any_entry_is_missing(missing_index):
    history = [entry for index, entry in enumerate(COMPLETE.history) if index != missing_index]
    assert is_history_complete(COMPLETE)
    assert not is_history_complete(replace(COMPLETE, history=history))


@pytest.mark.parametrize(
    ("times", "state", "expected"),
    [
        pytest.param(CreationTimes([NOON], None, []), LedgerState(EMPTY), 300, id="only the workload"),
        pytest.param(CreationTimes([], NOON, []), replace(COMPLETE, history=[]), 300, id="only the ledger"),
        pytest.param(CreationTimes([], NOON, [NOON]), INCOMPLETE, 300, id="a receipt is missing"),
        pytest.param(CreationTimes([], None, [NOON]), COMPLETE, 300, id="only the receipts"),
        pytest.param(CreationTimes([NOON], NOON, [NOON]), COMPLETE, 10, id="all objects"),
    ],
)
def test_delay_is_short_only_for_a_complete_history(times, state, expected):
    assert get_restore_delay(times, state, NOW) == expected
    assert get_restore_delay(times, state, NOW + timedelta(seconds=expected)) == 0


@given(st.lists(ages), ages, st.lists(ages, min_size=1))
def test_delay_counts_from_the_newest_object_of_any_kind(restored_ages, ledger_age, receipt_ages):
    times = CreationTimes(
        [*map(format_creation_time, restored_ages)],
        format_creation_time(ledger_age),
        [*map(format_creation_time, receipt_ages)],
    )
    minimum_age = min(ledger_age, *restored_ages, *receipt_ages)
    assert get_restore_delay(times, COMPLETE, NOW) == 10 - minimum_age
    assert get_restore_delay(times, INCOMPLETE, NOW) == 300 - minimum_age
