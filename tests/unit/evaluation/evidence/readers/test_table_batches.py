"""Reading small files in batches must give the rows and errors of reading each file separately."""

import gzip
import json
import random

import pytest

from releasegate.api.results import ResultsSpec
from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers import table
from releasegate.evaluation.evidence.readers.base import EvidenceSource, ReadOptions, walk_files
from releasegate.tables import batches
from tests.support.responses import build_rows, count_passes, evaluate_findings, evaluate_gates, write_file

ROLES = frozenset({"id", "run", "score", "slice", "error", "label", "prediction", "cost"})
HEADERS = ["id,passed,slice", '"id","score","note"', "id;passed;cost", "id,label,prediction,error"]
CSV_VALUES = [
    "",
    " 1 ",
    '"a,b"',
    '"a, ""b"""',
    '"a\nb"',
    'a"b',
    '"a',
    "é",
    "\xa01",
    "\x0b1",
    "2",
    "a,b",
    "id",
]
CSV_MUTATIONS = [
    lambda data: data.rstrip(b"\n"),
    lambda data: data[:-3],
    lambda data: data + b"\n",
    lambda data: data + data,
    lambda data: data + b",,\n",
    lambda data: data + b"Total,1,1\n",
    lambda data: data + b"id;passed;run;cost,x,y\n",
    lambda data: data + b"\xe9,1,1\n",
    lambda data: data.partition(b"\n")[0] + b"\n",
    lambda data: data.replace(b"\n", b"\r\n"),
    lambda data: b"\xef\xbb\xbf" + data,
    lambda data: b"# a title, b\n" + data,
    lambda data: b"",
    gzip.compress,
]
JSON_VALUES = [None, "", 1, 0.5, 1.0, "é", True, [1], {"value": 1}, "Total", float("nan"), 2e6, 10**30]
JSON_MUTATIONS = [
    lambda data: data.rstrip(b"\n"),
    lambda data: data[:-3],
    lambda data: data.replace(b"\n", b"\n\n"),
    lambda data: data.replace(b", ", b",\n"),
    lambda data: data.replace(b"\n", b" "),
    lambda data: data.replace(b'"passed"', b'"score"'),
    lambda data: data.replace(b'"passed"', b'"Passed"', 1),
    lambda data: data + b'{"id": "x", "id": "y", "passed": 1, "cost": 1}\n',
    lambda data: data + b'{"id": "x", "error": "timeout"}\n',
    lambda data: data + b"[1]\n",
    lambda data: b"\xef\xbb\xbf" + data,
    lambda data: b"",
    gzip.compress,
]


def generate_csv(rng, header):
    separator = ";" if ";" in header else ","
    rows = [
        [
            rng.choice(CSV_VALUES if rng.random() < 0.04 else ["0", "1"]) if index else f"q{row}"
            for index in range(header.count(separator) + 1)
        ]
        for row in range(rng.randint(1, 3))
    ]
    return "\n".join([header, *map(separator.join, rows), ""]).encode()


def generate_json_lines(rng):
    records = [{"id": f"q{row}", "passed": True, "cost": 0.25} for row in range(rng.randint(1, 3))]
    if rng.random() < 0.3:
        rng.choice(records)[rng.choice(["id", "passed", "cost"])] = rng.choice(JSON_VALUES)
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def read_directory(directory, **spec):
    """Return each file's name and rows, or the error message."""
    source = EvidenceSource(directory, "shards", lambda _: None)
    try:
        return [
            (file.name, file.rows.to_dicts())
            for file in table.read_native_table(source, ReadOptions(ResultsSpec.parse(spec), ROLES))
        ]
    except InputError as error:
        return str(error)


def read_separately(directory, monkeypatch, **spec):
    with monkeypatch.context() as patch:
        patch.setattr(batches, "MAX_FILE_BYTES", -1)
        return read_directory(directory, **spec)


@pytest.fixture
def parsed_paths(monkeypatch):
    paths, read_table = [], table.read_table

    def record_read(path, *arguments, **options):
        paths.append(path)
        return read_table(path, *arguments, **options)

    monkeypatch.setattr(table, "read_table", record_read)
    return paths


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_batched_and_separate_reading_agree(tmp_path, monkeypatch, parsed_paths, suffix):
    batched_count = error_count = 0
    for seed in range(120):
        rng, directory = random.Random(seed), tmp_path / str(seed)
        header = rng.choice(HEADERS)
        for index in range(4):
            data = generate_csv(rng, header) if suffix == "csv" else generate_json_lines(rng)
            if rng.random() < 0.2:
                data = rng.choice(CSV_MUTATIONS if suffix == "csv" else JSON_MUTATIONS)(data)
            write_file(directory / f"{index}.{suffix}", data)
        expected = read_separately(directory, monkeypatch)
        parsed_paths.clear()
        assert read_directory(directory) == expected, seed
        error_count += isinstance(expected, str)
        batched_count += not isinstance(expected, str) and len(parsed_paths) < 4
    assert batched_count > 50 and error_count > 10


@pytest.mark.parametrize(
    ("suffix", "contents", "spec"),
    [
        ("csv", ["id,passed\na,1\n", "id,passed\nid;passed;run,x\n"], {}),
        ("csv", ["id,passed,a,b,c,d\na,1,,,,\n", "id,passed,a,b,c,d\nrun,score,Sl_ice,x,y,z\n"], {}),
        ("csv", [f"id,label,prediction,error\na,3,1,{error}\n" for error in (2, 500)], {}),
        ("jsonl", ['{"id": 1, "a": {"b": 1}}', '{"id": 2, "a": {"c": 1}}'], {"score": "a.b"}),
        ("json", ['{"columns": ["id", "passed"], "data": [[1, 1], [2, 0]]}'] * 2, {}),
        ("json", [f'{{\n "id": {index},\n "passed": true\n}}' for index in range(2)], {}),
    ],
)
def test_decisions_per_file_are_preserved(tmp_path, monkeypatch, suffix, contents, spec):
    for index, content in enumerate(contents):
        write_file(tmp_path / f"{index}.{suffix}", content)
    assert read_directory(tmp_path, **spec) == read_separately(tmp_path, monkeypatch, **spec)


@pytest.mark.parametrize(("suffix", "row"), [("csv", 3), ("jsonl", 2)])
def test_error_in_a_batch_names_its_file_and_row(tmp_path, parsed_paths, suffix, row):
    for index in range(150):
        rows = build_rows(3, 3, f"{index}-")
        if index == 120:
            rows[1]["passed"] = "maybe"
        write_file(tmp_path / f"{index:03}.{suffix}", rows)
    with pytest.raises(InputError, match=rf"/120\.{suffix}, row {row}: the score 'maybe'"):
        evaluate_gates(tmp_path)
    assert len(parsed_paths) == 1


def test_batches_are_limited_in_size(tmp_path, monkeypatch, parsed_paths):
    monkeypatch.setattr(batches, "MAX_BATCH_BYTES", 100)
    for index in range(20):
        write_file(tmp_path / f"{index}.csv", build_rows(2, 3, f"{index}-"))
    assert count_passes(tmp_path) == (40, 60) and 1 < len(parsed_paths) < 10


def test_identical_batched_files_are_one_run(tmp_path):
    for name in ("first", "copy"):
        for index in range(3):
            write_file(tmp_path / name / f"{index}.csv", build_rows(9, 10, f"{index}-"))
    entries = [tmp_path / "first", tmp_path / "copy"]
    assert evaluate_findings(entries).details["results"]["copied"] == 30


def test_walk_files_has_the_order_of_sorted_paths(tmp_path):
    paths = [write_file(tmp_path / name, "") for name in ("a.b", "a/z", "a-b/c/d", "B", "a/b/c")]
    assert list(walk_files(tmp_path)) == [(path, str(path.relative_to(tmp_path))) for path in sorted(paths)]
