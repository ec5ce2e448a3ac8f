"""Photoshop's image resources, and the IPTC records that they usually carry."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import exif, xmp

SIGNATURE = b"8BIM"
_IPTC = 0x0404
_THUMBNAILS = (0x0409, 0x040C)
_EXIF = (0x0422, 0x0423)
_XMP = 0x0424
_RESOURCE_HEADER = struct.Struct(">4sHB")  # signature, code, length of the name

_DATASET_HEADER = struct.Struct(">BBBH")  # marker, record, dataset, length
_DATASET_MARKER = 0x1C
_LONG_LENGTH = 0x8000  # marks a length that only says how many bytes the real one has
# The application record's preview, with its format and version.
_PREVIEW_DATASETS = ((2, 200), (2, 201), (2, 202))


@dataclass(frozen=True)
class _Resource:
    code: int
    body: bytes
    name: bytes = b""
    signature: bytes = SIGNATURE

    def encode(self) -> bytes:
        header = _RESOURCE_HEADER.pack(self.signature, self.code, len(self.name)) + self.name
        return _padded(header) + struct.pack(">I", len(self.body)) + _padded(self.body)


def iptc_in(resources: bytes) -> bytes | None:
    return next((each.body for each in _resources(resources) if each.code == _IPTC), None)


def wrap_iptc(iptc: bytes) -> bytes:
    return _Resource(_IPTC, iptc).encode()


def without_previews(resources: bytes) -> bytes:
    kept = []
    for resource in _resources(resources):
        body = resource.body
        if resource.code in _THUMBNAILS:
            continue
        if resource.code in _EXIF:
            body = exif.without_previews(body)
        elif resource.code == _XMP:
            body = xmp.for_result(body)
        elif resource.code == _IPTC:
            body = iptc_without_preview(body)
        kept.append(replace(resource, body=body).encode())
    return b"".join(kept)


def iptc_without_preview(iptc: bytes) -> bytes:
    if iptc.startswith(SIGNATURE):  # some programs store all the resources in IPTC's place
        return without_previews(iptc)
    kept = []
    start = 0
    while start + _DATASET_HEADER.size <= len(iptc):
        marker, record, dataset, length = _DATASET_HEADER.unpack_from(iptc, start)
        if marker != _DATASET_MARKER:
            break
        body_start = start + _DATASET_HEADER.size
        if length >= _LONG_LENGTH:
            length_end = body_start + length - _LONG_LENGTH
            length = int.from_bytes(iptc[body_start:length_end])
            body_start = length_end
        if (record, dataset) not in _PREVIEW_DATASETS:
            kept.append(iptc[start : body_start + length])
        start = body_start + length
    return b"".join(kept) + iptc[start:]


def _resources(data: bytes) -> Iterator[_Resource]:
    """As far as they are well formed."""
    start = 0
    while start + _RESOURCE_HEADER.size <= len(data):
        signature, code, name_length = _RESOURCE_HEADER.unpack_from(data, start)
        name_start = start + _RESOURCE_HEADER.size
        name_end = name_start + name_length
        size_start = name_end + name_end % 2
        body_start = size_start + 4
        end = body_start + int.from_bytes(data[size_start:body_start])
        if not signature.isalnum() or end > len(data):
            return
        yield _Resource(code, data[body_start:end], data[name_start:name_end], signature)
        start = end + end % 2


def _padded(data: bytes) -> bytes:
    return data + bytes(len(data) % 2)
