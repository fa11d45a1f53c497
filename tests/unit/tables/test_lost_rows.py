"""Every row of a table is read, or the table is rejected."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from releasegate.errors import InputError
from releasegate.tables.reader import read_table
from tests.support.responses import count_passes, write_file

REJECTED_TABLES = [
    ("id,passed\na,0\nid,passed,error\nb,1,\n", "row 1: a row or another header precedes .* row 3"),
    ("a,0\nid,passed\nz,1\n", "row 1: a row or another header"),
    ("a,cat,dog\nid,label,prediction\nz,cat,cat\n", "row 1: a row or another header"),
    ("id,label,prediction\na,x,x\nlabel,id,prediction\nx,b,x\n", "row 3: a second header"),
    ("id,label,prediction\na,x,x\n\ufeffID,Label,Prediction\nb,x,x\n", "row 3: a second header"),
    ('id,answer,passed\nq1,"a,0\nq2,b,0\nq3,c",1\n', "row 2: the quoted value .* contains other rows"),
    ('id,passed,answer\r\nq1,true,"a\r\nq2,false,b"\r\n', "row 2: the quoted value"),
    ('id,answer,passed\n1,"say \\"a, b\\" now",1\n', "row 2: .*backslashes"),
    ('{"id":1,"passed":1}\n[]\n', "line 2: .*each row must be an object"),
    ('[]\n{"id":1,"passed":1}\n', "line 2: .*each row must be an object"),
    ('[[],{"id":1,"passed":1}]', "each row must be an object"),
]


@pytest.mark.parametrize(("content", "message"), REJECTED_TABLES)
def test_table_that_would_lose_rows_is_rejected(file, content, message):
    with pytest.raises(InputError, match=message):
        count_passes(file(content, "results"))


@pytest.mark.parametrize("title", ["Results,,", "# seed,1,2", "Model:,v2,", "Generated,2026-01-01"])
def test_title_and_multiline_prose_are_read(file, title):
    text = f'{title}\nid,answer,passed\nq1,"Hello, Ann\nYes, it is",1\nid,x,0\n'
    assert count_passes(file(text)) == (1, 2)


@settings(max_examples=200)
@given(st.lists(st.sampled_from(["a", '"a', 'a"', '"a"', '"', '5" b', '"a\\""', '"\\"a"']), max_size=6))
def test_unescaped_quotes_never_reduce_the_row_count(tmp_path_factory, answers):
    lines = "".join(f"q{index},{answer},1\n" for index, answer in enumerate(answers))
    path = write_file(tmp_path_factory.getbasetemp() / "quotes.csv", "id,answer,passed\n" + lines)
    try:
        ids = read_table(path, "r", ["id", "passed"])["id"].to_list()
    except InputError:
        return
    assert ids == [f"q{index}" for index in range(len(answers))]
