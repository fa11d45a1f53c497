"""Generates large evidence files in each format from the tools' real output in the test fixtures."""

import json
import random
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

FIXTURES = Path(__file__).parents[1] / "tests/support/fixtures"
TRANSCRIPT_BYTES = 50_000
type Json = dict[str, Any]


def _generate_transcripts(sample_count: int) -> Iterator[tuple[int, str]]:
    rng = random.Random(0)
    words = [rng.randbytes(rng.randint(1, 4)).hex() for _ in range(3000)]
    text = " ".join(rng.choices(words, k=200_000))
    for index in range(sample_count):
        start = rng.randrange(len(text) - TRANSCRIPT_BYTES)
        yield index, text[start : start + TRANSCRIPT_BYTES]


def _write_items(
    path: Path, items: Iterator[Json], start: str = "", separator: str = "\n", end: str = ""
) -> None:
    with path.open("w") as file:
        file.write(start + json.dumps(next(items)))
        file.writelines(separator + json.dumps(item) for item in items)
        file.write(end)


def _read_first_row(path: Path) -> Json:
    row: Json = json.loads(path.read_bytes().splitlines()[0])
    return row


def _write_lm_eval(path: Path, sample_count: int) -> None:
    row = _read_first_row(next(FIXTURES.glob("lm-eval/samples_words*")))
    _write_items(
        path,
        (row | {"doc_id": index, "resps": [[text]]} for index, text in _generate_transcripts(sample_count)),
    )


def _write_promptfoo(path: Path, sample_count: int) -> None:
    row = _read_first_row(FIXTURES / "promptfoo.jsonl") | {"repeatGroupId": None}
    rows = (
        row | {"testCase": {"vars": {"q": index}}, "response": {"output": text}}
        for index, text in _generate_transcripts(sample_count)
    )
    _write_items(path, rows, '{"results":{"results":[', ",", "]}}")


def _write_tau_bench(path: Path, sample_count: int) -> None:
    rows = (
        {"task_id": index, "trial": 0, "reward": 1.0, "traj": [{"content": text}]}
        for index, text in _generate_transcripts(sample_count)
    )
    _write_items(path, rows, "[", ",", "]")


def _write_table(path: Path, sample_count: int) -> None:
    with path.open("w") as file:
        file.write("id,passed,output\n")
        file.writelines(f'{index},1,"{text}"\n' for index, text in _generate_transcripts(sample_count))


def _write_junit(path: Path, sample_count: int) -> None:
    with path.open("w") as file:
        file.write("<testsuite>")
        for index, text in _generate_transcripts(sample_count):
            file.write(f'<testcase name="{index}"><system-out>{text}</system-out></testcase>')
        file.write("</testsuite>")


def _build_inspect_parts(sample_count: int) -> tuple[Json, Iterator[Json], list[Json]]:
    """Returns the header, the samples and the sample summaries."""
    with zipfile.ZipFile(FIXTURES / "inspect/fresh.eval") as archive:
        header, sample, summaries = (
            json.loads(archive.read(name))
            for name in ("header.json", "samples/1_epoch_1.json", "summaries.json")
        )
    header["eval"]["dataset"]["sample_ids"] = list(range(sample_count))
    header["eval"]["config"]["epochs"] = 1
    samples = (
        sample | {"id": index, "messages": [{"role": "user", "content": text}]}
        for index, text in _generate_transcripts(sample_count)
    )
    return header, samples, [summaries[0] | {"id": index} for index in range(sample_count)]


def _write_inspect_json(path: Path, sample_count: int) -> None:
    header, samples, _ = _build_inspect_parts(sample_count)
    _write_items(path, samples, json.dumps(header)[:-1] + ',"samples":[', ",", "]}")


def _write_inspect_eval(path: Path, sample_count: int) -> None:
    header, samples, summaries = _build_inspect_parts(sample_count)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
        archive.writestr("summaries.json", json.dumps(summaries))
        archive.writestr("header.json", json.dumps(header))


# file name: (format, function that writes `sample_count` passing samples)
LOGS: dict[str, tuple[str, Callable[[Path, int], None]]] = {
    "table.csv": ("table", _write_table),
    "lm-eval.jsonl": ("lm-eval", _write_lm_eval),
    "inspect.eval": ("inspect", _write_inspect_eval),
    "inspect.json": ("inspect", _write_inspect_json),
    "promptfoo.json": ("promptfoo", _write_promptfoo),
    "tau-bench.json": ("tau-bench", _write_tau_bench),
    "junit.xml": ("junit", _write_junit),
}
