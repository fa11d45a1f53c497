"""`report` on files, and `evaluate --report`. tests/e2e/test_report.py covers names in a cluster."""

import base64
import json

import pytest
import yaml

from dev import builders as b
from releasegate.api.ledger import Binding
from tests.support.report import IMAGE, TARGET, ReceiptHistory, build_evaluation, write_results_table


@pytest.fixture
def manifests(tmp_path):
    (tmp_path / "r.xml").write_text('<testsuite name="s"><testcase name="t"/></testsuite>')
    documents = [
        b.build_eval_config(results={"format": "junit"}),
        b.build_candidate("v2", IMAGE, {"uri": "r.xml"}),
    ]
    (tmp_path / "gate.yaml").write_text(yaml.safe_dump_all(documents))
    return tmp_path


@pytest.fixture
def history(tmp_path):
    return ReceiptHistory(
        build_evaluation({"results": write_results_table(tmp_path / "r.csv", {"a": (95, 100)})})
    )


@pytest.fixture
def report_command(cli, tmp_path):
    return lambda source, *options: cli(
        "report", source, "--key", tmp_path / "audit/keys", *options, cwd=tmp_path
    )


def test_evaluate_writes_each_format_without_changing_stdout_or_exit_code(cli, manifests):
    prefixes = {"out/a.HTML": "<!doctype html>", "a.md": "## ⚠️ Inconclusive (unsigned)", "a.xml": "<?xml"}
    result = cli(
        "evaluate", "gate.yaml", "-o", "json", *(f"--report={name}" for name in prefixes), cwd=manifests
    )
    assert result.returncode == 3
    for name, prefix in prefixes.items():
        text = (manifests / name).read_text()
        assert text.startswith(prefix) and json.loads(result.stdout)["receipt"]["sha256"] in text


@pytest.mark.parametrize(
    ("name", "message"), [("a.pdf", "use .html, .md or .xml"), ("r.xml", "would change the evidence")]
)
def test_evaluate_rejects_an_unknown_suffix_or_an_evidence_path(cli, manifests, name, message):
    before = {path: path.read_bytes() for path in manifests.iterdir()}
    result = cli("evaluate", "gate.yaml", "--report", name, cwd=manifests)
    assert result.returncode == 2 and message in result.stderr
    assert before == {path: path.read_bytes() for path in manifests.iterdir()}


def test_export_includes_decisions_and_a_single_receipt_warns_of_missing_ones(
    report_command, history, tmp_path
):
    history.add_entry("Reject", "it leaks prompts", by="approver").write_export(tmp_path / "audit")
    from_export = report_command("audit", "--format=markdown")
    assert from_export.returncode == 0 and from_export.stdout.startswith("## ❌ Rejected")
    from_receipt = report_command(f"audit/receipts/{history.first.name}.json", "--format=markdown").stdout
    assert from_receipt.startswith("## ✅ Passed") and "later decisions may be missing" in from_receipt


def test_missing_history_receipt_makes_the_status_unconfirmed(report_command, history, tmp_path):
    history.add_entry("Reject", by="approver").write_export(tmp_path / "audit")
    (tmp_path / "audit/receipts/bot-000001.json").unlink()
    result = report_command("audit", "--out=r.md")
    assert result.returncode == 1 and "entry 1 of the history is missing" in result.stderr
    assert (tmp_path / "r.md").read_text().startswith("## ⚠️ Unconfirmed")


def test_report_warns_if_the_deployment_is_bound_to_another_policy(report_command, history, tmp_path):
    history.add_entry("Binding", binding=Binding(eval_config="strict", target=TARGET)).write_export(
        tmp_path / "audit"
    )
    assert "gated by strict, so this verdict releases nothing" in report_command("audit").stdout


def test_modified_receipt_produces_no_report(report_command, history, tmp_path):
    path = history.write_export(tmp_path / "audit") / f"receipts/{history.first.name}.json"
    envelope = json.loads(path.read_text())
    edited = base64.b64decode(envelope["payload"]).replace(b"0.95", b"0.99")
    path.write_text(json.dumps(envelope | {"payload": base64.b64encode(edited).decode()}))
    result = report_command(path, "--out=r.html")
    assert result.returncode == 2 and "changed after it was sealed" in result.stderr
    assert not (tmp_path / "r.html").exists()


def test_several_candidates_require_select(report_command, history, tmp_path):
    failing_evidence = {"results": write_results_table(tmp_path / "w.csv", {"a": (50, 100)})}
    history.add_evaluation(
        build_evaluation(failing_evidence, candidate="bot-v8", image=IMAGE.replace("7c", "8d"))
    )
    history.write_export(tmp_path / "audit")
    assert "(bot-v7, bot-v8); choose one with --select" in report_command("audit").stderr
    assert "<title>Failed: bot-v8" in report_command("audit", "--select=bot-v8").stdout
