"""Parquet columns and footers."""

import gzip
from collections import Counter
from itertools import product

import pandas as pd
import polars as pl
import pyarrow.parquet
import pytest

from releasegate.tables.parquet_footer import read_uncompressed_sizes
from tests.support.responses import evaluate_gates


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_pandas_parquet_supports_nested_paths_and_pairs_with_csv(file, compress):
    frame = pd.DataFrame({"id": [1.0, 2.0, 3.0], "passed": [True, None, True], "meta": [{"kind": "x"}] * 3})
    baseline = file("id,passed\n1,1\n2,1\n3,1\n")
    path = file(compress(frame.to_parquet()), "r[1].parquet")
    actual = evaluate_gates(
        path, baseline, results_spec={"slice": "meta.kind"}, worstSlice={"minExamples": 3}, regression={}
    )
    assert (actual["worstSlice"].measured["slice"], actual["worstSlice"].measured["value"]) == ("x", 2 / 3)
    assert actual["regression"].measured["regressedIds"] == ["2"]


@pytest.mark.parametrize("writer", ["pyarrow", "polars"])
def test_parquet_footer_sizes_match_pyarrow(tmp_path, writer):
    frame = pl.DataFrame({"id": range(50), "m": [{"a": "x" * 99, "b": [1.5]}] * 50, "ok": [True] * 50})
    frame.write_parquet(path := tmp_path / "t.parquet", use_pyarrow=writer == "pyarrow", row_group_size=3)
    footer, expected = pyarrow.parquet.read_metadata(path), Counter()
    for group, index in product(range(footer.num_row_groups), range(footer.num_columns)):
        column = footer.row_group(group).column(index)
        expected[column.path_in_schema] += column.total_uncompressed_size
    with path.open("rb") as opened:
        assert read_uncompressed_sizes(opened) == expected
