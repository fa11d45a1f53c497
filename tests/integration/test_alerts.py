"""The blocked alert, from the operator's metrics through the chart's rules and routes to a receiver."""

import json
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import yaml
from prometheus_client import generate_latest

from dev.builders import build_deployment
from dev.polling import wait_until
from dev.release import CHART
from examples.canary.fixtures.gateway import find_free_port
from examples.canary.fixtures.programs import run_server
from examples.canary.fixtures.prometheus import run_prometheus
from tests.integration.scenarios import V1, V2, apply_and_settle, hold_v2, run_successfully
from tests.integration.test_benchmarks import build_benchmarks, store_results, submit_candidate

MARKUP = "<!channel> *a* & <https://link.invalid|b> {{ .Status }}"


def list_blocked_labels(operator):
    families = {family.name: family for family in operator.replica.work_loop.metrics.collect()}
    samples = families["releasegate_deployment_blocked"].samples
    return [tuple(sample.labels[name] for name in ("candidate", "gate", "reason")) for sample in samples]


@contextmanager
def run_receiver(exposition):
    """Serve `exposition` to a GET. Yield the address, and a list of the path and body of each POST."""
    notifications = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_text(exposition)

        def do_POST(self):
            notifications.append(
                (self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            self.send_text("ok")

        def send_text(self, text):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_port}", notifications
        finally:
            server.shutdown()


@contextmanager
def run_alerting(directory, receiver_address):
    """The rules are unmodified. The routes differ only in their URLs and `group_wait`."""
    config = yaml.safe_load((CHART / "files" / "alertmanager.yaml").read_text())
    _, slack, webhook = config["receivers"]
    (directory / "slack-url").write_text(f"http://{receiver_address}/slack")
    slack["slack_configs"][0]["api_url_file"] = str(directory / "slack-url")
    webhook["webhook_configs"][0]["url"] = f"http://{receiver_address}/webhook"
    for route in config["route"]["routes"]:
        route["group_wait"] = "1s"
    (directory / "alertmanager.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{find_free_port()}"
    options = ["--config.file=alertmanager.yml", "--storage.path=alertmanager", "--cluster.listen-address="]
    prometheus_config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(CHART / "files" / "alerts.yaml")],
        "scrape_configs": [
            {
                "job_name": "operator",
                "honor_labels": True,
                "static_configs": [{"targets": [receiver_address]}],
            }
        ],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
    }
    with ExitStack() as stack:
        stack.enter_context(
            run_server(directory, "prometheus-alertmanager", *options, f"--web.listen-address={address}")
        )
        stack.enter_context(run_prometheus(directory, f"127.0.0.1:{find_free_port()}", prometheus_config))
        yield


def test_blocked_benchmark_notifies_slack_and_webhook_with_the_gate_name(operator, ns, tmp_path):
    hold_v2(operator, ns, benchmarks=build_benchmarks("mmlu", "arc_easy"))
    results = store_results(ns, "v2", mmlu=100, arc_easy=5)
    submit_candidate(operator, ns, "v2", V2, {name: {"results": item} for name, item in results.items()})
    exposition = generate_latest(operator.replica.work_loop.metrics).decode()
    labels = f'namespace="shop",deployment="markup",gate="{MARKUP}",reason="Failed"'
    exposition += f"releasegate_deployment_blocked{{{labels}}} 1\n"

    with run_receiver(exposition) as (address, notifications), run_alerting(tmp_path, address):
        # Prometheus resends after a minute if its first attempt precedes the discovery of Alertmanager.
        wait_until(lambda: len(notifications) == 4, "two notifications for each receiver", 90)

    summary = f"{ns.name}/bot is blocked by the gate arc_easy/passRate: Failed (candidate v2)."
    alerts = [alert for path, body in notifications if path == "/webhook" for alert in body["alerts"]]
    assert {alert["labels"]["gate"]: alert["annotations"]["summary"] for alert in alerts} == {
        "arc_easy/passRate": summary,
        MARKUP: f"shop/markup is blocked by the gate {MARKUP}: Failed.",
    }
    attachments = [body["attachments"][0] for path, body in notifications if path == "/slack"]
    escaped = "&lt;!channel&gt; *a* &amp; &lt;https://link.invalid|b&gt; {{ .Status }}"
    assert {item["text"].splitlines()[0] for item in attachments} == {
        summary,
        f"shop/markup is blocked by the gate {escaped}: Failed.",
    }
    assert "<!channel>" not in json.dumps(attachments)
    assert all(item["mrkdwn_in"] == ["pretext"] for item in attachments)


def test_blocked_series_follows_the_cause_of_the_hold(operator, ns):
    hold_v2(operator, ns)
    assert list_blocked_labels(operator) == []
    operator.advance_clock(120)
    operator.settle(ns)
    assert list_blocked_labels(operator) == [("", "", "NoCandidate")]
    ns.submit("v2", V2, passed=5)
    operator.settle(ns, run_jobs=False)
    assert list_blocked_labels(operator) == []
    operator.settle(ns)
    assert list_blocked_labels(operator) == [("v2", "passRate", "Failed")]
    run_successfully(operator, ns, "reject", "v2", "--reason=regressed")
    assert list_blocked_labels(operator) == [("", "", "Rejected")]
    apply_and_settle(operator, ns, build_deployment(V1))
    assert list_blocked_labels(operator) == []
