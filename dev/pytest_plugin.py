"""Gives a pytest run that has cluster tests one cluster, shared by all its workers, and summarises skips.

Tests under tests/cluster run inside the cluster's network, side by side, and those marked `disruptive` alone.
"""

import os
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import pytest

from dev import ROOT, SetupError
from dev.locking import locked

_FOLDER = "tests/cluster/"
_ASKED = pytest.StashKey[bool]()
_SKIPS_CACHE_KEY = "releasegate/skips"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--append-skips", action="store_true", help="include the previous run's skips in the skip summary"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if item.path.is_relative_to(ROOT / _FOLDER):
            item.add_marker("cluster")
            if reason := _reason_to_skip():
                item.add_marker(pytest.mark.skip(reason=reason))
    items.sort(key=lambda item: bool(item.get_closest_marker("disruptive")))


def pytest_collection_finish(session: pytest.Session) -> None:
    if not hasattr(session.config, "workerinput") and not session.config.option.collectonly:
        _provide(session.config, [item.nodeid for item in session.items])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node: Any, ids: Sequence[str]) -> None:
    _provide(node.config, ids)


# Outermost, so that waiting for the other tests does not count towards this one's time limit.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    with ExitStack() as stack:
        if item.get_closest_marker("cluster") and not _reason_to_skip():
            from dev.node.control import SealedNode

            stack.enter_context(locked("cluster-tests", shared=not item.get_closest_marker("disruptive")))
            stack.enter_context(SealedNode().network())
        return (yield)


# Outermost, so that it prints after pytest's own summaries. Under xdist the controller has every report.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> Generator[None]:
    yield
    if hasattr(config, "workerinput"):
        return
    reasons: dict[str, str] = {
        report.nodeid: report.longrepr[2].removeprefix("Skipped: ")
        for report in terminalreporter.stats.get("skipped", [])
    }
    if cache := getattr(config, "cache", None):  # absent with `-p no:cacheprovider`
        if config.getoption("append_skips"):
            reasons = cache.get(_SKIPS_CACHE_KEY, {}) | reasons
        cache.set(_SKIPS_CACHE_KEY, reasons)
    if reasons:
        terminalreporter.section("skipped tests, by reason", yellow=True)
        for line in _format_skips(reasons):
            terminalreporter.line(line)


def _format_skips(reasons: dict[str, str]) -> Iterator[str]:
    """`reasons` maps each skipped test's node id to its skip reason."""
    for reason, test_count in Counter(sorted(reasons.values())).most_common():
        yield f"{test_count} skipped: {reason}"
        paths = (node_id.partition("::")[0] for node_id in reasons if reasons[node_id] == reason)
        for path, count in sorted(Counter(paths).items()):
            yield f"  {count:4} in {path}"


def _provide(config: pytest.Config, tests: Sequence[str]) -> None:
    if _ASKED in config.stash or not any(test.startswith(_FOLDER) for test in tests) or _reason_to_skip():
        return
    from dev import netns
    from dev.cluster import running

    config.stash[_ASKED] = True
    stack = ExitStack()
    config.add_cleanup(stack.close)
    try:
        stack.enter_context(running())
    except SetupError as error:
        pytest.exit(str(error), returncode=pytest.ExitCode.INTERNAL_ERROR)
    stack.enter_context(netns.outside())


def _reason_to_skip() -> str | None:
    from dev.node.control import obstacle

    return None if os.environ.get("CI") == "true" else obstacle()
