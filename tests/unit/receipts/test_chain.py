"""Detection of missing and replaced history entries."""

from releasegate.receipts.chain import find_chain_breaks
from releasegate.release.ledger import apply_history
from tests.support.release import EMPTY, build_ledger_state, wrap_entry


def test_history_is_applied_only_up_to_a_missing_or_replaced_entry():
    state, other_state = (
        build_ledger_state(("Adoption", letter), ("Promotion", "c"), ("Promotion", "d")) for letter in "ab"
    )
    first, second, third = map(wrap_entry, state.history)
    assert apply_history(EMPTY, [third, first, second]) == state.ledger
    assert not find_chain_breaks([first, second, third], state.ledger)
    for history in ([first, third], [first, wrap_entry(other_state.history[1]), third]):
        assert apply_history(EMPTY, history).sequence == 1
        assert find_chain_breaks(history, None)
    assert find_chain_breaks([first, second], state.ledger) == ["entry 3 of the history is missing"]
