import json
import re
from pathlib import Path

import pytest
import yaml
from prometheus_client import REGISTRY, generate_latest

from dev import ROOT
from dev.process import run_command
from dev.release import CHART
from dev.tools import get_program
from releasegate import telemetry  # noqa: F401 (registers the process metrics)
from releasegate.api.plan_state import PlanState, StepRecord
from releasegate.controller.metrics import GAUGES, ObjectMetrics
from releasegate.controller.rollout import metrics

RULE_TESTS = Path(__file__).with_name("alerts_test.yaml")
ALERTS = yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())
STEPS = [
    StepRecord(
        plan="shadow",
        weight=20,
        min_observations=10,
        state="Passed",
        observations=19,
        stable_observations=100,
    ),
    StepRecord(
        plan="canary",
        weight=10,
        min_observations=200,
        state="Measuring",
        reached=25,
        observations=30,
        stable_observations=70,
        started_at=1000,
        values={"errors": 0.1},
    ),
]
STATE = PlanState(request_id="r", steps=STEPS, step=1, looked_at=1055)


def render_chart(*kinds):
    values = [f"--set=monitoring.{kind}.enabled=true,monitoring.{kind}.labels.release=mine" for kind in kinds]
    text = run_command(
        get_program("helm"), "template", CHART, "--set=image.repository=r,image.tag=t", *values
    )
    return {
        (manifest["kind"], manifest["metadata"]["name"]): manifest
        for manifest in yaml.safe_load_all(text)
        if manifest
    }


@pytest.fixture(scope="module")
def chart():
    return render_chart("serviceMonitor", "prometheusRule", "dashboard")


def format_exposition(state):
    class PlanCollector:
        def collect(self):
            return metrics.build_metric_families([(("shop", "bot"), state)], 1060)

    return generate_latest(PlanCollector()).decode()


def test_step_gauges_report_target_configured_and_observed_weights():
    text = re.sub(r'(deployment="bot"|namespace="shop"),?', "", format_exposition(STATE)).replace(
        "releasegate_plan_", ""
    )
    for line in [
        "mirrored_ratio{} 0.19",
        'step_state{plan="canary",state="Measuring",step="1"} 1.0',
        'step_target_weight_ratio{plan="canary",step="1"} 0.1',
        'step_reached_weight_ratio{plan="canary",step="1"} 0.25',
        'step_observed_weight_ratio{plan="canary",step="1"} 0.3',
        'step_duration_seconds{plan="canary",step="1"} 60.0',
        'step_check_value{arm="new",check="errors",plan="canary",step="1"} 0.1',
    ]:
        assert line in text.splitlines()


def test_metric_names_pass_promtool_lint():
    assert run_command(get_program("promtool"), "check", "metrics", input=format_exposition(STATE)) == ""


def test_alert_rules_pass_their_promtool_tests_and_have_runbook_entries():
    run_command(get_program("promtool"), "test", "rules", RULE_TESTS)
    for rule in ALERTS["groups"][0]["rules"]:
        assert rule["alert"] in RULE_TESTS.read_text()
        assert rule["annotations"]["runbook"]
        assert f"## {rule['alert']}\n" in (ROOT / "docs" / "runbook.md").read_text()


def test_alerts_and_dashboard_use_existing_metrics_and_all_metrics_are_documented():
    known = set(
        re.findall(r"# TYPE (releasegate_\w+)", generate_latest(REGISTRY).decode() + format_exposition(STATE))
    )
    known |= {f"releasegate_{name}" for name in (*GAUGES, "deployments_waiting")}
    known = {name for name in known if not name.endswith("_created")}
    text = "".join((CHART / "files" / name).read_text() for name in ("alerts.yaml", "dashboard.yaml"))
    assert {re.sub("_(bucket|count)$", "", name) for name in re.findall(r"releasegate_\w+", text)} <= known
    assert set(re.findall(r"`(releasegate_\w+)`", (ROOT / "docs" / "metrics.md").read_text())) == known


def test_docs_quote_the_help_text_of_each_metric():
    exposition = (generate_latest(REGISTRY) + generate_latest(ObjectMetrics([]))).decode()
    expected = dict(re.findall(r"# HELP (releasegate_\w+)(?<!_created) (.*)", exposition))
    text = (ROOT / "docs" / "metrics.md").read_text()
    assert dict(re.findall(r"(?m)^\| `(releasegate_\w+)` \|[^|]*\| (.*) \|$", text)) == expected


def test_the_chart_renders_rules_and_dashboard_only_when_enabled(chart):
    added = [chart[key] for key in sorted(chart.keys() - render_chart().keys())]
    dashboard, rule, monitor = added
    assert all(manifest["metadata"]["labels"]["release"] == "mine" for manifest in added)
    assert rule["spec"] == ALERTS
    assert json.loads(dashboard["data"]["releasegate.json"]) == yaml.safe_load(
        (CHART / "files" / "dashboard.yaml").read_text()
    )
    service = chart["Service", "releasegate"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
