import json
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.evaluation.evidence.number_answers import extract_number


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (r"Hence \boxed{7{,}400}", "7400"),
        (r"\boxed{12\,500}", "12500"),
        (r"\boxed{\$1,\!200}", "1200"),
        ("Hence 18 250", "18250"),
        ("18\N{NARROW NO-BREAK SPACE}250", "18250"),
        ("1'250 francs", "1250"),
        ("₹1,25,000", "125000"),
        (r"\boxed{\frac{3}{8}}", "0.375"),
        (r"\boxed{-\dfrac34}", "-0.75"),
        (r"so $x = -\frac{1}{2}$.", "-0.5"),
        (r"\boxed{-1\frac{1}{2}}", "-1.5"),
        ("It is 5/8", "0.625"),
        ("2 1/2 cups", "2.5"),
        ("Hence $10^{3}$", "1000"),
        (r"\(2.5 \times 10^{-3}\)", "0.0025"),
        ("$1.5 million", "1500000"),
        ("It is \N{EN DASH}5", "-5"),
        ("It is negative 5", "-5"),
        (r"It is -\$5", "-5"),
        ("It is **-5**.", "-5"),
        (r"\boxed{25 \text{ cm}^2}", "25"),
        ("The area is 25 m².", "25"),
        (r"\boxed{50\%}", "50"),
        (r"\boxed{90^\circ}", "90"),
        (r"\boxed{x = 4}, after 3 steps", "4"),
        ("The answer is 18. That took 3 steps.", "18"),
        ("**Answer:** 3 * 6 = 18", "18"),
        ("#### 18\nThat took 3 steps.", "18"),
        ("<answer>18</answer>", "18"),
        ('{"total": 18}', "18"),
        ("6*4 = <<6*4=24>>24 movies", "24"),
    ],
)
def test_number_is_parsed_in_each_notation(answer, expected):
    assert extract_number(answer) == Decimal(expected)


@pytest.mark.parametrize(
    "answer",
    [
        *(r"\boxed{\sqrt{2}}", r"\boxed{2\pi}", r"\boxed{3x^2}", r"\boxed{3x}", r"\boxed{\frac{x}{2}}"),
        *(r"\boxed{(3, 4)}", r"\boxed{3} or \boxed{4}", r"3, so \boxed{4", r"\boxed{x > 3}", r"\boxed{5!}"),
        *(r"\boxed{5}. Wait, the answer is 6.", r"4, so \boxed{\text{none}}", r"$\sqrt{16}$", r"\log 8"),
        *("3 + 4", "2^10^2", "10²", "1½", "x^2", "sqrt(2)", "5/0", "0^0", "5k", "√2", "2 - x", "x/2"),
        *("1,5", "1.234,5", "1.2.3", "3:30", "2024-01-05", "1/2/2024", "CO2", "GPT-4", "12,34,5"),
        *("7 or 8", "7 apples or 8", "5 to 7", "between 5 and 7", "It is not 5", "less than 5", "Is it 5?"),
        *("The answer is 18 eggs in 3 days", "1" * 5000, "1e99999", "no digits"),
    ],
    ids=lambda answer: answer[:40],
)
def test_ambiguous_answer_or_part_of_an_expression_is_no_number(answer):
    assert extract_number(answer) is None


@given(st.integers(-(10**6), 10**6), st.integers(1, 10**6))
def test_fraction_has_the_value_of_its_quotient(numerator, denominator):
    for answer in (f"so {numerator}/{denominator}.", rf"\boxed{{\frac{{{numerator}}}{{{denominator}}}}}"):
        assert abs(Fraction(extract_number(answer)) - Fraction(numerator, denominator)) < Fraction(1, 10**80)


@given(st.lists(st.sampled_from([*"0179-+.,/^{} e$²٣", r"\frac", r"\boxed{", "answer is ", " million"])))
def test_arbitrary_notation_gives_a_finite_number_or_none(tokens):
    number = extract_number("".join(tokens))
    assert number is None or number.is_finite()


def test_scores_equal_those_of_lm_eval_on_gsm8k(shared_data):
    paths = (shared_data / "lm-eval-gsm8k").glob("samples*")
    rows = [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
    scores = [extract_number(row["resps"][0][0]) == Decimal(row["target"].split("#### ")[1]) for row in rows]
    assert scores == [row["exact_match"] == 1 for row in rows]
    assert sum(scores) == 3
