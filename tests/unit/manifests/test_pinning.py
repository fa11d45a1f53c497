"""Digest pinning, through `releasegate pin`."""

import hashlib
import json

from tests.support.responses import build_manifests, build_rows, write_file

CANDIDATE = """\
# Ünïcode 😀 comments stay.
apiVersion: releasegate.dev/v1alpha1
kind: ModelCandidate
metadata: {name: bot}
spec:
  evalConfig:   bot   # and so does spacing
  deployment: bot
  model: {image: x}
  evidence:
%s
---
{kind: Service, apiVersion: v1, spec: {uri: unrelated}}
"""


LAYOUTS = {
    "block": (
        "    results:\n      uri: a.csv  # comment\n",
        "    results:\n      uri: a.csv  # comment\n      sha256: SUM\n",
    ),
    "flow": ("    results: {uri: 'a.csv'} # comment", "    results: {uri: 'a.csv', sha256: SUM} # comment"),
    "list": ("    results:\n    - uri: a.csv", "    results:\n    - uri: a.csv\n      sha256: SUM"),
    "folded": (
        "    results:\n      uri: >-\n        a.csv\n",
        "    results:\n      uri: >-\n        a.csv\n      sha256: SUM\n",
    ),
    "placeholder": ("    results: {sha256: TODO, uri: a.csv}", "    results: {sha256: SUM, uri: a.csv}"),
    "stale": (
        f'    results: {{uri: a.csv, sha256: "{"0" * 64}"}}',
        '    results: {uri: a.csv, sha256: "SUM"}',
    ),
    "empty": (
        "    results:\n      sha256:\n      uri: a.csv",
        "    results:\n      sha256: SUM\n      uri: a.csv",
    ),
    "alias": (
        "    results: &r {uri: a.csv}\n    baseline: *r",
        "    results: &r {uri: a.csv, sha256: SUM}\n    baseline: *r",
    ),
}


def test_pin_changes_only_the_digests(cli, tmp_path):
    digest = hashlib.sha256(write_file(tmp_path / "a.csv", build_rows(1, 1)).read_bytes()).hexdigest()

    def build_files(stage):
        return {
            tmp_path / f"{name}{len(line_ending)}.yaml": (prefix + CANDIDATE % texts[stage])
            .replace("\n", line_ending)
            .replace("SUM", digest)
            .encode()
            for name, texts in LAYOUTS.items()
            for prefix, line_ending in (("", "\n"), ("\ufeff", "\r\n"))
        }

    before, after = build_files(0), build_files(1)
    for path, content in before.items():
        write_file(path, content)
    for options, exit_code, expected in ((["--check"], 1, before), ([], 0, after), (["--check"], 0, after)):
        assert cli("pin", *options, tmp_path).returncode == exit_code
        assert {path: path.read_bytes() for path in expected} == expected


def test_pinned_json_stays_valid_and_evaluate_rejects_changed_evidence(cli, tmp_path):
    results = write_file(tmp_path / "results.csv", build_rows(20, 20))
    manifest_list = json.dumps(
        {"apiVersion": "v1", "kind": "List", "items": build_manifests(dataset={"uri": "results.csv"})},
        indent=2,
    )
    pinned = cli("pin", "-", input=manifest_list, cwd=tmp_path).stdout
    assert (
        json.loads(pinned)["items"][0]["spec"]["dataset"]["sha256"]
        == hashlib.sha256(results.read_bytes()).hexdigest()
    )
    path = write_file(tmp_path / "all.json", pinned)
    assert cli("evaluate", path).returncode == 0
    write_file(results, build_rows(21, 21))
    process = cli("evaluate", path)
    assert (process.returncode, "not the pinned" in process.stderr) == (2, True)


def test_pin_writes_no_file_if_any_evidence_is_missing(cli, tmp_path):
    write_file(tmp_path / "a.csv", build_rows(1, 1))
    valid_path = write_file(tmp_path / "a.yaml", CANDIDATE % LAYOUTS["flow"][0])
    write_file(tmp_path / "b.yaml", CANDIDATE % "    results: {uri: absent.csv}")
    process = cli("pin", tmp_path)
    assert (process.returncode, valid_path.read_text()) == (2, CANDIDATE % LAYOUTS["flow"][0])
    assert "b.yaml:2: ModelCandidate bot: spec.evidence.results" in process.stderr


def test_pin_handles_benchmarks_and_an_upstream_export(cli, tmp_path):
    digest = hashlib.sha256(write_file(tmp_path / "a.csv", build_rows(1, 1)).read_bytes()).hexdigest()
    (tmp_path / "export").mkdir()
    write_file(tmp_path / "export/ledger.json", "{}")
    benchmarks = [{"name": "a-b"}, {"name": "uri", "dataset": None, "baseline": {"uri": "a.csv"}}]
    config, candidate = build_manifests(dataset={"uri": "a.csv"}, benchmarks=benchmarks)
    candidate["spec"]["evidence"] = {
        "benchmarks": {"a-b": [{"uri": "a.csv"}], "uri": {"results": {"uri": "a.csv"}}},
        "upstream": {"uri": "export"},
    }
    candidate["spec"]["model"]["flags"] = {"--model": "hf://org/name"}
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": [config, candidate]})
    pinned = cli("pin", "-", input=text, cwd=tmp_path).stdout
    assert (pinned.count(digest), pinned.count('"sha256"')) == (4, 5)
    assert json.loads(pinned)["items"][1]["spec"]["model"] == candidate["spec"]["model"]
    path = write_file(tmp_path / "all.json", pinned)
    assert cli("pin", "--check", path).returncode == 0
    write_file(tmp_path / "export/ledger.json", "[]")
    assert cli("pin", "--check", path).returncode == 1
