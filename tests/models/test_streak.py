import numpy as np
import pytest
import torch
from blemishes import streaked
from helpers import as_bytes
from scenes import clouds, landscape

from denoised.config.errors import UsageError
from denoised.config.model_files import SHIPPED
from denoised.models import denoise
from denoised.models.arrays.quality import psnr
from denoised.models.noise.streak import Streak, has_strong_streaks
from denoised.models.runtime.model_file import load_model
from denoised.models.runtime.tiling import TiledNetwork
from denoised.models.synthetic import page


def as_image(pixels):
    return torch.tensor(np.atleast_3d(pixels) / 255).float().permute(2, 0, 1)[None]


def gain(damaged, clean):
    return psnr(denoise(damaged, "streak"), clean) - psnr(damaged, clean)


@pytest.mark.parametrize("tilt", [0, 3, -8])
@pytest.mark.parametrize("along_columns", [False, True])
def test_streaks_are_found_and_removed_in_any_direction(tilt, along_columns):
    clean = landscape()
    damaged = streaked(clean, tilt=tilt)
    angle = tilt
    if along_columns:
        clean = clean.T
        damaged = damaged.T
        angle = 90 - tilt
    assert Streak().estimate(as_image(damaged)).angle.item() == pytest.approx(angle, abs=0.5)
    assert gain(damaged, clean) > 6.5


def test_a_given_direction_is_kept():
    image = as_image(streaked(landscape()))
    assert Streak().estimate(image, direction="rows").angle.item() == pytest.approx(0, abs=0.5)
    assert Streak().estimate(image, direction="columns").angle.item() > 45
    with pytest.raises(UsageError, match="rows, columns"):
        Streak().estimate(image, direction="diagonal")


def test_thick_streaks_go_too():
    clean = landscape(size=384)
    assert gain(streaked(clean, thickness=6, strength=0.15), clean) > 6


def test_colour_is_treated():
    clean = landscape(3, 192)
    assert gain(streaked(clean), clean) > 7.5


def test_the_picture_and_its_noise_stay():
    noisy = as_bytes(np.random.default_rng(0).normal(landscape(), 8))
    assert psnr(denoise(noisy, "streak"), noisy) > 48


def test_a_dim_picture_with_a_bright_object_and_a_border_gains_as_much():
    clean = landscape()
    damaged = streaked(clean)
    deep = (500 + 4.0 * damaged).astype(np.uint16)
    deep[20:26, 20:26] = 60_000
    deep = np.pad(deep, 32)
    result = denoise(deep, "streak")
    assert not result[:32].any()
    assert result[52:58, 52:58] == pytest.approx(60_000, rel=0.01)
    below = (result[96:-32, 32:-32] - 500.0) / 4
    plain = denoise(damaged, "streak")[64:]
    assert psnr(below, clean[64:]) > psnr(plain, clean[64:]) - 1


def test_tilted_streaks_leave_no_seams_between_tiles():
    network = TiledNetwork(
        load_model(SHIPPED / "pyramid-streak-grey.safetensors"), torch.device("cpu")
    )
    image = as_image(streaked(np.tile(landscape(), (1, 3)), tilt=5))
    level = Streak().estimate(image)
    whole = network.restore(image.clone(), level).image
    network.tile = 512
    tiled = network.restore(image.clone(), level).image
    assert (tiled - whole).std() < 0.2 * (whole - image).std()


@pytest.mark.parametrize("shape", [(1, 1), (9, 300), (300, 17), (40, 33)])
def test_small_and_blank_images_come_back(shape):
    blank = np.full(shape, 80, np.uint8)
    assert np.array_equal(denoise(blank, "streak"), blank)
    part = np.tile(landscape(), (2, 2))[: shape[0], : shape[1]]
    assert psnr(denoise(part, "streak"), part) > 30


@pytest.mark.parametrize("tilt", [0, 4])
def test_strong_streaks_are_recognised(tilt):
    damaged = streaked(landscape(size=384), tilt=tilt)
    assert has_strong_streaks(as_image(damaged))
    assert has_strong_streaks(as_image(damaged.T))
    assert has_strong_streaks(as_image(damaged[..., None] * [0.1, 1, 0]))


def own_lines():
    rng = np.random.default_rng(0)
    ground = landscape(size=384)
    rows, columns = np.indices(ground.shape)
    knots = 12 * clouds(rng, 384, roughness=2.2)
    return {
        "landscape": ground,
        "colour": streaked(landscape(3, 384)),
        "text": page(rng, 384),
        "fence": np.where((columns + 0.05 * rows) % 14 < 8, 220, ground),
        "blinds": ground + 25 * np.sin(0.9 * (rows + 0.04 * columns)),
        "wood": 130 + 20 * np.interp(rows + knots, np.arange(384), rng.normal(size=384)),
        "spectrum": 30 + rng.exponential(25, 384) * np.hanning(384)[:, None],
        "sinogram": ground + rng.normal(0, 8, 384),
    }


@pytest.mark.parametrize("name", own_lines())
def test_a_pictures_own_lines_are_not_streaks(name):
    picture = np.random.default_rng(1).normal(own_lines()[name], 2)
    assert not has_strong_streaks(as_image(picture))
