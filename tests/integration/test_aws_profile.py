"""`pin` and `evaluate` read ~/.aws. Every endpoint is on loopback, and instance metadata is disabled."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from dev.builders import build_candidate, build_eval_config, build_results_csv
from dev.s3 import start_s3_server
from releasegate.names import REQUEST_ID_VARIABLE
from releasegate.storage import aws_profile

CONTENT = build_results_csv(100).encode()
SHA256 = hashlib.sha256(CONTENT).hexdigest()
URIS = [f"s3://evals/run-{index}.csv" for index in range(3)]
IMAGE = f"registry.invalid/model@sha256:{'0' * 64}"
WRONG_KEYS = "aws_access_key_id = wrong\naws_secret_access_key = wrong-secret\n"


@pytest.fixture(scope="module")
def s3():
    with start_s3_server() as server:
        for uri in URIS:
            server.put(uri.rpartition("/")[2], CONTENT)
        yield server


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, s3):
    for name in [name for name in os.environ if name.startswith(("AWS_", "BOTO_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # obstore ignores AWS_EC2_METADATA_DISABLED.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", s3.endpoint)
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".aws").mkdir()
    write_manifests(tmp_path, URIS[:1])
    return tmp_path


def write_manifests(directory, uris):
    manifests = [build_eval_config(), build_candidate("v2", IMAGE, [{"uri": uri} for uri in uris])]
    (directory / "release.yaml").write_text(yaml.safe_dump_all(manifests))


def format_keys(s3):
    return f"aws_access_key_id = {s3.key}\naws_secret_access_key = {s3.secret}\n"


def assert_pinned(result, home):
    assert result.returncode == 0, result.stderr
    assert SHA256 in (home / "release.yaml").read_text()


def run_pin_without_boto3(env):
    script = "import sys; sys.modules['boto3'] = None; from releasegate.cli.main import main; main()"
    command = [sys.executable, "-c", script, "pin", "release.yaml"]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def test_pin_and_evaluate_use_default_profile(cli, s3, home):
    (home / ".aws/config").write_text(f"[default]\nendpoint_url = {s3.endpoint}\n")
    (home / ".aws/credentials").write_text(f"[default]\n{format_keys(s3)}")
    assert_pinned(cli("pin", "release.yaml"), home)
    result = cli("evaluate", "release.yaml", "-o", "json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["verdict"] == "Passed"


def test_aws_profile_selects_keys_and_service_endpoint(cli, s3, home):
    (home / ".aws/config").write_text(
        f"[default]\nendpoint_url = {s3.endpoint}\n[profile team]\nservices = local\n"
        f"[services local]\ns3 =\n  endpoint_url = {s3.endpoint}\n"
    )
    (home / ".aws/credentials").write_text(f"[default]\n{WRONG_KEYS}[team]\n{format_keys(s3)}")
    result = cli("pin", "release.yaml")
    assert result.returncode == 2
    assert "the AWS profile 'default'" in result.stderr
    assert "wrong-secret" not in result.stderr
    assert_pinned(cli("pin", "release.yaml", env={"AWS_PROFILE": "team"}), home)


def test_credential_process_runs_once_for_all_uris(cli, s3, home):
    credential = json.dumps({"Version": 1, "AccessKeyId": s3.key, "SecretAccessKey": s3.secret})
    (home / "process.sh").write_text(f"echo >> runs.log\necho '{credential}'\n")
    (home / ".aws/config").write_text(
        f"[default]\nendpoint_url = {s3.endpoint}\ncredential_process = sh process.sh\n"
    )
    write_manifests(home, URIS)
    assert_pinned(cli("pin", "release.yaml"), home)
    assert (home / "runs.log").read_text() == "\n"


@pytest.mark.parametrize("endpoint_variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT"])
def test_environment_overrides_profile(cli, s3, home, endpoint_variable):
    (home / ".aws/config").write_text(f"[default]\nendpoint_url = {s3.endpoint}/wrong\n{WRONG_KEYS}")
    env = s3.env
    env[endpoint_variable] = env.pop("AWS_ENDPOINT_URL")
    assert_pinned(cli("pin", "release.yaml", env=env), home)


@pytest.mark.parametrize(
    ("env", "expected_scope"),
    [
        ({}, "/eu-west-3/s3/"),
        ({"AWS_DEFAULT_REGION": "us-west-1"}, "/us-west-1/s3/"),
        ({"AWS_DEFAULT_REGION": "us-west-1", "AWS_REGION": "ap-south-1"}, "/ap-south-1/s3/"),
        ({"AWS_SKIP_SIGNATURE": "true"}, "unsigned"),
    ],
)
def test_requests_are_signed_for_configured_region(cli, home, env, expected_scope):
    """SeaweedFS accepts any region, so this server records the Authorization header."""
    headers = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            headers.append(self.headers.get("Authorization", "unsigned"))
            self.send_error(403)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            (home / ".aws/config").write_text(
                f"[default]\nregion = eu-west-3\nendpoint_url = http://127.0.0.1:{server.server_port}\n"
                + WRONG_KEYS
            )
            cli("pin", "release.yaml", env=env)
        finally:
            server.shutdown()
    assert expected_scope in headers[0]


@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        ("", "could not be found"),
        ("[profile team]\nregion = eu-west-3\n", "Unable to locate credentials"),
        ("[profile team]\ncredential_process = false\n", "custom-process"),
        ("[profile team", "Unable to parse config file"),
    ],
)
def test_unusable_profile_is_reported(cli, s3, home, config, expected_message):
    (home / ".aws/config").write_text(config)
    result = cli("pin", "release.yaml", env={"AWS_PROFILE": "team", "AWS_ENDPOINT_URL": s3.endpoint})
    assert result.returncode == 2
    assert "cannot use the AWS profile 'team'" in result.stderr
    assert expected_message in result.stderr


def test_profile_without_extra_names_the_extra(s3):
    result = run_pin_without_boto3({"AWS_PROFILE": "team", "AWS_ENDPOINT_URL": s3.endpoint})
    assert result.returncode == 2
    assert "cannot use the AWS profile 'team'" in result.stderr
    assert "releasegate[aws]" in result.stderr


def test_environment_keys_need_no_extra(s3, home):
    (home / ".aws/config").write_text("[profile team]\n")
    result = run_pin_without_boto3(s3.env | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"})
    assert result.returncode == 2
    assert "~/.aws was not read" in result.stderr
    assert_pinned(run_pin_without_boto3(s3.env | {"AWS_PROFILE": "team"}), home)


def test_job_ignores_profiles(s3, home, monkeypatch):
    (home / ".aws/config").write_text(f"[profile team]\nendpoint_url = {s3.endpoint}\n{format_keys(s3)}")
    monkeypatch.setenv("AWS_PROFILE", "team")
    assert aws_profile.get_store_options(URIS[0])["endpoint"] == s3.endpoint
    monkeypatch.setenv(REQUEST_ID_VARIABLE, "0" * 64)
    assert aws_profile.get_store_options(URIS[0]) == {}
    assert aws_profile.get_error_hint() == ""
