"""Read the JSON result file that a custom gate's container writes."""

from pathlib import Path
from typing import Annotated

import msgspec
from pydantic import Field

from releasegate.api.base import ApiModel
from releasegate.api.gate import Measurement, Outcome
from releasegate.digests import encode_canonical
from releasegate.errors import InputError
from releasegate.json_types import Json

RESULT_FILE = "result.json"
MAX_RESULT_BYTES = 2048
"""Sixteen results of this size fill half of a receipt's size limit."""

_DEFAULT_REASONS = {Outcome.PASSED: "met", Outcome.FAILED: "not_met"}


class CustomResult(ApiModel):
    outcome: Outcome
    reason: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=63)] | None = None
    message: str | None = None
    measured: Json = Field(default_factory=dict)


def read_custom_result(output_directory: Path) -> Measurement:
    """A missing or invalid result is Inconclusive, regardless of the container's exit code."""
    path = output_directory / RESULT_FILE
    if path.is_symlink() or not path.is_file():
        message = f"the container left no result; it must write $RELEASEGATE_OUTPUT/{RESULT_FILE}"
        return Measurement.build_inconclusive("no_result", message)
    try:
        result = _parse_result(path)
    except (InputError, OSError, ValueError, RecursionError) as error:
        return Measurement.build_inconclusive(
            "bad_result", f"{RESULT_FILE} cannot be used: {str(error)[:300]}"
        )
    reason = result.reason or _DEFAULT_REASONS.get(result.outcome, result.outcome.lower())
    message = result.message or f"the container reported {result.outcome}"
    skipped = {"skipped": True, "reason": reason} if result.outcome is Outcome.SKIPPED else {}
    return Measurement(
        outcome=result.outcome, reason=reason, message=message, measured=result.measured | skipped
    )


def _parse_result(path: Path) -> CustomResult:
    if path.stat().st_size > MAX_RESULT_BYTES:
        raise InputError(f"it is larger than {MAX_RESULT_BYTES} bytes; report fewer values in measured")
    result = CustomResult.parse(msgspec.json.decode(path.read_bytes()), "")
    encode_canonical(result.measured)  # reject values that a receipt cannot encode before sealing
    return result
