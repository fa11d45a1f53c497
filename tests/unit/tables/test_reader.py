"""Reading tables in each format: valid variants, invalid input and size limits."""

import gzip
from compression import zstd

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from releasegate.errors import InputError
from releasegate.tables import json_stream, json_table, record_conversion, streams
from releasegate.tables.reader import read_records, read_table
from tests.support.responses import build_rows, count_passes, evaluate_gates, write_file

TABLES_WITH_TWO_OF_THREE_PASSES = {
    "plain": "id,passed\na,1\nb,0\nc,1\n",
    "no final newline": "id,passed\na,1\nb,0\nc,1",
    "Excel": '\ufeff"ID","Passed"\r\n"a","TRUE"\r\n"b","FALSE"\r\n"c","TRUE"\r\n',
    "CR line endings": "id,passed\ra,1\rb,0\rc,1\r",
    "tabs": "id\tpassed\na\tyes\nb\tno\nc\tyes\n",
    "semicolons and decimal commas": "sep=;\nid;score\na;1,0\nb;0,5\nc;1,0\n",
    "a title": "Results, as of today\n\nid,passed\na,pass\nb,fail\nc,pass\n",
    "empty rows": "id,passed\n\na,1\n,\nb,0\n  \nc,1\n\n\n",
    "spaces": 'id , passed, note\n a , 1, "x, y"\nb, 0, ""\nc, 1 , z\n',
    "trailing separators": "id,passed\na,1,\nb,0,\nc,1,\n",
    "newlines in a value": 'id,note,passed\na,"x\ny,1\n",1\nb,,0\nc,"""",1\n',
    "inch marks": 'id,passed,note\na,1,5" disk\nb,0,\nc,1,3" disk\n',
    "a short row": "id,passed,error\na,1\nb,0,\nc,1\n",
    "JSON Lines": '{"id":"a","passed":true}\n\n{"passed":0,"id":2}\n{"id":"c","passed":"True"}',
    "array": '[\n {"Id": "a", "Score": 1.0},\n {"Id": "b", "Score": NaN},\n {"Id": "c", "Score": 1e0}\n]',
    "concatenated JSON": '{\n"id":1,"passed":1\n}\n{\n"id":2,"passed":0\n}{"id":3,"passed":1}',
}


@pytest.mark.parametrize(
    "text", TABLES_WITH_TWO_OF_THREE_PASSES.values(), ids=TABLES_WITH_TWO_OF_THREE_PASSES
)
@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstd.compress], ids=["plain", "gzip", "zstd"])
def test_every_format_variant_gives_the_same_result(file, text, compress):
    assert count_passes(file(compress(text.encode()), "results")) == (2, 3)


INVALID_TABLES = {
    "": "is empty",
    "id,passed\n": "has no rows",
    "[]": "has no rows",
    "key,passed\na,1\n": "has no column 'id'; its columns are 'key', 'passed'",
    "id,ok\na,1\n": "needs a column passed or score.*'id', 'ok'",
    "id,passed,passed\na,1,0\n": "two columns are named 'passed'",
    "id,passed,Passed\na,1,0\n,1,1\n": "row 3: has no id",
    "id,passed\na,1\nb,1\na,1\n": "row 4: the id 'a' is repeated",
    "id,run,passed\na,1,1\na,2,1\na,2,0\n": "row 4: the id 'a' is repeated in run '2'",
    "title\n\nid,score\na,1\n\nb,85\n": "row 6: the score '85' is not a number from 0 to 1",
    "id,score\na,-0.1\n": "the score '-0.1'",
    "id,score\na,1e999\n": "the score '1e999'",
    "id,score\na,inf\n": "the score 'inf'",
    '{"id":1,"score":1e999}\n': r"the score '1E\+999'",
    '{"id":1,"score":Infinity}\n': "the score 'inf'",
    "id,passed\na,1\nTotal,\n": "row 3: 'Total' looks like a footer",
    "id,passed\na,maybe\n": "the score 'maybe'",
    "id,score\na,0,5\n": "row 2: 3 values under 2 columns",
    'id,passed\na,1\n"b,1\nc,0\n': "row 3: a quote is out of place",
    "id,slice,passed\na,x,1\nb,x": "row 3: ends in mid-row",
    '{"id":1,"passed":1}\n{"id":2,"pas': "line 2: not valid JSON.*cut short",
    '[{"id":1,"passed":1},\n{"id":2,"passed":1}': "line 2: not valid JSON.*cut short",
    '{"id":1,"passed":1}\n[3]\n': "each row must be an object",
    '[{"id":"\\ud800","passed":1}]': "surrogate",
    '[{"id":1,"x":' + "[" * 1_000_000: "nested too deeply",
    "id,run,passed,question\na,1,1,x\na,2,1,y\n": "row 3: the id 'a' has another question",
    b"id,passed\n\x81,1\n": "not UTF-8",
    b"PK\x03\x04...": "a workbook or a zip",
    b"PAR1....": "cut short or corrupt",
    gzip.compress(b"id,passed\na,1\n")[:-5]: "cut short or corrupt",
    zstd.compress(b"id,passed\na,1\n")[:-1]: "cut short or corrupt",
}


@pytest.mark.parametrize(("content", "cause"), INVALID_TABLES.items(), ids=INVALID_TABLES.values())
def test_invalid_table_error_names_the_file_and_the_cause(file, content, cause):
    with pytest.raises(InputError, match=f"invalid.*{cause}"):
        evaluate_gates(file(content, "invalid"))


def test_directory_is_read_as_the_union_of_its_shards(tmp_path):
    write_file(tmp_path / "a.csv", build_rows(2, 3))
    write_file(tmp_path / "more/b.jsonl", build_rows(1, 2, "b"))
    for ignored in ("_SUCCESS", ".DS_Store", "README.md"):
        write_file(tmp_path / ignored, "nothing")
    assert count_passes(tmp_path) == (3, 5)
    write_file(tmp_path / "z.csv", build_rows(1, 1))
    with pytest.raises(InputError, match=r"z\.csv, row 2: the id '0' is repeated"):
        evaluate_gates(tmp_path)


TEXTS = st.text(st.sampled_from('ab,;"\n\t é\u2028\\'), max_size=6).map(lambda text: f"<{text}>")


@settings(max_examples=40)
@given(
    st.lists(TEXTS, min_size=1, max_size=12),
    st.sampled_from(["t.csv", "t.jsonl", "t.json"]),
    st.integers(12, 60),
)
def test_text_round_trips_at_any_block_size(tmp_path_factory, values, name, size):
    table = [{"id": str(index), "text": value} for index, value in enumerate(values)]
    path = write_file(tmp_path_factory.mktemp("table") / name, table)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "BLOCK_BYTES", size)
        patch.setattr(json_stream, "_READ_BYTES", size)
        patch.setattr(json_table, "_LINE_BLOCK_BYTES", size)
        assert read_table(path, name, ["id", "text"]).drop(record_conversion.ROW).to_dicts() == table
        assert [row["text"] for row in read_records(path, name, ["id"])] == values


def test_excessive_expansion_in_memory_is_rejected(tmp_path, file, monkeypatch):
    monkeypatch.setattr(streams, "RATIO_FREE_BYTES", 1 << 20)
    long_values, path = ["x" * (8 << 20)], tmp_path / "t.parquet"
    pl.DataFrame({"id": ["a"], "passed": [1], "unread": long_values}).write_parquet(path, statistics=False)
    assert count_passes(path) == (1, 1)
    for ids in (long_values, ["a"] * 1_000_000):
        pl.DataFrame({"id": ids}).with_columns(passed=1).write_parquet(path, statistics=False)
        with pytest.raises(InputError, match="limit of 250 times its size"):
            evaluate_gates(path)
    with pytest.raises(InputError, match="limit of empty cells"):
        evaluate_gates(file("id,passed" + ",x" * 5000 + "\n" * 1_000_000))


def test_row_and_record_size_limits_are_enforced(file, monkeypatch):
    monkeypatch.setattr(record_conversion, "MAX_ROWS", 100)
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 1 << 20)
    for path in (
        file(build_rows(0, 101)),
        file(build_rows(0, 101), "r.json"),
        file(pd.DataFrame(build_rows(0, 101)).to_parquet(), "r"),
    ):
        with pytest.raises(InputError, match="limit of 100 rows"):
            evaluate_gates(path)
    for start in ('id,passed\n"', '[{"id":"', '{"id":1}\n{"id":"'):
        with pytest.raises(InputError, match="longer than the limit of 1 MiB"):
            evaluate_gates(file(start + "x" * (6 << 20), "r"))
