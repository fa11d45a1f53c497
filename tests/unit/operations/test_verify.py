"""Offline verification of an export directory."""

import pytest

from releasegate.operations.verify import verify_sources
from tests.support.report import ReceiptHistory, build_evaluation, write_results_table


@pytest.mark.parametrize(
    ("deleted_file", "expected_error"),
    [
        (None, None),
        ("receipts/bot-000001.json", "entry 1 of the history is missing"),
        ("ledgers/bot.json", "its ledger is missing"),
    ],
)
def test_export_verifies_only_if_its_history_is_complete(tmp_path, deleted_file, expected_error):
    record = build_evaluation({"results": write_results_table(tmp_path / "results.csv", {"a": (95, 100)})})
    history = ReceiptHistory(record).add_entry("Override", by="approver").add_entry("Reject", by="approver")
    directory = history.write_export(tmp_path / "audit")
    if deleted_file:
        (directory / deleted_file).unlink()
    rows = verify_sources([str(directory)], [directory / "keys"], None, None)
    errors = [row["says"] for row in rows if not row["verified"]]
    assert len(rows) - len(errors) == (3 if deleted_file else 4)
    assert any(expected_error in error for error in errors) if expected_error else not errors
