"""A file that cannot be read is refused with its true cause."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from denoised.config.errors import ImageError, IncompleteImageError

from .samples import GREY, RGB, bit_field_bmp, encoded, plain_tiff, png_chunk, tiff, with_tag

STACK = np.stack([GREY] * 5)
WHOLE = {
    **{
        name: encoded(RGB, name)
        for name in ("PNG", "JPEG", "WEBP", "BMP", "PPM", "JPEG2000", "AVIF")
    },
    "progressive": encoded(RGB, "JPEG", progressive=True),
    "lossless": imagecodecs.jpeg8_encode(GREY, lossless=True),
    "12 bits": imagecodecs.jpeg8_encode(GREY.astype(np.uint16) * 16, bitspersample=12),
    "bit fields": bit_field_bmp(RGB >> 4, [0xF00, 0xF0, 0xF], 16),
    "directory last": encoded(RGB, "TIFF", compression="tiff_lzw"),
    "stack": tiff(STACK),
    "compressed stack": tiff(STACK, compression="zlib", metadata=None),
    "imagej": tiff(STACK, imagej=True, truncate=True),
    "ome": tiff(STACK, ome=True),
}


def refusal(files, data, cause, **options):
    """Expects a final refusal, and not one that waits for the rest of a copy."""
    with pytest.raises(ImageError, match=cause) as caught:
        files.read(data, **options)
    assert not isinstance(caught.value, IncompleteImageError)


@pytest.mark.parametrize("kind", WHOLE)
def test_a_file_cut_anywhere_is_incomplete(files, kind):
    data = WHOLE[kind]
    assert files.read(data)
    for length in (*range(40), *range(40, len(data) - 30, 97)):
        with pytest.raises(IncompleteImageError):
            files.read(data[:length])


@pytest.mark.parametrize(
    "kind", ["PNG", "JPEG", "progressive", "directory last", "compressed stack", "JPEG2000"]
)
def test_a_copy_into_space_set_aside_is_incomplete(files, kind):
    data = WHOLE[kind]
    with pytest.raises(IncompleteImageError):
        files.read(data[: len(data) * 2 // 3].ljust(len(data), b"\0"))


def test_a_png_with_a_hole_is_damaged(files):
    data = bytearray(WHOLE["PNG"])
    data[1000:1050] = bytes(50)
    refusal(files, data, "damaged")


@pytest.mark.parametrize("kind", ["JPEG", "progressive", "lossless", "12 bits"])
@pytest.mark.parametrize("trailer", [b"", b"a phone's video"])
def test_a_jpeg_that_ends_early_is_damaged_and_never_partly_grey(files, kind, trailer):
    data = WHOLE[kind]
    refusal(files, data[: len(data) * 3 // 4] + b"\xff\xd9" + trailer, "damaged")


def test_a_harmless_warning_does_not_hide_a_lost_scan(files):
    padded = WHOLE["JPEG"].replace(b"\xff\xda", b"\0\0\xff\xda", 1)
    assert files.read(padded)
    refusal(files, padded[: len(padded) * 3 // 4] + b"\xff\xd9", "damaged")


def test_a_grey_jpeg_with_a_harmless_warning_is_read(files):
    data = encoded(np.full((16, 16), 128, np.uint8), "JPEG")
    assert (files.read(data[:-2] + bytes(40) + data[-2:])[0] == 128).all()


SHORT_STRIPS = {
    **{
        str(name): tiff(GREY, compression=name, rowsperstrip=20)
        for name in (None, "lzw", "packbits", "zlib", "zstd", "lzma")
    },
    "jpeg": tiff(GREY, compression="jpeg", compressionargs={"level": 100}),
    "tiles": tiff(GREY, tile=(16, 16)),
    "packed": tiff(GREY.astype(np.uint16), bitspersample=12),
    **{
        name: encoded(GREY % 2 > 0, "TIFF", compression=name)
        for name in ("group3", "group4", "tiff_ccitt")
    },
}


@pytest.mark.parametrize("kind", SHORT_STRIPS)
def test_a_short_strip_is_damaged_and_never_partly_black(files, kind):
    data = SHORT_STRIPS[kind]
    with tifffile.TiffFile(files.put(data)) as opened:
        first, *others = opened.pages.first.databytecounts
        code = 325 if opened.pages.first.is_tiled else 279
    assert files.read(data)
    refusal(files, with_tag(data, code, (first * 2 // 3, *others)), "damaged")


def test_a_whole_stream_of_too_few_rows_is_damaged(files):
    refusal(files, plain_tiff(zlib.compress(GREY[:30]), 56, 40, {259: 8}), "too short")


def test_a_lone_strip_is_not_read_on_into_its_directory(files):
    refusal(files, plain_tiff(GREY[:39].tobytes(), 56, 40), "too short")


@pytest.mark.parametrize(("pages", "back_to"), [(1, 0), (3, 0), (3, 2), (150, 120)])
def test_a_loop_of_directories_is_damaged(files, pages, back_to):
    data = bytearray(tiff(np.zeros((pages, 5, 5), np.uint8), photometric="minisblack"))
    with tifffile.TiffFile(files.put(data)) as opened:
        target = opened.pages[back_to].offset
        struct.pack_into("<I", data, opened.pages.next_page_offset, target)
    refusal(files, data, "loop")


def test_a_page_that_is_its_own_child_is_damaged(files):
    refusal(files, plain_tiff(bytes(16), 4, 4, {330: 24}), "loop")


def repeated_page(count, side):
    """Every page points at the same deflated strip."""
    strip = zlib.compress(bytes(side * side))
    data = bytearray(plain_tiff(strip, side, side, {259: 8}))
    (start,) = struct.unpack_from("<I", data, 4)
    directory = data[start:]
    for _ in range(count - 1):
        data[-4:] = struct.pack("<I", len(data))
        data += directory
    return data


def test_a_small_file_may_not_expand_without_bound(files):
    with files.open(repeated_page(30, 8000)) as source:
        assert len(source.pages) == 30
    with pytest.raises(ImageError, match="expands too far"), files.open(repeated_page(5000, 8000)):
        pass


def test_a_long_stack_that_packs_as_far_as_deflate_can_is_not_refused(files):
    blank = np.zeros((50, 1000, 1000), np.uint8)
    with files.open(tiff(blank, compression="zlib", rowsperstrip=1000), limit=1) as source:
        assert len(source.pages) == 50


FRAMES = {"save_all": True, "append_images": [Image.new("RGB", (56, 40))]}
PLANES = "<Image><Pixels><TiffData><UUID>urn:2</UUID></TiffData></Pixels></Image>"
OTHER_FILE = f'<OME xmlns="x" UUID="urn:1">{PLANES}</OME>'


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.png", b"Dear all,\n", "not an image"),
        ("a.bin", bytes(2000) + b"data", "not an image"),
        ("a.pdf", b"%PDF-1.7\n" + bytes(40), "PDF is not supported"),
        ("a.dcm", bytes(128) + b"DICM" + bytes(40), "DICOM is not supported"),
        ("a.fits", b"SIMPLE  =                    T".ljust(2880), "FITS is not supported"),
        ("a.jxl", imagecodecs.jpegxl_encode(GREY), "JPEG XL is not supported"),
        ("a.jls", imagecodecs.jpegls_encode(GREY), "JPEG-LS is not supported"),
        ("a.png", encoded(RGB, "PNG", **FRAMES), "animation"),
        ("a.webp", encoded(RGB, "WEBP", **FRAMES), "animation"),
        ("a.NEF", tiff(RGB), "camera raw"),
        ("a.tif", tiff(RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "camera raw"),
        ("a.tif", with_tag(tiff(RGB), 262, 32845), "LOGLUV is not supported"),
        ("a.tif", with_tag(tiff(GREY), 259, 34661), "JBIG is not supported"),
        ("a.ome.tif", tiff(RGB, description=OTHER_FILE, metadata=None), "OME set of several"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_file_is_named_at_once(files, name, data, cause):
    refusal(files, data, cause, name=name)


def png_claiming(side):
    header = png_chunk(b"IHDR", struct.pack(">II", side, side) + WHOLE["PNG"][24:29])
    return WHOLE["PNG"][:8] + header + WHOLE["PNG"][33:]


def jpeg_claiming(side):
    return WHOLE["JPEG"].replace(struct.pack(">HH", 40, 56), struct.pack(">HH", side, side), 1)


@pytest.mark.parametrize("claiming", [png_claiming, jpeg_claiming])
def test_the_pixel_limit_is_ours_and_needs_only_the_header(files, claiming):
    with files.open(claiming(20_000)) as source:  # which Pillow would refuse
        assert source.pages[0].shape == (20_000, 20_000, 3)
    refusal(files, claiming(30_000), "900 megapixels, and the limit is 500")
