import pytest
from pytest import approx
from sklearn import metrics

from releasegate.errors import InputError
from tests.support.responses import build_rows, evaluate_gates, get_outcome

AGREEING_PAIRS = (("good", "good", 30), ("bad", "bad", 20))


def evaluate_judge(judge_pairs):
    return evaluate_gates(pairs=judge_pairs, judgeGoverned={})["judgeGoverned"]


def test_46_pairs_are_too_few_to_calibrate(judge_pairs):
    result = evaluate_judge(judge_pairs(("good", "good", 26), ("bad", "bad", 20)))
    assert get_outcome(result) == ("Inconclusive", "not_calibrated")
    assert "add 4" in result.message


def test_kappa_matches_scikit_learn_and_an_empty_verdict_disagrees(judge_pairs):
    groups = [("a", "a", 40), ("B", "b", 30), ("c", "c", 20), ("a", "b", 4), ("", "c", 6)]
    labels = [(first.lower(), second) for first, second, count in groups for _ in range(count)]
    result = evaluate_judge(judge_pairs(*groups))
    assert result.measured["value"] == approx(metrics.cohen_kappa_score(*zip(*labels, strict=True)))
    assert (result.outcome, result.measured["agreement"]) == ("Passed", 0.9)


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (AGREEING_PAIRS, ("Passed", "met")),
        ((("good", "good", 30), ("bad", "bad", 19)), ("Inconclusive", "not_calibrated")),
        ((("good", "good", 100),), ("Inconclusive", "not_calibrated")),
        ((("good", "good", 95), ("good", "bad", 5)), ("Failed", "low_agreement")),
        ((("1", "1", 42), ("0", "0", 42), ("1", "0", 8), ("0", "1", 8)), ("Failed", "low_agreement")),
        ((("1.0", "1", 43), ("0", "0", 42), ("1", "0", 8), ("0", "1", 7)), ("Passed", "met")),
    ],
)
def test_pair_count_agreement_and_kappa_thresholds(judge_pairs, groups, expected):
    assert get_outcome(evaluate_judge(judge_pairs(*groups))) == expected


@pytest.mark.parametrize(
    ("judge", "generator", "reason"),
    [
        ("gpt-4o", "gpt-4o", "not_independent"),
        ("openai/GPT-4o ", "gpt-4o", "not_independent"),
        ("gpt-4o-2024-08-06", "openai:gpt-4o", "not_independent"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "anthropic/claude-sonnet-4-5", "not_independent"),
        (
            "bedrock:anthropic.claude-3-5-sonnet-20241022-v2:0",
            "claude-3-5-sonnet-v2@20241022",
            "not_independent",
        ),
        (
            "arn:aws:bedrock:us-east-1::foundation-model/amazon.nova-pro-v1:0:300k",
            "nova-pro",
            "not_independent",
        ),
        ("meta.llama3-1-70b-instruct-v1:0", "meta-llama/Meta-Llama-3.1-70B-Instruct", "not_independent"),
        ("publishers/google/models/gemini-2.0-flash-001", "vertex:gemini-2.0-flash", "not_independent"),
        ("azure/gpt-35-turbo", "openai:chat:gpt-3.5-turbo-0125", "not_independent"),
        ("ollama:chat:llama3:8b", "ollama/llama3:8b", "not_independent"),
        ("deepseek-v3", "deepseek-v2", "met"),
        ("mistral:7b", "gemma:7b", "met"),
        ("mistral:instruct", "gemma:instruct", "met"),
        ("bot:v1", "bot:v2", "met"),
        ("anthropic.claude-opus-4-1-20250805-v1:0", "claude-opus-4-20250514", "met"),
        ("gpt-4o-mini", "gpt-4o", "met"),
        ("llama3:8b", "qwen3:8b", "met"),
    ],
)
def test_judge_must_differ_from_generator(judge_pairs, judge, generator, reason):
    assert evaluate_judge(judge_pairs(*AGREEING_PAIRS, judge=judge, generator=generator)).reason == reason


def test_labels_on_different_scales_are_rejected(judge_pairs):
    with pytest.raises(InputError, match="judge's labels are '1', '2' and the expert's '0', '1'"):
        evaluate_judge(judge_pairs(("1", "0", 30), ("2", "1", 30)))


def test_duplicate_pair_id_is_rejected(file):
    with pytest.raises(InputError, match="row 3: the id '1' is repeated"):
        evaluate_judge({"uri": str(file("id,judge,expert\n1,a,a\n1,a,a\n")), "judge": "a", "generator": "b"})


def test_scored_by_judge_enables_the_gate(file):
    assert (
        evaluate_gates(file(build_rows(20, 20)), results_spec={"scoredBy": "judge"})["judgeGoverned"].outcome
        == "Skipped"
    )


@pytest.mark.parametrize(("disagreements", "agreement"), [(0, "1"), (6, "0.9")])
def test_message_reports_the_count_of_agreeing_pairs(judge_pairs, disagreements, agreement):
    groups = ("good", "good", 40), ("bad", "bad", 20 - disagreements), ("good", "bad", disagreements)
    message = evaluate_judge(judge_pairs(*groups)).message
    assert f"on {60 - disagreements} of 60 pairs: agreement is {agreement} (minAgreement 0.85)" in message
