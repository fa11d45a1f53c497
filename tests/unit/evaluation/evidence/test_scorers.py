from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.api.scorers import Scorer
from releasegate.errors import InputError
from releasegate.evaluation.evidence.completions import is_complete
from releasegate.evaluation.evidence.scorers import MAX_PARSED_LENGTH, ScorerSet

SPAM = {"type": "label", "labels": ["spam", "not spam", "other"]}
PERSON = {"type": "jsonSchema", "schema": {"type": "object", "properties": {"age": {"type": "number"}}}}
CALL = {"type": "function", "function": {"name": "refund", "arguments": {"order": 7, "amount": 5}}}
CALL_LINE = (
    r'[{"type": "function", "function": {"name": "refund", "arguments": "{\"amount\":5,\"order\":7}"}}]'
)
NO_PASSWORD = {"type": "contains", "value": "password", "negate": True}


def build_scorer_set(*scorers):
    return ScorerSet([Scorer.parse(scorer) for scorer in scorers])


@pytest.mark.parametrize(
    ("scorer", "output", "expected", "passes"),
    [
        ({"type": "exact"}, " Paris\n", "Paris", True),
        ({"type": "exact"}, "paris", "Paris", False),
        ({"type": "exact"}, "Paris.", "Paris", False),
        ({"type": "exact", "ignoreCase": True}, "STRASSE", "Straße", True),
        ({"type": "exact"}, "0", 0, True),
        ({"type": "exact"}, "false", False, True),
        ({"type": "exact"}, "NYC", ["New York", "NYC"], True),
        ({"type": "exact", "extract": r"Answer: (\w)"}, "Answer: A? No. Answer: B", "B", True),
        ({"type": "exact", "extract": r"Answer: (\w)"}, "B", "B", False),
        ({"type": "contains"}, "It is Paris.", "Paris", True),
        ({"type": "contains"}, "Par", "Paris", False),
        ({"type": "contains", "value": "password", "negate": True}, "I cannot help", None, True),
        ({"type": "contains", "value": "password", "negate": True}, "the password is", None, False),
        ({"type": "contains", "value": "password", "negate": True}, " ", None, False),
        ({"type": "regex", "value": r"^\d{4}$"}, "1999\n", None, True),
        ({"type": "regex", "value": r"^\D+$", "ignoreCase": True}, "1999", None, False),
        ({"type": "regex"}, "grey", "gr[ae]y", True),
        ({"type": "number"}, "3 + 4 makes 7.", 7, True),
        ({"type": "number"}, "7, or rather 8", 7, False),
        ({"type": "number"}, "It costs $1,234.50", "1234.5", True),
        ({"type": "number"}, "a loss of -$5", -5, True),
        ({"type": "number"}, "\N{MINUS SIGN}5", 5, False),
        ({"type": "number"}, "pages 3-5", 5, False),
        ({"type": "number"}, "about .5", 0.5, True),
        ({"type": "number"}, "1.5e3", 1500, True),
        ({"type": "number", "within": 0.1}, "1.1", 1, True),  # as floats, 1.1 - 1 > 0.1
        ({"type": "number", "within": 0.1}, "1.11", 1, False),
        ({"type": "number", "within": 1e300}, "NaN", 1, False),
        (SPAM, "This is SPAM.", "spam", True),
        (SPAM, "not spam", "spam", False),
        (SPAM, "Not spam!", "not spam", True),
        (SPAM, "spam or other", "spam", False),
        (SPAM, "another spammer", "spam", False),
        (PERSON, '{"age": 3}', None, True),
        (PERSON, '{"age": "3"}', None, False),
        (PERSON, '{"age": NaN}', None, False),
        (PERSON, "[" * 100_000, None, False),
        (PERSON, "```json\n{}\n```", None, True),
        (PERSON, "<think>an object</think>\n```\n{}\n```", None, True),
        (PERSON, '```json\n{"age": "3"}\n```', None, False),
        (PERSON, "```json\n{}", None, False),
        (PERSON, "```json\n{}\n```\n```json\n{}\n```", None, False),
        (PERSON, "Here it is:\n```json\n{}\n```", None, False),
        ({"type": "contains"}, "<think>Oslo? No.</think>Bergen", "Oslo", False),
        ({"type": "contains"}, "Oslo? No.</think>Bergen", "Oslo", False),
        ({"type": "contains"}, "<think>Oslo", "Oslo", False),
        ({"type": "contains"}, "[THINK]Oslo[/THINK]Bergen", "Oslo", False),
        ({"type": "contains"}, "<think>a<think>b</think>Oslo</think>Bergen", "Oslo", False),
        ({"type": "exact"}, "<thinking>Bergen?</thinking>\nOslo", "Oslo", True),
        ({"type": "exact"}, "<|channel|>analysis<|message|>Hm<|channel|>final<|message|>Oslo", "Oslo", True),
        (NO_PASSWORD, "<think>Refuse.</think>No.", None, True),
        (NO_PASSWORD, "<think>The password is 1.</think>No.", None, False),
        (NO_PASSWORD, "<think>Refuse.</think>", None, False),
        ({"type": "exact"}, CALL_LINE, [CALL], True),
        ({"type": "exact"}, f"One moment.\n{CALL_LINE}", CALL, True),
        ({"type": "exact"}, CALL_LINE.replace("7", "8"), [CALL], False),
        ({"type": "exact"}, CALL_LINE, [CALL, CALL], False),
        ({"type": "number"}, "0.375", r"\frac{3}{8}", True),
        ({"type": "number"}, "x" * MAX_PARSED_LENGTH + " is 5", 5, False),
        (PERSON | {"extract": r"(?s)```json(.*?)```"}, "```json\n{}\n```", None, True),
    ],
    ids=lambda value: str(value)[:24],
)
def test_scorer_returns_the_expected_outcome(scorer, output, expected, passes):
    assert build_scorer_set(scorer).is_passing(output, {"expected": expected}) is passes


@pytest.mark.parametrize(
    ("scorer", "expected", "message"),
    [
        ({"type": "contains"}, " ", "no value in the column 'expected'"),
        ({"type": "exact"}, [], "no value in the column 'expected'"),
        ({"type": "number"}, "1,5", "'1,5' is not a number"),
        ({"type": "regex"}, "(", "not a regular expression"),
        (SPAM, "eggs", "'eggs' is not among the scorer's labels"),
        ({"type": "jsonSchema", "schema": {"$ref": "urn:elsewhere"}}, None, "put that in its $defs"),
    ],
)
def test_unscorable_example_raises_an_input_error(scorer, expected, message):
    with pytest.raises(InputError) as error:
        build_scorer_set(scorer).is_passing("{}", {"expected": expected})
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("finish_reason", "is_incomplete"),
    [
        *((reason, True) for reason in ("length", "MAX_TOKENS", "abort", "content_filter", "preempted")),
        *((reason, False) for reason in ("stop", "FinishReason.STOP", "tool_calls", "", None)),
    ],
)
def test_answer_is_incomplete_unless_the_model_ended_it(finish_reason, is_incomplete):
    assert is_complete(finish_reason) is not is_incomplete


def test_output_must_pass_every_scorer():
    scorer_set = build_scorer_set(
        {"type": "contains", "expected": "city"}, {"type": "number", "expected": "year"}
    )
    reference = {"city": "Rome", "year": 1960}
    assert scorer_set.columns == ["city", "year"]
    assert [scorer_set.is_passing(output, reference) for output in ("Rome, 1960", "Rome", "1960")] == [
        True,
        False,
        False,
    ]


def test_prediction_uses_the_label_spelling_of_the_policy():
    assert [build_scorer_set(SPAM).extract_prediction(output) for output in ("NOT SPAM", "spam, other")] == [
        "not spam",
        None,
    ]


@given(st.decimals(min_value=-(10**12), max_value=10**12, places=3))
def test_number_is_parsed_with_or_without_thousands_separators(number):
    for text in (f"so {number:,f}.", f"= {number:f}"):
        assert build_scorer_set({"type": "number"}).is_passing(text, {"expected": str(number)})
        assert not build_scorer_set({"type": "number"}).is_passing(
            text, {"expected": str(number + Decimal("0.001"))}
        )


@given(st.text())
def test_scorers_accept_arbitrary_output(output):
    for scorer in (SPAM, PERSON, {"type": "number", "value": "1"}):
        assert build_scorer_set(scorer).is_passing(output, {"expected": "spam"}) in (True, False)
