"""`status -A`, and the difference between the incumbent and the requested model."""

import json
from unittest import mock

from dev.builders import build_deployment, build_eval_config
from releasegate.kube.client import KubeClient
from tests.integration.scenarios import (
    V1,
    V2,
    adopt_prompt,
    apply_and_settle,
    build_prompt,
    build_prompt_deployment,
    hold_v2,
    promote_v2,
    run_successfully,
    set_model_fields,
)


def read_overview(operator, ns, *arguments):
    """Run the command with no reconcile, so that the state stays and only its requests are counted."""
    with mock.patch.object(operator, "settle"):
        return run_successfully(operator, ns, "status", "-A", *arguments).stdout


def read_rows(operator, ns):
    rows = json.loads(read_overview(operator, ns, "-ojson"))["workloads"]
    return {(row["namespace"], row["workload"]): row for row in rows}


def test_overview_lists_each_state_with_reason_and_age(operator, ns):
    blocked, rolling, bypassed = (operator.create_namespace() for _ in range(3))
    for namespace in (ns, blocked, rolling):
        hold_v2(operator, namespace)
    operator.adopt(ns, V1, name="idle")
    blocked.submit("v2", V2, passed=5)
    operator.settle(blocked)
    rolling.submit("v2", V2)
    operator.settle(rolling, start_pods=False)
    bypassed.apply(build_eval_config())
    operator.adopt(bypassed, V1)
    operator.advance_clock(3600)
    apply_and_settle(operator, bypassed, build_deployment(V2, config=None))
    operator.advance_clock(7500)

    rows = read_rows(operator, ns)
    expected = [
        (bypassed, "Bypassed", "was removed", 2),
        (blocked, "Blocked", "v2: passRate", 3),
        (ns, "Held", "needs a ModelCandidate", 3),
        (rolling, "RollingOut", "0 of ", 3),
    ]
    assert list(rows) == [(namespace.name, "bot") for namespace, *_ in expected]
    lines = read_overview(operator, ns).splitlines()[1:]
    for row, line, (namespace, state, reason, hours) in zip(rows.values(), lines, expected, strict=True):
        assert (row["state"], row["ageSeconds"] // 3600) == (state, hours)
        assert line.split()[:4] == [namespace.name, "bot", state, f"{hours}h"]
        assert reason in row["why"] and reason in line
        assert line.endswith("image: [-sha256:111111111111…-]{+sha256:222222222222…+}")

    apply_and_settle(operator, bypassed, build_deployment(V2))
    row = read_rows(operator, ns)[bypassed.name, "bot"]
    assert row["state"] == "Bypassed" and "never released" in row["why"]


def test_overview_lists_a_rejected_model_that_still_serves(operator, ns):
    promote_v2(operator, ns)
    assert read_overview(operator, ns).startswith("No workload")
    run_successfully(operator, ns, "reject", "v2", "--reason=regressed")
    (row,) = read_rows(operator, ns).values()
    assert row["state"] == "ServingRejected" and "regressed" in row["why"]


def test_overview_request_count_is_constant(operator, ns):
    request_counts = []
    for namespace in (ns, operator.create_namespace(), operator.create_namespace()):
        adopt_prompt(operator, namespace)
        apply_and_settle(operator, namespace, build_prompt("p2", "second"), build_prompt_deployment("p2"))
        with mock.patch.object(
            KubeClient, "request", autospec=True, side_effect=KubeClient.request
        ) as request:
            rows = read_rows(operator, ns)
        request_counts.append(request.call_count)
    assert [row["changes"] for row in rows.values()] == 3 * [
        [{"field": "volume:prompt/prompt", "diff": ["[-first-]{+second+}"]}]
    ]
    assert request_counts == 3 * request_counts[:1]


def test_overview_errors_name_the_remedy(operator, ns):
    result = operator.run_cli(ns, "status", "-A", "bot")
    assert result.returncode == 2 and "omit either" in result.stderr
    result = operator.run_cli(ns.impersonate_user("viewer", "releasegate-viewer"), "status", "-A")
    assert result.returncode == 2 and "ClusterRoleBinding" in result.stderr


def test_status_shows_a_change_at_the_end_of_long_arguments_without_credentials(operator, ns):
    def build_arguments(length):
        options = [f"--option-{index}" for index in range(40)]
        return ["--api-key", f"hunter2-{length}", *options, "--max-model-len", length]

    set_model_fields(operator, ns, "args")
    operator.adopt(ns, V1, args=build_arguments("4096"))
    apply_and_settle(operator, ns, build_deployment(V1, args=build_arguments("8192")))
    outputs = [
        ns.run("releasegate", "status", *arguments).stdout for arguments in (["bot"], ["-A", "-ojson"])
    ]
    for output in outputs:
        assert "--max-model-len [-4096-]{+8192+}" in output
        assert "hunter2" not in output


def test_rollback_and_wait_work_with_the_entry_points_lazy_imports(operator, ns):
    promote_v2(operator, ns)
    for arguments in (["rollback", "bot"], ["wait", "deployment/bot"]):
        result = operator.run_cli(ns, *arguments, in_process=False)
        assert result.returncode == 0, result.stderr
    assert ns.get_serving_images() == {V1}
