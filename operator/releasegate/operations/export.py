"""Export receipts, ledgers and public keys to a directory that can be verified offline."""

import contextlib
import json
from pathlib import Path

from releasegate import clock
from releasegate.digests import encode_canonical
from releasegate.errors import InputError
from releasegate.kube.kinds import LEDGER
from releasegate.kube.objects import get_name
from releasegate.names import EXPORTED_AT_ANNOTATION, to_label_value
from releasegate.operations.session import Session, run_in_cluster
from releasegate.operations.workloads import resolve_key
from releasegate.receipts.keys import SealError
from releasegate.receipts.seal import open_receipt
from releasegate.receipts.statement import get_subject


def export_receipts(
    output_directory: Path, deployment: str | None, namespace: str | None, context: str | None
) -> int:
    """Export `deployment`, or the whole namespace if it is None. Return the number of receipts."""
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise InputError(f"{output_directory}: it is not an empty directory; set --out to a new one")
    files = run_in_cluster(namespace, context, lambda session: _build_files(session, deployment))
    try:
        for name, content in files.items():
            (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (output_directory / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"{output_directory}: {error.strerror}; set --out to another directory") from None
    return sum(name.startswith("receipts/") for name in files)


async def _build_files(session: Session, reference: str | None) -> dict[str, bytes]:
    deployment = reference and await resolve_key(session, reference)
    annotations = {EXPORTED_AT_ANNOTATION: clock.format_timestamp(clock.get_now())}
    # Read the ledgers first: receipts are written before them, so all that they reference are then listed.
    ledgers = [
        ledger
        for ledger in await session.client.list(LEDGER, session.namespace)
        if deployment in (None, get_name(ledger))
    ]
    receipts, keyring = await session.list_receipts(deployment), await session.read_public_keys()
    if not ledgers and not receipts:
        raise InputError(
            f"there is nothing to export in the namespace {session.namespace}; check the name and -n"
        )
    files = {f"keys/{name}": pem.encode() for name, pem in keyring.encode_public_keys().items()}
    for ledger in ledgers:
        metadata = {"name": get_name(ledger), "namespace": session.namespace, "annotations": annotations}
        exported = ledger | {"metadata": metadata}
        files[f"ledgers/{to_label_value(get_name(ledger))}.json"] = json.dumps(exported, indent=2).encode()
    for receipt in receipts:
        files[f"receipts/{get_name(receipt)}.json"] = encode_canonical(receipt["spec"]["envelope"])
        with contextlib.suppress(SealError):  # the receipt is still exported, and `verify` reports it
            files[f"subjects/{get_name(receipt)}.json"] = encode_canonical(
                get_subject(open_receipt(receipt, keyring).record)
            )
    return files
