"""The nested boxes of which JPEG 2000, AVIF and HEIC files are made."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_HEADER = struct.Struct(">I4s")
_LONG_SIZE = struct.Struct(">Q")
_TO_THE_END = 0
_LONG_SIZE_FOLLOWS = 1


@dataclass(frozen=True)
class Box:
    kind: bytes
    body: bytes
    is_whole: bool = True

    def encode(self) -> bytes:
        size = _HEADER.size + len(self.body)
        if size < 2**32:
            return _HEADER.pack(size, self.kind) + self.body
        header = _HEADER.pack(_LONG_SIZE_FOLLOWS, self.kind)
        return header + _LONG_SIZE.pack(size + _LONG_SIZE.size) + self.body


def boxes(data: bytes, start: int = 0) -> Iterator[Box]:
    """As far as they are well formed. The last may be cut short."""
    while start + _HEADER.size <= len(data):
        size, kind = _HEADER.unpack_from(data, start)
        body_start = start + _HEADER.size
        if size == _TO_THE_END:
            size = len(data) - start
        elif size == _LONG_SIZE_FOLLOWS:
            size = int.from_bytes(data[body_start : body_start + _LONG_SIZE.size])
            body_start += _LONG_SIZE.size
        end = start + size
        if end < body_start:
            return
        yield Box(kind, data[body_start:end], is_whole=end <= len(data))
        start = end


def body_of(found: Iterable[Box], kind: bytes) -> bytes:
    """Of the first box of that kind. Empty if there is none."""
    return next((box.body for box in found if box.kind == kind), b"")
