"""Reading judge and expert labels."""

import pytest

from releasegate.errors import InputError
from tests.support.responses import evaluate_gates


def evaluate_judge_pairs(file, pairs):
    table = [{"id": index, "judge": judge, "expert": expert} for index, (judge, expert) in enumerate(pairs)]
    judge_pairs = {"uri": str(file(table)), "judge": "judge", "generator": "bot"}
    return evaluate_gates(pairs=judge_pairs, judgeGoverned={"minPairs": 2})["judgeGoverned"]


def test_judge_labels_are_normalized(file):
    equivalent_labels = [
        ("Good.", "good"),
        ("\uff42ad", "bad"),
        ("5e-01", "0.5"),
        ("0,50", "0.5"),
        ("1.0", "1"),
    ]
    assert evaluate_judge_pairs(file, equivalent_labels).measured["value"] == 1


@pytest.mark.parametrize("missing_value", ["nan", "N/A", "null"])
def test_judge_pair_with_a_missing_expert_label_is_rejected(file, missing_value):
    with pytest.raises(InputError, match="row 4: has no expert label"):
        evaluate_judge_pairs(file, [("good", "good"), ("bad", "bad"), (missing_value, missing_value)])
