"""The two old compressions that only libtiff decodes reliably: fax, and old-style JPEG."""

import imagecodecs
import numpy as np
from PIL.ExifTags import Base
from tifffile import COMPRESSION, DATATYPE, FILLORDER, PHOTOMETRIC, TiffPage

from .directories import Tag, finish_file, start_file
from .refusals import damaged, unsupported
from .source import Samples

FAX_COMPRESSIONS = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
_FAX_TAGS = (Base.Compression, Base.FillOrder, Base.T4Options, Base.T6Options)
# Bytes that decode to something in every fax code, and hold no end-of-line mark.
_FILLER = bytes(range(255, 0, -1))
_END_OF_LINE = "000000000001"
_END_OF_BLOCK = _END_OF_LINE * 2  # ends a whole strip of Group 4
_MARK_BYTES = 8  # enough for either mark, with its padding


def decode_fax(page: TiffPage, data: bytes, rows: int, columns: int) -> Samples:
    """One strip or tile. libtiff leaves the rest of a short one blank, and only warns."""
    plain = _decode_strip(page, data, rows, columns).reshape(rows, columns, 1)
    if _has_end_of_block(page, data):
        return plain
    # Bytes that follow a whole strip are ignored. Bytes that follow a short one become pixels.
    filled = _decode_strip(page, data + _filler(page, data), rows, columns).reshape(plain.shape)
    checked = rows
    if page.compression == COMPRESSION.CCITTFAX3 and not _starts_with_end_of_line(page, data):
        checked -= 1  # readers skip a first line that has no mark, and so run out one line early
    if not np.array_equal(plain[:checked], filled[:checked]):
        raise damaged("one of its strips or tiles is too short")
    return plain


def decode_old_jpeg(page: TiffPage) -> Samples:
    """As RGB or grey. Its tables may lie anywhere, so libtiff gets the whole file."""
    if page.is_subifd or page.bitspersample != 8 or page.samplesperpixel not in (1, 3):
        raise unsupported("this layout of old-style JPEG in TIFF")
    handle = page.parent.filehandle
    handle.seek(0)
    data = bytearray(handle.read(handle.size))
    # libtiff would flip the pixels, and the result keeps the tag instead.
    if tag := page.tags.get(Base.Orientation):
        upright = Tag.of(tag.code, tag.dtype, 1).stored(page.parent.byteorder)
        data[tag.valueoffset : tag.valueoffset + len(upright)] = upright
    rgba = imagecodecs.tiff_decode(data, page.index, asrgb=True)
    samples = rgba[..., : page.samplesperpixel]
    return samples.reshape(page.imagelength, page.imagewidth, page.samplesperpixel)


def _has_end_of_block(page: TiffPage, data: bytes) -> bool:
    return _bits(page, data[-_MARK_BYTES:]).rstrip("0").endswith(_END_OF_BLOCK)


def _starts_with_end_of_line(page: TiffPage, data: bytes) -> bool:
    return _bits(page, data[:_MARK_BYTES]).startswith(_END_OF_LINE.rstrip("1"))


def _filler(page: TiffPage, data: bytes) -> bytes:
    """It marks its lines only if the strip does, since libtiff reads the two kinds differently."""
    if _starts_with_end_of_line(page, data):
        return _FILLER + bytes(2) + _FILLER
    return _FILLER


def _bits(page: TiffPage, data: bytes) -> str:
    if page.fillorder == FILLORDER.LSB2MSB:
        data = bytes(imagecodecs.bitorder_decode(data))
    return "".join(f"{byte:08b}" for byte in data)


def _decode_strip(page: TiffPage, data: bytes, rows: int, columns: int) -> Samples:
    """By way of a TIFF file that holds nothing else."""
    file = start_file()
    values: dict[int, int] = {
        Base.ImageWidth: columns,
        Base.ImageLength: rows,
        Base.BitsPerSample: 1,
        Base.PhotometricInterpretation: PHOTOMETRIC.MINISBLACK,
        Base.StripOffsets: file.tell(),
        Base.RowsPerStrip: rows,
        Base.StripByteCounts: len(data),
    }
    values |= {code: int(page.tags.valueof(code)) for code in _FAX_TAGS if code in page.tags}
    file.write(data)
    tags = [Tag.of(code, DATATYPE.LONG, value) for code, value in values.items()]
    try:
        return imagecodecs.tiff_decode(finish_file(file, tags))
    except imagecodecs.TiffError as error:
        raise damaged("its fax data is too short, or holds a wrong code") from error
