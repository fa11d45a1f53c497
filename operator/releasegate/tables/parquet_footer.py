"""Read the uncompressed column sizes from a Parquet footer, because Polars does not report them.

The footer is a FileMetaData in Thrift's compact protocol; the numbers are parquet.thrift's field ids.
"""

import io
from collections import Counter
from typing import IO, Any

_ROW_GROUPS, _COLUMNS, _META_DATA, _PATH, _UNCOMPRESSED_SIZE = 4, 1, 3, 3, 6
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


def read_uncompressed_sizes(file: IO[bytes]) -> Counter[str]:
    """Return bytes by dotted path. Raise LookupError, TypeError or ValueError on a corrupt footer."""
    file.seek(-8, io.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    file.seek(-8 - length, io.SEEK_END)
    sizes: Counter[str] = Counter()
    for group in _read_value(io.BytesIO(file.read(length)), _STRUCT)[_ROW_GROUPS]:
        for column in (chunk[_META_DATA] for chunk in group[_COLUMNS]):
            sizes[b".".join(column[_PATH]).decode()] += column[_UNCOMPRESSED_SIZE]
    return sizes


def _read_value(data: IO[bytes], type_id: int) -> Any:
    if type_id in (_I16, _I32, _I64):
        zigzag = _read_varint(data)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if type_id in (_TRUE, _FALSE, _BYTE):
        return data.read(1)[0]
    if type_id in (_DOUBLE, _BINARY):
        return data.read(8 if type_id == _DOUBLE else _read_varint(data))
    if type_id in (_LIST, _SET):
        size, item_type = divmod(data.read(1)[0], 16)
        return [_read_value(data, item_type) for _ in range(size if size < 15 else _read_varint(data))]
    if type_id != _STRUCT:
        raise ValueError(type_id)
    fields, field_id = {}, 0
    while header := data.read(1)[0]:
        delta, type_id = divmod(header, 16)
        field_id = field_id + delta if delta else _read_value(data, _I16)
        fields[field_id] = type_id == _TRUE if type_id in (_TRUE, _FALSE) else _read_value(data, type_id)
    return fields


def _read_varint(data: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = data.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError(value)
