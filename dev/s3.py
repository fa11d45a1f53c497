"""A real S3 server, SeaweedFS, that checks credentials."""

import json
import os
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from obstore.store import S3Store

from dev.tools import program
from dev.waiting import eventually

BUCKET = "evals"
_SERVICES = ("master", "volume", "filer", "s3")


@dataclass(frozen=True)
class S3:
    endpoint: str
    key: str
    secret: str

    @property
    def env(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
        }

    def put(self, key: str, content: bytes) -> str:
        """Stores an object, and gives its uri."""
        S3Store(
            BUCKET,
            endpoint=self.endpoint,
            access_key_id=self.key,
            secret_access_key=self.secret,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        ).put(key, content)
        return f"s3://{BUCKET}/{key}"


@contextmanager
def s3_server(address: str = "127.0.0.1") -> Iterator[S3]:
    flags = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(flags, find_free_ports(address, len(flags)), strict=True))
    s3 = S3(f"http://{address}:{ports['s3.port']}", secrets.token_hex(8), secrets.token_hex())
    credentials = [{"accessKey": s3.key, "secretKey": s3.secret}]
    with tempfile.TemporaryDirectory() as folder:
        identities = Path(folder, "identities.json")
        admin = {"name": "admin", "credentials": credentials, "actions": ["Admin"]}
        identities.write_text(json.dumps({"identities": [admin]}))
        command = [
            *(str(program("weed")), "server", f"-dir={folder}", f"-ip={address}", f"-ip.bind={address}"),
            *("-s3", f"-s3.config={identities}", "-s3.port.iceberg=0", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=100"),
            *(f"-{flag}={port}" for flag, port in ports.items()),
        ]
        env = {"PATH": os.defpath, "HOME": folder}
        with subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as server:
            try:
                eventually(lambda: s3.put("ready", b"."), "the S3 server takes an object")
                yield s3
            finally:
                server.kill()
                for port in ports.values():  # It has no flag for where these go.
                    for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                        path.unlink()


def find_free_ports(address: str, count: int) -> list[int]:
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server((address, 0))).getsockname()[1] for _ in range(count)
        ]
