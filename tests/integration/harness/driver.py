"""The API for tests. Nothing reconciles in the background: each step runs when the test calls for it."""

import dataclasses
import io
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from unittest import mock

from aiohttp import web
from kubernetes.aio.config import kube_config

from dev.apiserver import run_api_server, run_controller_manager
from dev.builders import NAME, build_deployment
from releasegate import clock
from releasegate.api.gate import Outcome
from releasegate.cli.main import load_command
from releasegate.controller import plans
from releasegate.errors import InputError
from releasegate.kube.client import ApiError
from tests.integration.harness.chart import Chart
from tests.integration.harness.controllers import find_pending_work
from tests.integration.harness.kubelet import Kubelet
from tests.integration.harness.replica import Replica
from tests.integration.harness.state import ClusterState

_MAX_ITERATIONS = 200
# Without the watch cache a list reads etcd at once. With it, a list can wait 100 ms for a progress event.
_API_SERVER_FLAGS = ["--watch-cache=false", "--enable-priority-and-fairness=false"]


@contextmanager
def run_harness(values=None):
    """Start the control plane and the operator, and yield an OperatorHarness. `values` are the chart's."""
    with ExitStack() as stack:
        server = stack.enter_context(run_api_server(extra_flags=_API_SERVER_FLAGS))
        stack.enter_context(run_controller_manager(server))
        state, replica = ClusterState(server), Replica(server)
        stack.callback(state.close)
        stack.callback(replica.close)
        prometheus_port = replica.run(replica.serve_app(web.Application(), use_tls=False))  # always 404
        chart = Chart(
            server, {"prometheus": {"url": f"http://127.0.0.1:{prometheus_port}"}, **(values or {})}
        )
        kubelet = Kubelet(state)
        kubelet.register_node(server.admin, replica.run(replica.serve_app(kubelet.create_app())))
        chart.route_webhooks(replica.run(replica.start(chart.install_rbac(), chart.settings)))
        chart.install_webhooks()
        yield OperatorHarness(server, chart, state, replica, kubelet)


class OperatorHarness:
    def __init__(self, server, chart, state, replica, kubelet):
        self.server, self.kubelet, self.replica = server, kubelet, replica
        self._chart, self._state = chart, state

    @contextmanager
    def isolate_case(self):
        """Run one case with a new cache, default settings and a frozen clock, then purge its namespaces."""
        self._namespaces, self._settings = [], self._chart.settings
        self.now = datetime.now(UTC)
        self.kubelet.reset()
        self.restart()
        try:
            with mock.patch.object(clock, "get_now", lambda: self.now):
                yield self
        finally:
            for ns in self._namespaces:
                self._state.purge_namespace(ns)

    def create_namespace(self):
        self._namespaces.append(self.server.create_namespace())
        return self._namespaces[-1]

    def track_kind(self, kind):
        """Feed the operator's cache with a custom kind, whose CRD must be installed."""
        self._state.kinds[kind.plural] = kind

    def advance_clock(self, seconds):
        """Advance the clock of the operator and of in-process commands. Kubernetes keeps the real time."""
        self.now += timedelta(seconds=seconds)

    def restart(self, **settings):
        """Discard the cache and the reconcile memory. `settings` override Settings fields for this case."""
        self._settings = self._settings.replace(**settings)
        self.replica.restart(self._settings)

    @contextmanager
    def stop_temporarily(self):
        """Drop every webhook connection and skip reconciles inside the block, and restart after it."""
        was_running, self.replica.is_running = self.replica.is_running, False
        try:
            yield
        finally:
            self.restart()
            self.replica.is_running = was_running

    @contextmanager
    def uninstall_temporarily(self):
        """Stop the operator and remove the webhook configurations. CRDs, RBAC and keys remain."""
        self._chart.uninstall_webhooks()
        try:
            with self.stop_temporarily():
                yield
        finally:
            self._chart.install_webhooks()

    def wait_for_controllers(self, ns):
        """Block until Kubernetes' controllers have no work left in `ns`, and return its objects by kind."""
        self._state.sync()
        return self._wait_for_snapshot(ns)

    def _wait_for_snapshot(self, ns):
        """Like `wait_for_controllers`, for a caller that has just synced the state."""
        state = self._state
        while True:
            version = state.get_version(ns)
            is_listed = all(state.is_listed(ns, kind.name) for kind in state.kinds.values())
            objects = {kind.name: state.list_objects(ns, kind.name) for kind in state.kinds.values()}
            if pending_work := find_pending_work(objects):
                try:
                    while state.get_version(ns) == version:
                        state.read_events()
                except TimeoutError:
                    raise AssertionError(f"timed out waiting for the controllers: {pending_work}") from None
                state.sync()
            elif is_listed or not self._has_changed(ns, version):  # the lists must be one snapshot
                return objects

    def erase_custom_resources(self, ns):
        """Lose every policy, candidate, decision, receipt and ledger of `ns`, as before a restore."""
        self.wait_for_controllers(ns)
        self._state.erase_custom_resources(ns)

    def refresh_cache(self, ns):
        """Update the operator's cache without reconciling. Until then, the webhooks read a stale cache."""
        self.replica.run(self.replica.refresh_cache(ns.name, self.wait_for_controllers(ns)))

    def reconcile(self, ns, *, refresh=True):
        """Reconcile each workload once, and return the requeue delays by name. Errors propagate."""
        if refresh:
            self.refresh_cache(ns)
        return self.replica.run(self.replica.reconcile_namespace(ns.name))

    def settle(self, ns, *, run_jobs=True, start_pods=True):
        """Alternate the controllers, the reconciler and the kubelet until none of them writes to `ns`.

        The kubelet acts only when the other two are idle, so the order of the steps is deterministic.
        """
        self._state.sync()
        for _ in range(_MAX_ITERATIONS):
            self.replica.run(self.replica.refresh_cache(ns.name, self._wait_for_snapshot(ns)))
            version = self._state.get_version(ns)
            if self.replica.is_running:
                try:
                    self.reconcile(ns, refresh=False)
                except ApiError as error:
                    if not (error.is_stale and self._has_changed(ns, version)):
                        raise
                if self._has_changed(ns, version):
                    continue
            if run_jobs:
                self.kubelet.run_jobs(ns)
            if start_pods:
                self.kubelet.start_pods(ns)
            if not self._has_changed(ns, version):
                return
        raise AssertionError(f"the namespace {ns.name} still changes after {_MAX_ITERATIONS} iterations")

    def adopt(self, ns, image, name=NAME, config=NAME, **options):
        """Roll out an unlabelled Deployment, then label it. `options` are those of `build_deployment`."""
        for label in (None, config):
            ns.apply(build_deployment(image, name, config=label, **options))
            self.settle(ns)

    def finish_plan(self, ns, outcome, name=NAME):
        """End the running plan of the Deployment `name` with `outcome`, such as "Failed", and settle.

        The reconciler seals the outcome. Without Prometheus, the plan has created no ReplicaSet.
        """
        advance_plan, outcome, finished = plans.advance_plan, Outcome(outcome), []
        message = f"the test ended the plan as {outcome}"
        reason = {} if outcome is Outcome.PASSED else {"reason": "check_failed"}

        async def advance_to_outcome(context, candidate, inputs):
            progress = await advance_plan(context, candidate, inputs)
            if candidate is None or context.key != (ns.name, name):
                return progress
            finished.append(name)
            state = progress.state.replace(outcome=outcome, message=message, **reason)
            course = progress.course | reason
            return dataclasses.replace(progress, state=state, outcome=outcome, message=message, course=course)

        self.settle(ns)
        with mock.patch.object(plans, "advance_plan", advance_to_outcome):
            self.reconcile(ns)
        assert finished, f"the Deployment {name} has no running plan"
        self.settle(ns)

    def run_cli(self, user, *arguments, in_process=True):
        """Run `releasegate` as `user` while its namespace settles, and return the CompletedProcess.

        `user` is a namespace or the result of its `as_user`. A nonzero exit code does not raise.
        """
        (ns,) = (ns for ns in self._namespaces if ns.name == user.name)
        with ThreadPoolExecutor(1) as executor:
            if in_process:
                future = executor.submit(_run_command, user.kubeconfig, *map(str, arguments))
            else:
                future = executor.submit(user.run, "releasegate", *arguments, check=False)
            future.add_done_callback(lambda _: self._state.interrupt_wait())
            while not future.done():
                self.settle(ns)
                version = self._state.get_version(ns)
                while not future.done() and self._state.get_version(ns) == version:
                    self._state.read_events()
        self.settle(ns)
        return future.result()

    def _has_changed(self, ns, version):
        self._state.sync()
        return self._state.get_version(ns) != version


def _run_command(kubeconfig, name, *arguments):
    """Run a command without `main`, which changes process-wide state, and map errors as `main` does."""
    exit_code = 0
    with (
        mock.patch.object(kube_config, "KUBE_CONFIG_DEFAULT_LOCATION", str(kubeconfig)),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
    ):
        try:
            load_command(name)(args=list(arguments), prog_name=f"releasegate {name}")
        except SystemExit as error:
            exit_code = error.code or 0
        except InputError as error:
            stderr.write(f"error: {error}\n")
            exit_code = 2
    return subprocess.CompletedProcess([name, *arguments], exit_code, stdout.getvalue(), stderr.getvalue())
