"""A statement's size limit grows with its benchmarks, and truncation keeps a table's rows whole."""

import pytest

from releasegate.api.gate import Measurement
from releasegate.digests import encode_canonical
from releasegate.receipts.statement import build_statement
from releasegate.release.request import Findings
from tests.support.release import NOON, build_inputs, build_policy


@pytest.mark.parametrize(("count", "max_kib"), [(2, 104), (32, 512)])
def test_long_tables_of_all_benchmarks_are_truncated_to_the_limit(count, max_kib):
    inputs = build_inputs(build_policy(benchmarks=[{"name": f"b{index}"} for index in range(count)]))
    rows = [[f"{index:0>200}", 40, 0.95, 0.9] for index in range(600 // count + 70)]
    measurement = Measurement.from_check(True, "", "a message", slices=rows)
    findings = Findings(measurements=dict.fromkeys(inputs.policy.spec.get_enabled_gates(), measurement))
    record = inputs.build_record(
        inputs.build_request(NOON), findings, candidate="v1", submitter=None, attempts=1
    )
    statement = build_statement(record)
    assert max_kib / 2 < len(encode_canonical(statement)) / 1024 <= max_kib
    for measured in (gate["measured"] for gate in statement["predicate"]["gates"]):
        assert measured["slices"] == rows[: len(measured["slices"])]
        assert measured.get("truncated", False) == (len(measured["slices"]) < len(rows))
