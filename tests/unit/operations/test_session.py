"""Kubeconfig loading."""

import json
import socket


def test_missing_kubeconfig_is_an_input_error(cli):
    process = cli("status", env={"KUBECONFIG": "/nonexistent"})
    assert process.returncode == 2 and process.stderr.startswith("error: the kubeconfig /nonexistent")


def test_first_kubeconfig_selects_the_current_context(cli, tmp_path):
    with socket.socket() as first, socket.socket() as second:
        ports = {}
        for name, unlistening_socket in (("first", first), ("second", second)):
            unlistening_socket.bind(("127.0.0.1", 0))
            ports[name] = unlistening_socket.getsockname()[1]
            config = {
                "current-context": name,
                "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
                "clusters": [{"name": name, "cluster": {"server": f"https://127.0.0.1:{ports[name]}"}}],
                "users": [{"name": name, "user": {"token": "a-secret"}}],
            }
            (tmp_path / name).write_text(json.dumps(config))
        process = cli("status", env={"KUBECONFIG": "first:second"}, cwd=tmp_path)
    assert process.returncode == 2 and f"127.0.0.1:{ports['first']}" in process.stderr
    assert "a-secret" not in process.stderr


def test_empty_kubeconfig_is_an_input_error(cli, tmp_path):
    (tmp_path / "config").touch()
    assert "cannot be used" in cli("status", env={"KUBECONFIG": "config"}, cwd=tmp_path).stderr
