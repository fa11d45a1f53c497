"""The built-in collector against Inspect and promptfoo, on a local server that responds in 20 ms.

Each tool sends the same prompts, 64 at a time, scores them by exact match and writes its results. The rate
is measured at the server, from the first request to the last response, which excludes start-up. The total
command time is also printed. The peers get 5,000 examples with --full, and fewer otherwise.

It then prints the requests that early stopping saves, in simulations and on published results, and the effect
of pooling attempts.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from benchmarks import _collection_savings
from benchmarks._timing import print_metric
from dev import CACHE
from dev.process import log_progress, run_command

RESPONSE_DELAY_SECONDS = 0.020
CONCURRENCY = 64
IDEAL_RATE = CONCURRENCY / RESPONSE_DELAY_SECONDS
EXAMPLE_COUNT = 5000
INSPECT = ("inspect-ai==0.3.299", "openai")
PROMPTFOO = "promptfoo@0.121.20"
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import match

@task
def bench():
    return Task(dataset=json_dataset("dataset.jsonl", FieldSpec(target="expected")), scorer=match("exact"))
"""


class ChatServer:
    """A minimal HTTP server, so that it leaves the CPU to the tools under test."""

    def __init__(self, output: str) -> None:
        message = {"role": "assistant", "content": output}
        usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        body = json.dumps(
            {"id": "1", "object": "chat.completion", "model": "m", "choices": choices, "usage": usage}
        )
        head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self.response = (head + body).encode()
        self.response_count, self.first_request_time, self.last_response_time = 0, 0.0, 0.0
        self.loop = asyncio.new_event_loop()
        self._server = self.loop.run_until_complete(
            self.loop.create_server(lambda: ChatConnection(self), "127.0.0.1", 0)
        )
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        self._thread = Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self._server.close()


class ChatConnection(asyncio.Protocol):
    def __init__(self, server: ChatServer) -> None:
        self.server, self.received = server, b""

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, separator, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: *(\d+)", head)
        if not separator or (length and len(body) < int(length[1])):
            return
        self.received = b""
        if not head.startswith(b"POST"):
            self.transport.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            return
        self.server.first_request_time = self.server.first_request_time or time.perf_counter()
        self.server.loop.call_later(RESPONSE_DELAY_SECONDS, self.send_response)

    def send_response(self) -> None:
        self.server.response_count += 1
        self.server.last_response_time = time.perf_counter()
        self.transport.write(self.server.response)


@dataclass(frozen=True)
class Timing:
    rate: float
    seconds: float
    cpu_seconds: float
    peak_mib: float


def prepare_releasegate(directory: Path, url: str) -> list[Any]:
    config = {
        "riskClass": "C0",
        "target": {"modelFields": ["env:MODEL"]},
        "dataset": {"uri": "dataset.jsonl"},
        "results": {"scorers": [{"type": "exact"}]},
        "collect": {"storage": "pvc://evidence", "concurrency": CONCURRENCY},
    }
    candidate = {"evalConfig": "bench", "deployment": "bench", "model": {"env": {"MODEL": "m"}}}
    head = {"apiVersion": "releasegate.dev/v1alpha1", "metadata": {"name": "bench"}}
    kinds = {"EvalConfig": config, "ModelCandidate": candidate}
    manifests = (json.dumps({**head, "kind": kind, "spec": spec}) for kind, spec in kinds.items())
    (directory / "bench.yaml").write_text("\n---\n".join(manifests))
    return [
        Path(sys.executable).with_name("releasegate"),
        "evaluate",
        "bench.yaml",
        "--endpoint",
        url,
        "--keep",
        "out",
    ]


def prepare_inspect(directory: Path, url: str) -> list[Any]:
    install_directory = CACHE / "peers" / INSPECT[0].replace("==", "-")
    if not (install_directory / "bin/inspect").exists():
        log_progress(f"installing {INSPECT[0]}")
        run_command(sys.executable, "-m", "venv", install_directory)
        run_command(install_directory / "bin/pip", "install", *INSPECT)
    (directory / "task.py").write_text(INSPECT_TASK)
    model = ["--model", "openai-api/local/m", "--model-base-url", url, "--max-connections", CONCURRENCY]
    return [
        install_directory / "bin/inspect",
        "eval",
        "task.py",
        *model,
        "--display",
        "none",
        "--no-log-realtime",
    ]


def prepare_promptfoo(directory: Path, url: str) -> list[Any]:
    install_directory = CACHE / "peers" / PROMPTFOO.replace("@", "-")
    if not (command := install_directory / "node_modules/.bin/promptfoo").exists():
        log_progress(f"installing {PROMPTFOO}")
        run_command("npm", "install", "--no-audit", "--no-fund", "--prefix", install_directory, PROMPTFOO)
    rows = map(json.loads, (directory / "dataset.jsonl").read_text().splitlines())
    config = {
        "prompts": ["{{input}}"],
        "providers": [{"id": "openai:chat:m", "config": {"apiBaseUrl": url, "apiKey": "none"}}],
        "defaultTest": {"assert": [{"type": "equals", "value": "{{expected}}"}]},
        "tests": [{"vars": row} for row in rows],
    }
    (directory / "config.json").write_text(json.dumps(config))
    speed_flags = ["--no-cache", "--no-table", "--no-progress-bar", "--no-write"]
    return [command, "eval", "-c", "config.json", "-j", CONCURRENCY, "-o", "out.jsonl", *speed_flags]


def time_tool(
    prepare_command: Callable[[Path, str], list[Any]], example_count: int, padding: int = 0
) -> Timing:
    server = ChatServer("yes" + " " * padding)
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        rows = (
            {"id": f"q{n}", "input": f"Is {n} a number?", "expected": "yes"} for n in range(example_count)
        )
        (directory / "dataset.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        command = list(map(str, prepare_command(directory, server.url)))
        disabled_features = {
            f"PROMPTFOO_DISABLE_{feature}": "1"
            for feature in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
        }
        env = (
            os.environ | disabled_features | {"PROMPTFOO_CONFIG_DIR": directory_name, "LOCAL_API_KEY": "none"}
        )
        with (directory / "log").open("w") as log:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=directory, env=env, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        server.close()
        if status or server.response_count != example_count:
            raise SystemExit(
                f"{command[0]} made {server.response_count} requests:\n"
                f"{(directory / 'log').read_text()[-2000:]}"
            )
    rate = example_count / (server.last_response_time - server.first_request_time)
    return Timing(rate, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _time_median_run(example_count: int) -> Timing:
    timings = [time_tool(prepare_releasegate, example_count) for _ in range(3)]
    return sorted(timings, key=lambda timing: timing.rate)[1]


def benchmark_rate(peer_example_count: int) -> None:
    print(f"{'tool':<12} {'examples':>8} {'rate/s':>7} {'total s':>8} {'CPU s':>6} {'peak MiB':>9}")

    def print_timing(name: str, example_count: int, timing: Timing) -> Timing:
        columns = f"{timing.rate:7.0f} {timing.seconds:8.2f} {timing.cpu_seconds:6.1f} {timing.peak_mib:9.0f}"
        print(f"{name:<12} {example_count:>8} {columns}", flush=True)
        return timing

    timings = {
        size: print_timing("releasegate", size, _time_median_run(size))
        for size in sorted({peer_example_count, EXAMPLE_COUNT})
    }
    peers = [
        print_timing(name, peer_example_count, time_tool(prepare_command, peer_example_count))
        for name, prepare_command in (("inspect", prepare_inspect), ("promptfoo", prepare_promptfoo))
    ]
    print_metric(
        f"rate / the ideal {IDEAL_RATE:.0f} a second",
        timings[EXAMPLE_COUNT].rate / IDEAL_RATE,
        "x",
        at_least=0.8,
    )
    print_metric(
        "rate / the faster peer's",
        timings[peer_example_count].rate / max(peer.rate for peer in peers),
        "x",
        at_least=2,
    )
    speedup = min(peer.seconds for peer in peers) / timings[peer_example_count].seconds
    print_metric("the faster peer's total time / releasegate's", speedup, "x", at_least=2)
    small, large = (
        time_tool(prepare_releasegate, EXAMPLE_COUNT, padding).peak_mib for padding in (10_000, 100_000)
    )
    note = f"{large:.0f} against {small:.0f} MiB"
    print_metric(
        "peak memory with 500 MB of outputs / with 50 MB", large / small, "x", at_most=1.2, note=note
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="give the peers 5,000 examples too")
    parser.add_argument("--only", choices=("rate", "savings"))
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "shared/data",
        help="the directory with swe-bench and lm-eval-truthfulqa",
    )
    arguments = parser.parse_args()
    if arguments.only != "savings":
        benchmark_rate(EXAMPLE_COUNT if arguments.full else 500)
    if arguments.only != "rate":
        _collection_savings.print_simulations(trials=2000 if arguments.full else 200)
        _collection_savings.print_published_pairs(arguments.data, trials=1000 if arguments.full else 200)


if __name__ == "__main__":
    main()
