"""The chunks of which a PNG file is made."""

import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import IO

from .refusals import damaged, truncated

SIGNATURE = b"\x89PNG\r\n\x1a\n"
PIXELS = b"IDAT"
END = b"IEND"
_CHUNK_HEADER = struct.Struct(">I4s")
_CHECKSUM_SIZE = 4
_IMAGE_HEADER = struct.Struct(">IIBBxxB")
HEADER_END = len(SIGNATURE) + _CHUNK_HEADER.size + _IMAGE_HEADER.size + _CHECKSUM_SIZE


class Colour(IntEnum):
    GREY = 0
    RGB = 2
    PALETTE = 3
    GREY_ALPHA = 4
    RGBA = 6


CHANNELS = {Colour.GREY: 1, Colour.RGB: 3, Colour.PALETTE: 1, Colour.GREY_ALPHA: 2, Colour.RGBA: 4}
_DEPTHS = {Colour.GREY: (1, 2, 4, 8, 16), Colour.PALETTE: (1, 2, 4, 8)}


@dataclass(frozen=True)
class Chunk:
    kind: bytes
    body: bytes = b""

    @property
    def checksum(self) -> bytes:
        return zlib.crc32(self.body, zlib.crc32(self.kind)).to_bytes(_CHECKSUM_SIZE)

    @property
    def is_safe_to_copy(self) -> bool:
        """A lower-case last letter marks a chunk as still true after the pixels have changed."""
        return self.kind[:1].islower() and self.kind[-1:].islower()

    def encode(self) -> bytes:
        return _CHUNK_HEADER.pack(len(self.body), self.kind) + self.body + self.checksum


@dataclass(frozen=True)
class Header:
    width: int
    height: int
    depth: int
    colour: Colour
    interlaced: bool = False

    @classmethod
    def of(cls, chunk: Chunk) -> "Header":
        if chunk.kind != b"IHDR":
            raise damaged("it has no PNG header")
        width, height, depth, colour, interlaced = _IMAGE_HEADER.unpack(chunk.body)
        if colour not in CHANNELS or depth not in _DEPTHS.get(colour, (8, 16)):
            raise damaged(f"PNG has no colour type {colour} of {depth} bits")
        return cls(width, height, depth, Colour(colour), bool(interlaced))

    def to_chunk(self) -> Chunk:
        body = _IMAGE_HEADER.pack(self.width, self.height, self.depth, self.colour, self.interlaced)
        return Chunk(b"IHDR", body)


def read_chunks(file: IO[bytes], *, with_pixels: bool = False) -> Iterator[Chunk]:
    """Every chunk before the last. Only those that the pixels depend on must match their sum."""
    size = file.seek(0, io.SEEK_END)
    start = len(SIGNATURE)
    while start + _CHUNK_HEADER.size <= size:
        file.seek(start)
        length, kind = _CHUNK_HEADER.unpack(file.read(_CHUNK_HEADER.size))
        start += _CHUNK_HEADER.size + length + _CHECKSUM_SIZE
        if start > size or not kind.replace(b"_", b"a").isalnum():
            break
        if kind == END:
            return
        if kind == PIXELS and not with_pixels:
            continue
        chunk = Chunk(kind, file.read(length))
        if kind[:1].isupper() and file.read(_CHECKSUM_SIZE) != chunk.checksum:
            raise damaged(f"its {kind.decode()} chunk fails its checksum")
        yield chunk
    ending = Chunk(END).encode()
    file.seek(max(0, size - len(ending)))
    if file.read() == ending:
        raise damaged("its PNG chunks do not follow one another")
    raise truncated("its PNG data breaks off")
