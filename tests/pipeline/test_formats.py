"""Files go through the whole pipeline, and are read back by the formats' own libraries."""

import tempfile
from pathlib import Path

import imagecodecs
import netpbmfile
import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import encoded, picture, put, spoil
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from denoised.models.arrays.quality import psnr

CODECS = {
    "png": (lambda path, a: path.write_bytes(imagecodecs.png_encode(a)), imagecodecs.imread),
    "tif": (
        lambda path, a: tifffile.imwrite(
            path,
            a,
            photometric="rgb" if a.shape[2:] >= (3,) else "minisblack",
            planarconfig="contig" if a.ndim == 3 else None,
            extrasamples=["unassalpha"] * (a.shape[2:] in ((2,), (4,))),
        ),
        tifffile.imread,
    ),
    "jp2": (
        lambda path, a: path.write_bytes(imagecodecs.jpeg2k_encode(a, 0, planar=False)),
        imagecodecs.imread,
    ),
}


def output(record):
    assert record["error"] is None
    return Path(record["output"])


@given(
    st.sampled_from(list(CODECS)),
    st.tuples(st.integers(1, 33), st.integers(1, 33)),
    st.sampled_from([(), (2,), (3,), (4,)]),
    st.sampled_from([np.uint8, np.uint16]),
    st.sampled_from([0, 1]),
)
def test_shape_depth_and_alpha_are_kept(process, suffix, size, channels, dtype, strength):
    (write, read), rng = CODECS[suffix], np.random.default_rng(0)
    samples = rng.integers(0, np.iinfo(dtype).max, size + channels, dtype)
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, f"a.{suffix}"), samples)
        written = output(process(path, strength=strength))
        result = read(written)
    assert (written.name, result.shape, result.dtype) == (path.name, samples.shape, dtype)
    if channels in ((2,), (4,)) and suffix != "jp2":  # where a band needs a label to be alpha
        assert (result[..., -1] == samples[..., -1]).all()
    if strength == 0:
        assert (result == samples).all()


@pytest.mark.parametrize(
    ("name", "format", "options", "result"),
    [
        ("a.JPG", "JPEG", {"quality": 100, "progressive": True}, "a.png"),
        ("a.jpg", "PNG", {}, "a.png"),
        ("scan 1.5", "PNG", {}, "scan 1.5.png"),
        ("a.TIFF", "TIFF", {"compression": "tiff_lzw"}, "a.TIFF"),
        ("a.tif", "TIFF", {"compression": "jpeg", "quality": 100}, "a.tif"),
        ("a.webp", "WEBP", {"lossless": True}, "a.webp"),
        ("a.webp", "WEBP", {"quality": 100}, "a.png"),
        ("a.bmp", "BMP", {}, "a.bmp"),
        ("a.pnm", "PPM", {}, "a.pnm"),
        ("a.j2k", "JPEG2000", {"no_jp2": True}, "a.j2k"),
        ("a.jp2", "JPEG2000", {"irreversible": True}, "a.png"),
        ("a.avif", "AVIF", {"quality": 100, "speed": 10}, "a.png"),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_each_format_is_denoised_and_named_by_content(
    process, tmp_path, name, format, options, result, channels
):
    clean = picture(channels, 96)
    path = put(tmp_path / name, encoded(spoil(clean), format, **options))
    written = output(process(path))
    before, after = (Image.open(each) for each in (path, written))
    assert (written.name, after.mode) == (result, before.mode)
    mode = "L" if channels == 1 else "RGB"
    gain = psnr(np.asarray(after.convert(mode)), clean) - psnr(
        np.asarray(before.convert(mode)), clean
    )
    assert gain > 3


def test_cmyk_jpeg_becomes_cmyk_tiff(process, tmp_path):
    Image.fromarray(picture(3)).convert("CMYK").save(path := tmp_path / "a.jpg", quality=30)
    result = Image.open(output(process(path, "jpeg")))
    assert (result.format, result.mode) == ("TIFF", "CMYK")
    assert psnr(np.asarray(result), np.asarray(Image.open(path))) > 30


def test_mpo_gives_its_primary_picture(process, tmp_path):
    second = Image.new("RGB", (16, 16))
    path = put(
        tmp_path / "a.jpg", encoded(picture(3), "MPO", save_all=True, append_images=[second])
    )
    assert Image.open(output(process(path, "jpeg"))).size == (128, 128)


def test_deep_ppm_avif_and_heic_keep_their_depth(process, tmp_path):
    twelve = np.random.default_rng(0).integers(1000, 1100, (64, 64, 3), np.uint16)
    netpbmfile.imwrite(tmp_path / "a.ppm", twelve, maxval=4095)
    assert (netpbmfile.imread(output(process(tmp_path / "a.ppm", strength=0))) == twelve).all()
    put(tmp_path / "b.avif", imagecodecs.avif_encode(twelve, 100, bitspersample=12, speed=10))
    pillow_heif.from_bytes("RGB;16", (64, 64), (twelve * 16).tobytes()).save(
        tmp_path / "c.heic", quality=-1, chroma=444
    )
    for name in ("b.avif", "c.heic"):
        result = imagecodecs.imread(output(process(tmp_path / name, strength=0)))
        assert result.dtype == np.uint16
        assert psnr(result / 16, twelve, 4095) > 55


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "pbm"])
def test_bilevel_stays_bilevel(process, tmp_path, suffix):
    bits = picture() > 128
    Image.fromarray(bits).save(path := tmp_path / f"a.{suffix}")
    result = Image.open(output(process(path, "salt-pepper")))
    assert result.mode == "1"
    assert (np.asarray(result.convert("L")) == bits * 255).mean() > 0.99


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
@pytest.mark.parametrize("kind", ["shuffled greys", "ramp"])
def test_a_one_channel_palette_is_kept(process, tmp_path, suffix, kind):
    clean, levels = picture(), np.arange(256, dtype=np.uint8)
    order = np.random.default_rng(0).permutation(levels) if kind != "ramp" else levels
    table = np.stack([order, order // 2, ~order] if kind == "ramp" else [order] * 3, axis=1)
    image = Image.fromarray(order.argsort().astype(np.uint8)[spoil(clean)])
    image.putpalette(table.tobytes())
    image.save(path := tmp_path / f"a.{suffix}")
    result = Image.open(output(process(path)))
    assert (result.mode, result.getpalette()) == ("P", image.getpalette())
    assert psnr(order[np.asarray(result)], clean) > 27


@pytest.mark.parametrize(("options", "mode"), [({}, "RGB"), ({"transparency": 3}, "RGBA")])
def test_any_other_palette_becomes_colour(process, tmp_path, options, mode):
    Image.fromarray(spoil(picture(3))).quantize().save(path := tmp_path / "a.png", **options)
    result = Image.open(output(process(path)))
    assert result.mode == mode
    before, after = (np.asarray(image.convert("RGBA")) for image in (Image.open(path), result))
    assert (after[..., 3] == before[..., 3]).all()


def test_a_clean_image_is_copied_byte_for_byte(process, tmp_path):
    path = put(tmp_path / "a.png", encoded(picture(3, 256)))
    record = process(path, "auto")
    assert (record["noise"], output(record).read_bytes()) == ("none", path.read_bytes())


@pytest.mark.parametrize(
    ("format", "name"), [("tiff", "a.tif"), ("jpeg", "a.jpg"), ("webp", "a.webp")]
)
def test_a_chosen_format_is_written_and_scored_as_written(process, tmp_path, format, name):
    clean = picture(3)
    path, reference = (
        put(tmp_path / "a.png", encoded(spoil(clean))),
        put(tmp_path / "r.png", encoded(clean)),
    )
    record = process(path, format=format, reference=reference)
    assert output(record).name == name
    assert record["psnr"] == pytest.approx(psnr(np.asarray(Image.open(output(record))), clean))


@pytest.mark.parametrize(
    ("samples", "options", "format", "lost"),
    [
        (np.zeros((8, 8), np.float32), {}, "png", "float32 samples"),
        (np.zeros((2, 8, 8), np.uint8), {}, "png", "2 pages"),
        (np.zeros((8, 8), np.uint8), {"imagej": True}, "png", "calibration"),
        (np.zeros((8, 8, 4), np.uint8), {"photometric": "rgb"}, "jpeg", "transparency"),
        (np.zeros((8, 8, 4), np.uint8), {"photometric": "separated"}, "png", "CMYK"),
        (np.zeros((8, 8), np.uint16), {"bitspersample": 12}, "png", "12-bit samples"),
    ],
)
def test_a_format_that_would_lose_something_is_refused(
    process, tmp_path, samples, options, format, lost
):
    tifffile.imwrite(path := tmp_path / "a.tif", samples, **options)
    assert lost in process(path, format=format)["error"]
