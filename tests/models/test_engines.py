import numpy as np
import pytest
import torch
from helpers import as_bytes, picture, spoil
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import landscape

from denoised.config.treatment import Treatment
from denoised.models import denoise
from denoised.models.arrays.quality import psnr
from denoised.models.engines.matching import nearest
from denoised.models.engines.mlp import Mlp, MlpShape

# The least gain in dB: about a decibel under what each engine gives.
FLOORS = {
    ("mlp", "awg"): 12.8,
    ("mlp", "jpeg"): 1.3,
    ("mlp", "stripe"): 13.3,
    ("mlp", "salt-pepper"): 33.5,
    ("mlp", "poisson"): 13.2,
    ("bm-mlp", "awg"): 12.9,
    ("bpfa", "awg"): 12,
    ("bpfa", "salt-pepper"): 33,
    ("bpfa", "poisson"): 12.3,
}


@pytest.mark.parametrize(("engine", "noise"), FLOORS)
def test_each_engine_reaches_its_floor_blind(engine, noise):
    clean = landscape(1, 128)
    noisy = spoil(clean, noise)
    gain = psnr(denoise(noisy, noise, engine=engine), clean) - psnr(noisy, clean)
    assert gain > FLOORS[engine, noise]


@settings(max_examples=15)
@given(
    st.sampled_from(["mlp", "bm-mlp", "bpfa"]),
    st.tuples(st.integers(1, 30), st.integers(1, 30), st.integers(1, 5)),
    st.sampled_from(["u1", "i2", "f8"]),
)
def test_every_engine_keeps_shape_type_and_alpha(engine, shape, dtype):
    image = np.random.default_rng(0).uniform(5, 100, shape).astype(dtype)
    result = denoise(image, "awg", engine=engine, rgb=shape[2] in (3, 4))
    assert (result.shape, result.dtype) == (shape, image.dtype)
    assert np.isfinite(result).all()
    assert shape[2] != 4 or (result[..., 3] == image[..., 3]).all()


def test_auto_refuses_noise_that_its_engine_does_not_treat():
    with pytest.raises(ValueError, match="auto found jpeg, and bm-mlp does not treat"):
        denoise(spoil(picture(1, 256), "jpeg"), engine="bm-mlp")


@pytest.mark.parametrize(("patch", "output", "stride"), [(5, 5, 5), (8, 4, 3), (39, 17, 1)])
@torch.no_grad()
def test_patches_of_any_size_return_to_where_they_came_from(patch, output, stride):
    network = Mlp(MlpShape(1, 1, True, patch, output, (output**2,), stride)).eval()
    margin = (patch - output) // 2
    copy = torch.eye(output**2).view(-1, 1, output, output)
    network.stem.weight[:] = torch.nn.functional.pad(copy, [margin] * 4)
    network.head.weight[:] = copy.flatten(1)
    image = torch.rand(2, 1, 15, 30)
    assert torch.allclose(network(image)[0], image.tanh(), atol=1e-5)


def test_block_matching_finds_what_a_plain_search_finds():
    areas = torch.randn(3, 1, 11, 11, generator=torch.Generator().manual_seed(0))
    found, distances = nearest(areas, 5, 4)
    every = areas.unfold(2, 5, 1).unfold(3, 5, 1).flatten(1, 3)
    expected = (every - areas[..., 3:8, 3:8]).square().mean((2, 3)).sort()
    assert torch.allclose(distances, expected.values[:, :4], atol=1e-4)
    assert torch.equal(found[:, :, 0], every[torch.arange(3)[:, None], expected.indices[:, :4]])


@pytest.mark.parametrize(("engine", "floor"), [("pyramid", 28), ("bpfa", 24)])
@pytest.mark.parametrize("shape", [(32, 32), (32, 32, 1), (32, 32, 3)])
def test_inpainting_fills_the_mask_whatever_lies_under_it(engine, floor, shape):
    clean = picture(3 if len(shape) == 3 else 1, 96)[:32, :32]
    mask = np.random.default_rng(0).random(shape) < 0.5
    black, white = (
        denoise(np.where(mask, value, clean), mask=mask, engine=engine) for value in (0, 255)
    )
    assert (black == white).all()
    assert psnr(black, clean) > floor
    assert engine == "bpfa" or (np.where(mask, clean, black) == clean).all()


def test_inpainting_fills_nan_in_holes_of_any_size():
    ramp = np.tile(np.linspace(100, 200, 300), (300, 1))
    holed = ramp.copy()
    holed[100:200, 100:200] = holed[:, 250] = np.nan
    assert np.abs(denoise(holed, "inpaint") - ramp).max() < 12


@pytest.mark.parametrize("first", ["stripe", "salt-pepper"])
def test_auto_removes_stripes_or_hot_pixels_and_then_the_noise_under_them(denoiser, first):
    clean, rng = picture(1, 256) * 0.7 + 30, np.random.default_rng(0)
    plain = rng.normal(clean, 12)
    hot = np.where(rng.random(clean.shape) < 0.005, 255, plain)
    noisy = as_bytes(plain + rng.normal(0, 15, 256) if first == "stripe" else hot)
    plan = denoiser.plan([noisy[..., None]], Treatment())
    assert plan.noises == (first, "awg")
    assert psnr(denoise(noisy), clean) > psnr(denoise(as_bytes(plain)), clean) - 4


@pytest.mark.parametrize("channels", [1, 3])
def test_a_model_estimates_its_own_psnr(denoiser, channels):
    noise = "awg"
    clean = np.atleast_3d(picture(channels, 256))
    noisy = spoil(clean.squeeze(), noise).reshape(clean.shape)
    result, facts = denoiser.apply(denoiser.plan([noisy], Treatment(noise)), noisy)
    measured = psnr(noisy, clean), psnr(result, clean)
    assert -10 * np.log10(facts.errors) == pytest.approx(measured, abs=0.8)


@pytest.mark.parametrize(
    "treatment",
    [Treatment("awg", strength=0.5), Treatment(sigma=10), Treatment("jpeg"), Treatment("poisson")],
)
def test_there_is_no_estimate_where_none_was_validated(denoiser, treatment):
    noisy = spoil(picture())[..., None]
    assert denoiser.apply(denoiser.plan([noisy], treatment), noisy)[1].errors is None


@pytest.mark.parametrize("gap", [np.s_[:, :128], np.s_[70:200, 90:220], np.s_[:150, :150]])
def test_gaps_mislead_neither_auto_nor_the_estimate(denoiser, gap):
    noisy = np.random.default_rng(0).normal(picture(1, 256), 20)[..., None]
    noisy[gap] = np.nan
    plan = denoiser.plan([noisy], Treatment())
    _, facts = denoiser.apply(plan, noisy)
    assert (plan.noise, facts.errors) == ("awg", None)
    assert facts.sigma == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize("shade", [0, 77, (255, 0, 0)])
def test_a_blank_image_is_clean(denoiser, shade):
    assert denoiser.plan([np.full((64, 64, 3), shade, np.uint8)], Treatment()).noise == "none"


def test_bpfa_finds_impulses_in_each_band():
    clean = np.dstack([picture(1, 48)] * 5)
    noisy = np.dstack([clean[..., :1], spoil(clean[..., 1:], "salt-pepper")])
    assert psnr(denoise(noisy, "salt-pepper", engine="bpfa"), clean) > 30


def test_a_hole_is_not_filled_from_transparent_pixels():
    image, mask = np.full((32, 32, 4), 200, np.uint8), np.zeros((32, 32), bool)
    image[:, :16], mask[8:20, 16:20] = 0, True
    assert np.abs(denoise(image, mask=mask) - image.astype(int)).max() < 8
