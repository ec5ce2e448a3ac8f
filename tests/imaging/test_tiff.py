"""TIFF's many layouts. Files that no library writes are put together by hand."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from denoised.config.errors import ImageError
from denoised.imaging import tiff_writing

from .samples import GREY, RGB, encoded, packed, picture, plain_tiff, tiff, with_tag


def first_strip(path):
    with tifffile.TiffFile(path) as opened:
        page = opened.pages.first
    return path.read_bytes()[page.dataoffsets[0] :][: page.databytecounts[0]]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "f4"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw", "predictor": True, "rowsperstrip": 7},
        {"compression": "zstd", "tile": (16, 32)},
        {"compression": "packbits", "bigtiff": True},
        {"compression": "zlib", "predictor": True, "tile": (32, 16), "planarconfig": "separate"},
    ],
)
def test_strips_and_tiles_are_put_together(files, order, dtype, options):
    pixels = RGB.astype(dtype)
    stored = np.moveaxis(pixels, -1, 0) if "planarconfig" in options else pixels
    data = tiff(stored, byteorder=order, photometric="rgb", **options)
    assert np.array_equal(files.read(data)[0], pixels)
    assert np.array_equal(tifffile.imread(files.convert(data)), stored)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bits", [2, 4, 6, 10, 12, 14])
@pytest.mark.parametrize("channels", [1, 3])
def test_packed_samples_come_back_bit_for_bit(files, order, bits, channels):
    pixels = picture(width=55, channels=channels, white=2**bits - 1)
    tags = {258: [bits] * channels, 262: 2 if channels == 3 else 1, 277: channels}
    data = plain_tiff(packed(pixels, bits), 55, 40, tags, order)
    scale = 255 / (2**bits - 1) if bits < 8 else 1
    assert np.array_equal(files.read(data)[0], (pixels * scale).round())
    assert first_strip(files.convert(data)) == packed(pixels, bits)


@pytest.mark.parametrize("order", "<>")
def test_samples_of_three_bytes_follow_the_files_order(files, order):
    pixels = picture(channels=1, white=2**24 - 1)
    name = {"<": "little", ">": "big"}[order]
    strip = b"".join(int(value).to_bytes(3, name) for value in pixels.flat)
    data = plain_tiff(strip, 56, 40, {258: 24}, order)
    assert np.array_equal(files.read(data)[0], pixels)
    assert first_strip(files.convert(data)) == strip


def test_shallow_white_is_zero_is_read_as_pillow_shows_it(files):
    strip = packed(GREY >> 4, 4)
    data = plain_tiff(strip, 56, 40, {258: 4, 262: 0})
    assert np.array_equal(files.read(data)[0][..., 0], Image.open(io.BytesIO(data)))
    assert first_strip(files.convert(data)) == strip


@pytest.mark.parametrize("compression", ["group3", "group4", "tiff_ccitt"])
@pytest.mark.parametrize("fill_order", [1, 2])
def test_fax_is_read_exactly(files, compression, fill_order):
    rng = np.random.default_rng(0)
    lengths = rng.choice([1, 2, 5, 70, 1800, 2700], 1500)  # runs that need every kind of code
    pixels = np.resize(np.repeat(np.arange(1500) % 2 > 0, lengths), (200, 3000))
    data = encoded(pixels, "TIFF", compression=compression, tiffinfo={266: fill_order})
    assert np.array_equal(files.read(data)[0][..., 0], pixels)


def test_fax_whose_first_line_has_no_mark_is_read(files):
    white_line = 0b10011000  # a run of 8
    strip = bytes([white_line, 0, 1] * 6)
    (samples,) = files.read(plain_tiff(strip, 8, 6, {258: 1, 259: 3, 262: 0}))
    assert samples.all()


def test_a_last_strip_may_hold_more_than_the_page(files):
    data = plain_tiff(zlib.compress(GREY.tobytes()), 56, 33, {259: 8})
    assert np.array_equal(files.read(data)[0][..., 0], GREY[:33])


@pytest.mark.parametrize("length", [10, 60000])
def test_a_lone_strip_may_have_a_wrong_length(files, length):
    data = plain_tiff(GREY.tobytes(), 56, 40, {279: length})
    assert np.array_equal(files.read(data)[0][..., 0], GREY)


def test_lab_stays_lab_and_has_no_jump_at_grey(files):
    lab = (RGB.astype(int) - [0, 128, 128]).astype(np.int8).view(np.uint8)
    data = tiff(lab, photometric="cielab")
    assert np.array_equal(files.read(data)[0], RGB)
    with tifffile.TiffFile(files.convert(data)) as result:
        assert result.pages.first.photometric == tifffile.PHOTOMETRIC.CIELAB
        assert np.array_equal(result.asarray(), lab)
    with pytest.raises(ImageError, match="Lab"):
        files.convert(data, format="png")


@pytest.mark.parametrize("subsampling", [(1, 1), (2, 1), (2, 2), (4, 2)])
def test_ycbcr_becomes_the_rgb_that_libtiff_shows(files, subsampling):
    across, down = subsampling
    blocks = picture(40 // down, 56 // across, across * down + 2)
    tags = {258: [8] * 3, 259: 8, 262: 6, 277: 3, 530: subsampling}
    data = plain_tiff(zlib.compress(blocks.tobytes()), 56, 40, tags)
    expected = imagecodecs.tiff_decode(data, asrgb=True)[..., :3]
    result = Image.open(files.convert(data))
    assert result.mode == "RGB"
    assert np.abs(np.asarray(result, int) - expected).max() <= 1


@pytest.mark.parametrize("orientation", [1, 3])
def test_old_style_jpeg_is_read_and_not_turned(files, orientation):
    stream = encoded(picture(48, 64), "JPEG", subsampling=0)
    scan = stream.index(b"\xff\xda") + 14
    tags = {258: [8] * 3, 259: 6, 262: 6, 274: orientation, 277: 3, 278: 48, 530: (1, 1)}
    tags |= {273: 8 + scan, 279: len(stream) - scan, 512: 1, 513: 8, 514: scan}
    (samples,) = files.read(plain_tiff(stream, 64, 48, tags))
    assert np.abs(samples - np.asarray(Image.open(io.BytesIO(stream)), int)).max() <= 2


def test_a_palette_with_alpha_becomes_rgba(files):
    table = np.random.default_rng(0).integers(0, 256, (3, 256))
    pixels = picture(channels=2)
    tags = {258: [8, 8], 262: 3, 277: 2, 320: table.ravel() * 257, 338: 2}
    result = Image.open(files.convert(plain_tiff(pixels.tobytes(), 56, 40, tags)))
    assert np.array_equal(result, np.dstack([table.T[pixels[..., 0]], pixels[..., 1]]))


def test_three_channels_with_no_colour_model_are_rgb(files):
    data = plain_tiff(RGB.tobytes(), 56, 40, {258: [8] * 3, 262: None, 277: 3})
    assert np.array_equal(Image.open(files.convert(data)), RGB)


def test_premultiplied_alpha_bounds_the_colours_and_nothing_else(files):
    pixels = np.full((8, 8, 5), (90, 90, 90, 100, 250), np.uint8)
    pixels[0, 0, :3] = 200  # a glow, which may exceed its alpha
    data = tiff(pixels, photometric="rgb", extrasamples=[1, 0])
    assert np.array_equal(tifffile.imread(files.convert(data)), pixels)
    brighter = files.convert(data, lambda plane: plane + np.uint8([20, 20, 20, 0, 0]))
    assert tifffile.imread(brighter)[1, 1].tolist() == [100, 100, 100, 100, 250]


@pytest.mark.parametrize(
    "tags",
    [
        {282: 300, 283: 300, 296: 0},
        {282: 0, 283: 0},
        {282: [300, 300]},
        {338: [999]},
        {338: [7]},
        {338: [2, 2, 2]},
        {338: None},
        {254: 0xFFFF},
        {274: 77},
        {270: 5},
        {34665: 60000},
        {34853: 0},
        {42113: 7},
    ],
    ids=str,
)
@pytest.mark.parametrize("strip", [False, True])
def test_an_odd_tag_does_not_fail_a_good_picture(files, tags, strip):
    pixels = picture(channels=2)
    data = plain_tiff(pixels.tobytes(), 56, 40, {258: [8, 8], 277: 2, 338: 2} | tags)
    assert np.array_equal(tifffile.imread(files.convert(data, strip_metadata=strip)), pixels)


def pyramid(**options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(GREY, subifds=2, **options)
        writer.write(GREY[::2, ::2], **options)
        writer.write(GREY[::4, ::4], **options)
    return file.getvalue()


def test_children_are_found_whether_listed_or_chained(files):
    listed = pyramid()
    with tifffile.TiffFile(io.BytesIO(listed)) as opened:
        first, second = opened.pages.first.subifds
    chained = bytearray(with_tag(listed, 330, first))
    (entries,) = struct.unpack_from("<H", chained, first)
    struct.pack_into("<I", chained, first + 2 + 12 * entries, second)
    for data in (listed, chained):
        with tifffile.TiffFile(files.convert(data)) as result:
            children = [child.asarray() for child in result.pages.first.pages]
        assert len(children) == 2
        assert np.array_equal(children[1], GREY[::4, ::4])


STACK = picture(channels=6, white=4095).transpose(2, 0, 1).reshape(3, 2, 40, 56)


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"compression": "zlib"}])
@pytest.mark.parametrize("order", "<>")
def test_a_large_imagej_stack_is_one_run_in_classic_tiff(files, monkeypatch, options, order):
    monkeypatch.setattr(tiff_writing, "CLASSIC_LIMIT", 1000)
    data = tiff(STACK, imagej=True, byteorder=order, metadata={"axes": "TCYX"}, **options)
    path = files.convert(data)
    with tifffile.TiffFile(path) as result:
        assert not result.is_bigtiff
        assert len(result.pages) == 1
        assert result.series[0].axes == "TCYX"
        start = result.pages.first.dataoffsets[0]
    assert path.read_bytes()[start:] == STACK.astype(order + "u2").tobytes()


def test_any_other_large_stack_becomes_bigtiff(files, monkeypatch):
    monkeypatch.setattr(tiff_writing, "CLASSIC_LIMIT", 1000)
    with tifffile.TiffFile(files.convert(tiff(STACK, ome=True))) as result:
        assert result.is_bigtiff
        assert np.array_equal(result.asarray(), STACK)


@pytest.mark.parametrize(("dtype", "imagej"), [("u2", True), ("u1", True), ("u2", False)])
def test_what_imagej_opens_has_no_predictor(files, dtype, imagej):
    data = tiff(STACK.astype(dtype), imagej=imagej, compression="lzw")
    with tifffile.TiffFile(files.convert(data)) as result:
        assert {page.aspage().predictor for page in result.pages} == {1}


def test_each_plane_keeps_its_own_tags_beside_an_imagej_description(files):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for index in range(3):
            tags = [(65000, "s", 0, f"plane {index}")]
            writer.write(GREY, description="ImageJ=1.49\nframes=3\n", metadata=None, extratags=tags)
    with tifffile.TiffFile(files.convert(file.getvalue())) as result:
        assert result.pages[2].aspage().tags[65000].value == "plane 2"


def test_unlike_pages_are_not_joined_into_a_run(files):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(GREY, description="ImageJ=1.54\nimages=2\n", metadata=None)
        writer.write(GREY, photometric="miniswhite", metadata=None)
    with tifffile.TiffFile(files.convert(file.getvalue())) as result:
        assert result.pages[1].aspage().photometric == tifffile.PHOTOMETRIC.MINISWHITE


def test_a_geotiffs_missing_tiles_hold_no_data(files):
    tags = [(34735, "H", 4, (1, 1, 0, 0)), (42113, "s", 0, "7")]
    tiles = iter([GREY[:16, :16], None])
    data = tiff(tiles, shape=(16, 32), dtype="u1", tile=(16, 16), compression=8, extratags=tags)
    assert (files.read(data)[0][:, 16:] == 7).all()


def test_a_child_that_is_only_a_jpeg_preview_is_left_out(files):
    preview = encoded(RGB, "JPEG")
    entries = struct.pack("<HHHIIHHIII", 2, 513, 4, 1, 38, 514, 4, 1, len(preview), 0)
    body = entries + preview + GREY.tobytes()
    tags = {273: 8 + len(body) - GREY.size, 279: GREY.size, 330: 8}
    result = files.convert(plain_tiff(body, 56, 40, tags))
    assert np.array_equal(tifffile.imread(result), GREY)
    assert preview not in result.read_bytes()
