"""The deterministic scorers, as pure functions of an output and the example's expected value."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeIs

import msgspec
lazy from jsonschema import Draft202012Validator, validators
lazy from referencing import Registry
lazy from referencing.exceptions import Unresolvable

from releasegate.api.scorers import Scorer
from releasegate.errors import InputError
from releasegate.evaluation.evidence.completions import normalize_tool_calls, remove_reasoning
from releasegate.evaluation.evidence.label_answers import LabelParser
from releasegate.evaluation.evidence.number_answers import extract_number, parse_number
from releasegate.tables import record_conversion

MAX_PARSED_LENGTH = 1_000_000
"""The `number` and `label` scorers do not parse an answer with more characters."""
_CODE_FENCE = re.compile(r"```(?i:json)?(.*)```", re.DOTALL)


def format_as_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def get_column_value(fields: Mapping[str, Any], path: str) -> Any:
    """Return the value at `path`, or None. A column named `Input` also matches `input`."""
    value = record_conversion.get_by_path(fields, path)
    return fields.get(record_conversion.find_column_name(path, fields) or path) if value is None else value


class ScorerSet:
    """A list of scorers. An output passes if it passes every one."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self._checks = [_CHECKS[scorer.type](scorer) for scorer in scorers]
        self.columns = sorted({check.column for check in self._checks if check.column})

    def validate(self, reference: Mapping[str, Any]) -> None:
        """Reject an example that cannot be scored, before any request is sent to the model."""
        for check in self._checks:
            check.get_accepted_values(reference)

    def is_passing(self, output: Any, reference: Mapping[str, Any]) -> bool:
        return all(check.is_passing(output, reference) for check in self._checks)

    def extract_prediction(self, output: Any) -> str | None:
        """Return the first scorer's answer: a label, a number, or the extracted text."""
        answer = self._checks[0].extract_answer(output) if self._checks else None
        return None if answer is None else str(answer)


class _Check:
    """Compares by equality. Subclasses override the parsing and the comparison."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.column = scorer.expected if scorer.value is None and scorer.json_schema is None else None
        self._extract_pattern = re.compile(scorer.extract) if scorer.extract else None
        # A row's score and its prediction need the same answer.
        self._parse_text = lru_cache(maxsize=1)(self._extract_and_parse)

    def is_passing(self, output: Any, reference: Mapping[str, Any]) -> bool:
        accepted, answer = self.get_accepted_values(reference), self.extract_answer(output)
        if answer is None:  # fails even a negated check
            return False
        if not self.scorer.negate:
            return any(self.is_match(answer, value) for value in accepted)
        # Clients receive a reasoning block that is in the output, so forbidden text must not be there either.
        answers = (answer, self._parse_text(format_as_text(output)))
        return not any(
            self.is_match(item, value) for item in answers if item is not None for value in accepted
        )

    def get_accepted_values(self, reference: Mapping[str, Any]) -> list[Any]:
        expected = get_column_value(reference, self.column) if self.column else self.scorer.value
        values = expected if self.is_value_list(expected) else [expected]
        if not values or any(value is None or not format_as_text(value).strip() for value in values):
            raise InputError(f"the {self.scorer.type} scorer finds no value in the column {self.column!r}")
        return [self.parse_expected(format_as_text(value)) for value in values]

    def is_value_list(self, expected: Any) -> TypeIs[list[Any]]:
        return isinstance(expected, list)

    def extract_answer(self, output: Any) -> Any:
        return None if output is None else self._parse_text(remove_reasoning(format_as_text(output)))

    def _extract_and_parse(self, text: str | None) -> Any:
        if self._extract_pattern:
            captures = [
                match[min(1, self._extract_pattern.groups)]
                for match in self._extract_pattern.finditer(text or "")
            ]
            text = captures[-1] if captures else None
        return self.parse_answer(text.strip()) if text and text.strip() else None

    def parse_expected(self, text: str) -> Any:
        return self.parse_answer(text.strip())

    def parse_answer(self, text: str) -> Any:
        return text.casefold() if self.scorer.ignore_case else text

    def is_match(self, answer: Any, expected: Any) -> bool:
        return bool(answer == expected)


class _ExactCheck(_Check):
    """Compares expected tool calls by name and arguments with the calls on the answer's last line."""

    def is_value_list(self, expected: Any) -> TypeIs[list[Any]]:
        return isinstance(expected, list) and not normalize_tool_calls(format_as_text(expected))

    def parse_expected(self, text: str) -> Any:
        text = self.parse_answer(text.strip())
        return normalize_tool_calls(text) or text

    def is_match(self, answer: str, expected: str | bytes) -> bool:
        if isinstance(expected, str):
            return answer == expected
        return expected in map(normalize_tool_calls, (answer, answer.rpartition("\n")[2]))


class _ContainsCheck(_Check):
    def is_match(self, answer: str, expected: str) -> bool:
        return expected in answer


class _RegexCheck(_Check):
    def parse_expected(self, text: str) -> re.Pattern[str]:
        try:
            return re.compile(text, re.IGNORECASE if self.scorer.ignore_case else 0)
        except re.error as error:
            raise InputError(f"{text[:80]!r} is not a regular expression: {error}") from None

    def parse_answer(self, text: str) -> str:
        return text

    def is_match(self, answer: str, expected: re.Pattern[str]) -> bool:
        return expected.search(answer) is not None


class _NumberCheck(_Check):
    def parse_expected(self, text: str) -> Decimal:
        if (number := parse_number(text.strip())) is None:
            raise InputError(f"the expected value {text[:80]!r} is not a number such as 1234.5")
        return number

    def parse_answer(self, text: str) -> Decimal | None:
        return extract_number(text) if len(text) <= MAX_PARSED_LENGTH else None

    def is_match(self, answer: Decimal, expected: Decimal) -> bool:
        return abs(answer - expected) <= Decimal(str(self.scorer.within or 0))


class _LabelCheck(_Check):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._parser = LabelParser(scorer.labels or ())

    def parse_expected(self, text: str) -> str:
        if (label := self._parser.get_label(text)) is None:
            raise InputError(f"the expected value {text[:80]!r} is not among the scorer's labels")
        return label

    def parse_answer(self, text: str) -> str | None:
        return self._parser.extract_label(text) if len(text) <= MAX_PARSED_LENGTH else None


class _JsonSchemaCheck(_Check):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        schema = scorer.json_schema or {}
        # The empty registry prevents fetching a $ref from the network, where no digest pins it.
        self._validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())

    def get_accepted_values(self, reference: Mapping[str, Any]) -> list[Any]:
        return [self._validator]

    def parse_answer(self, text: str) -> str:
        fence = _CODE_FENCE.fullmatch(text)
        return fence[1].strip() if fence else text

    def is_match(self, answer: str, expected: Any) -> bool:
        try:
            return bool(expected.is_valid(msgspec.json.decode(answer)))
        except ValueError, RecursionError:
            return False
        except Unresolvable as error:
            raise InputError(f"the scorer's schema refers to {error.ref!r}; put that in its $defs") from None


_CHECKS: dict[str, Callable[[Scorer], _Check]] = {
    "exact": _ExactCheck,
    "contains": _ContainsCheck,
    "regex": _RegexCheck,
    "number": _NumberCheck,
    "label": _LabelCheck,
    "jsonSchema": _JsonSchemaCheck,
}
