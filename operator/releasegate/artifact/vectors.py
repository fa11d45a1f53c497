"""Embeddings in the .npy format, read a block at a time and scaled to unit length."""

import io
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from releasegate.artifact.storage import Readable
from releasegate.errors import InputError

Vectors = NDArray[np.float32]
Indices = NDArray[np.intp]

MAX_RECORDS = 20_000_000
MAX_DIMENSIONS = 65_536
NPY_HEADER_ERRORS = (ValueError, KeyError, TypeError, OverflowError, SyntaxError, TokenError)
"""The exceptions that NumPy raises for a corrupt header."""
_BLOCK_VALUES = 1 << 19


class Layout(NamedTuple):
    records: int
    dimensions: int
    dtype: np.dtype[Any]

    def iter_blocks(self) -> Iterator[slice]:
        return iter_slices(self.records, _BLOCK_VALUES // self.dimensions)


def iter_slices(total: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, total)) for start in range(0, total, step))


def validate_layout(shape: tuple[int, ...], dtype: np.dtype[Any], location: str) -> Layout:
    if len(shape) != 2 or min(shape) < 1 or dtype.kind not in "fiu" or dtype.itemsize > 8:
        raise InputError(
            f"{location}: holds {dtype} of shape {shape}; save a matrix of numbers, one row per record"
        )
    if shape[0] > MAX_RECORDS or shape[1] > MAX_DIMENSIONS:
        raise InputError(
            f"{location}: its shape {shape} is past the limit of {(MAX_RECORDS, MAX_DIMENSIONS)}"
        )
    return Layout(shape[0], shape[1], dtype)


def read_layout(stream: Readable, size: int, location: str) -> Layout:
    readers = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
    try:
        shape, is_fortran_order, dtype = readers[npy.read_magic(stream)](stream)  # type: ignore[arg-type]
    except NPY_HEADER_ERRORS:
        raise InputError(f"{location}: not a .npy file; write it with numpy.save") from None
    layout = validate_layout(shape, dtype, location)
    if is_fortran_order or layout.records * layout.dimensions * dtype.itemsize > size:
        raise InputError(f"{location}: cut short, or stored by column; write it with `releasegate pack`")
    return layout


def read_blocks(stream: Readable, layout: Layout, location: str) -> Iterator[tuple[slice, Vectors]]:
    for rows in layout.iter_blocks():
        size = (rows.stop - rows.start) * layout.dimensions * layout.dtype.itemsize
        content = stream.read(size)
        if len(content) < size:
            raise InputError(f"{location}: cut short; write it with `releasegate pack`")
        block = np.frombuffer(content, layout.dtype).reshape(-1, layout.dimensions)
        yield rows, normalize_rows(block, location, rows.start)


def encode_npy(matrix: NDArray[Any], layout: Layout, location: str) -> Iterator[bytes]:
    """Yield a little-endian, row-major .npy file, so that the bytes do not depend on the memory layout."""
    dtype, header = layout.dtype.newbyteorder("<"), io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": matrix.shape})
    yield header.getvalue()
    for rows in layout.iter_blocks():
        normalize_rows(matrix[rows], location, rows.start)
        yield matrix[rows].astype(dtype, copy=False).tobytes()


def normalize_rows(block: NDArray[Any], location: str, first_row: int = 0) -> Vectors:
    with np.errstate(all="ignore"):
        doubles = block.astype(np.float64)
        lengths = np.sqrt(np.einsum("ij,ij->i", doubles, doubles))
    if (invalid_rows := np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))).size:
        problem = "is a zero vector" if lengths[invalid_rows[0]] == 0 else "holds NaN or infinity"
        raise InputError(
            f"{location}: row {first_row + invalid_rows[0]} (counted from 0) {problem}, so it has no cosine; "
            "embed that record again, or leave it out"
        )
    doubles /= lengths[:, None]
    return doubles.astype(np.float32)
