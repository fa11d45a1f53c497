"""A real Prometheus with backfilled samples, and a plan that polls it at simulated times."""

import asyncio
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from dev.tools import get_program
from examples.canary.fixtures.gateway import find_free_port
from examples.canary.fixtures.prometheus import run_prometheus
from releasegate.api.plans import Canary
from releasegate.controller.rollout import state_machine
from releasegate.controller.rollout.analysis import Analysis
from releasegate.controller.rollout.prometheus import Prometheus, format_pod_matchers
from releasegate.controller.rollout.stages import build_stages

NOW = time.time() // 7200 * 7200 - 3600
CANARY_POD, STABLE_POD = "bot-canary-0a1b2c3d-aaaaa", "bot-5d4f-bbbbb"
ERRORS = {"bad": {"metric": "http_requests_total", "labels": {"code": "5.."}}}


def build_counter(
    pod, increment, *, metric="http_requests_total", since=-602, until=0, skip=(), start=0, **labels
):
    """Return a counter that rises by `increment` every 10 s. Its times are offsets from NOW."""
    offsets = range(since, until, 10)
    samples = [
        (offset, start + increment * index) for index, offset in enumerate(offsets) if offset not in skip
    ]
    return metric, {"pod": pod, **labels}, samples


@contextmanager
def run_backfilled_prometheus(directory, series_by_namespace, now=NOW):
    """Yield the URL of a server that has each (metric, labels, samples), at offsets from `now`."""
    lines = []
    for namespace, series in series_by_namespace.items():
        for metric, labels, samples in series:
            quoted = {key: text.translate({34: '\\"', 92: "\\\\", 10: "\\n"}) for key, text in labels.items()}
            label_text = ",".join(
                f'{key}="{text}"' for key, text in {"namespace": namespace, **quoted}.items()
            )
            lines += [f"{metric}{{{label_text}}} {value} {now + offset}\n" for offset, value in samples]
    (directory / "samples").write_text("".join(lines) + "# EOF\n")
    backfill = [get_program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run(backfill, cwd=directory, check=True, capture_output=True)
    with run_prometheus(directory, f"127.0.0.1:{find_free_port()}", {}) as address:
        yield address


@asynccontextmanager
async def run_proxy(handle_request, ssl_context=None):
    """Yield the URL of a loopback server that calls `handle_request`."""
    runner = web.ServerRunner(web.Server(handle_request))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=ssl_context).start()
        yield f"{'https' if ssl_context else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def forward_query(request, url):
    """Return the JSON response of the Prometheus at `url` to `request`."""
    async with aiohttp.request("POST", url + request.path, data=await request.post()) as response:
        return await response.json()


@dataclass(frozen=True)
class FixedTimePrometheus(Prometheus):
    now: float = NOW

    async def read_time(self):
        assert await super().read_time() > self.now
        return self.now


def build_plan(check, min_observations=100, **canary):
    steps = [
        {"weight": weight, "minObservations": min_observations, "checks": ["check"]} for weight in (10, 100)
    ]
    ceiling = {} if "query" in check else {"ceiling": 0.05}
    plan = {"checks": [{"name": "check", **check, **ceiling}], "steps": steps, "rollback": {}}
    return build_stages(None, Canary.parse(plan | {"minDuration": "0s"} | canary))


async def run_with_analysis(url, namespace, stages, callback, now=NOW):
    async with aiohttp.ClientSession() as session:
        arms = [format_pod_matchers(namespace, [pod.rpartition("-")[0]]) for pod in (CANARY_POD, STABLE_POD)]
        return await callback(
            Analysis(FixedTimePrometheus(session, url, namespace, now=now), stages[0], *arms)
        )


async def poll_step(url, namespace, check, ready=(CANARY_POD,), start=-31, polls=(0,), **options):
    """Run the first step from the offset `start`, and return its state after the offsets `polls`.

    By default there is one poll, whose window has three scrapes.
    """
    stages, traffic = build_plan(check, **options), state_machine.TrafficState(10)
    state = state_machine.start_plan("r", "t", stages, start)
    state = state_machine.start_measuring(
        state, stages[0], state_machine.InitialPoll(NOW + start), traffic, start
    )
    for offset in polls:
        poll = await run_with_analysis(
            url,
            namespace,
            stages,
            lambda analysis, state=state: analysis.query_metrics(state, ready),
            NOW + offset,
        )
        state = state_machine.evaluate_poll(state, stages, poll, traffic, offset)
        if state.outcome or state.step:
            break
    return state


def run_poll(*arguments, **options):
    return asyncio.run(poll_step(*arguments, **options))
