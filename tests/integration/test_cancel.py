"""`releasegate cancel`, and the confirmation of a rollback during a hold."""

import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager

import pytest

from dev.builders import build_deployment, build_eval_config
from tests.integration.scenarios import (
    V1,
    V2,
    V3,
    adopt_prompt,
    apply_and_settle,
    build_prompt,
    build_prompt_deployment,
    hold_v2,
    list_history,
    list_ready_pods,
    promote_v2,
    run_successfully,
)


def hold_v3(operator, ns, **options):
    promote_v2(operator, ns)
    apply_and_settle(operator, ns, build_deployment(V3, **options))


def get_requested_image(ns):
    return ns.get("Deployment", "bot")["spec"]["template"]["spec"]["containers"][0]["image"]


@contextmanager
def run_on_terminal(ns, *arguments):
    """Yield the process, and the controlling side of the terminal that is its stdin and stderr."""
    controller, terminal = pty.openpty()
    with (
        os.fdopen(controller, "r+b", buffering=0) as stream,
        subprocess.Popen(
            ["releasegate", *arguments],
            stdin=terminal,
            stderr=terminal,
            stdout=subprocess.DEVNULL,
            env=os.environ | ns.env,
        ) as process,
    ):
        os.close(terminal)
        try:
            yield process, stream
        finally:
            process.kill()


def read_prompt(stream):
    output = b""
    while b"[y/N]" not in output:
        output += stream.read(4096)
    return output.decode()


def test_cancel_restores_only_model_fields_and_rejects_nothing(operator, ns):
    hold_v3(operator, ns, env={"SECURITY_PATCH": "1"})
    on_call = ns.impersonate_user("carol", "releasegate-on-call")
    assert f'back to: {{"image": "{V2}"}}' in run_successfully(operator, on_call, "cancel", "bot").stdout
    (container,) = (pod["containers"][0] for pod in list_ready_pods(ns))
    assert (container["image"], container["env"]) == (V2, [{"name": "SECURITY_PATCH", "value": "1"}])
    assert list_history(ns) == ["Adoption", "Promotion"]


def test_cancel_restores_one_argument_and_hides_credentials(operator, ns):
    ns.apply(build_eval_config(target={"modelFields": ["arg:--model"]}))
    value = '{"url":"https://example.com/a?sig=secret"}'
    operator.adopt(ns, V1, args=["--model", value, "--max-num-seqs=8"])
    apply_and_settle(operator, ns, build_deployment(V1, args=["--model", "b", "--max-num-seqs=16"]))
    assert "secret" not in run_successfully(operator, ns, "cancel", "deployment/bot", "-ojson").stdout
    (pod,) = list_ready_pods(ns)
    assert pod["containers"][0]["args"] == ["--model", value, "--max-num-seqs=16"]


def test_cancel_keeps_a_user_pause(operator, ns):
    promote_v2(operator, ns)
    ns.kubectl("rollout", "pause", "deployment/bot")
    ns.kubectl("set", "image", "deployment/bot", f"server={V3}")
    result = json.loads(run_successfully(operator, ns, "cancel", "bot", "-ojson").stdout)
    assert (result["held"], result["paused"], get_requested_image(ns)) == (False, True, V2)


def test_cancel_with_operator_down_exits_3_and_the_hold_lifts_later(operator, ns):
    hold_v2(operator, ns)
    with operator.stop_temporarily():
        assert operator.run_cli(ns, "cancel", "bot").returncode == 3
    operator.settle(ns)
    assert (ns.is_held(), get_requested_image(ns)) == (False, V1)


def prepare_rejected_incumbent(operator, ns):
    hold_v3(operator, ns)
    run_successfully(operator, ns, "reject", "v2", "--reason=unsafe")


def prepare_first_model(operator, ns):
    apply_and_settle(operator, ns, build_eval_config(), build_deployment(V1))


def prepare_missing_config_map(operator, ns):
    adopt_prompt(operator, ns)
    apply_and_settle(operator, ns, build_prompt("p2", "second"), build_prompt_deployment("p2"))
    ns.delete("ConfigMap", "p1")


def prepare_removed_mount(operator, ns):
    adopt_prompt(operator, ns)
    apply_and_settle(operator, ns, build_deployment(V1))


@pytest.mark.parametrize(
    ("prepare", "expected_error"),
    [
        (promote_v2, "is not held"),
        (prepare_first_model, "no model has served"),
        (prepare_rejected_incumbent, "is rejected"),
        (prepare_missing_config_map, "the ConfigMap p1"),
        (prepare_removed_mount, "is not mounted"),
    ],
)
def test_cancel_refuses_and_changes_nothing(operator, ns, prepare, expected_error):
    prepare(operator, ns)
    spec = ns.get("Deployment", "bot")["spec"]
    result = operator.run_cli(ns, "cancel", "bot")
    assert result.returncode == 2
    assert expected_error in result.stderr
    assert ns.get("Deployment", "bot")["spec"] == spec


def test_admission_warning_names_cancel(operator, ns):
    promote_v2(operator, ns)
    assert "`releasegate cancel bot`" in ns.kubectl("set", "image", "deployment/bot", f"server={V3}").stderr


@pytest.mark.parametrize(
    ("answer", "expected_code"), [(b"\n", 2), (None, -signal.SIGINT)], ids=["default", "interrupt"]
)
def test_unconfirmed_rollback_changes_nothing(operator, ns, answer, expected_code):
    hold_v3(operator, ns)
    with run_on_terminal(ns, "rollback", "bot") as (process, stream):
        prompt = read_prompt(stream)
        if answer:
            stream.write(answer)
        else:
            process.send_signal(signal.SIGINT)
        assert process.wait() == expected_code
    assert "held for image=sha256:333" in prompt
    assert "rejects image=sha256:222222222222, and returns to image=sha256:111" in prompt
    assert get_requested_image(ns) == V3
    assert ns.list("ReleaseDecision") == []


@pytest.mark.parametrize("options", [[], ["--yes"]], ids=["confirmed", "yes"])
def test_confirmed_rollback_proceeds(operator, ns, options):
    hold_v2(operator, ns)
    with run_on_terminal(ns, "rollback", "bot", "--no-wait", *options) as (process, stream):
        if not options:
            read_prompt(stream)
            stream.write(b"y\n")
        assert process.wait(timeout=60) == 0
    assert get_requested_image(ns) == V1
