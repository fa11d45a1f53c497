"""Validation of the pinned dataset."""

import pytest

from releasegate.errors import InputError
from tests.support.responses import count_passes, evaluate_gates


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        ("```,", "row 3: '```' looks like a footer"),
        *((f"b,{name}", "row 3: the slice .* is 'bill' in") for name in ("BILL", "bill.", "\uff42ill")),
    ],
)
def test_dataset_footer_or_respelt_slice_is_rejected(file, last_row, message):
    with pytest.raises(InputError, match=message):
        evaluate_gates(file("id,passed\na,1\n"), dataset=file(f"id,slice\na,bill\n{last_row}\n"))


def test_dataset_labels_may_differ_only_in_case(file):
    dataset, results = file("id,label\n1,a\n2,A\n"), file("id,prediction\n1,a\n2,a\n")
    assert count_passes(results, dataset=dataset, results_spec={"slice": "label"}) == (1, 2)
