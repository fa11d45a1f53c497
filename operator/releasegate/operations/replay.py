"""Recompute a sealed evaluation from its pinned inputs, and compare the results with the receipt."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from releasegate.api.evidence import find_file_refs, map_file_refs
from releasegate.api.receipt import Evaluation, Sealed
from releasegate.errors import InputError, prefix_errors
from releasegate.evaluation.runner import evaluate_request
from releasegate.json_types import Json
from releasegate.manifests import loader
from releasegate.operations.receipt_sources import load_documents
from releasegate.receipts.statement import build_statement
from releasegate.release.evaluation_inputs import (
    SEMANTICS,
    SEMANTICS_KEY,
    build_gate_results,
    rebuild_request,
)
from releasegate.release.request import EvaluationRequest
from releasegate.storage.fetch import Fetcher
from releasegate.storage.sources import ConfigMaps
from releasegate.uris import get_scheme, split_uri
lazy from releasegate.kube.kinds import CONFIG_MAP
lazy from releasegate.operations.session import Session, run_in_cluster


class GateReplay(TypedDict):
    gate: str
    outcome: str
    differences: list[str] | None
    """None for a custom gate, which is not rerun."""


def load_evaluation(
    source: str, key_paths: list[Path] | None, namespace: str | None, context: str | None
) -> Evaluation:
    documents, keyring = load_documents([source], key_paths, namespace, context)
    with prefix_errors(source):
        sealed = documents[0].open(keyring) if len(documents) == 1 else None
    if not (isinstance(sealed, Sealed) and isinstance(sealed.record, Evaluation)):
        raise InputError(f"{source}: give the receipt of one evaluation")
    return sealed.record


def replay_evaluation(record: Evaluation, local_copies: list[Path], context: str | None) -> list[GateReplay]:
    """Rerun the built-in gates. Each of `local_copies` replaces the input that has the same digest."""
    custom_names = {gate["name"] for gate in record.policy["gates"].get("custom", [])}
    replayed = {gate["name"]: gate for gate in _recompute_gates(record, local_copies, context)}
    rows = []
    for gate in record.gates:
        expected, actual = (
            _get_compared_fields(gate.to_json()),
            _get_compared_fields(replayed.get(gate.name, {})),
        )
        differences = None if gate.name in custom_names else list(_find_differences(expected, actual, ""))
        rows.append(GateReplay(gate=gate.name, outcome=gate.outcome, differences=differences))
    return rows


def explain_semantics(record: Evaluation) -> str | None:
    """Return a cause of differences if the receipt was sealed under other gate rules."""
    if (sealed := record.details.get(SEMANTICS_KEY, 1)) == SEMANTICS:
        return None
    return (
        f"the receipt was sealed under semantics {sealed} and this release has {SEMANTICS}, in which "
        f"readers and gates differ (see the changelog); reproduce it with releasegate {record.engine}"
    )


def _recompute_gates(record: Evaluation, local_copies: list[Path], context: str | None) -> list[Json]:
    request = rebuild_request(record)
    with Fetcher() as fetcher:
        paths_by_digest = {
            fetcher.get_digest(str(path.absolute())): str(path.absolute()) for path in local_copies
        }
    request = map_file_refs(
        request, lambda ref: ref.replace(uri=paths_by_digest.get(ref.sha256 or "", ref.uri))
    )
    with Fetcher(config_maps=_fetch_config_maps(request, record.namespace, context)) as fetcher:
        findings = evaluate_request(request, fetcher)
    gates = build_gate_results(request, findings, record.measured_for_incumbent)
    # Build a statement, so that long lists are truncated as they were in the receipt.
    return list(build_statement(record.replace(gates=gates))["predicate"]["gates"])


def _fetch_config_maps(request: EvaluationRequest, namespace: str, context: str | None) -> ConfigMaps:
    names = {
        split_uri(ref.uri)[0] for _, ref in find_file_refs(request) if get_scheme(ref.uri) == "configmap"
    }
    if not names:
        return {}

    async def read_config_maps(session: Session) -> ConfigMaps:
        texts = [
            json.dumps(await session.require_resource(CONFIG_MAP, name), ensure_ascii=False) for name in names
        ]
        return loader.get_config_maps(
            manifest for text in texts for manifest in loader.parse_manifests(text, "the cluster")
        )

    with prefix_errors("pass the evidence with --evidence, as it cannot be read from the cluster"):
        return run_in_cluster(namespace, context, read_config_maps)


def _get_compared_fields(gate: Json) -> Json:
    return {key: gate.get(key) for key in ("severity", "outcome", "measured")}


def _find_differences(expected: Any, actual: Any, path: str) -> Iterator[str]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in sorted(expected.keys() | actual.keys()):
            yield from _find_differences(expected.get(key), actual.get(key), f"{path}.{key}".lstrip("."))
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, item in enumerate(expected):
            yield from _find_differences(item, actual[index], f"{path}[{index}]")
    elif not _is_equivalent(expected, actual):
        yield f"{path} was {str(expected)[:60]}, is {str(actual)[:60]}"


def _is_equivalent(expected: Any, actual: Any) -> bool:
    if isinstance(expected, float) and isinstance(actual, float):  # rounding differs between processors
        return math.isclose(expected, actual, rel_tol=1e-6, abs_tol=2e-6)
    return bool(expected == actual)
