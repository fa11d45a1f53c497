import pytest

from releasegate.evaluation.collector.custom import read_custom_result


def write_and_read_result(directory, text):
    (directory / "result.json").write_text(text)
    return read_custom_result(directory)


def test_result_preserves_message_and_measured_values(tmp_path):
    measurement = write_and_read_result(
        tmp_path, '{"outcome": "Failed", "message": "3 leaks", "measured": {"value": 3}}'
    )
    assert (measurement.outcome, measurement.reason, measurement.message, measurement.measured) == (
        "Failed",
        "not_met",
        "3 leaks",
        {"value": 3},
    )


def test_only_outcome_is_required(tmp_path):
    assert write_and_read_result(tmp_path, '{"outcome": "Passed"}\n').outcome == "Passed"
    assert write_and_read_result(tmp_path, '{"outcome": "Skipped"}').measured == {
        "skipped": True,
        "reason": "skipped",
    }


def test_missing_file_or_symlink_gives_no_result(tmp_path):
    assert (read_custom_result(tmp_path).outcome, read_custom_result(tmp_path).reason) == (
        "Inconclusive",
        "no_result",
    )
    (tmp_path / "other").write_text('{"outcome": "Passed"}')
    (tmp_path / "result.json").symlink_to("other")
    assert read_custom_result(tmp_path).reason == "no_result"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "truncated"),
        ('{"outcome": "Passed"', "truncated"),
        ('{"outcome": "Passed"}{"outcome": "Failed"}', "trailing"),
        ('["Passed"]', "must be a mapping"),
        ('{"passed": true}', "outcome: is required"),
        ('{"outcome": "ok"}', "'Passed'"),
        ('{"outcome": "Failed", "soft": true}', "soft: unknown field"),
        ('{"outcome": "Passed", "name": "passRate"}', "name: unknown field"),
        ('{"outcome": "Passed", "measured": {"value": NaN}}', "malformed"),
        ('{"outcome": "Passed", "measured": {"value": 9007199254740993}}', "9007199254740993"),
        ('{"outcome": "Passed", "message": "' + "x" * 3000 + '"}', "larger than 2048 bytes"),
    ],
    ids=lambda text: text[:40],
)
def test_invalid_result_is_inconclusive_and_names_the_cause(tmp_path, text, cause):
    measurement = write_and_read_result(tmp_path, text)
    assert (measurement.outcome, measurement.reason) == ("Inconclusive", "bad_result")
    assert cause in measurement.message
