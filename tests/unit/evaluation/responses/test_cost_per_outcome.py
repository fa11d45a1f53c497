import pytest

from releasegate.errors import InputError
from tests.support.responses import build_rows, evaluate_gates, get_outcome


def evaluate_cost(path, budget="1"):
    return evaluate_gates(path, costPerOutcome={"max": budget})["costPerOutcome"]


@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("costs", "accepted", "total", "value"),
    [
        (["0.1", "0.2", "0.7"], 3, 10**9, 333_333_334),
        (["4.6499999999999995e-06", "5.2500000000000006e-06"], 1, 9900, 9900),
        (["1e-7", "1e-12", "0"], 1, 101, 101),
        (["5000000000.000000001"] * 3, 2, 15 * 10**18 + 3, 75 * 10**17 + 2),
    ],
)
def test_cost_is_exact_in_nano_units(file, file_format, costs, accepted, total, value):
    header, row = (
        ("id,passed,cost\n", "%d,%d,%s\n")
        if file_format == "csv"
        else ("", '{"id":%d,"passed":%d,"cost":%s}\n')
    )
    text = header + "".join(row % (index, index < accepted, amount) for index, amount in enumerate(costs))
    measured = evaluate_cost(file(text, "r")).measured
    assert (measured["total"], measured["value"]) == (str(total), str(value))


def test_cost_passes_at_the_budget_and_fails_one_nano_unit_above(file):
    table = file(build_rows(1, 2, cost="0.01"))
    assert [evaluate_cost(table, budget).outcome for budget in ("0.02", "0.019999999", "0", None)] == [
        "Passed",
        "Failed",
        "Failed",
        "Inconclusive",
    ]


@pytest.mark.parametrize(
    "table",
    [
        build_rows(2, 2),
        build_rows(0, 2, cost=0),
        build_rows(1, 1, cost=0) + build_rows(1, 1, "a"),
        build_rows(1, 1, cost="NaN"),
    ],
)
def test_missing_cost_or_no_accepted_result_is_inconclusive(file, table):
    assert get_outcome(evaluate_cost(file(table))) == ("Inconclusive", "cannot_compute")


@pytest.mark.parametrize(
    "columns",
    [{"cost": amount} for amount in ("-1", "1,234", "$1", "1e999")] + [{"cost": 1, "currency": "EUR"}],
)
def test_malformed_cost_or_other_currency_is_rejected(file, columns):
    with pytest.raises(InputError, match="row 2: the cost"):
        evaluate_cost(file(build_rows(1, 1, **columns)))


@pytest.mark.parametrize(
    ("budget", "message"), [(0.02, "in quotes"), ("NaN", "pattern"), ("1e999", "pattern")]
)
def test_budget_must_be_a_decimal_string(file, budget, message):
    with pytest.raises(InputError, match=f"costPerOutcome.max: .*{message}"):
        evaluate_cost(file(build_rows(1, 1, cost=1)), budget)
