from tests.support.responses import build_rows, evaluate_gates, get_outcome

AGREEING_PAIRS = (("good", "good", 30), ("bad", "bad", 20))


def test_score_is_weighted_and_has_the_least_reliable_provenance(file, judge_pairs):
    table = file(build_rows(20, 20, deterministic=1, judge=0.7, human=0.7))
    result = evaluate_gates(table, pairs=judge_pairs(*AGREEING_PAIRS), hybridScore={})["hybridScore"]
    assert (result.outcome, result.measured["value"], result.measured["provenance"]) == (
        "Passed",
        0.85,
        "calibrated",
    )
    declared = [{"kind": "deterministic", "weight": 9}, {"kind": "human", "weight": 1, "declared": 1}]
    for advisory in (
        evaluate_gates(table, hybridScore={}),
        evaluate_gates(table, pairs=judge_pairs(*AGREEING_PAIRS, judge="bot"), hybridScore={}),
        evaluate_gates(table, hybridScore={"components": declared}),
    ):
        assert get_outcome(advisory["hybridScore"]) == ("Inconclusive", "advisory_only")
        assert advisory["hybridScore"].measured["provenance"] == "advisory_only"


def test_unscored_and_errored_rows_count_as_zero(file):
    table = file(
        build_rows(16, 16, stars=1) + build_rows(2, 2, "a") + build_rows(2, 2, "b", stars=1, error="crashed")
    )
    result = evaluate_gates(
        table, hybridScore={"components": [{"kind": "human", "weight": 3, "column": "stars"}]}
    )
    assert (result["hybridScore"].outcome, result["hybridScore"].measured["value"]) == ("Failed", 0.8)
    assert evaluate_gates(table, hybridScore={})["hybridScore"].reason == "cannot_compute"
