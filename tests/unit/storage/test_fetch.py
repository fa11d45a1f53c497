"""Fetching by every URI scheme, against loopback servers that the tests start."""

import datetime
import hashlib
import ipaddress
import json
import os
import ssl
import subprocess
import threading
from concurrent.futures import CancelledError
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dev.s3 import start_s3_server
from releasegate.api.evidence import FileRef
from releasegate.errors import InputError, UnavailableError
from releasegate.storage import fetch, files
from releasegate.storage.fetch import Fetcher
from tests.support.responses import count_passes, write_file

TABLE = b"id,passed\na,1\nb,0\n"
DIGEST = hashlib.sha256(TABLE).hexdigest()
DIRECTORY_FILES = {"a.csv": TABLE, "more/b c.csv": b"id,passed\nc,1\n"}
OVERSIZED_BYTES = 65 << 30


def list_copies(fetcher):
    return [path for path in fetcher.create_directory().parent.rglob("*") if path.is_file()]


@pytest.fixture
def fetcher(tmp_path):
    with Fetcher(mounts=tmp_path / "mounts") as instance:
        yield instance


@pytest.fixture
def directory(tmp_path):
    for name, content in DIRECTORY_FILES.items():
        write_file(tmp_path / "run" / name, content)
    return tmp_path / "run"


def test_copy_is_isolated_from_its_source_and_deleted_on_exit(file):
    source = file(TABLE)
    with Fetcher() as fetcher:
        copy = fetcher.fetch(FileRef(uri=str(source), sha256=DIGEST.upper()))
        source.write_bytes(b"changed")
        assert (copy.name, copy.read_bytes()) == (source.name, TABLE)
        with pytest.raises(UnavailableError, match=f"its sha256 is {DIGEST}, not the pinned"):
            fetcher.fetch(FileRef(uri=str(source), sha256="0" * 64))
    assert not copy.exists()


def test_directory_digest_is_the_hash_of_the_sha256sum_listing(fetcher, directory):
    write_file(directory / ".DS_Store", "noise")
    listing = subprocess.run(
        ["sha256sum", *sorted(DIRECTORY_FILES)], cwd=directory, capture_output=True, check=True
    ).stdout
    assert fetcher.get_digest(str(directory)) == hashlib.sha256(listing).hexdigest()


def test_mounted_config_map_is_read_through_symlinks(fetcher, tmp_path):
    mount = tmp_path / "mounts/configmap/runs"
    write_file(mount / "..2027_01_02/v7.csv", TABLE)
    (mount / "..data").symlink_to("..2027_01_02")
    (mount / "v7.csv").symlink_to("..data/v7.csv")
    assert fetcher.get_digest("configmap://runs/v7.csv") == DIGEST
    with Fetcher(config_maps={"runs": {"v7.csv": TABLE}}) as from_manifests:
        assert fetcher.get_digest("configmap://runs") == from_manifests.get_digest("configmap://runs")


@pytest.mark.parametrize(
    "uri", ["configmap://absent/key", "pvc://claim/absent.csv", "pvc://claim/empty", "absent"]
)
def test_missing_evidence_raises_unavailable_error(fetcher, tmp_path, uri):
    (tmp_path / "mounts/pvc/claim/empty").mkdir(parents=True)
    with pytest.raises(UnavailableError, match=f"{uri}: not found"):
        fetcher.get_digest(uri)


@pytest.mark.parametrize(
    ("uri", "expected_message"),
    [
        ("pvc://claim/../../../outside.csv", "no '..'"),
        ("pvc://claim/link.csv", "points outside its volume"),
        ("pvc://claim/pipe", "not a regular file"),
        ("ftp://127.0.0.1/results.csv", "ftp:// is not supported"),
    ],
)
def test_uri_must_name_a_regular_file_in_its_volume(fetcher, tmp_path, uri, expected_message):
    (volume := tmp_path / "mounts/pvc/claim").mkdir(parents=True)
    (volume / "link.csv").symlink_to(write_file(tmp_path / "outside.csv", TABLE))
    os.mkfifo(volume / "pipe")
    with pytest.raises(InputError, match=expected_message):
        fetcher.get_digest(uri)


def test_sibling_path_must_be_inside_the_parent_directory(fetcher, directory):
    file_ref = FileRef(uri=str(directory / "a.csv"))
    assert fetcher.fetch_sibling(file_ref, "more/b c.csv").read_bytes() == DIRECTORY_FILES["more/b c.csv"]
    for outside_path in ("../run/a.csv", str(directory / "a.csv")):
        with pytest.raises(InputError, match="not a path inside its directory"):
            fetcher.fetch_sibling(file_ref, outside_path)


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", len(TABLE) + 1), ("MAX_FILES", 1)])
def test_directory_over_a_limit_is_rejected(fetcher, directory, monkeypatch, limit, value):
    monkeypatch.setattr(files, limit, value)
    with pytest.raises(InputError, match=r"larger than the limit|more than 1 files"):
        fetcher.get_digest(str(directory))
    assert not list_copies(fetcher)


@pytest.mark.parametrize("uri", ["pvc://claim/large.csv", "pvc://claim/", "configmap://runs/large.csv", None])
def test_file_over_the_size_limit_is_rejected_before_any_copy(fetcher, tmp_path, uri):
    for volume in ("pvc/claim", "configmap/runs"):
        write_file(tmp_path / "mounts" / volume / "a.csv", TABLE)
        os.truncate(path := write_file(tmp_path / "mounts" / volume / "large.csv", TABLE), OVERSIZED_BYTES)
    with pytest.raises(InputError, match="larger than the limit of 64 GiB"):
        fetcher.get_digest(uri or str(path))
    assert not list_copies(fetcher)


def test_content_longer_than_its_stated_size_is_still_limited(fetcher, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", len(TABLE))
    monkeypatch.setattr(fetch, "open_files", lambda *_: [files.FileStream("", 0, [TABLE, TABLE])])
    with pytest.raises(InputError, match="larger than the limit"):
        fetcher.get_digest("results.csv")


def test_s3_fetches_files_and_directories_and_errors_omit_credentials(directory, monkeypatch):
    with start_s3_server() as s3:
        for name, value in s3.env.items():
            monkeypatch.setenv(name, value)
        for name, content in DIRECTORY_FILES.items():
            s3.put(f"run/{name}", content)
        s3.put("run2/other.csv", TABLE)
        assert count_passes("s3://evals/run") == (2, 3)
        with Fetcher() as fetcher, monkeypatch.context() as patch:
            patch.setattr(files, "MAX_BYTES", len(TABLE) - 1)
            for oversized_uri in ("s3://evals/run/a.csv", "s3://evals/run/"):
                with pytest.raises(InputError, match="larger than the limit"):
                    fetcher.get_digest(oversized_uri)
            assert not list_copies(fetcher)
        with Fetcher() as fetcher:
            assert fetcher.get_digest("s3://evals/run/a.csv") == DIGEST
            assert fetcher.get_digest("s3://evals/run/") == fetcher.get_digest(str(directory))
            for missing_uri in ("s3://evals/ru", "s3://evals/run/a.csv/b", "s3://absent/a.csv"):
                with pytest.raises(UnavailableError, match=missing_uri):
                    fetcher.get_digest(missing_uri)
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
            with pytest.raises(UnavailableError, match="credentials") as caught:
                fetcher.get_digest("s3://evals/run2/")
        assert s3.key not in str(caught.value)
        assert "not-the-secret" not in str(caught.value)


@contextmanager
def serve_objects(objects, context=None):
    """Serve GET and HEAD for the paths in `objects`, as a web server or an object store does."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = objects.get(self.path.partition("?")[0].replace("%2E", "."))
            self.send_response(404 if content is None else 200)
            size = OVERSIZED_BYTES if "large" in self.path else len(content or b"")
            self.send_header("Content-Length", str(size + 9 * ("short" in self.path)))
            self.send_header("Last-Modified", self.date_time_string())
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(content if content and self.command == "GET" else b"")

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def certificate(tmp_path):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.datetime.now(datetime.UTC),
    )
    hour = datetime.timedelta(hours=1)
    self_signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - hour, now + hour)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private_key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return write_file(tmp_path / "server.pem", self_signed.public_bytes(pem) + private_key_pem)


def test_https_verifies_the_certificate_and_errors_omit_the_query(fetcher, certificate, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with serve_objects({"/a.csv": TABLE, "/short.csv": TABLE, "/large.csv": TABLE}, context) as host:
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            fetcher.get_digest(f"https://{host}/a.csv")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        monkeypatch.setattr("urllib.request._opener", None)  # the cached opener keeps its CA certificates
        assert fetcher.get_digest(f"https://{host}/a.csv?signature=secret-value") == DIGEST
        expected_errors = {
            f"{host}/absent.csv": "404",
            f"{host}/short.csv": "truncated",
            f"{host}/large.csv": "larger than the limit",
            f"me:secret-value@{host}/a.csv": "password",
        }
        for address, expected_message in expected_errors.items():
            with pytest.raises(InputError, match=expected_message) as caught:
                fetcher.get_digest(f"https://{address}?signature=secret-value")
            assert "secret-value" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_gcs_and_azure_use_the_endpoint_from_the_environment(fetcher, monkeypatch, scheme):
    with serve_objects({"/evals/a.csv": TABLE, "/evals/large.csv": TABLE}) as host:
        account = {"gcs_base_url": f"http://{host}", "disable_oauth": True}
        account |= dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(account))
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"http://{host}")
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "test")
        monkeypatch.setenv("AZURE_STORAGE_SAS_KEY", "sig=secret-value")
        assert fetcher.get_digest(f"{scheme}://evals/a.csv") == DIGEST
        with pytest.raises(InputError, match="larger than the limit"):
            fetcher.get_digest(f"{scheme}://evals/large.csv")
        with pytest.raises(UnavailableError) as caught:
            fetcher.get_digest(f"{scheme}://evals/absent.csv")
    assert "secret-value" not in str(caught.value)


def test_closing_the_fetcher_cancels_a_running_download(monkeypatch):
    started = threading.Event()

    def generate_endless_chunks():
        while True:
            started.set()
            yield b""

    monkeypatch.setattr(fetch, "open_files", lambda *_: [files.FileStream("", 0, generate_endless_chunks())])
    with Fetcher() as fetcher:
        fetcher.prefetch(["large.csv"])
        started.wait()
    with pytest.raises(CancelledError):
        fetcher.get_digest("large.csv")
