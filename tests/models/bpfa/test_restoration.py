import numba
import numpy as np
import pytest
from helpers import picture

from denoised.config.errors import UsageError
from denoised.models.arrays.quality import psnr
from denoised.models.bpfa import Options, restore
from denoised.models.bpfa.compiled import compiled

QUICK = Options(atoms=64, effort=0.5)


def scene(size=64, channels=1):
    """Smooth shading, with a disc and a bar."""
    y, x = np.mgrid[:size, :size] / size
    grey = 0.1 + 0.5 * y + 0.3 * (np.hypot(x - 0.4, y - 0.5) < 0.25) + 0.2 * (abs(x - 0.85) < 0.06)
    return (grey[..., None] * np.linspace(1, 0.6, channels)).astype(np.float32)


def noisy(clean, sigma):
    return np.random.default_rng(0).normal(clean, sigma).astype(np.float32)


def gaps(shape, share):
    return np.random.default_rng(1).random(shape) < share


@pytest.mark.parametrize(
    "options", [QUICK, Options(64, "probit", effort=0.5), Options(64, "beta", "variational")]
)
def test_noise_is_found_and_removed(options):
    clean, shares = scene()[:57, :, 0], []
    found = restore(noisy(clean, 0.08), options=options, progress=shares.append)
    assert psnr(found.image, clean, 1) > 22 + 7
    assert found.sigma == pytest.approx(0.08, rel=0.08)
    assert 0 < found.atoms <= 64
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1)


def test_each_band_gets_its_own_level():
    sigmas = np.linspace(0.03, 0.1, 14)
    clean = scene(40, 14)
    found = restore(noisy(clean, sigmas), options=QUICK)
    assert found.channel_sigmas == pytest.approx(sigmas, rel=0.12)
    assert len(found.dictionaries) == 2


@pytest.mark.parametrize("kind", ["brightness", "local"])
def test_uneven_noise_is_recognised(kind):
    clean = scene(96)
    sigma = 0.12 * np.sqrt(clean) if kind == "brightness" else np.linspace(0.02, 0.15, 96)[:, None]
    found = restore(noisy(clean, sigma), options=QUICK)
    even = restore(noisy(clean, sigma), options=Options(64, noise="uniform", effort=0.5))
    assert found.noise == kind
    assert psnr(found.image, clean, 1) > psnr(even.image, clean, 1)


def test_inpainting_without_noise_keeps_what_was_observed():
    clean = picture(3, 48).astype(np.float32) / 255
    missing = gaps(clean.shape, 0.5)
    found = restore(np.where(missing, np.nan, clean), options=QUICK, uncertainty=True)
    assert (found.image == clean)[~missing].all() and found.sigma == 0
    assert psnr(found.image, clean, 1) > 27
    assert not found.uncertainty[~missing].any()
    errors, doubts = np.abs(found.image - clean)[missing], found.uncertainty[missing]
    assert np.corrcoef(errors, doubts)[0, 1] > 0.3


def test_inpainting_with_noise_denoises_too_and_fills_wide_holes():
    clean, missing = scene(), gaps((64, 64), 0.4)
    missing[2:14, 2:40] = True
    found = restore(np.where(missing[..., None], 9, noisy(clean, 0.06)), missing, options=QUICK)
    assert found.sigma == pytest.approx(0.06, rel=0.15)
    assert psnr(found.image, clean, 1) > 28


def test_a_seed_gives_one_result_whatever_the_threads_and_units():
    image = noisy(scene(80), 0.05)
    one, three, other = (
        restore(image, options=QUICK, seed=seed, threads=threads).image
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    assert (one == three).all() and (one != other).any()
    faint = restore(image / 1024, options=QUICK, seed=1, sigma=0.05 / 1024)
    assert faint.sigma == pytest.approx(0.05 / 1024) and psnr(faint.image * 1024, one, 1) > 38


def test_constant_images_and_channels_stay_constant():
    found = restore(np.full((3, 5, 2), 0.25), gaps((3, 5), 0.3))
    assert (found.image == 0.25).all() and (found.sigma, found.atoms) == (0, 0)
    with_alpha = np.dstack([noisy(scene(24), 0.05), np.ones((24, 24))])
    assert (restore(with_alpha, options=QUICK).image[..., 1] == 1).all()


@pytest.mark.parametrize("shape", [(8, 8), (8, 40), (9, 9, 3)])
@pytest.mark.parametrize("share", [0, 0.9])
def test_the_smallest_images_get_finite_results(shape, share):
    found = restore(noisy(np.zeros(shape), 0.1), gaps(shape, share), options=QUICK)
    assert found.image.shape == shape and np.abs(found.image).max() < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": scene(5)}, "smaller than a patch"),
        ({"image": np.zeros(9)}, "height, width"),
        ({"missing": np.zeros((8, 16), bool)}, "make it the image's size"),
        ({"missing": np.ones((16, 16), bool)}, "the whole image is missing"),
        ({"sigma": -1}, "sigma must be"),
        ({"patch": 1}, "patch must be"),
        ({"threads": 0}, "threads must be"),
        ({"device": "tpu"}, "not available"),
    ],
)
def test_bad_arguments_say_what_to_change(arguments, message):
    with pytest.raises(UsageError, match=message):
        restore(**{"image": scene(16)} | arguments)


def test_code_compiles_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert compiled(lambda value: value + 1)(1) == 2
