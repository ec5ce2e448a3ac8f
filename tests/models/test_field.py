"""What real files have and benchmark pictures lack: borders, bright objects, counts, stars."""

import numpy as np
import pytest
import torch
from helpers import as_bytes, spoil
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import clouds, landscape
from scipy import ndimage

from denoised.config.treatment import Treatment
from denoised.models import denoise, restore
from denoised.models.checking import ADDS_DETAIL, CHANGES_BRIGHTNESS
from denoised.models.detection.choice import DOTS_LEFT, LINES_LEFT
from denoised.models.engines.base import Restored

SIDE = 160
ROWS, COLUMNS = np.mgrid[:SIDE, :SIDE]


def gain(noisy, result, truth, where=...):
    before, after = (
        np.mean((image - truth)[where] ** 2.0) for image in (noisy * 1.0, result * 1.0)
    )
    return 10 * np.log10(before / after)


def nuclei(seed):
    """From 0 to about 1, on an empty ground."""
    rng = np.random.default_rng(seed)
    shapes = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), 7)
    return ndimage.gaussian_filter(shapes > shapes.std(), 1.2, output=float)


def exposed(photons, seed=0):
    """As a camera with an offset of 100 and some read noise would count them."""
    rng = np.random.default_rng(seed)
    return rng.normal(rng.poisson(photons) + 100, 2).round().astype(np.uint16)


def star(row, column, width=1.3):
    return np.exp(-((ROWS - row) ** 2 + (COLUMNS - column) ** 2) / (2 * width**2))


def noisy_scene(kind, seed):
    if kind == "poisson":
        photons = 90 * nuclei(seed) + 6
        return exposed(photons, seed), photons + 100
    clean = landscape(3 if kind == "camera" else 1, SIDE, seed)
    return spoil(clean, kind, seed), clean


def padded(image, width, value):
    return np.pad(image, [(width, width)] * 2 + [(0, 0)] * (image.ndim - 2), constant_values=value)


# Each denoises a changed copy, and returns the record and the picture in its first form.
def with_white_border(noisy):
    found = restore(padded(noisy, 21, np.iinfo(noisy.dtype).max))
    return found, found.image[21:-21, 21:-21]


def with_black_padding(noisy):
    found = restore(padded(noisy, 70, 0))
    assert not found.image[:70].any()
    return found, found.image[70:-70, 70:-70]


def with_a_colour_bar(noisy):
    bar = np.empty_like(noisy[:40])
    bar.T[:] = np.linspace(noisy.min(), noisy.max(), SIDE)[:, None]
    found = restore(np.concatenate([bar, noisy]))
    assert (found.image[:40] == bar).all()
    return found, found.image[40:]


def with_a_lamp(noisy):
    lamp = np.zeros(noisy.shape, np.float32)
    lamp.T[:] = 300.0 * noisy.max() * star(8, 8, 1.5)
    found = restore(noisy + lamp)
    return found, found.image - lamp


def with_an_offset(noisy):
    found = restore(noisy.astype(np.int32) - 20_000)
    return found, found.image + 20_000


def in_other_units(noisy):
    found = restore(noisy * 3e-7)
    return found, found.image / 3e-7


def transposed(noisy):
    found = restore(noisy.swapaxes(0, 1))
    return found, found.image.swapaxes(0, 1)


CHANGES = [
    with_white_border,
    with_black_padding,
    with_a_colour_bar,
    with_a_lamp,
    with_an_offset,
    in_other_units,
    transposed,
]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["awg", "poisson", "camera"])
@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_what_is_around_a_picture_changes_neither_its_type_nor_its_gain(kind, change, seed):
    noisy, truth = noisy_scene(kind, seed)
    plain = restore(noisy)
    found, result = change(noisy)
    rest = np.s_[24:-8, 24:-8]
    assert found.noise == plain.noise == kind
    assert gain(noisy, result, truth, rest) > gain(noisy, plain.image, truth, rest) - 0.5


def test_a_print_on_grainy_paper_is_still_noisy():
    noisy, truth = noisy_scene("camera", 1)
    page = as_bytes(np.random.default_rng(0).normal(235, 1, (SIDE + 80, SIDE + 80, 3)))
    page[40:-40, 40:-40] = noisy
    assert gain(noisy, denoise(page)[40:-40, 40:-40], truth) > 5


@pytest.mark.parametrize("noise", ["auto", "awg", "poisson", "camera"])
def test_a_sky_loses_its_noise_and_its_stars_keep_their_light(noise):
    peaks = {(30, 30): 400, (30, 120): 3000, (120, 40): 50_000}
    photons = 400 + sum(peak * star(*place) for place, peak in peaks.items())
    noisy = exposed(photons)
    result = denoise(noisy, noise)
    assert gain(noisy, result, photons + 100, photons < 401) > 8
    for row, column in peaks:
        around = np.s_[row - 5 : row + 6, column - 5 : column + 6]
        light = [(image[around] - 500.0).sum() for image in (result, noisy)]
        assert light[0] == pytest.approx(light[1], rel=0.02, abs=220)  # the noise of that sum


@pytest.mark.parametrize(("height", "share"), [(2, 0.7), (3, 0.9)])
def test_faint_spots_keep_their_light(height, share):
    places = range(16, SIDE, 32)
    spots = height * 20 * sum(star(row, column) for row in places for column in places)
    noisy = np.random.default_rng(0).normal(1000 + spots, 20)
    light = (denoise(noisy, "awg") - 1000)[spots > 0.05].sum() / spots.sum()
    assert share < light < 1.15


@pytest.mark.parametrize("peak", [0.3, 1.5, 6])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_photon_counts_keep_their_sum(dtype, peak):
    photons = peak * nuclei(0) + 0.02
    counts = np.random.default_rng(0).poisson(photons).astype(dtype)
    found = restore(counts)
    assert found.noise == "poisson"
    assert found.image.sum() == pytest.approx(counts.sum(), rel=0.01)
    lit = photons > 0.7 * peak
    assert found.image[lit].sum() == pytest.approx(counts[lit].sum(), rel=0.1)


def test_a_photomultiplier_in_the_dark_beats_any_blur():
    rng = np.random.default_rng(0)
    truth = 500 * nuclei(1) + 50
    noisy = rng.normal(100 * rng.gamma(rng.poisson(5 * nuclei(1)) + 1e-9) + 50, 3)
    blurs = [gain(noisy, ndimage.gaussian_filter(noisy, width), truth) for width in (1, 1.5, 2, 3)]
    assert gain(noisy, denoise(noisy), truth) > max(blurs)


def test_each_plane_of_a_stack_has_its_own_level(denoiser):
    photons = [peak * nuclei(0) + 5 for peak in (3000, 12)]
    bright, dim = (exposed(each)[..., None] for each in photons)
    in_stack, _ = denoiser.apply(denoiser.plan([bright, dim], Treatment()), dim)
    alone = gain(dim[..., 0], denoise(dim[..., 0]), photons[1] + 100)
    assert gain(dim[..., 0], in_stack[..., 0], photons[1] + 100) > alone - 0.5 > 8


def test_photon_noise_is_found_under_strong_smooth_detail():
    texture = 1 + 0.25 * clouds(np.random.default_rng(0), SIDE, 1.2)
    photons = ndimage.gaussian_filter(2000 * nuclei(3) * texture.clip(0), 1.2) + 5
    noisy = exposed(photons)
    assert gain(noisy, denoise(noisy, "poisson"), photons + 100) > 3


def test_counts_in_floats_are_not_taken_for_a_picture_from_0_to_1():
    counts = np.random.default_rng(0).poisson(landscape(1, 96) / 170).astype("f4")
    found = restore(counts, "poisson")
    assert found.image.mean() == pytest.approx(counts.mean(), rel=0.001)
    assert found.review == []


def test_unrelated_channels_saved_as_rgb_are_denoised_apart():
    photons = np.dstack([peak * nuclei(seed) + 5 for seed, peak in enumerate((5000, 50, 400))])
    noisy = exposed(photons)
    assert gain(noisy, denoise(noisy), photons + 100, np.s_[..., 1]) > 8


@pytest.mark.parametrize("channels", [1, 3])
def test_the_level_may_change_across_the_frame(channels):
    clean = landscape(channels, 192)
    unit = np.random.default_rng(0).normal(size=clean.shape)
    noisy = as_bytes(clean + (unit.T * np.linspace(4, 32, 192)).T)
    result = denoise(noisy)
    assert gain(noisy, result, clean, np.s_[128:]) > 12
    assert gain(noisy, result, clean, np.s_[:32]) > 5


def test_a_raw_frame_keeps_its_colours():
    colours = landscape(3, SIDE) * (1.5, 3.5, 2)
    photons = np.take_along_axis(colours, (ROWS % 2 + COLUMNS % 2)[..., None], 2)[..., 0]
    noisy = exposed(photons)
    result = denoise(noisy)
    assert gain(noisy, result, photons + 100) > 3
    assert result[::2, ::2].mean() == pytest.approx(noisy[::2, ::2].mean(), rel=0.002)


def test_hot_pixels_go_from_dim_data_and_sharp_stars_stay():
    photons = 60 * nuclei(2) + 10 + 3000 * star(80, 80, 0.5)
    noisy = exposed(photons)
    noisy[10::40, 25::40] = np.arange(2000, 50_000, 3000).reshape(4, 4)
    for noise in ("auto", "salt-pepper,poisson"):
        result = denoise(noisy, noise)
        assert result[10::40, 25::40].max() < 200
    assert denoise(noisy)[80, 80] > 2900


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_stars_of_one_pixel_stay_and_are_flagged(dtype):
    rng = np.random.default_rng(0)
    sky = rng.normal(20, 4, (SIDE, SIDE))
    stars = tuple(rng.integers(4, SIDE - 4, (2, 30)))
    sky[stars] = rng.uniform(90, 255, 30)
    found = restore(as_bytes(sky).astype(dtype))
    assert (found.image[stars] == as_bytes(sky)[stars]).all()
    assert found.review == [DOTS_LEFT]


@pytest.mark.parametrize("sigma", [0, 8])
def test_a_wire_across_a_photograph_stays(sigma):
    wired = landscape(3, 256).copy()
    wired[100] = 15
    noisy = as_bytes(np.random.default_rng(0).normal(wired, sigma))
    assert denoise(noisy)[100].mean() < 25


def test_the_lines_of_a_spectrum_stay():
    rng = np.random.default_rng(0)
    lines = ndimage.gaussian_filter1d(rng.exponential(400, SIDE) * (rng.random(SIDE) < 0.15), 1.1)
    noisy = exposed(np.tile(lines + 30, (SIDE, 1)))
    found = restore(noisy)
    assert found.image.mean(0) == pytest.approx(noisy.mean(0), rel=0.03)
    assert found.review in ([], [LINES_LEFT])


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4"])
def test_a_map_of_classes_keeps_its_lone_labels(dtype):
    rng = np.random.default_rng(0)
    classes = np.digitize(rng.normal(clouds(rng, SIDE), 0.15), [-1, 0, 0.5, 1]).astype(dtype)
    assert (denoise(classes) == classes).all()


@pytest.mark.parametrize("width", [2, 4])
def test_a_named_route_removes_wide_stripes(width):
    clean = landscape(1, 256)
    noisy = as_bytes(clean + np.random.default_rng(0).normal(0, 6, 256 // width).repeat(width))
    assert gain(noisy, denoise(noisy, "stripe"), clean) > 4


def test_stripes_are_sought_only_in_the_direction_given():
    noisy = as_bytes(landscape(1, 256) + np.random.default_rng(0).normal(0, 2, 256))
    assert (denoise(noisy, "stripe", direction="columns") != noisy).mean() > 0.5
    assert (denoise(noisy, "stripe", direction="rows") == noisy).all()


def test_a_known_level_or_detector_replaces_the_estimate():
    photons = 90 * nuclei(0) + 6
    noisy = exposed(photons) * np.float32(3)
    truth = 3 * (photons + 100)
    known = restore(noisy, gain=3, read_noise=6, offset=300)
    assert known.noise == "poisson"
    assert gain(noisy, known.image, truth) > 10
    assert gain(noisy, denoise(noisy, gain=0.1, read_noise=1, offset=300), truth) < 2
    assert restore(noisy, level=7).level == pytest.approx(7)
    assert restore(noisy, "poisson", level=7).level == pytest.approx(7, rel=0.1)


class Faulty:
    """An engine that spoils the picture when asked for some types, and else is the real one."""

    def __init__(self, real, spoil, noises):
        self._real = real
        self._spoil = spoil
        self._noises = noises

    def restore(self, image, step, treatment):
        restored = self._real.restore(image, step, treatment)
        if step.noise not in self._noises:
            return restored
        return Restored(image=self._spoil(image, restored.image), model="faulty")


@pytest.mark.parametrize(
    ("spoil_result", "reason"),
    [
        (lambda noisy, result: result + 0.1 * torch.linspace(-2, 2, SIDE), CHANGES_BRIGHTNESS),
        (lambda noisy, result: 2 * noisy - result, ADDS_DETAIL),
    ],
)
def test_a_result_that_fails_the_check_is_not_delivered(
    denoiser, monkeypatch, spoil_result, reason
):
    noisy = spoil(landscape(1, SIDE))[..., None]
    faulty = Faulty(denoiser.library, spoil_result, ["awg"])
    monkeypatch.setitem(denoiser.engines, "pyramid", faulty)
    assert denoiser.plan([noisy], Treatment()).noises == ("poisson",)
    faulty = Faulty(denoiser.library, spoil_result, ["awg", "poisson", "camera"])
    monkeypatch.setitem(denoiser.engines, "pyramid", faulty)
    plan = denoiser.plan([noisy], Treatment())
    assert (plan.noise, reason in plan.review[0]) == ("none", True)
    _, facts = denoiser.apply(denoiser.plan([noisy], Treatment("awg")), noisy)
    assert facts.check.doubt == reason  # a named route is an order, so it is only flagged
