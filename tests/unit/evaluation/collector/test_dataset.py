import pytest

from releasegate.errors import InputError

pytest_plugins = ["tests.support.collector"]


def test_spreadsheet_csv_with_bom_and_semicolons_is_read(doubling_server, policy_factory, row_collector):
    rows = row_collector(
        policy_factory("\ufeffID;Input;Expected\r\na;1;2\r\n\r\nb;2;5\r\n"), doubling_server.url
    )
    assert [(row["id"], row["passed"]) for row in rows] == [("a", True), ("b", False)]


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        (
            "id,input,expected\na,1,2\nb,2,\n",
            "row 3: the exact scorer finds no value in the column 'expected'",
        ),
        ("id,question,expected\na,1,2\n", "row 2: there is no value for {{input}}"),
        ("id,input,expected\na,1,2\na,2,4\n", "rows 2 and 3 have the id 'a'"),
        ("id,input,expected\n,1,2\n", "row 2: has no id"),
        ("id,input,expected\n", "has no rows"),
    ],
)
def test_invalid_dataset_is_rejected_before_any_request(
    doubling_server, policy_factory, row_collector, examples, message
):
    with pytest.raises(InputError, match=r"dataset\.csv") as raised:
        row_collector(policy_factory(examples), doubling_server.url)
    assert message in str(raised.value)
    assert doubling_server.bodies == []
