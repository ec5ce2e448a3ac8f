import json

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from helpers import encoded, files_in, picture, put, spoil
from PIL import Image, ImageOps

from denoised.cli.main import dctl
from denoised.config.model_files import SHIPPED
from denoised.models.arrays.quality import psnr


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(dctl, line.split(), catch_exceptions=False)


def record_of(run, line):
    (record,) = json.loads(run(f"denoise {line} -o out --json").stdout)
    return record


def scratch(size=96):
    mask = np.zeros((size, size), np.uint8)
    mask[10:12, 5:60] = mask[30:80, 70] = 255
    return mask


@pytest.mark.parametrize(
    "saved",
    [
        lambda mask: encoded(mask),
        lambda mask: encoded(mask > 0),
        lambda mask: encoded(mask // 255, "TIFF"),
        lambda mask: encoded(mask.astype(np.uint16) * 257),
        lambda mask: encoded(np.dstack([mask] * 3), "JPEG", quality=90),
        lambda mask: encoded(np.dstack([np.full_like(mask, 255)] * 3 + [mask])),
    ],
    ids=["grey", "bilevel", "ones", "16-bit", "jpeg", "white on transparent"],
)
def test_a_mask_works_however_it_was_saved(run, tmp_path, saved):
    clean, missing = picture(3, 96), scratch() > 0
    put(tmp_path / "a.png", encoded(np.where(missing[..., None], 255, clean)))
    put(tmp_path / "mask", saved(scratch()))
    record = record_of(run, "a.png --mask mask")
    result = np.asarray(Image.open(record["output"]))
    assert record["noise"] == "inpaint"
    assert (result[~missing] == clean[~missing]).all()
    assert psnr(result[missing], clean[missing]) > 25


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_painted_upright_fits_a_turned_photograph(run, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.maximum(scratch(), 90)[:90]).save(tmp_path / "a.png", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    put(tmp_path / "mask.png", encoded(upright == 255))
    assert np.asarray(Image.open(record_of(run, "a.png --mask mask.png")["output"])).max() < 100


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (None, "no mask and no NaN"),
        (encoded(scratch(90)), "the mask is 90x90 and the image is 96x96"),
        (encoded(np.full((96, 96), 255, np.uint8)), "everything is missing"),
        (b"text", "its mask cannot be used"),
    ],
    ids=["none", "size", "all", "no image"],
)
def test_a_useless_mask_is_named(run, tmp_path, mask, message):
    put(tmp_path / "in/a.png", encoded(picture(1, 96)))
    put(tmp_path / "masks" / ("a.png" if mask else "other.png"), mask or b"")
    assert message in record_of(run, "in --mask masks")["error"]


def test_nan_is_filled_on_the_pages_that_have_it(run, tmp_path):
    clean = np.stack([picture(1, 96, seed) for seed in range(2)]).astype(np.float32)
    holed = np.concatenate([clean, np.full_like(clean[:1], np.nan)])
    holed[1, scratch() > 0] = np.nan
    tifffile.imwrite(tmp_path / "a.tif", holed, imagej=True)
    result = tifffile.imread(record_of(run, "a.tif --noise inpaint")["output"])
    assert (result[0] == clean[0]).all()
    assert psnr(result[1], clean[1]) > 40
    assert np.isnan(result[2]).all()


def test_psnr_is_estimated_only_without_a_reference(run, tmp_path):
    clean = picture(1, 256)
    put(tmp_path / "a.png", encoded(spoil(clean).astype(np.uint16) * 16))
    put(tmp_path / "clean.png", encoded(clean.astype(np.uint16) * 16))
    guessed, measured = record_of(run, "a.png"), record_of(run, "a.png --reference clean.png")
    assert (guessed["psnr_kind"], measured["psnr_kind"]) == ("estimated", "measured")
    for key in ("psnr_input", "psnr", "peak"):
        assert guessed[key] == pytest.approx(measured[key], abs=0.8)
    assert record_of(run, "a.png --noise jpeg")["psnr_kind"] is None


def test_bpfa_takes_all_bands_together_and_records_what_it_inferred(run, tmp_path):
    clean = np.dstack([picture(1, 48) * gain for gain in (1, 0.9, 0.8, 0.7, 0.6)])
    noisy = np.random.default_rng(0).normal(clean, 10).astype(np.float32)
    tifffile.imwrite(tmp_path / "a.tif", noisy, photometric="minisblack", planarconfig="contig")
    record = record_of(run, "a.tif --engine bpfa --noise awg")
    assert (record["engine"], record["model"]) == ("bpfa", "bpfa")
    assert record["sigma"] == pytest.approx(10, rel=0.2)
    assert record["details"]["atoms"] > 0
    assert psnr(tifffile.imread(record["output"]), clean) > psnr(noisy, clean) + 4


def test_an_installed_model_is_used_until_it_is_reset_and_is_then_kept(run, tmp_path):
    put(tmp_path / "a.png", encoded(spoil(picture(1, 96))))
    for seed in range(2):
        put(tmp_path / "clean" / f"{seed}.png", encoded(picture(1, 96, seed)))
    shipped = record_of(run, "a.png --noise awg")["model"]
    assert run("train clean -o runs --model pyramid-awg-grey --minutes 0.0001").exit_code == 0
    own = record_of(run, "a.png --model runs/pyramid-awg-grey.safetensors")["model"]
    run("models install runs/pyramid-awg-grey.safetensors")
    assert record_of(run, "a.png --noise awg")["model"] == own != shipped
    assert own in run("models").stdout
    run("models reset pyramid-awg-grey")
    assert record_of(run, "a.png --noise awg")["model"] == shipped
    assert files_in(tmp_path / "home/models") == [f"earlier/{own}.safetensors"]


def test_a_model_for_other_noise_is_a_usage_error(run, tmp_path):
    put(tmp_path / "a.png", encoded(picture()))
    put(tmp_path / "m.safetensors", (SHIPPED / "mlp-awg-grey.safetensors").read_bytes())
    result = run("denoise a.png -o out --model m.safetensors --noise jpeg")
    assert result.exit_code == 2
    assert "model for awg" in result.stderr


@pytest.mark.parametrize(
    "saved", [lambda clean: clean * np.float32(257), lambda clean: clean / 255, lambda clean: clean]
)
def test_a_reference_of_another_type_gives_the_same_psnr(run, tmp_path, saved):
    clean = picture(1, 64) // 3
    noisy = np.random.default_rng(0).normal(clean * 257.0, 500).clip(0).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", noisy)
    tifffile.imwrite(tmp_path / "clean.tif", saved(clean))
    record = record_of(run, "a.tif --noise awg --reference clean.tif")
    assert record["psnr_input"] == pytest.approx(20 * np.log10(record["peak"] / 500), abs=0.3)


def test_the_first_frame_of_a_bleaching_series_is_denoised_too(run, tmp_path):
    clean = np.stack([picture(1, 64) * gain for gain in (24.0, *[8.0] * 8)])
    noisy = np.random.default_rng(0).normal(clean, 100).clip(0).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", noisy, imagej=True)
    result = tifffile.imread(record_of(run, "a.tif --noise awg")["output"])
    assert psnr(result[0], clean[0]) > psnr(noisy[0], clean[0]) + 3
