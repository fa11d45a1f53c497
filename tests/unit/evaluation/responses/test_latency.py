import pytest

from tests.support.responses import evaluate_gates


@pytest.mark.parametrize(
    ("latencies", "outcome", "value"),
    [
        ([50] * 95 + [900] * 5, "Passed", 50),
        ([50] * 94 + [900] * 6, "Failed", 900),
        ([50] * 95 + [None] * 5, "Passed", 50),
        ([50] * 94 + [None] * 6, "Inconclusive", None),
        ([900] * 50 + [None] * 50, "Failed", 900),
        ([1] * 19, "Inconclusive", None),
        ([None] * 30, "Skipped", None),
    ],
)
def test_p95_accounts_for_rows_without_latency(file, latencies, outcome, value):
    table = [{"id": index, "passed": 1, "Latency (ms)": latency} for index, latency in enumerate(latencies)]
    result = evaluate_gates(file(table), latency={})["latency"]
    assert (result.outcome, result.measured.get("value")) == (outcome, value)
