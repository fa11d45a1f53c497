"""The native table: encodings, nested rows and outputs, and residuals."""

import json

import pandas as pd
import pytest

from releasegate.errors import InputError
from releasegate.tables.reader import read_records, read_table
from tests.support.responses import count_passes

ROWS = [{"id": "a", "passed": True}, {"id": "b", "passed": False}]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "r.csv"), ("utf-16", "r.csv"), ("utf-16", "r.jsonl")],
)
def test_windows_encodings_preserve_ids(file, encoding, name):
    ids = ["é", "è", "Größe 5 €"]
    lines = ["id", *ids] if name == "r.csv" else [f'{{"id": "{value}"}}' for value in ids]
    path = file("\r\n".join(lines).encode(encoding), name)
    assert read_table(path, name, ["id"])["id"].to_list() == ids
    assert [record["id"] for record in read_records(path, name, ["id"])] == ids


def test_ids_in_another_code_page_stay_distinct(file):
    path = file("id\nдж\nщи\n".encode("cp1251"))
    assert read_table(path, "r", ["id"])["id"].n_unique() == 2


def test_id_in_two_encodings_is_rejected(file):
    with pytest.raises(InputError, match="the id 'é' is in UTF-8, but other values are not"):
        count_passes(file("id,passed\né,1\n".encode() + "é,1\n".encode("cp1252")))


@pytest.mark.parametrize("key", ["output", "reply.0.text"])
def test_output_is_read_from_its_path(file, key):
    rows = [{"id": text, "expected": "Oslo", "output": text, "reply": [{"text": "Oslo"}]} for text in "ab"]
    results_spec = {"scorers": [{"type": "contains"}], "output": key}
    assert count_passes(file(rows, "r.jsonl"), results_spec=results_spec) == (0 if key == "output" else 2, 2)


@pytest.mark.parametrize(
    ("document", "path"),
    [
        ({"before": [1], "run": {"cases": ROWS, "after": 1}}, "run.cases"),
        ({"runs": [{"cases": ROWS}]}, "runs.0.cases"),
        ({"table": pd.DataFrame(ROWS).to_dict("split")}, "table"),
        (pd.DataFrame(ROWS).to_dict("split", index=False), None),
    ],
)
def test_rows_are_found_in_a_json_document(file, document, path):
    assert count_passes(file(json.dumps(document), "r.json"), results_spec={"rows": path}) == (1, 2)


@pytest.mark.parametrize(
    ("text", "path", "message"),
    [
        ('{"cases": []}', "rows", "0 of the keys 'cases' match 'rows'"),
        ('{"rows": [{"id": 1, "passed": 1}], "rows": []}', "rows", "2 of the keys"),
        ('{"rows": 3}', "rows", "not a list of rows"),
        ('{"rows": [[]]}', "rows", "row 1: each row must be an object"),
        ('{"rows": [{"id": 1}]}', None, "set results.rows"),
        ('{"columns": ["id", "passed"], "data": [[1, 1], []]}', None, "row 2: is not a list of 2 values"),
    ],
)
def test_invalid_rows_are_rejected(file, text, path, message):
    with pytest.raises(InputError, match=message):
        count_passes(file(text, "r.json"), results_spec={"rows": path})


@pytest.mark.parametrize(
    ("errors", "configured", "expected"),
    [
        (("1.25", "-2"), None, 2),
        (("1.56", "4"), None, 2),
        (("1.25", "timeout"), None, 1),
        (("500", "0"), None, 1),
        (("1.25", "-2"), "error", 0),
    ],
)
def test_residual_is_not_an_error(file, errors, configured, expected):
    path = file("id,label,prediction,error\na,10,11.25,{}\nb,10,8,{}\n".format(*errors))
    assert count_passes(path, results_spec={"within": 5, "error": configured}) == (expected, 2)


def test_passed_column_is_not_inverted(file):
    with pytest.raises(InputError, match="would invert the column passed"):
        count_passes(file(ROWS), results_spec={"higherIsBetter": False})
