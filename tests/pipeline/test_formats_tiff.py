import numpy as np
import pytest
import tifffile
from helpers import picture, spoil

from denoised.models.arrays.quality import psnr


def stack(sigmas=(2, 25), times=3):
    """(time, channel, y, x) in 12 bits, clean and with each channel's own noise level."""
    clean = np.broadcast_to(picture(1, 64) * 8.0 + 1000, (times, len(sigmas), 64, 64))
    noisy = np.random.default_rng(0).normal(clean, 8 * np.array(sigmas)[:, None, None])
    return clean, noisy.round().astype(np.uint16)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"imagej": True, "compression": "zlib", "byteorder": ">"},
        {"ome": True, "bigtiff": True, "tile": (32, 32)},
        {},
    ],
)
def test_a_stack_keeps_its_axes_and_each_channel_gets_its_own_level(process, tmp_path, options):
    clean, noisy = stack()
    metadata = {"axes": "TCYX", "unit": "um", "Labels": list("abcdef"), "Info": "µ-scope"}
    metadata = {"axes": "TCYX", "PhysicalSizeX": 0.25} if "ome" in options else metadata
    tifffile.imwrite(
        path := tmp_path / "a.tif", noisy, metadata=metadata, resolution=(4, 4), **options
    )
    with tifffile.TiffFile(path) as before, tifffile.TiffFile(process(path)["output"]) as after:
        assert after.series[0].kind == before.series[0].kind
        assert (after.series[0].axes, after.byteorder) == ("TCYX", before.byteorder)
        assert after.imagej_metadata == before.imagej_metadata
        assert after.pages[0].description == before.pages[0].description
        assert after.pages[0].resolution == (4, 4)
        # ImageJ reads an uncompressed stack as one run of bytes.
        assert "imagej" not in options or "compression" in options or after.series[0].dataoffset
        result = after.asarray()
    gains = [psnr(result[:, c], clean[:, c]) - psnr(noisy[:, c], clean[:, c]) for c in range(2)]
    assert gains[0] > 0
    assert gains[1] > 5


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u2", {"bitspersample": 12}),
        ("u1", {"photometric": "miniswhite"}),
        ("i2", {"compression": "lzw", "predictor": True}),
        ("u4", {"compression": "zstd"}),
        ("f2", {}),
        ("f8", {"compression": "zlib", "predictor": True}),
    ],
)
def test_sample_types_come_back_in_their_own_units(process, tmp_path, dtype, options):
    clean = picture(1, 64)
    tifffile.imwrite(path := tmp_path / "a.tif", spoil(clean).astype(dtype), **options)
    with tifffile.TiffFile(path) as before, tifffile.TiffFile(process(path)["output"]) as after:
        for name in ("dtype", "bitspersample", "photometric"):
            assert getattr(after.pages[0], name) == getattr(before.pages[0], name)
        assert psnr(after.asarray(), clean) > 25


def test_planar_bands_are_each_denoised(process, tmp_path):
    clean = np.stack([picture(1, 64, seed) for seed in range(7)])
    tifffile.imwrite(
        path := tmp_path / "a.tif", spoil(clean), photometric="minisblack", planarconfig="separate"
    )
    result = tifffile.imread(process(path)["output"])
    assert min(map(psnr, result, clean)) > 25


def test_pages_of_different_kinds_and_pyramid_levels_are_all_kept(process, tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        writer.write(spoil(picture(3, 64)), subifds=1, metadata=None)
        writer.write(spoil(picture(3, 32)), subfiletype=1, metadata=None)
        writer.write(spoil(picture(1, 48)), metadata=None)
    with tifffile.TiffFile(process(path)["output"]) as after:
        shapes = [after.pages[0].shape, after.pages[0].pages[0].shape, after.pages[1].shape]
    assert shapes == [(64, 64, 3), (32, 32, 3), (48, 48)]


def test_georeferencing_and_no_data_survive(process, tmp_path):
    clean = picture(1, 96)
    noisy = spoil(clean).astype(np.int16)
    noisy[:30, :30] = -9999
    keys = (1, 1, 0, 1, 1024, 0, 1, 2)
    tags = [(33550, "d", 3, (30, 30, 0)), (34735, "H", 8, keys), (42113, "s", 0, "-9999")]
    tifffile.imwrite(path := tmp_path / "a.tif", noisy, extratags=tags)
    with tifffile.TiffFile(path) as before, tifffile.TiffFile(process(path)["output"]) as after:
        assert after.geotiff_metadata == before.geotiff_metadata
        result = after.asarray()
    assert ((result == -9999) == (noisy == -9999)).all()
    assert psnr(result[30:34, :30], clean[30:34, :30]) > 24


def test_blank_planes_do_not_hide_a_stacks_noise(process, tmp_path):
    planes = np.zeros((12, 64, 64), np.uint8)
    planes[::4] = spoil(picture(1, 64))
    tifffile.imwrite(path := tmp_path / "a.tif", planes)
    assert psnr(tifffile.imread(process(path)["output"])[4], picture(1, 64)) > 25


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_imagejs_display_table_is_kept_and_not_applied(process, tmp_path, dtype):
    table = np.random.default_rng(0).integers(0, 256, (3, 256), np.uint16) * 256
    planes = np.stack([spoil(picture(1, 64))] * 2).astype(dtype)
    tifffile.imwrite(path := tmp_path / "a.tif", planes, imagej=True, colormap=table)
    with tifffile.TiffFile(process(path)["output"]) as after:
        assert (after.pages[0].colormap == table).all()
        assert psnr(after.asarray()[1], picture(1, 64)) > 25


def test_one_plane_saved_from_a_stack_is_not_truncated(process, tmp_path):
    stale = "ImageJ=1.54f\nimages=5\nslices=5\n"
    tifffile.imwrite(path := tmp_path / "a.tif", picture(1, 64), description=stale, metadata=None)
    assert tifffile.imread(process(path)["output"], key=0).shape == (64, 64)


def test_a_mask_page_and_premultiplied_alpha_stay_true(process, tmp_path):
    mask = picture(1, 64) > 128
    rgba = np.dstack([spoil(picture(3, 64)), np.full((64, 64), 255, np.uint8)]) * mask[..., None]
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        writer.write(rgba, extrasamples=["assocalpha"], metadata=None)
        writer.write(mask, subfiletype=4, compression="zlib", metadata=None)
    with tifffile.TiffFile(process(path)["output"]) as after:
        assert not after.pages[0].asarray()[~mask].any()
        assert (after.pages[1].asarray() == mask).all()


def test_an_untagged_fill_value_is_left_out(process, tmp_path):
    clean = picture() / 5 + 540
    heights = np.random.default_rng(0).normal(clean, 5).astype(np.float32)
    heights[:20, :20] = np.finfo(np.float32).min
    tifffile.imwrite(path := tmp_path / "a.tif", heights)
    result = tifffile.imread(process(path)["output"])
    assert (result[:20, :20] == heights[:20, :20]).all()
    assert (result - clean)[20:].std() < 2.5


@pytest.mark.parametrize("bits", [2, 4])
def test_sigma_is_of_full_scale_in_a_shallow_tiff(process, tmp_path, bits):
    levels = spoil(picture()) >> (8 - bits)
    tifffile.imwrite(path := tmp_path / "a.tif", levels, bitspersample=bits)
    assert np.array_equal(tifffile.imread(process(path, sigma=2)["output"]), levels)


def test_lab_is_denoised_across_grey(process, tmp_path):
    clean = picture(3, 64)
    signed = spoil(clean) ^ np.uint8([0, 128, 128])
    tifffile.imwrite(path := tmp_path / "a.tif", signed, photometric="cielab")
    assert psnr(tifffile.imread(process(path)["output"]) ^ np.uint8([0, 128, 128]), clean) > 25
