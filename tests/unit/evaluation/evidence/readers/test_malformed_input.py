"""Every reader on truncated, malformed and oversized files."""

import gzip
import json
import resource
import zipfile
from compression import zstd

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from releasegate.errors import InputError
from tests.support.readers import (
    INSPECT,
    INSPECT_LOGS,
    JUNIT,
    LM_EVAL_PLAIN,
    LM_EVAL_SUMS,
    PROMPTFOO,
    load_inspect_log,
    read_json_lines,
)
from tests.support.responses import (
    FIXTURES,
    build_manifests,
    count_passes,
    evaluate_findings,
    evaluate_gates,
    write_file,
)

SAMPLES = {
    "lm-eval": (LM_EVAL_SUMS, LM_EVAL_PLAIN),
    "inspect": (INSPECT_LOGS[0], INSPECT | {"score": "graded"}),
    "inspect json": (INSPECT_LOGS[1], INSPECT | {"score": "graded"}),
    "promptfoo": (FIXTURES / "promptfoo.json", PROMPTFOO),
    "junit": (FIXTURES / "pytest.xml", JUNIT),
}


@pytest.mark.parametrize(("path", "results_spec"), SAMPLES.values(), ids=SAMPLES)
def test_truncated_log_is_rejected(file, path, results_spec):
    with pytest.raises(InputError, match="cut short"):
        evaluate_gates(file(path.read_bytes()[:-40], path.name), results_spec=results_spec)


@pytest.mark.parametrize("tool", ["table", "lm-eval", "inspect", "promptfoo", "tau-bench", "junit"])
def test_file_of_another_format_is_rejected(tool):
    for path, results_spec in SAMPLES.values():
        if results_spec["format"] != tool:
            with pytest.raises(InputError, match=path.name):
                evaluate_gates(path, results_spec={"format": tool})


def list_value_locations(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list) and key not in ("events", "tokenUsage", "packages", "config"):
            yield from list_value_locations(child)


@pytest.mark.parametrize("tool", ["lm-eval", "inspect", "promptfoo"])
@settings(max_examples=40)
@given(data=st.data())
def test_wrongly_typed_values_give_a_result_or_an_input_error(tmp_path_factory, tool, data):
    log = {
        "lm-eval": lambda: read_json_lines(LM_EVAL_SUMS)[:2],
        "promptfoo": lambda: read_json_lines(FIXTURES / "promptfoo.jsonl")[:2],
    }.get(tool, lambda: (full_log := load_inspect_log()) | {"samples": full_log["samples"][:2]})()
    locations = list(list_value_locations(log))
    for _ in range(4):
        container, key = locations[data.draw(st.integers(0, len(locations) - 1))]
        container[key] = data.draw(
            st.sampled_from([None, "", "x", -1, 1e308, float("nan"), True, [], [[1]], {"a": []}])
        )
    path = write_file(tmp_path_factory.mktemp("log") / "log.json", json.dumps(log))
    try:
        result = evaluate_findings(
            path, results_spec=SAMPLES[tool][1], consistency={}, costPerOutcome={}, latency={}, worstSlice={}
        )
    except InputError as error:
        assert "log.json" in str(error)
    else:
        assert 0 <= result.measurements["passRate"].measured["value"] <= 1


NESTING_DEPTH = 1200  # the parser accepts this depth, but it exceeds Python's recursion limit


def build_inspect_log(sample="", evaluation=""):
    return (
        f'{{"status": "success", "eval": {{{evaluation}}}, "samples": [{{{sample}'
        '"id": 1, "epoch": 1, "input": "q", "target": "a", "scores": {"match": {"value": "C"}}}]}'
    )


def test_inspect_epoch_that_is_not_logged_fails_without_an_error(file):
    log = build_inspect_log(evaluation='"dataset": {"sample_ids": [1]}, "config": {"epochs": 2}')
    assert count_passes(file(log, "log.json"), results_spec={"format": "inspect"}) == (0.5, 1)


@pytest.mark.parametrize(
    ("tool", "content", "message"),
    [
        ("table", "id,#row,#blank\n1,2,3\n", "needs a column passed"),
        ("table", '{"id": 1, "#row": 2}', "needs a column passed"),
        ("table", r'{"id": 1, "\ud800": 2}', "surrogate"),
        ("table", '{"doc_id": 1, "acc": 1}', "no column 'id'.*set results.format"),
        ("promptfoo", '{"results":' * 2000, "nested too deeply"),
        ("inspect", build_inspect_log(evaluation=r'"model": "\ud800"'), "surrogate"),
        ("inspect", build_inspect_log('"total_time": 1e999999,'), "too large"),
        ("inspect", build_inspect_log('"model_usage": {"a": {"total_cost": 1e9999999}},'), "too large"),
        (
            "inspect",
            build_inspect_log().replace('"q"', "[" * NESTING_DEPTH + "]" * NESTING_DEPTH),
            "nested too deeply",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_file_raises_an_input_error(file, tool, content, message):
    with pytest.raises(InputError, match=message):
        evaluate_gates(file(content, "results"), results_spec={"format": tool})


def write_inspect_bomb(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("header.json", "w") as entry,
    ):
        entry.write(b" " * (80 << 20))


@pytest.mark.parametrize(
    ("tool", "write_bomb"),
    [
        (
            "table",
            lambda path: write_file(
                path, gzip.compress(b"id,passed\n") + gzip.compress(b"a,1\n" * (1 << 20)) * 2000
            ),
        ),
        (
            "promptfoo",
            lambda path: write_file(path, zstd.compress(b'["') + zstd.compress(b"a" * (8 << 20)) * 1000),
        ),
        ("inspect", write_inspect_bomb),
    ],
)
def test_decompression_bomb_is_rejected_under_a_memory_limit(cli, tmp_path, tool, write_bomb):
    write_bomb(tmp_path / "bomb")
    process = cli(
        "evaluate",
        write_file(tmp_path / "m.yaml", yaml.dump_all(build_manifests("bomb", results={"format": tool}))),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
        env={"POLARS_MAX_THREADS": "2"},
    )
    assert (process.returncode, "limit of" in process.stderr) == (2, True), process.stderr
