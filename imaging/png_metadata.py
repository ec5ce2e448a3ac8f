"""Metadata from PNG's chunks, and back."""

import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from . import exif, photoshop, xmp
from .colour_space import ColourSpace
from .jpeg_segments import blank_embedded_jpegs
from .png_chunks import Chunk
from .source import METRES_PER_INCH, Metadata, usable_dpi

_TEXT_KINDS = (b"tEXt", b"zTXt", b"iTXt")
_XMP_KEY = "XML:com.adobe.xmp"
# ImageMagick and ExifTool store other formats' blocks as hexadecimal text, under these keys.
_RAW_PROFILE = "Raw profile type "
_RESOLUTION = struct.Struct(">IIB")
_PER_METRE = 1
_RGB_MATRIX = 0
_FULL_RANGE = 1
# Photoshop writes XMP of many megabytes. This is the limit on all of a file's text, unpacked.
_MOST_TEXT = 2**26


@dataclass(frozen=True)
class _Text:
    key: str
    value: bytes  # UTF-8


class _Inflater:
    """Shares one limit among a file's chunks."""

    def __init__(self) -> None:
        self._room = _MOST_TEXT

    def __call__(self, compressed: bytes) -> bytes | None:
        stream = zlib.decompressobj()
        try:
            data = stream.decompress(compressed, max(1, self._room))
        except zlib.error:
            return None
        self._room -= len(data)
        return data if stream.eof else None


def metadata_in(chunks: list[Chunk]) -> Metadata:
    inflate = _Inflater()
    bodies = {chunk.kind: chunk.body for chunk in chunks}
    _, _, profile = bodies.get(b"iCCP", b"").partition(b"\0")
    icc = inflate(profile[1:])  # after the method of compression
    texts = {}
    blocks = {}
    for text in filter(None, (_text(chunk, inflate) for chunk in chunks)):
        name = text.key.removeprefix(_RAW_PROFILE).lower()
        if text.key == _XMP_KEY:
            blocks["xmp"] = text.value
        elif name in _CLEANERS and (block := _from_raw_profile(text)):
            blocks.setdefault(name, block)
        else:
            texts[text.key] = text.value.decode(errors="replace")
    iptc = blocks.get("iptc") or blocks.get("8bim")
    if iptc and iptc.startswith(photoshop.SIGNATURE):
        iptc = photoshop.iptc_in(iptc)
    app1 = blocks.get("app1", b"")
    return Metadata(
        icc=icc or None,
        exif=exif.as_block(bodies.get(b"eXIf") or blocks.get("exif") or app1),
        xmp=blocks.get("xmp") or None,
        iptc=iptc,
        dpi=_dpi(bodies.get(b"pHYs", b"")),
        text=texts,
        colour_space=_colour_space(bodies.get(b"cICP", b"")),
    )


def chunks_for(metadata: Metadata) -> list[Chunk]:
    chunks = []
    if space := metadata.colour_space:
        code_points = [space.primaries, space.transfer, _RGB_MATRIX, _FULL_RANGE]
        chunks.append(Chunk(b"cICP", bytes(code_points)))
    if metadata.icc:
        chunks.append(Chunk(b"iCCP", b"ICC Profile\0\0" + zlib.compress(metadata.icc)))
    if metadata.dpi:
        across, down = (round(dots / METRES_PER_INCH) for dots in metadata.dpi)
        chunks.append(Chunk(b"pHYs", _RESOLUTION.pack(across, down, _PER_METRE)))
    if metadata.exif:
        chunks.append(Chunk(b"eXIf", metadata.exif))
    if metadata.xmp:
        chunks.append(_unicode_chunk(_XMP_KEY, metadata.xmp))
    if metadata.iptc:
        chunks.append(_raw_profile_chunk("iptc", metadata.iptc))
    return chunks + [text_chunk(key, value) for key, value in metadata.text.items()]


def text_chunk(key: str, value: str) -> Chunk:
    try:
        return Chunk(b"tEXt", f"{key}\0{value}".encode("latin-1"))
    except UnicodeEncodeError:
        return _unicode_chunk(key, value.encode())


def without_previews(chunks: list[Chunk]) -> list[Chunk]:
    """A chunk that has none stays byte for byte. Text that cannot be unpacked is left out."""
    inflate = _Inflater()
    kept = []
    for chunk in chunks:
        if chunk.kind == b"eXIf":
            kept.append(Chunk(chunk.kind, _clean_exif(chunk.body)))
        elif chunk.kind not in _TEXT_KINDS:
            kept.append(Chunk(chunk.kind, blank_embedded_jpegs(chunk.body)))
        elif text := _text(chunk, inflate):
            kept.append(_clean_text(text) or chunk)
    return kept


def _clean_text(text: _Text) -> Chunk | None:
    """None if it needs no change."""
    if text.key == _XMP_KEY:
        packet = xmp.for_result(text.value)
        if packet != text.value:
            return _unicode_chunk(text.key, packet)
    elif block := _from_raw_profile(text):
        name = text.key.removeprefix(_RAW_PROFILE)
        cleaned = _CLEANERS.get(name.lower(), blank_embedded_jpegs)(block)
        if cleaned != block:
            return _raw_profile_chunk(name, cleaned)
    return None


def _clean_exif(data: bytes) -> bytes:
    if data.startswith(exif.PREFIX):
        return exif.PREFIX + exif.without_previews(data.removeprefix(exif.PREFIX))
    return exif.without_previews(data)


_CLEANERS: dict[str, Callable[[bytes], bytes]] = {
    "exif": _clean_exif,
    "app1": _clean_exif,
    "xmp": xmp.for_result,
    "iptc": photoshop.iptc_without_preview,
    "8bim": photoshop.without_previews,
}


def _text(chunk: Chunk, inflate: _Inflater) -> _Text | None:
    if chunk.kind not in _TEXT_KINDS:
        return None
    key, _, rest = chunk.body.partition(b"\0")
    value = rest
    if chunk.kind == b"zTXt":
        value = inflate(rest[1:])  # after the method of compression
    elif chunk.kind == b"iTXt":
        is_compressed = rest.startswith(b"\1")
        *_, value = rest[2:].split(b"\0", 2)  # after the language and the translated key
        if is_compressed:
            value = inflate(value)
    if value is None:
        return None
    name = key.decode("latin-1")
    if chunk.kind != b"iTXt" and name != _XMP_KEY:
        value = value.decode("latin-1").encode()
    return _Text(name, value)


def _from_raw_profile(text: _Text) -> bytes | None:
    """Its lines are a blank one, its name, its length, and then the digits."""
    if not text.key.startswith(_RAW_PROFILE):
        return None
    try:
        return bytes.fromhex(b"".join(text.value.splitlines()[3:]).decode())
    except ValueError:
        return None


def _raw_profile_chunk(name: str, block: bytes) -> Chunk:
    text = f"\n{name}\n{len(block):8}\n{block.hex()}\n".encode("latin-1")
    return Chunk(b"zTXt", f"{_RAW_PROFILE}{name}\0\0".encode("latin-1") + zlib.compress(text))


def _unicode_chunk(key: str, value: bytes) -> Chunk:
    """Not compressed, and in no stated language."""
    return Chunk(b"iTXt", key.encode("latin-1") + bytes(5) + value)


def _dpi(body: bytes) -> tuple[float, float] | None:
    if len(body) != _RESOLUTION.size:
        return None
    across, down, unit = _RESOLUTION.unpack(body)
    if unit != _PER_METRE:
        return None
    return usable_dpi(across * METRES_PER_INCH, down * METRES_PER_INCH)


def _colour_space(body: bytes) -> ColourSpace | None:
    if len(body) != 4:
        return None
    return ColourSpace.of(primaries=body[0], transfer=body[1])
