"""ledger_snapshot.jsonl.zst: a line for each loop, with its members and the run that made it."""

import io
from compression import zstd

import msgspec

from releasegate.artifact.partition import LoopMembers
from releasegate.errors import InputError
from releasegate.tables.record_conversion import format_values

_MAX_METADATA_BYTES = 256 << 20
"""The uncompressed size that a snapshot may have in addition to the ids."""


class _SnapshotLine(msgspec.Struct):
    loop_id: str | int
    member_ids: list[str | int]


def encode_snapshot(ledger: LoopMembers, run_id: str, created_at: str) -> bytes:
    lines = [
        {"loop_id": loop, "member_ids": members, "run_id": run_id, "created_at": created_at}
        for loop, members in ledger
    ]
    return zstd.compress(msgspec.json.Encoder().encode_lines(lines))


def check_snapshot(content: bytes, ledger: LoopMembers, location: str) -> None:
    """Reject a snapshot that differs from the assignments, because the gates measure only the assignments."""
    max_bytes = _MAX_METADATA_BYTES + sum(1024 + 8 * sum(map(len, members)) for _, members in ledger)
    try:
        with zstd.open(io.BytesIO(content)) as reader:
            text = reader.read(max_bytes + 1)
        if len(text) > max_bytes:
            raise ValueError("it unpacks to far more than its loops can hold")
        lines = msgspec.json.Decoder(_SnapshotLine).decode_lines(text)
    except (ValueError, RecursionError, EOFError, msgspec.DecodeError, zstd.ZstdError) as error:
        raise InputError(f"{location}: not zstd JSON Lines of loop_id and member_ids: {error}") from None
    snapshot_members: dict[str, list[str]] = {}
    for line in (line for line in lines if line.member_ids):
        snapshot_members.setdefault(str(line.loop_id), []).extend(map(str, line.member_ids))
    members = dict(ledger)
    loops = sorted(members.keys() | snapshot_members.keys())
    if differing := [loop for loop in loops if members.get(loop) != sorted(snapshot_members.get(loop, ()))]:
        raise InputError(
            f"{location}: disagrees with the assignments on loops {format_values(differing, 5)}; "
            "leave it out, and `releasegate pack` writes one that agrees"
        )
