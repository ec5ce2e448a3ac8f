"""PNG's pixels at full depth. libpng does most, but not palettes, nor sides of over a million."""

import io
import zlib

import imagecodecs
import numpy as np
from PIL import Image

from .pillow import to_pillow
from .png_chunks import CHANNELS, END, PIXELS, SIGNATURE, Chunk, Colour, Header
from .source import Page, Samples

LONGEST_SIDE_FOR_LIBPNG = 1_000_000
# Pillow's modes that hold this many bytes of a pixel as they are.
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_COLOURS = {1: Colour.GREY, 2: Colour.GREY_ALPHA, 3: Colour.RGB, 4: Colour.RGBA}
_SUB_FILTER = 1
_BYTES_PER_BAND = 2**24  # keeps copies small, and each chunk far below PNG's limit


def stored_samples(header: Header, compressed: bytes) -> Samples:
    """(height, width, channels) as stored: palette indices, and low depths not widened."""

    def unpack(mode: str, packing: str) -> Samples:
        size = (header.width, header.height)
        image = Image.frombytes(mode, size, compressed, "zip", packing, int(header.interlaced))
        return np.atleast_3d(np.asarray(image))

    channels = CHANNELS[header.colour]
    if header.depth < 8:
        return unpack("P", f"P;{header.depth}")
    if header.depth == 8:
        return unpack(_MODES[channels], _MODES[channels])
    if mode := _MODES.get(2 * channels):
        return unpack(mode, mode).view(">u2").astype(np.uint16)
    # Pillow keeps one byte of each 16-bit colour sample, and can be told which.
    mode = _MODES[channels]
    high = unpack(mode, f"{mode};16B")
    low = unpack(mode, f"{mode};16L")
    return high.astype(np.uint16) << 8 | low


def encode(page: Page, plane: Samples) -> bytes:
    """A whole PNG file, with no metadata."""
    if page.palette or page.dtype == bool:
        file = io.BytesIO()
        to_pillow(page, plane).save(file, "PNG", compress_level=1)
        return file.getvalue()
    if max(plane.shape) > LONGEST_SIDE_FOR_LIBPNG:
        return _encode_long(plane)
    # On photographs, run-length matching is both faster and smaller than deflate's search.
    png = imagecodecs.PNG
    # The encoder checks every stride, which NumPy leaves arbitrary for an axis of length 1.
    plane = plane.ravel().reshape(plane.shape)
    return bytes(
        imagecodecs.png_encode(plane, 1, strategy=png.STRATEGY.RLE, filter=png.FILTER.PAETH)
    )


def _encode_long(plane: Samples) -> bytes:
    height, width, channels = plane.shape
    chunks = [Header(width, height, 8 * plane.itemsize, _COLOURS[channels]).to_chunk()]
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
    rows_per_band = max(1, _BYTES_PER_BAND // plane[0].nbytes)
    for top in range(0, height, rows_per_band):
        band = np.ascontiguousarray(plane[top : top + rows_per_band], plane.dtype.newbyteorder(">"))
        differences = np.diff(band.view(np.uint8), axis=1, prepend=np.uint8(0))
        rows = np.insert(differences.reshape(len(band), -1), 0, _SUB_FILTER, axis=1)
        chunks.append(Chunk(PIXELS, compressor.compress(rows.tobytes())))
    chunks += [Chunk(PIXELS, compressor.flush()), Chunk(END)]
    return SIGNATURE + b"".join(chunk.encode() for chunk in chunks)
