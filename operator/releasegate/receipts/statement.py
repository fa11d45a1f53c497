"""The in-toto statement of a record, truncated to the maximum size of a receipt."""

from collections.abc import Iterator
from typing import Any

from releasegate.api.receipt import Evaluation, HistoryEntry, Sealed
from releasegate.digests import compute_digest, encode_canonical
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.names import build_history_receipt_name, to_label_value

PREDICATE_TYPE = "https://releasegate.dev/receipt/v1"
MAX_BYTES = 64 * 1024
BYTES_PER_BENCHMARK = 20 * 1024
MAX_TOTAL_BYTES = 512 * 1024


def get_receipt_name(record: Evaluation | HistoryEntry) -> str:
    """Return a deterministic name, so that the API server rejects a second receipt for one request id or
    sequence number."""
    if isinstance(record, HistoryEntry):
        return build_history_receipt_name(record.deployment, record.sequence)
    return f"{to_label_value(record.deployment)}-{record.request_id[:20]}"


def wrap_unsigned(record: Evaluation) -> Sealed[Evaluation]:
    return Sealed(get_receipt_name(record), compute_digest(build_statement(record)), record)


def get_subject(record: Evaluation | HistoryEntry) -> Json:
    """Return the JSON whose digest is the statement's subject: the model's fields, if there is a model."""
    return record.model.fields if record.model else {"deployment": record.deployment}


def build_statement(record: Evaluation | HistoryEntry) -> Json:
    subject = {
        "name": f"{record.namespace}/{record.deployment}",
        "digest": {"sha256": compute_digest(get_subject(record))},
    }
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [subject],
        "predicateType": PREDICATE_TYPE,
        "predicate": record.to_json(),
    }
    benchmark_count = len(record.policy.get("benchmarks", ())) if isinstance(record, Evaluation) else 0
    max_bytes = min(MAX_BYTES + benchmark_count * BYTES_PER_BENCHMARK, MAX_TOTAL_BYTES)
    while (excess_bytes := len(encode_canonical(statement)) - max_bytes) > 0:
        if lists := _list_long_lists(statement["predicate"]):
            _truncate_longest_lists(lists, excess_bytes)
        elif isinstance(record, HistoryEntry):
            break  # it is never refused for its size, because every later entry would wait for it
        else:
            raise InputError(
                f"the receipt would exceed {max_bytes // 1024} KiB; "
                "shorten the policy or the list of evidence"
            )
    return statement


def _truncate_longest_lists(lists: list[tuple[Json, list[Any]]], excess_bytes: int) -> None:
    """Halve the longest list of each root, and set `truncated`. Outcomes and inputs are never cut.

    Stop once `excess_bytes` are removed, or at a list that is shorter than the halved first one.
    """
    sized = sorted(
        ((len(encode_canonical(items)), root, items) for root, items in lists), key=lambda entry: -entry[0]
    )
    truncated_roots = set()
    for byte_count, root, items in sized:
        if excess_bytes <= 0 or 2 * byte_count <= sized[0][0]:
            return
        if id(root) not in truncated_roots:  # another list of this root may be nested in the halved one
            truncated_roots.add(id(root))
            del items[len(items) // 2 :]
            root["truncated"] = True
            excess_bytes -= byte_count - len(encode_canonical(items))


def _list_long_lists(predicate: Any) -> list[tuple[Json, list[Any]]]:
    roots = [gate["measured"] for gate in predicate.get("gates", [])]
    roots += [predicate.get("details"), predicate.get("course")]
    return [(root, items) for root in roots for items in _find_lists(root) if len(items) > 1]


def _find_lists(value: Any) -> Iterator[list[Any]]:
    """Omit a list that is directly inside a list. It is a table's row, which must keep all its columns."""
    if isinstance(value, list):
        yield value
        value = dict(enumerate(item for item in value if not isinstance(item, list)))
    for item in value.values() if isinstance(value, dict) else ():
        yield from _find_lists(item)
