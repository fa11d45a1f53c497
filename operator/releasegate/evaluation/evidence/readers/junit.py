"""Read JUnit XML from pytest, Jest, Surefire and others. Suite totals only verify the test cases."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import IO

import polars as pl
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers.base import (
    EvidenceSource,
    FileRows,
    ReadOptions,
    SourceRecord,
    ToolReport,
    build_file_rows,
)
from releasegate.json_types import Json
from releasegate.tables import streams
from releasegate.tables.record_conversion import ROW, truncate_text

MAX_DEPTH = 100
_PASSING_STATUSES = ("", "passed", "pass", "run", "completed", "success", "ok")
_FAILURE_TAGS = ("failure", "flakyFailure", "rerunFailure", "flakyError", "rerunError")
_TOTALS = ("tests", "failures", "errors", "skipped", "disabled")
_PYTEST_SUITE_NAMES = ("pytest", "pytest tests")
_SUITE_TAGS = ("testsuite", "testsuites")


def read_junit(source: EvidenceSource, options: ReadOptions) -> Iterator[FileRows]:
    for path, name in source.list_files(lambda path: ".xml" in path.name.lower(), ".xml file"):
        target = _JunitParserTarget(name)
        with streams.open_stream(path, name) as file:
            rows = build_file_rows(target.parse_records(file), name, options).rows
        tests = _merge_attempts(rows, target, options)
        yield FileRows(
            name,
            tests if options.spec.id else _number_shared_names(tests),
            target.incomplete_reason,
            filtered_count=rows.height - tests.height,
            report=target.build_report()
            if options.matches_tool_figure() and not options.spec.score
            else ToolReport(),
        )


def _merge_attempts(rows: pl.DataFrame, target: _JunitParserTarget, options: ReadOptions) -> pl.DataFrame:
    """Keep the last entry of a test that has several. It does not pass, because an earlier attempt failed."""
    rows = rows.filter(~pl.col(ROW).is_in(target.superseded_rows))
    was_retried = pl.col(ROW).is_in(target.retried_rows)
    if options.spec.score or options.recomputes_score:
        return rows.with_columns(error=pl.when(was_retried).then(pl.lit("true")).otherwise("error"))
    return rows.with_columns(score=pl.when(was_retried).then(pl.lit("false")).otherwise("score"))


def _number_shared_names(rows: pl.DataFrame) -> pl.DataFrame:
    """Append #2, #3 and so on to the ids of different tests that have the same name."""
    key = [column for column in ("id", "run") if column in rows.columns]
    if not rows.select(key).is_duplicated().any():
        return rows
    occurrence = pl.col(ROW).cum_count().over(key)
    return rows.with_columns(
        id=pl.when(occurrence > 1).then(pl.format("{}#{}", "id", occurrence)).otherwise("id")
    )


@dataclass
class _TestSuite:
    name: str
    is_pytest: bool
    totals: dict[str, int]
    """The counts that the suite's attributes declare."""
    case_count: int = 0
    failure_count: int = 0
    """The number of failure and error elements in the suite's cases, including nested suites."""
    has_own_failure: bool = False
    last_rows: dict[str, int] = field(default_factory=dict)
    repeated_rows: list[tuple[int, int]] = field(default_factory=list)
    """For each repeat of a name, the row numbers of the previous entry and of the repeat."""

    def describe_missing_cases(self) -> str | None:
        declared_failures = max(
            self.totals.get("failures", 0) + self.totals.get("errors", 0), self.has_own_failure
        )
        if declared_failures > self.failure_count:
            return (
                f"reports {declared_failures:,} failures or errors, but its cases show {self.failure_count:,}"
            )
        # pytest's total also counts subtests and teardown errors.
        if not self.is_pytest and self.totals.get("tests", 0) > self.case_count:
            return f"reports {self.totals['tests']:,} tests, but lists {self.case_count:,}"
        return None

    def has_entry_per_attempt(self) -> bool:
        """Whether a repeated name is one test: pytest's names are unique, and other tools count it once."""
        return self.is_pytest or self.totals.get("tests", self.case_count) < self.case_count


@dataclass
class _TestCase:
    body: Json
    tags: Counter[str] = field(default_factory=Counter)


class _JunitParserTarget:
    """The XML parser's target. It has no `data` method, so captured output uses no memory."""

    def __init__(self, name: str) -> None:
        self.incomplete_reason: str | None = None
        self.superseded_rows: list[int] = []
        self.retried_rows: list[int] = []
        self._row_count = 0
        self._outcome_counts: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()
        self._name = name
        self._depth = 0
        self._suites: list[_TestSuite] = []
        self._test_case: _TestCase | None = None
        self._pending_records: list[SourceRecord] = []

    def parse_records(self, file: IO[bytes]) -> Iterator[SourceRecord]:
        parser = DefusedXMLParser(target=self)
        try:
            while chunk := file.read(streams.BLOCK_BYTES):
                parser.feed(chunk)
                yield from self._pending_records
                self._pending_records.clear()
            parser.close()
        except DefusedXmlException:
            raise InputError(f"{self._name}: declares an XML entity, which is not read; remove it") from None
        except (ParseError, LookupError, ValueError) as error:
            raise InputError(f"{self._name}: not valid XML ({error}); the file may be cut short") from None
        yield from self._pending_records

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        self._depth += 1
        if self._depth > MAX_DEPTH or (tag == "testcase" and self._test_case):
            raise InputError(f"{self._name}: a testcase inside another, or more than {MAX_DEPTH} levels")
        if self._test_case:
            self._test_case.tags[tag] += 1
            if tag == "property":
                self._test_case.body["properties"][attributes.get("name")] = attributes.get("value")
        elif tag == "testcase":
            suite = self._suites[-1].name if self._suites else ""
            self._test_case = _TestCase({**attributes, "suite": suite, "properties": {}})
        elif tag in _SUITE_TAGS:
            name = attributes.get("name", "")
            is_pytest = name in _PYTEST_SUITE_NAMES or any(suite.is_pytest for suite in self._suites)
            totals = {key: int(attributes[key]) for key in _TOTALS if attributes.get(key, "").isdecimal()}
            self._suites.append(_TestSuite(name, is_pytest, totals))
        elif tag in ("error", "failure") and self._suites:
            self._suites[-1].has_own_failure = True

    def end(self, tag: str) -> None:
        tag = tag.rpartition("}")[2]
        self._depth -= 1
        if self._test_case and tag == "testcase":
            self._add_case(self._test_case)
            self._test_case = None
        elif not self._test_case and tag in _SUITE_TAGS:
            self._close_suite(self._suites.pop(), tag)

    def build_report(self) -> ToolReport:
        """The suites' totals give a pass rate only if they count each case exactly once."""
        causes = []
        if self.retried_rows or self._outcome_counts["flaky"]:
            causes.append("a test that passed only when it was retried does not pass here")
        test_count = self._row_count - len(self.superseded_rows)
        if self._totals["tests"] != test_count or self._outcome_counts["multiple"]:
            return ToolReport()
        passed_count = test_count - sum(self._totals[key] for key in _TOTALS[1:])
        return ToolReport(passed_count / test_count, "pass rate", tuple(causes))

    def _add_case(self, test_case: _TestCase) -> None:
        self._pending_records.append(record := _build_record(test_case))
        self._row_count += 1
        tags = test_case.tags
        failure_count = 0
        if not record.roles["score"]:
            outcome_count = tags["failure"] + tags["error"] + tags["skipped"]
            self._outcome_counts["multiple"] += outcome_count > 1
            self._outcome_counts["flaky"] += tags["flakyFailure"] + tags["flakyError"]
            failure_count = max(1, outcome_count) - min(1, tags["skipped"])
        for suite in self._suites:
            suite.case_count += 1
            suite.failure_count += failure_count
        if self._suites and (test_id := record.roles["id"]):
            suite = self._suites[-1]
            if previous_row := suite.last_rows.get(test_id):
                suite.repeated_rows.append((previous_row, self._row_count))
                # pytest lists a failed test again if its teardown errors.
                self._outcome_counts["multiple"] += tags["error"]
            suite.last_rows[test_id] = self._row_count

    def _close_suite(self, suite: _TestSuite, tag: str) -> None:
        if problem := suite.describe_missing_cases():
            remedy = "run it again, so that every case is listed"
            self.incomplete_reason = f"the suite {truncate_text(suite.name)!r} {problem}; {remedy}"
        if suite.has_entry_per_attempt():
            self.superseded_rows += [previous_row for previous_row, _ in suite.repeated_rows]
            self.retried_rows += [row for _, row in suite.repeated_rows]
        if tag == "testsuite" and self._depth <= 1:
            self._totals.update(suite.totals)

    def close(self) -> None:
        return None


def _build_record(test_case: _TestCase) -> SourceRecord:
    body = test_case.body
    group, name = body.get("classname") or body["suite"], body.get("name")
    statuses = {body.get(attribute, "").lower() for attribute in ("status", "result")}
    failed = bool(test_case.tags.keys() & _FAILURE_TAGS)
    has_run = statuses <= set(_PASSING_STATUSES) and not test_case.tags.keys() & {"skipped", "disabled"}
    milliseconds = None
    with suppress(ArithmeticError):
        milliseconds = Decimal(body.get("time", "")) * 1000
    roles = {
        "id": name and (f"{group}.{name}" if group else name),
        "score": has_run and not failed and "error" not in test_case.tags,
        "error": "error" in test_case.tags or not (has_run or failed),
        "slice": group or None,
        "cost": body["properties"].get("cost"),
        "latency_ms": milliseconds if has_run or failed else None,
    }
    return SourceRecord(roles, body)
