import pytest

from releasegate.evaluation.evidence.label_answers import LabelParser

LETTERS = LabelParser(list("ABCDEFGHIJ"))
WORDS = LabelParser(["spam", "not spam", "yes", "no", "4", "C++"])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("b", "B"),
        ("**(b).**", "B"),
        ("C, since a magnet attracts iron.", "C"),
        ("A because iron is magnetic", "A"),
        ("I'd go with B.", "B"),
        ("B) Vitamin C", "B"),
        ("A magnet attracts iron.\n\nC", "C"),
        ("A. Wood\nB. Iron\nThe answer is (B).", "B"),
        ("Since option A is not true, the answer is C.", "C"),
        ("Option D is correct.", "D"),
        ("The answer is I.", "I"),
        ("The correct answer is:\n\n**A. Iron**", "A"),
        ("The answer is A. Wait. Final answer: B", "B"),
        (r"$\boxed{\text{C}}$", "C"),
        ('{"answer": "c"}', "C"),
        ("Sorry, as a language model I cannot choose.", None),
        ("That is a hard one and I do not know.", None),
        ("A magnet attracts iron.", None),
        ("The answer is a matter of opinion.", None),
        ("Answer: A magnet attracts iron.", None),
        ("Answer: I don't know.", None),
        ("Answer: N/A", None),
        ("Oranges have vitamin C.", None),
        ("D.C. is the capital.", None),
        ("A. Wood\nB. Iron", None),
        ("A or B", None),
        ("A, B", None),
        ("The answer is (A) or (B).", None),
        ("The answer is A, or maybe B.", None),
        ("The answer is A. No, the answer is B.", None),
        ("The answer is A. No, it is B.", None),
        ("The answer is not A.", None),
        ("I don't think the answer is A.", None),
        ("If the answer is A, nothing follows.", None),
        ("Incorrect answer: A", None),
        ("A: wrong.", None),
        ("The answer is A. " * 3000, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_letter_is_extracted_only_if_it_is_the_single_choice(answer, expected):
    assert LETTERS.extract_label(answer) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("This is SPAM.", "spam"),
        ("It is not spam.", "not spam"),
        ("No, it is not.", "no"),
        ("Yes, there is no doubt.", "yes"),
        ("It resembles spam.\nLabel: not spam", "not spam"),
        ("I rate it 4.", "4"),
        ("It is written in C++.", "C++"),
        ("I have no idea.", None),
        ("It isn't spam.", None),
        ("There is no spam here.", None),
        ("It is non-spam.", None),
        ("It is spam-free.", None),
        ("I cannot tell whether it is spam.", None),
        ("Is it spam?", None),
        ("Spam is not the right label.", None),
        ("Answer: yes or no", None),
        ("I rate it 4.5", None),
        ("I rate it -4", None),
    ],
)
def test_word_is_extracted_only_if_it_is_affirmed(answer, expected):
    assert WORDS.extract_label(answer) == expected
