"""`releasegate report` by name, and the escaping of user-supplied text in every output."""

import pytest

from dev import builders as b
from dev.polling import wait_until
from tests.support.report import ParsedHtml

NAMES = ("<script>", "=1+1")


def test_a_slice_name_with_markup_is_escaped_in_every_output(cluster, ns, models):
    rows = "".join(f"q{index},{index % 5 > 1},{NAMES[index % 2]}\n" for index in range(100))
    ns.apply(b.build_eval_config(riskClass="C1"), b.build_deployment(models.v2))
    ns.apply(b.build_candidate("v2", models.v2, ns.store_evidence("v2", "id,passed,slice\n" + rows)))
    status = ns.wait_for_phase("v2", "Blocked")["status"]

    def has_both_names(text):
        return all(name in text for name in NAMES)

    assert has_both_names(status["message"]) and has_both_names(ns.run("releasegate", "status", "v2").stdout)
    wait_until(
        lambda: any(
            has_both_names(candidate["message"]) for candidate in ns.list_events("ModelCandidate", "v2")
        )
    )
    series = [
        sample for sample in cluster.operator.read_metrics() if sample.labels.get("namespace") == ns.name
    ]
    labels = {value for sample in series for value in sample.labels.values()}
    assert "worstSlice" in labels and not any(
        name in value for name in NAMES for value in labels - set(NAMES)
    )
    page = ParsedHtml(
        ns.impersonate_user("viewer", "releasegate-viewer").run("releasegate", "report", "v2").stdout
    )
    assert has_both_names(page.text) and "script" not in dict(page.elements)
    assert "Signature verified" in page.text


@pytest.mark.forges_status
def test_a_report_uses_the_receipts_and_ignores_the_status(ns, models):
    def run_report(name):
        return ns.run("releasegate", "report", name, "--format=markdown", check=False)

    ns.apply(b.build_eval_config(), b.build_deployment(models.v2))
    ns.submit("good", models.v1)
    ns.submit("bad", models.v2, passed=60)
    good = ns.wait_for_phase("good", "Approved")["status"]
    ns.wait_for_phase("bad", "Blocked")
    ns.patch("ModelCandidate", "bad", {"status": good}, "status")
    assert run_report("bad").stdout.startswith("## ❌ Failed: `bad`")

    ns.run("releasegate", "override", "bad", "--reason=the evidence is wrong")
    ns.wait_for_phase("bad", "Promoted")
    overridden = run_report("bad").stdout
    assert overridden.startswith("## ⚠️ Overridden") and "| Promotion |" in overridden

    ns.delete("ModelCandidate", "good")
    assert run_report(good["receipt"]).stdout.startswith("## ✅ Passed: `good`")
    ns.patch("ModelCandidate", "bad", {"spec": {"evalConfig": "absent"}})
    edited = run_report("bad")
    assert edited.returncode == 2 and "no sealed evaluation of its current spec" in edited.stderr
