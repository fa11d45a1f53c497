"""Parse the number that an answer states. An ambiguous answer, or part of an expression, is no number.

Every pattern runs in linear time, and no expression is evaluated beyond one fraction or power.
"""

import re
from decimal import Context, Decimal, localcontext
from itertools import islice

_MAX_NUMBER_LENGTH = 100
_MAX_BOX_COUNT = 100
_TAIL_LENGTH = 400
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_PLAIN_NUMBER = re.compile(rf"-?\d{{1,{_MAX_NUMBER_LENGTH}}}(?:\.\d{{1,{_MAX_NUMBER_LENGTH}}})?")
_BOX = re.compile(r"\\(?:boxed|fbox)\s*+(?:\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,99}+\}){0,99}+\}){0,200}+)\})?")
_DECLARATION = re.compile(
    r"(?i:\banswer[*\"]{0,2}(?: is\b:?|:))|^####(?= ?[-$]?\d[\d,.]*+ *+$)", re.MULTILINE
)
_SENTENCE_END = re.compile(r"[.!](?:\s|$)|\n")
_CHARACTERS = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{FULLWIDTH HYPHEN-MINUS}\N{NON-BREAKING HYPHEN}\N{HYPHEN}", "-")
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}~", " ")
    | dict.fromkeys("\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}", "*")
    | dict.fromkeys("$€£¥₹`", "")
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\[!()\[\]]|\\(?:left|right)\b|(?<!\d)\*\*|\*\*(?!\d)|\^\{?\\circ\}?|\\(?=%)", ""),
        (r"<<[^<>]*>>|</?answer>", ""),  # the first is a calculator annotation, as in GSM8K
        (r"\\[,;: ]", " "),
        (r"\{([,.])\}", r"\1"),
        (r"\\(?:text|math)(?:bf|rm|it)?\{([^{}]*)\}", r" \1"),
        (r"\\(?:times|cdot)(?![a-z])", "*"),
        (r"\\[dt]?frac *(?:\{ *(-?[\d.,]+) *\}|(\d)) *(?:\{ *([\d.,]+) *\}|(\d))", r" \1\2/\3\4"),
        (r"\^\{([-+]?\d+)\}", r"^\1"),
        (r"(?<![A-Za-z])([cdkm]?m|ft|in|s|units?) ?(?:\^[23](?!\d)|[²³])", r"\1"),
        (r" +", " "),
        (r"(?:^|(?<=[=:(])|(?<=\bis)) ?- (?=[\d.]+/)", " -"),
    )
]
_INTEGER = r"(?:[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+|(?:'\d{3})+|(?:,\d\d)+,\d{3})(?![\d/])|\d+)"
_DECIMAL = rf"(?:{_INTEGER}(?:\.\d+)?|(?<![\w.])\.\d+)"
_EXPONENT = r"[-+]?\d{1,3}(?!\d)"
_NUMBER = re.compile(
    rf"(?P<sign>(?<![\w)])[-+]|\b(?i:minus|negative) )?(?:(?P<whole>\d+) (?=\d+/\d))?(?P<base>{_DECIMAL})"
    rf"(?: ?/ ?(?P<divisor>{_DECIMAL})|\^(?P<power>{_EXPONENT})"
    rf"|(?:[eE]| ?[*x] ?10\^)(?P<exponent>{_EXPONENT})"
    rf"| (?P<scale>(?ai:{'|'.join(_SCALES)}))\b)?"
)
# The text beside a number that makes it an operand, a bound, an alternative or part of a name.
_INVALID_PREFIX = re.compile(
    r"(?:[\w^{/]|\w-|\d[.,:']|[-+*/^<>≤≥≠±√÷] ?\(?|!= ?|[<>]= ?|[\d)] ?[x(]? ?|\w\("
    r"|\\(?!approx)[a-z]+[ ({]*|\d[^\d\n.]{0,15}\bor |\d%? to |\bbetween \S+ and "
    r"|(?:\bnot|n't(?: be)?|\bnot be|\b(?:less|more|greater|fewer) than) )\Z"
)
_INVALID_SUFFIX = re.compile(
    r"[\^_{²³¹\u2070-\u209f¼-¾\u2150-\u215e]|(?![mgshlL]\b)[A-Za-z]\b|bn\b|\)?\^|\?"
    rf"| ?(?:[\\π√¼-¾]|pi\b|[-+*/] ?(?:[\\(π√]|[a-z]\b(?<![/][hsm]))|(?:{'|'.join(_SCALES)}|squared|cubed)\b)"
)


def parse_number(text: str) -> Decimal | None:
    """Parse `text` that is one number and nothing else."""
    if _PLAIN_NUMBER.fullmatch(text):
        return Decimal(text)
    match = _NUMBER.fullmatch(_normalize_notation(text)) if len(text) <= _TAIL_LENGTH else None
    return _compute_value(match) if match else None


def extract_number(answer: str) -> Decimal | None:
    """Return the boxed number, else the one declared as the answer, else the last one."""
    if _PLAIN_NUMBER.fullmatch(answer):
        return Decimal(answer)
    boxes = list(islice(_BOX.finditer(answer), _MAX_BOX_COUNT))
    if len(boxes) == _MAX_BOX_COUNT:
        return None
    statements = [box[1] or "" for box in boxes]
    offset = None
    for declaration in _DECLARATION.finditer(answer, boxes[-1].end() if boxes else 0):
        offset = declaration.end()
    if offset is not None:
        sentence = _SENTENCE_END.split(answer[offset : offset + _TAIL_LENGTH].lstrip("* \n"), maxsplit=1)[0]
        if any(map(str.isdecimal, sentence)):
            statements.append(sentence)
    if not statements:
        return _parse_last_number(_normalize_notation(_get_numeric_tail(answer)))
    values = {_parse_statement(statement) for statement in statements}
    return values.pop() if len(values) == 1 else None


def _get_numeric_tail(answer: str) -> str:
    """Return the text around the last digit."""
    last_digit = re.search(r"\d", answer[::-1])
    end = len(answer) - last_digit.start() if last_digit else 0
    return answer[max(0, end - _TAIL_LENGTH) : end + 40]


def _normalize_notation(text: str) -> str:
    text = text.replace("\\$", "").translate(_CHARACTERS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def _parse_statement(statement: str) -> Decimal | None:
    """Parse a stated answer, which must have one number after any equals sign."""
    text = re.split(r"(?<![<>!])=|≈|\\approx", _normalize_notation(statement))[-1].strip().removesuffix("}")
    is_single_number = len(_NUMBER.findall(text)) == 1 and "!" not in text
    return _parse_last_number(text) if is_single_number else None


def _parse_last_number(text: str) -> Decimal | None:
    if not (matches := list(_NUMBER.finditer(text))):
        return None
    match = matches[-1]
    prefix = text[max(0, match.start() - 40) : match.start()]
    if _INVALID_PREFIX.search(prefix) or _INVALID_SUFFIX.match(text, match.end()):
        return None
    return _compute_value(match)


def _compute_value(match: re.Match[str]) -> Decimal | None:
    if len(match[0]) > _MAX_NUMBER_LENGTH:
        return None
    base, divisor = (Decimal(re.sub("[, ']", "", match[name] or "1")) for name in ("base", "divisor"))
    exponent = _SCALES[match["scale"].casefold()] if match["scale"] else int(match["exponent"] or 0)
    with localcontext(Context(prec=_MAX_NUMBER_LENGTH, traps=[])):
        value = base ** int(match["power"] or 1) / divisor * Decimal(10) ** exponent + int(
            match["whole"] or 0
        )
        if not value.is_finite():
            return None
        return value if match["sign"] in (None, "+") else -value
