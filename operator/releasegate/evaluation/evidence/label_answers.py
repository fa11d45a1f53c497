"""Parse the label that an answer chooses. A label that is denied, hedged or only mentioned is no choice."""

import re
from collections.abc import Sequence
from itertools import islice

_MAX_MENTION_COUNT = 2000
_CONTEXT_LENGTH = 160
_MARKUP = re.compile(r"\\(?:text|textbf|mathbf|mathrm)\b|\\[()\[\]]|[*`$\"“”]")
_OPENING = r"[\s(\[{'#]*+"
_DECLARATION = re.compile(
    r"(?:\b(?P<final>final )?(?:answer|label|verdict|(?:correct|best|right|my) (?:option|choice))"
    r"(?: (?:is|would be|must be|should be)(?: therefore)?:?| ?:)|\\boxed|<answer>"
    r"|\b(?:i|we)(?:'d|'ll| would| will)? (?:choose|pick|select|say|go with))"
    rf"{_OPENING}(?:(?:option|choice|letter){_OPENING})?\Z",
    re.IGNORECASE,
)
_CONFIRMATION = re.compile(
    r"[)\]]? is (?:the )?(?:correct|right|best)(?: answer| choice| option)?(?:[.,\n]|\Z)"
)
_LINE_START = re.compile(r"(?:\A|\n)[ (\[{'#-]*+(?:(?i:option|choice|it is|it's) \(?)?\Z")
_LETTER_END = re.compile(
    r"[)\]}:,]|\.(?!\w)|!| *+(?:\n|\Z)| [-\u2013\u2014(]| (?:because|since)\b|</|'(?!\w)"
)
_NEXT_WORD = re.compile(r" +(?!(?:because|since)\b)\w|'\w")
_DOUBT = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|unable|unsure|unclear|hardly|whether|if|either)\b|n't\b)"
    r"[^.!?:\n]*+:?\s*+\Z|\b(?:no|non|incorrect|wrong) (?:answer\b[^.\n]*+)?\Z",
    re.IGNORECASE,
)
_CAUSAL_CLAUSE = re.compile(r"\b(?:since|because|as|given)\b[^.!?\n]*,(?= (?:the|my|I)\b)", re.IGNORECASE)
_RETRACTION = re.compile(r"\b(?:no,|(?:wait|actually|correction|instead|second thought)\b)", re.IGNORECASE)
_DENIAL = re.compile(r"[)\]}']*+(?:\?|[.:]? (?:is )?(?:wrong|incorrect)\b| is(?: not|n't)\b)", re.IGNORECASE)
_ALTERNATIVE = re.compile(
    rf"[)\]}}' ]*+(?:,? ?(?:or|and|&|/)(?: maybe| possibly| perhaps)?|,){_OPENING}(?:option{_OPENING})?",
    re.IGNORECASE,
)


class LabelParser:
    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = {label.strip().casefold(): label for label in labels}
        spellings = {*self._labels, *(label.strip() for label in labels)}
        longest_first = sorted(spellings, key=len, reverse=True)  # "not spam" must not match "spam"
        self._pattern = re.compile(
            rf"(?<![\w\\°])(?<!\w[-.'])(?!(?<=-)\d)(?:{'|'.join(map(re.escape, longest_first))})"
            r"(?!\w|-\w|[.,]\d|[+#])",
            re.IGNORECASE,
        )

    def get_label(self, text: str) -> str | None:
        """Return the policy's spelling of the label that equals `text` in any letter case."""
        return self._labels.get(text.strip().casefold())

    def extract_label(self, answer: str) -> str | None:
        """Return the label declared as the answer, else the only one that `answer` names."""
        if label := self.get_label(answer) or self.get_label(answer.strip("*()[]. ")):
            return label
        text = answer if any(map(_MARKUP.search, self._labels)) else _MARKUP.sub("", answer)
        text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        mentions = list(islice(self._pattern.finditer(text), _MAX_MENTION_COUNT))
        if len(mentions) == _MAX_MENTION_COUNT:
            return None
        # None in a set is a doubtful mention, which makes that set ambiguous.
        declared: set[str | None] = set()
        named: set[str | None] = set()
        for mention in mentions:
            if _is_ordinary_word(mention):
                continue
            prefix = text[max(0, mention.start() - _CONTEXT_LENGTH) : mention.start()]
            declaration = _DECLARATION.search(prefix)
            is_correction = (declared or named) and _RETRACTION.search(prefix, max(0, len(prefix) - 40))
            is_declared = bool(declaration or _CONFIRMATION.match(text, mention.end()))
            if is_correction and not is_declared:
                (declared or named).add(self.get_label(mention[0]))
            if not is_declared and _is_letter(mention[0]) and not _is_letter_choice(mention, prefix):
                continue
            # In "Since X is not true, the answer is C", the negation does not apply to the declaration.
            clause = _CAUSAL_CLAUSE.sub("", prefix) if declaration else prefix
            is_doubtful = _DOUBT.search(clause) or _DENIAL.match(text, mention.end())
            label = None if is_doubtful or self._has_alternative(mention) else self.get_label(mention[0])
            if declaration and declaration["final"]:
                declared.clear()
            (declared if is_declared else named).add(label)
        choices = declared or named
        return choices.pop() if len(choices) == 1 else None

    def _has_alternative(self, mention: re.Match[str]) -> bool:
        separator = _ALTERNATIVE.match(mention.string, mention.end())
        other = separator and self._pattern.match(mention.string, separator.end())
        return bool(other and not _is_ordinary_word(other))


def _is_letter(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text.isalpha()


def _is_ordinary_word(mention: re.Match[str]) -> bool:
    """Return whether `mention` is an article, pronoun, determiner or variable, as in "I have no idea"."""
    word, text, end = mention[0], mention.string, mention.end()
    is_homograph = word.lower() in ("a", "i", "no", "none") or (_is_letter(word) and word.islower())
    return is_homograph and bool(_NEXT_WORD.match(text, end)) and not text.startswith((" is ", " or "), end)


def _is_letter_choice(mention: re.Match[str], prefix: str) -> bool:
    """An undeclared letter must start a line and stand alone, unlike the one in "vitamin C"."""
    return bool(_LINE_START.search(prefix) and _LETTER_END.match(mention.string, mention.end()))
