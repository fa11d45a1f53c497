import pytest


@pytest.fixture
def judge_pairs(file):
    def write_pairs(*groups, judge="judge", generator="bot"):
        labels = [
            (judge_label, expert_label) for judge_label, expert_label, count in groups for _ in range(count)
        ]
        table = [
            {"id": index, "judge": judge_label, "expert": expert_label}
            for index, (judge_label, expert_label) in enumerate(labels)
        ]
        return {"uri": str(file(table)), "judge": judge, "generator": generator}

    return write_pairs
