"""Pixels are read and written rightly, as judged by another library or by the format's rules."""

import io
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from denoised.config.errors import ImageError
from denoised.imaging import png_pixels
from denoised.imaging.source import white_of

from .samples import GREY, RGB, bit_field_bmp, box, encoded, picture, png_chunk, tiff


def by_pillow(data, mode=None):
    return np.atleast_3d(Image.open(io.BytesIO(data)).convert(mode))


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "AVIF", "BMP", "PNG", "PPM", "JPEG2000"])
@pytest.mark.parametrize("pixels", [GREY, RGB], ids=["grey", "rgb"])
def test_ordinary_files_are_read_as_pillow_reads_them(files, format, pixels):
    data = encoded(pixels, format)
    assert np.array_equal(files.read(data)[0], by_pillow(data))
    assert np.array_equal(by_pillow(files.convert(data).read_bytes()), by_pillow(data))


@pytest.mark.parametrize("lossless", [False, True])
def test_webp_keeps_its_alpha(files, lossless):
    data = encoded(picture(channels=4), "WEBP", lossless=lossless)
    assert np.array_equal(files.read(data)[0], by_pillow(data))


def test_cmyk_jpeg_is_read_as_pillow_reads_it(files):
    file = io.BytesIO()
    Image.fromarray(RGB).convert("CMYK").save(file, "JPEG")
    assert np.array_equal(files.read(file.getvalue())[0], by_pillow(file.getvalue()))


@pytest.mark.parametrize(("channels", "bits"), [(1, 8), (3, 8), (1, 12), (1, 16)])
def test_lossless_jpeg_is_read_exactly(files, channels, bits):
    pixels = picture(200, 300, channels, 2**bits - 1)
    data = imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=bits)
    result = np.atleast_3d(imagecodecs.imread(files.convert(data)))
    scale = np.iinfo(pixels.dtype).max / (2**bits - 1)
    assert np.array_equal((result / scale).round(), pixels)


@pytest.mark.parametrize(
    ("masks", "bits", "depth"),
    [
        ([0xF00, 0xF0, 0xF], 16, 4),
        ([0xF00, 0xF0, 0xF, 0xF000], 16, 4),
        ([0xFF000000, 0xFF0, 0xFF0000], 32, 8),
        ([0x3FF00000, 0xFFC00, 0x3FF], 32, 10),
    ],
)
def test_bmp_bit_fields_fill_the_scale(files, masks, bits, depth):
    pixels = picture(width=55, channels=len(masks), white=2**depth - 1)
    (samples,) = files.read(files.convert(bit_field_bmp(pixels, masks, bits)).read_bytes())
    scale = np.iinfo(pixels.dtype).max / (2**depth - 1)
    assert np.array_equal(samples, (pixels * scale).round())


@pytest.mark.parametrize("shape", [(1_000_001, 1), (1, 1_000_001)])
def test_a_png_may_have_a_side_of_over_a_million(files, shape):
    pixels = np.resize(GREY, shape)
    assert np.array_equal(Image.open(files.convert(encoded(pixels))), pixels)


def keyed_png(pixels, key):
    data = imagecodecs.png_encode(pixels)
    return data[:33] + png_chunk(b"tRNS", np.array(key, ">u2").tobytes()) + data[33:]


def palette_png(**options):
    file = io.BytesIO()
    Image.fromarray(RGB).quantize(12).save(file, "PNG", **options)
    return file.getvalue()


DEEP = picture(white=65535)
PNGS = {
    **{
        f"{channels} of {white}": imagecodecs.png_encode(picture(channels=channels, white=white))
        for channels in (1, 2, 3, 4)
        for white in (255, 65535)
    },
    "bilevel": encoded(GREY > 128),
    "grey key": keyed_png(GREY, GREY[0, 0]),
    "deep colour key": keyed_png(DEEP, DEEP[0, 0]),
    "palette": palette_png(),
    "palette with alpha": palette_png(transparency=3),
}


@pytest.mark.parametrize("kind", PNGS)
def test_every_kind_of_png_is_the_same_without_libpng(files, monkeypatch, kind):
    (expected,) = files.read(PNGS[kind])
    monkeypatch.setattr(png_pixels, "LONGEST_SIDE_FOR_LIBPNG", 1)
    result = files.convert(PNGS[kind]).read_bytes()
    monkeypatch.undo()
    assert np.array_equal(files.read(result)[0], expected)


def jp2(pixels, channel_types=None, **options):
    """With a `cdef` box only if the types are given."""
    height, width, channels = pixels.shape
    header = box(b"ihdr", struct.pack(">IIHBBBB", height, width, channels, 7, 7, 0, 0))
    header += box(b"colr", struct.pack(">B2xI", 1, 16 if channels > 2 else 17))
    if channel_types:
        rows = [(i, kind, 0 if kind else i + 1) for i, kind in enumerate(channel_types)]
        header += box(b"cdef", struct.pack(">H", channels) + np.array(rows, ">u2").tobytes())
    stream = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", planar=False, **options)
    start = box(b"jP  ", b"\r\n\x87\n") + box(b"ftyp", b"jp2 \0\0\0\0jp2 ")
    return start + box(b"jp2h", header) + box(b"jp2c", stream)


@pytest.mark.parametrize(
    ("channels", "types", "alpha"),
    [(2, None, ()), (4, None, ()), (5, None, ()), (2, [0, 1], (1,)), (4, [0, 0, 0, 1], (3,))],
)
def test_a_jpeg_2000_band_is_alpha_only_if_the_file_says_so(files, channels, types, alpha):
    pixels = picture(channels=channels)
    data = jp2(pixels, types)
    with files.open(data) as source:
        assert source.pages[0].alpha == alpha
    assert np.array_equal(imagecodecs.jpeg2k_decode(files.convert(data).read_bytes()), pixels)


def test_a_fourth_band_does_not_become_another_formats_alpha(files):
    data = jp2(picture(channels=4), level=40, reversible=False)
    assert files.convert(data).suffix == ".jp2"
    with tifffile.TiffFile(files.convert(data, format="tiff")) as result:
        assert result.pages.first.extrasamples == (0,)
    with pytest.raises(ImageError, match="4 channels"):
        files.convert(data, format="png")


def test_shallow_jpeg_2000_fills_the_scale_and_keeps_its_depth(files):
    pixels = picture(channels=1, white=15)
    data = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", planar=False, bitspersample=4)
    assert np.array_equal(files.read(data)[0], pixels * 17)
    assert np.array_equal(
        imagecodecs.jpeg2k_decode(files.convert(data).read_bytes()), pixels[..., 0]
    )


def avif(primaries, transfer):
    pixels = picture(white=1023)
    options = {"primaries": primaries, "transfer": transfer, "speed": 10}
    return imagecodecs.avif_encode(pixels, 90, bitspersample=10, **options)


def heic(primaries, transfer):
    file = io.BytesIO()
    image = pillow_heif.from_bytes("RGB", (64, 64), picture(64, 64).tobytes())
    image.save(file, color_primaries=primaries, transfer_characteristics=transfer)
    return file.getvalue()


@pytest.mark.parametrize("make", [avif, heic])
@pytest.mark.parametrize(("primaries", "transfer"), [(9, 16), (9, 18), (12, 13)])
def test_a_named_colour_space_is_kept_or_the_format_is_refused(files, make, primaries, transfer):
    data = make(primaries, transfer)
    label = png_chunk(b"cICP", bytes([primaries, transfer, 0, 1]))
    assert label in files.convert(data, strip_metadata=True).read_bytes()
    result = files.convert(data).read_bytes()
    assert label in result
    for labelled in (data, result):
        with pytest.raises(ImageError, match="colour space"):
            files.convert(labelled, format="jpeg")


@pytest.mark.parametrize("make", [avif, heic])
def test_srgb_needs_no_label(files, make):
    assert b"cICP" not in files.convert(make(1, 13)).read_bytes()
    assert files.convert(make(1, 13), format="jpeg").suffix == ".jpg"


@pytest.mark.parametrize("format", ["jpeg", "webp"])
@pytest.mark.parametrize("brightest", [255, 8000, 65535])
def test_sixteen_bits_become_eight_at_the_same_brightness(files, format, brightest):
    pixels = picture(white=brightest).astype(np.uint16)
    result = np.asarray(Image.open(files.convert(tiff(pixels), format=format)))
    assert result.mean() == pytest.approx(pixels.mean() / 257, abs=0.5)
    assert white_of(pixels) == 65535


def test_text_that_unpacks_without_bound_is_left_out(files):
    text = png_chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(2**26 + 1), 1))
    data = encoded(RGB)
    assert b"Comment" not in files.convert(data[:33] + text + data[33:]).read_bytes()


def test_importing_changes_nothing_in_the_libraries():
    script = """
import logging, PIL.Image, PIL.PngImagePlugin, tifffile, imagecodecs
def state():
    loggers = [logging.getLogger(name) for name in ("tifffile", "imagecodecs", "netpbmfile")]
    levels = [(each.level, list(each.filters)) for each in loggers]
    return levels, PIL.Image.MAX_IMAGE_PIXELS, PIL.PngImagePlugin.MAX_TEXT_CHUNK
before = state()
import denoised.imaging.writing
assert state() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
