"""The Inspect reader, on .eval and .json logs."""

import json
import zipfile
from compression import zstd
from types import SimpleNamespace

import pytest

from releasegate.errors import InputError
from tests.support.readers import INSPECT, INSPECT_LOGS, get_slice_counts, load_inspect_log
from tests.support.responses import (
    FIXTURES,
    count_passes,
    evaluate_gates,
    write_file,
)


@pytest.mark.parametrize("path", INSPECT_LOGS, ids=["eval", "json"])
def test_inspect_grades_are_converted_and_errored_samples_fail(path):
    results_spec = INSPECT | {"score": "graded", "slice": "metadata.topic"}
    result = evaluate_gates(path, results_spec=results_spec, worstSlice={})
    assert get_slice_counts(result) == {"text": (1, 2), "number": (2, 6)}
    assert result["passRate"].measured["errored"] == 4  # a NaN and a crash, in each of two epochs
    assert count_passes(path, results_spec=results_spec | {"passAt": 0.5}) == (4, 8)
    assert count_passes(path, results_spec=INSPECT | {"score": "scores.graded.value"}) == (3, 8)
    assert count_passes(path, results_spec=INSPECT | {"score": "parts.right"}) == (3.5, 8)
    with pytest.raises(InputError, match=r"several scorers: 'graded', 'parts.polite', 'parts.right'"):
        evaluate_gates(path, results_spec=INSPECT)


def test_inspect_eval_and_json_logs_pair_by_id():
    assert {entry.compress_type for entry in zipfile.ZipFile(INSPECT_LOGS[0]).infolist()} == {93}
    result = evaluate_gates(*INSPECT_LOGS, results_spec=INSPECT | {"score": "graded"}, regression={})[
        "regression"
    ].measured
    assert (result["examples"], result["missing"], result["value"]) == (8, 0, 0)


def test_inspect_planned_sample_that_is_not_logged_fails(file):
    log = load_inspect_log()
    log["samples"] = [item for item in log["samples"] if item["id"] == "a/1"]
    assert count_passes(file(json.dumps(log), "log.json"), results_spec=INSPECT | {"score": "graded"}) == (
        1,
        8,
    )


@pytest.mark.parametrize("status", ["started", "cancelled", "error"])
def test_inspect_unfinished_log_is_rejected(file, status):
    with pytest.raises(InputError, match=f"status is '{status}'"):
        evaluate_gates(
            file(json.dumps(load_inspect_log() | {"status": status}), "log.json"),
            results_spec=INSPECT | {"score": "graded"},
        )


def test_inspect_log_without_scores_is_rejected(file):
    log = load_inspect_log()
    log["samples"] = [item | {"scores": None} for item in log["samples"]]
    with pytest.raises(InputError, match=f"none of its {len(log['samples'])} samples has a score"):
        evaluate_gates(file(json.dumps(log), "log.json"), results_spec=INSPECT)


def test_inspect_corrupt_zstandard_entry_is_rejected(file):
    magic_number = zstd.compress(b"")[:4]
    content = INSPECT_LOGS[0].read_bytes().replace(magic_number, b"\0" * 4)
    with pytest.raises(InputError, match="cut short or corrupt"):
        evaluate_gates(file(content, "log.eval"), results_spec=INSPECT | {"score": "graded"})


def write_multi_frame_log(path, monkeypatch, transform=bytes):
    """Split each entry into two Zstandard frames, as Inspect does past 200 MiB."""
    compressor = SimpleNamespace(
        compress=lambda data: zstd.compress(data[:100]) + zstd.compress(transform(data[100:])), flush=bytes
    )
    monkeypatch.setattr(zipfile, "_get_compressor", lambda *_: compressor)
    with (
        zipfile.ZipFile(INSPECT_LOGS[0]) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive,
    ):
        for entry in source.namelist():
            archive.writestr(entry, source.read(entry))
    return path


def test_inspect_multi_frame_entries_are_read(tmp_path, monkeypatch):
    path = write_multi_frame_log(tmp_path / "log.eval", monkeypatch)
    assert count_passes(path, results_spec=INSPECT | {"score": "graded"}) == (3, 8)


@pytest.mark.parametrize(
    "transform",
    [lambda data: data + b" ", lambda data: data[:-1], lambda data: data.replace(b'"I"', b'"C"')],
    ids=["longer", "shorter", "modified"],
)
def test_inspect_entry_with_a_wrong_size_or_checksum_is_rejected(tmp_path, monkeypatch, transform):
    path = write_multi_frame_log(tmp_path / "log.eval", monkeypatch, transform)
    with pytest.raises(InputError, match="cut short or corrupt"):
        evaluate_gates(path, results_spec=INSPECT | {"score": "graded"})


def test_inspect_sample_ids_that_match_no_sample_are_compared_by_count(file):
    log, results_spec = load_inspect_log(), INSPECT | {"score": "graded"}
    log["eval"]["dataset"]["sample_ids"] = [f"other-{index}" for index in range(8)]
    assert count_passes(file(json.dumps(log), "log.json"), results_spec=results_spec) == (3, 8)
    log["samples"].pop()
    with pytest.raises(InputError, match="has 15 of its 16 samples"):
        evaluate_gates(file(json.dumps(log), "log.json"), results_spec=results_spec)


def test_inspect_task_arguments_distinguish_logs_only_if_the_questions_differ(tmp_path):
    def write_log(language, input_prefix):
        log = load_inspect_log()
        log["eval"]["task_args"] = {"language": language, "shots": 0}
        log["samples"] = [sample | {"input": input_prefix + sample["input"]} for sample in log["samples"]]
        write_file(tmp_path / f"{language}.json", json.dumps(log))

    results_spec = INSPECT | {"score": "graded"}
    write_log("de", "Frage: ")
    write_log("en", "")
    assert get_slice_counts(evaluate_gates(tmp_path, results_spec=results_spec, worstSlice={})) == {
        "traps(language=de)": (3, 8),
        "traps(language=en)": (3, 8),
    }
    write_log("de", "")
    with pytest.raises(InputError, match="has the same task and questions as"):
        evaluate_gates(tmp_path, results_spec=results_spec)


def test_inspect_cached_answers_do_not_count_as_runs():
    fresh, cached = FIXTURES / "inspect/fresh.eval", FIXTURES / "inspect/cached.eval"
    assert (
        evaluate_gates(fresh, results_spec=INSPECT, consistency={"runs": 2})["consistency"].outcome
        == "Passed"
    )
    result = evaluate_gates([fresh, cached], results_spec=INSPECT, consistency={"runs": 4})["consistency"]
    assert (result.reason, result.measured["missingRuns"]) == ("too_few_runs", 4)


def test_inspect_copied_log_does_not_count_as_a_run(file):
    fresh = FIXTURES / "inspect/fresh.eval"
    runs = [fresh, file(fresh.read_bytes(), "again.eval")]
    assert (
        evaluate_gates(runs, results_spec=INSPECT, consistency={"runs": 4})["consistency"].reason
        == "too_few_runs"
    )


def test_inspect_directory_is_sliced_by_task_and_limited_to_one_model(tmp_path):
    log = load_inspect_log()
    for task in ("one", "two"):
        write_file(tmp_path / f"{task}.json", json.dumps(log | {"eval": log["eval"] | {"task": task}}))
    results_spec = INSPECT | {"score": "graded"}
    assert get_slice_counts(evaluate_gates(tmp_path, results_spec=results_spec, worstSlice={})) == {
        "one": (3, 8),
        "two": (3, 8),
    }
    write_file(tmp_path / "z.json", json.dumps(log | {"eval": log["eval"] | {"model": "other/model"}}))
    with pytest.raises(InputError, match="several models: 'mockllm/model', 'other/model'"):
        evaluate_gates(tmp_path, results_spec=results_spec)
