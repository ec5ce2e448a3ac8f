"""A TIFF page's samples as they are stored, in (height, width, channels).

Strips of plain bytes are put together here. Depending on its release, tifffile pads a short one
with zeros, refuses a long one, or scrambles packed samples in a big-endian file.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, FILLORDER, PREDICTOR, TIFF, TiffPage

from . import jpeg_segments, libtiff
from .jpeg_pixels import refuse_short_scan
from .refusals import damaged
from .source import Samples
from .tiff_segments import Grid, Segment, has_image_codec, is_jpeg, read_segment

# Some writers fill the last strip up to a height of their own. This is room for the excess.
_SPARE_BYTES = 2**24
_SEGMENTS_PER_BATCH = 64  # bounds what is read ahead of the threads that decode
_JPEG_TAIL = 64  # an end marker may be followed by padding


def decode_page(page: TiffPage) -> Samples:
    grid = Grid.of(page)
    if page.compression == COMPRESSION.OJPEG and not _has_whole_jpegs(page, grid):
        return libtiff.decode_old_jpeg(page)
    if has_image_codec(page):
        if is_jpeg(page):
            _refuse_short_jpegs(page, grid)
        return _channels_last(page, page.asarray())
    if isinstance(page.bitspersample, tuple):  # such as 5, 6 and 5
        for segment in grid.segments():
            _decompress(page, grid, segment, read_segment(page, segment.index))
        return _channels_last(page, page.asarray())
    is_plain = page.fillorder != FILLORDER.LSB2MSB and not grid.is_subsampled
    if page.is_contiguous and is_plain and all(page.databytecounts):
        return read_uncompressed(page, page.dataoffsets[0])
    return _assemble(page, grid)


def read_uncompressed(page: TiffPage, offset: int) -> Samples:
    """A plane like `page` that lies in one run of bytes."""
    handle = page.parent.filehandle
    handle.seek(offset)
    return _channels_last(page, handle.read_array(_stored_type(page), page.size))


def _channels_last(page: TiffPage, samples: Samples) -> Samples:
    planes, _, height, width, channels = page.shaped
    if planes == 1:
        return samples.reshape(height, width, channels)
    return np.moveaxis(samples.reshape(planes, height, width), 0, -1)


def _stored_type(page: TiffPage) -> np.dtype[Any]:
    return np.dtype(page.dtype).newbyteorder(page.parent.byteorder)


def _assemble(page: TiffPage, grid: Grid) -> Samples:
    planes = np.empty((grid.planes, grid.page_height, grid.page_width, grid.channels), page.dtype)

    def place(segment: Segment, data: bytes) -> None:
        rows = slice(segment.top, segment.top + segment.height)
        columns = slice(segment.left, segment.left + segment.width)
        if data:
            samples = _decode_segment(page, grid, segment, data)
            planes[segment.channel, rows, columns] = samples[: segment.height, : segment.width]
        else:
            planes[segment.channel, rows, columns] = page.nodata

    segments = grid.segments()
    with ThreadPoolExecutor(max(1, page.maxworkers)) as pool:
        run = pool.map if page.maxworkers > 1 else map
        while batch := list(islice(segments, _SEGMENTS_PER_BATCH)):
            list(run(place, batch, [read_segment(page, each.index) for each in batch]))
    return _channels_last(page, planes)


def _decode_segment(page: TiffPage, grid: Grid, segment: Segment, data: bytes) -> Samples:
    if page.compression in libtiff.FAX_COMPRESSIONS:
        return libtiff.decode_fax(page, data, segment.height, grid.columns)
    stored = _decompress(page, grid, segment, data)
    columns = grid.columns
    if segment.width < columns and len(stored) < grid.size_of(segment.height, columns):
        columns = segment.width
    if grid.is_subsampled:
        return _upsample(stored, grid, segment.height, columns)
    samples = _unpack(page, stored, columns * grid.channels)
    samples = samples.reshape(segment.height, columns, grid.channels)
    # As in libtiff, the tag means nothing for pixels that are not compressed.
    if page.predictor == PREDICTOR.NONE or page.compression == COMPRESSION.NONE:
        return samples
    samples = TIFF.UNPREDICTORS[page.predictor](samples, axis=-2)
    if samples.dtype.kind == "u" and page.bitspersample < 8 * samples.itemsize:
        samples &= 2**page.bitspersample - 1
    return samples


def _decompress(page: TiffPage, grid: Grid, segment: Segment, data: Any) -> Samples:
    """Exactly the bytes of the segment's rows that lie within the page."""
    if page.fillorder == FILLORDER.LSB2MSB:
        data = imagecodecs.bitorder_decode(data)
    if page.compression != COMPRESSION.NONE:
        decompress = TIFF.DECOMPRESSORS[page.compression]
        size = grid.size_of(grid.rows, grid.columns)
        try:
            data = decompress(data, out=size)
        except RuntimeError:
            if segment.top + segment.height < grid.page_height:
                raise
            data = decompress(data, out=size + _SPARE_BYTES)
    stored = np.frombuffer(data, np.uint8)
    needed = grid.size_of(segment.height, grid.columns)
    # Some writers cut the tiles at the right edge down to the page.
    if len(stored) < needed and len(stored) != grid.size_of(segment.height, segment.width):
        raise damaged("one of its strips or tiles is too short")
    return stored[:needed]


def _unpack(page: TiffPage, stored: Samples, samples_per_row: int) -> Samples:
    """In the machine's byte order."""
    dtype = np.dtype(page.dtype)
    bits = page.bitspersample
    if bits == 8 * dtype.itemsize:
        shuffled = page.predictor not in (PREDICTOR.NONE, PREDICTOR.HORIZONTAL)
        if shuffled and page.compression != COMPRESSION.NONE:
            return stored.view(dtype)  # the floating-point predictor orders the bytes itself
        return stored.view(_stored_type(page)).astype(dtype, copy=False)
    if dtype.kind == "f":
        return imagecodecs.float24_decode(stored.tobytes(), byteorder=page.parent.byteorder)
    # Packed samples start with their highest bit in any file. Only whole bytes have an order.
    if bits == 24 and page.parent.byteorder == "<":
        stored = np.fliplr(stored.reshape(-1, 3))
    return imagecodecs.packints_decode(stored.tobytes(), dtype, bits, runlen=samples_per_row)


def _upsample(stored: Samples, grid: Grid, rows: int, columns: int) -> Samples:
    """Subsampled YCbCr is stored in blocks: each pixel's luma, and then one Cb and one Cr."""
    across, down = grid.subsampling
    blocks = stored.reshape(math.ceil(rows / down), math.ceil(columns / across), -1)
    blocks_down, blocks_across, _ = blocks.shape
    luma = blocks[..., :-2].reshape(blocks_down, blocks_across, down, across)
    luma = luma.swapaxes(1, 2).reshape(blocks_down * down, blocks_across * across)
    chroma = blocks[..., -2:].repeat(down, axis=0).repeat(across, axis=1)
    return np.dstack([luma, chroma])


def _has_whole_jpegs(page: TiffPage, grid: Grid) -> bool:
    """Old-style JPEG may instead spread one stream over its strips and tags."""
    return all(
        read_segment(page, index).startswith(jpeg_segments.START) for index in range(grid.count)
    )


def _refuse_short_jpegs(page: TiffPage, grid: Grid) -> None:
    """libjpeg would finish them in grey. Only those with no end marker cost another decoding."""
    for index in range(grid.count):
        data = read_segment(page, index)
        if data and jpeg_segments.END not in data[-_JPEG_TAIL:]:
            refuse_short_scan(data, page.jpegtables)
