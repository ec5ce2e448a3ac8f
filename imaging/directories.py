"""TIFF's directories of tags, of which EXIF is made too.

Values stay as bytes. Libraries parse and re-encode them, and fail on the odd ones.
"""

import io
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Literal

import numpy as np
from tifffile import DATATYPE

ByteOrder = Literal["<", ">"]

_NUMBER_TYPES: dict[int, str] = {
    DATATYPE.BYTE: "u1",
    DATATYPE.ASCII: "u1",
    DATATYPE.SHORT: "u2",
    DATATYPE.LONG: "u4",
    DATATYPE.RATIONAL: "u4",
    DATATYPE.SBYTE: "i1",
    DATATYPE.UNDEFINED: "u1",
    DATATYPE.SSHORT: "i2",
    DATATYPE.SLONG: "i4",
    DATATYPE.SRATIONAL: "i4",
    DATATYPE.FLOAT: "f4",
    DATATYPE.DOUBLE: "f8",
    DATATYPE.IFD: "u4",
    DATATYPE.LONG8: "u8",
    DATATYPE.SLONG8: "i8",
    DATATYPE.IFD8: "u8",
}
FRACTION_TYPES = (DATATYPE.RATIONAL, DATATYPE.SRATIONAL)
POINTER_TYPES = (DATATYPE.IFD, DATATYPE.IFD8)
_CLASSIC_VERSION = 42
_BIG_VERSION = 43


class PastTheEndError(ValueError):
    """A header or directory lies beyond the end of its file."""


@dataclass(frozen=True)
class Tag:
    code: int
    kind: int
    value: bytes  # little-endian, whatever file it came from

    @classmethod
    def of(cls, code: int, kind: int, *numbers: int) -> "Tag":
        return cls(code, kind, np.array(numbers, "<" + _NUMBER_TYPES[kind]).tobytes())

    @property
    def count(self) -> int:
        return len(self.value) // _item_size(self.kind)

    @property
    def numbers(self) -> list[int]:
        """A fraction gives two of them."""
        return np.frombuffer(self.value, "<" + _NUMBER_TYPES[self.kind]).tolist()

    @property
    def number(self) -> float:
        """The first value. A fraction over zero counts as 0."""
        if self.kind not in FRACTION_TYPES:
            return self.numbers[0]
        numerator, denominator, *_ = self.numbers
        if not denominator:
            return 0
        return numerator / denominator

    def stored(self, order: ByteOrder) -> bytes:
        return _reordered(self.value, self.kind, order)


@dataclass(frozen=True)
class Entry:
    """Where a tag's value lies."""

    code: int
    kind: int
    offset: int
    size: int


@dataclass(frozen=True)
class Dialect:
    """Classic TIFF or BigTIFF, in one byte order."""

    order: ByteOrder = "<"
    big: bool = False

    @property
    def count_format(self) -> str:
        if self.big:
            return self.order + "Q"
        return self.order + "H"

    @property
    def offset_format(self) -> str:
        if self.big:
            return self.order + "Q"
        return self.order + "I"

    @property
    def entry_format(self) -> str:
        if self.big:
            return self.order + "HHQ8s"
        return self.order + "HHI4s"

    @property
    def offset_size(self) -> int:
        return struct.calcsize(self.offset_format)


class DirectoryReader:
    """Raises `ValueError` for a file that is no TIFF, or a directory that is not all there."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = file.seek(0, io.SEEK_END)
        order: ByteOrder = "<"
        if self._bytes(0, 2) == b"MM":
            order = ">"
        version = self._number(2, order + "H")
        if version not in (_CLASSIC_VERSION, _BIG_VERSION):
            raise ValueError("no TIFF header")
        self.dialect = Dialect(order, big=version == _BIG_VERSION)
        self.first = self._number(self.dialect.offset_size, self.dialect.offset_format)

    def link_offset(self, directory: int) -> int:
        """Where the offset of the directory after this one is stored."""
        count = self._number(directory, self.dialect.count_format)
        start = directory + struct.calcsize(self.dialect.count_format)
        return start + count * struct.calcsize(self.dialect.entry_format)

    def following(self, directory: int) -> int:
        """The offset of the next directory, or 0."""
        return self._number(self.link_offset(directory), self.dialect.offset_format)

    def entries(self, directory: int) -> list[Entry]:
        """Without those that are empty or of an unknown type."""
        dialect = self.dialect
        end = directory + struct.calcsize(dialect.count_format)
        table = self._bytes(end, self.link_offset(directory) - end)
        entry_size = struct.calcsize(dialect.entry_format)
        entries = []
        for code, kind, count, inline in struct.iter_unpack(dialect.entry_format, table):
            end += entry_size
            if kind not in _NUMBER_TYPES or not count:
                continue
            size = count * _item_size(kind)
            offset = end - len(inline)
            if size > len(inline):
                (offset,) = struct.unpack(dialect.offset_format, inline)
            entries.append(Entry(code, kind, offset, size))
        return entries

    def tags(self, directory: int, without: Iterable[int] = ()) -> list[Tag]:
        """Those whose values are in the file."""
        unwanted = frozenset(without)
        room = self.size  # values that overlap could otherwise take any amount of memory
        tags = []
        for entry in self.entries(directory):
            if entry.code in unwanted or entry.offset + entry.size > self.size or entry.size > room:
                continue
            room -= entry.size
            value = self._bytes(entry.offset, entry.size)
            value = _reordered(value, entry.kind, self.dialect.order)
            tags.append(Tag(entry.code, entry.kind, value))
        return tags

    def _number(self, offset: int, layout: str) -> int:
        return struct.unpack(layout, self._bytes(offset, struct.calcsize(layout)))[0]

    def _bytes(self, offset: int, size: int) -> bytes:
        if not 0 <= offset <= self.size - size:
            raise PastTheEndError(f"byte {offset + size:,} is past the end")
        self._file.seek(offset)
        return self._file.read(size)


def find(tags: Iterable[Tag], code: int) -> Tag | None:
    return next((tag for tag in tags if tag.code == code), None)


def append_directory(file: IO[bytes], dialect: Dialect, tags: Iterable[Tag]) -> int:
    """Write a directory and its values at the end of `file`, and return its offset."""
    ordered = sorted(tags, key=lambda tag: tag.code)
    file.write(bytes(file.seek(0, io.SEEK_END) % 2))
    start = file.tell()
    table = bytearray(struct.pack(dialect.count_format, len(ordered)))
    entries_size = len(ordered) * struct.calcsize(dialect.entry_format)
    values_start = start + len(table) + entries_size + dialect.offset_size
    values = bytearray()
    for tag in ordered:
        inline = tag.stored(dialect.order)
        if len(inline) > dialect.offset_size:
            offset = values_start + len(values)
            values += inline + bytes(len(inline) % 2)
            inline = struct.pack(dialect.offset_format, offset)
        table += struct.pack(dialect.entry_format, tag.code, tag.kind, tag.count, inline)
    file.write(table + bytes(dialect.offset_size) + values)
    return start


def start_file() -> io.BytesIO:
    """A little-endian TIFF in memory, for `finish_file` to complete."""
    file = io.BytesIO()
    file.write(b"II*\0" + bytes(4))
    return file


def finish_file(file: io.BytesIO, tags: Iterable[Tag]) -> bytes:
    """Give the file from `start_file` its first directory."""
    offset = append_directory(file, Dialect(), tags)
    file.seek(4)
    file.write(struct.pack("<I", offset))
    return file.getvalue()


def _item_size(kind: int) -> int:
    size = int(_NUMBER_TYPES[kind][1])
    if kind in FRACTION_TYPES:
        return 2 * size
    return size


def _reordered(value: bytes, kind: int, order: ByteOrder) -> bytes:
    """From little-endian to `order`, or back."""
    if order == "<":
        return value
    return np.frombuffer(value, _NUMBER_TYPES[kind]).byteswap().tobytes()
