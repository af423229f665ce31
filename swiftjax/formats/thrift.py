"""Read and write Thrift's compact protocol, less the maps and UUIDs that Parquet does not use."""

from dataclasses import dataclass
from io import BytesIO
from typing import Any

_TRUE, _FALSE, _I8, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
# A boolean takes a byte in a list. In a struct, its kind is its value.
_WIDTHS = {_TRUE: 1, _FALSE: 1, _I8: 1, _DOUBLE: 8}


@dataclass(slots=True)
class Typed:
    """A field, or a list with the kind of its items. What has a fixed width stays as bytes."""

    kind: int
    value: Any


Struct = dict[int, Typed]


def read_struct(source: BytesIO) -> Struct:
    fields, number = {}, 0
    while header := source.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _read(source, _I16)
        fields[number] = Typed(kind, None if kind <= _FALSE else _read(source, kind))
    return fields


def _read(source: BytesIO, kind: int) -> Any:
    if _I16 <= kind <= _I64:
        folded = _read_varint(source)
        return (folded >> 1) ^ -(folded & 1)
    if kind == _STRUCT:
        return read_struct(source)
    if kind in (_LIST, _SET):
        size, kind = divmod(source.read(1)[0], 16)
        size = size if size < 15 else _read_varint(source)
        return Typed(kind, [_read(source, kind) for _ in range(size)])
    return source.read(_read_varint(source) if kind == _BINARY else _WIDTHS[kind])


def _read_varint(source: BytesIO) -> int:
    byte = source.read(1)[0]
    return byte if byte < 128 else byte - 128 + (_read_varint(source) << 7)


def write_struct(fields: Struct) -> bytes:
    """A struct or a number inside it may be given as the bytes that it was written to."""
    pieces, last = list[bytes](), 0
    for number, field in fields.items():
        step, kind, last = number - last, field.kind, number
        header = (
            bytes([step * 16 + kind]) if 0 < step < 16 else bytes([kind]) + _write(number, _I16)
        )
        pieces += header, b"" if kind <= _FALSE else _write(field.value, kind)
    return b"".join([*pieces, b"\0"])


def _write(value: Any, kind: int) -> bytes:
    if isinstance(value, int):
        return write_number(value)
    if isinstance(value, dict):
        return write_struct(value)
    if isinstance(value, Typed):
        size, kind = len(value.value), value.kind
        header = bytes([size * 16 + kind]) if size < 15 else bytes([240 + kind]) + _varint(size)
        return b"".join([header, *(_write(item, kind) for item in value.value)])
    return _varint(len(value)) + value if kind == _BINARY else value


def write_number(number: int) -> bytes:
    return _varint((number << 1) ^ (number >> 63))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
