"""The JUnit XML reader."""

import pytest

from releasegate.errors import InputError
from tests.support.readers import JUNIT
from tests.support.responses import (
    FIXTURES,
    count_passes,
    evaluate_gates,
    get_outcome,
)

PERMISSIVE_PASS_RATE = {"min": 0, "minExamples": 1}


def test_junit_from_pytest_counts_each_test_once():
    assert (FIXTURES / "pytest.xml").read_text().count("<testcase ") == 8
    assert count_passes(FIXTURES / "pytest.xml", results_spec=JUNIT) == (2, 7)
    results_spec = JUNIT | {"where": {"properties.cost": "0.25"}}
    cost = evaluate_gates(FIXTURES / "pytest.xml", results_spec=results_spec, costPerOutcome={"max": "1"})[
        "costPerOutcome"
    ]
    assert cost.measured["value"] == "250000000"


@pytest.mark.parametrize(
    "test_case",
    [
        '<testcase name="b" status="disabled"/>',
        '<testcase name="b" status="notrun" result="suppressed"/>',
        '<testcase name="b"><flakyFailure/></testcase>',
        '<testsuite tests="1"><testcase name="b"><failure/></testcase><testcase name="b"/></testsuite>',
        '<testsuite name="pytest"><testcase name="b"/><testcase name="b"/></testsuite>',
        '<testsuite><testsuite><testcase name="b"><skipped/></testcase></testsuite></testsuite>',
    ],
)
def test_junit_skipped_disabled_or_flaky_case_fails(file, test_case):
    assert count_passes(
        file(f'<testsuite tests="2"><testcase name="a"/>{test_case}</testsuite>', "r.xml"), results_spec=JUNIT
    ) == (1, 2)


@pytest.mark.parametrize("totals", ["", 'tests="4" failures="3"'])
def test_junit_cases_with_a_shared_name_are_separate_examples(file, totals):
    cases = '<testcase name="a"><failure/></testcase>' * 3 + '<testcase name="a"/>'
    assert count_passes(file(f"<testsuite {totals}>{cases}</testsuite>", "r.xml"), results_spec=JUNIT) == (
        1,
        4,
    )


@pytest.mark.parametrize("totals", ['failures="2"', 'failures="1" errors="1"', 'tests="3"'])
def test_junit_suite_with_unlisted_cases_is_incomplete(file, totals):
    cases = '<testcase name="a"/><testcase name="b"><failure/></testcase>'
    report = file(f'<testsuite name="s" {totals}>{cases}</testsuite>', "r.xml")
    assert get_outcome(
        evaluate_gates(report, results_spec=JUNIT, passRate=PERMISSIVE_PASS_RATE)["passRate"]
    ) == (
        "Inconclusive",
        "incomplete",
    )


def test_junit_report_without_test_cases_is_rejected(file):
    with pytest.raises(InputError, match="has no rows"):
        evaluate_gates(file('<testsuite name="s" tests="3"/>', "r.xml"), results_spec=JUNIT)


def test_junit_xml_entity_is_rejected(file):
    report = file('<!DOCTYPE t [<!ENTITY a "aaaa">]><testsuite><testcase name="&a;"/></testsuite>', "r.xml")
    with pytest.raises(InputError, match="declares an XML entity"):
        evaluate_gates(report, results_spec=JUNIT)
