import io

import numpy as np
import pytest
from helpers import as_bytes, encoded, picture, spoil
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import landscape

from denoised.config.treatment import Treatment
from denoised.models import denoise, restore
from denoised.models.arrays.quality import psnr
from denoised.models.synthetic import page

# The least gain in dB, in grey and in colour: about a decibel under what the weights give.
FLOORS = {
    "awg": (14.5, 15.7),
    "jpeg": (3, 2.4),
    "stripe": (16.3, 14.2),
    "salt-pepper": (36.5, 36.5),
    "poisson": (14.8, 16.4),
    "camera": (6.7, 7.2),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("noise", FLOORS)
def test_each_route_reaches_its_floor_blind(noise, channels):
    clean = landscape(channels)
    noisy = spoil(clean, noise)
    assert psnr(denoise(noisy, noise), clean) - psnr(noisy, clean) > FLOORS[noise][channels > 1]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("noise", FLOORS)
def test_auto_finds_the_noise(denoiser, noise, channels):
    noisy = np.atleast_3d(spoil(picture(channels, 256), noise))
    assert denoiser.plan([noisy], Treatment()).noise == noise


@pytest.mark.parametrize("channels", [1, 3])
def test_auto_leaves_the_faintest_grain_of_8_bit_files(denoiser, channels):
    clean, rng = np.atleast_3d(picture(channels, 256)), np.random.default_rng(0)
    grainy = (as_bytes(rng.normal(clean, sigma)) for sigma in (2, 4))
    assert [denoiser.plan([image], Treatment()).noise for image in grainy] == ["none", "awg"]


def test_a_high_iso_decides_only_where_the_pixels_leave_doubt(denoiser):
    clean = picture(3, 128)
    grain = spoil(clean, "camera") - clean.astype(float)
    series = [as_bytes(clean + share * grain) for share in np.linspace(0, 0.6, 60)]
    low, high = (
        [denoiser.plan([image], Treatment(), file={"iso": iso}).noise for image in series]
        for iso in (100, 3200)
    )
    assert (high[0], low[-1]) == ("none", "camera")
    assert high.count("camera") > low.count("camera")


@pytest.mark.parametrize("noise", [*FLOORS, "auto"])
def test_clean_pictures_and_text_are_barely_touched(noise):
    least = {"auto": np.finfo(float).max, "camera": 40}.get(noise, 42)
    texts = [page(np.random.default_rng(seed), 128) for seed in range(8)]
    for clean in (picture(1, 256), picture(3, 256), *texts):
        assert psnr(denoise(clean, noise), clean) > least


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("sigma", "darkening"), [(8, 1), (25, 1), (70, 1), (25, 0.2)])
def test_the_level_is_found_despite_clipping(channels, sigma, darkening):
    noisy = as_bytes(np.random.default_rng(1).normal(picture(channels, 256) * darkening, sigma))
    assert restore(noisy, "awg").level == pytest.approx(sigma, rel=0.05)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("u2", 257, 0),
        ("u2", 16, 0),
        ("u2", 4, 30000),
        ("i2", 8, -1000),
        ("i4", 1e5, 0),
        ("f4", 1 / 255, 0),
        ("f4", 1, 0),
        ("f8", 1e-9, 5),
    ],
)
@pytest.mark.parametrize("noise", ["awg", "salt-pepper"])
def test_any_type_and_range_denoises_as_well_as_8_bits(noise, dtype, scale, offset):
    clean = picture(1, 256)
    noisy = spoil(clean, noise)
    result = denoise((noisy * float(scale) + offset).astype(dtype), noise)
    assert result.dtype == dtype
    assert psnr((result - float(offset)) / scale, clean) > psnr(denoise(noisy, noise), clean) - 0.1


def test_photon_counts_keep_their_mean():
    rng = np.random.default_rng(0)
    noisy = rng.normal(rng.poisson(picture(3) / 50), 0.5)
    assert denoise(noisy, "poisson").mean((0, 1)) == pytest.approx(noisy.mean((0, 1)), rel=1e-3)


def test_grey_stored_as_rgb_is_denoised_as_grey():
    noisy = spoil(picture())
    assert (denoise(np.dstack([noisy] * 3), "awg") == denoise(noisy, "awg")[..., None]).all()


def test_nan_stays_and_does_not_spread():
    clean = picture() / 255
    noisy = np.random.default_rng(0).normal(clean, 0.1)
    noisy[40:60, 40:60] = noisy[5, 7] = np.nan
    result, known = denoise(noisy, "awg"), np.isfinite(noisy)
    assert (np.isfinite(result) == known).all()
    assert psnr(result[known], clean[known], 1) > 27


def test_specks_go_from_the_margin_of_a_page():
    clean = np.pad(page(np.random.default_rng(7), 128)[..., 1], 40, constant_values=255)
    specked = clean.copy()
    specked[10, 10::20] = 0
    assert psnr(denoise(specked, "salt-pepper"), clean) > 50


def test_salt_and_pepper_leaves_other_pixels_exact():
    noisy = spoil(picture(3), "salt-pepper")
    others = (noisy > 0) & (noisy < 255)
    assert (denoise(noisy, "salt-pepper")[others] == noisy[others]).all()


@pytest.mark.parametrize("hot", [3500, 65535])
def test_hot_and_dead_pixels_go_from_a_faint_16_bit_frame(hot):
    clean = picture().astype(np.uint16) * 4 + 1000
    noisy = clean.copy()
    noisy[10::30, 10::30], noisy[20::30, 20::30] = hot, 0
    assert np.abs(denoise(noisy, "salt-pepper").astype(int) - clean).max() < 250


@pytest.mark.parametrize("turned", [False, True])
def test_whole_lines_lose_their_offset_and_gain(turned):
    clean, rng = picture(1, 256), np.random.default_rng(0)
    noisy = as_bytes(clean * rng.normal(1, 0.05, 256) + rng.normal(0, 15, 256))
    clean, noisy = (clean.T, noisy.T) if turned else (clean, noisy)
    assert psnr(denoise(noisy, "stripe"), clean) > 36


@pytest.mark.parametrize("stuck", [0, 90, 255])
def test_a_dead_line_is_replaced(stuck):
    clean = picture(1, 256)
    noisy = as_bytes(np.random.default_rng(0).normal(clean, 0.5))
    noisy[:, 100] = stuck
    assert psnr(denoise(noisy, "stripe")[:, 100], clean[:, 100]) > 28


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_auto_tells_a_few_dead_lines_from_rules(denoiser, channels, turned):
    scan = as_bytes(np.random.default_rng(0).normal(np.atleast_3d(picture(channels, 256)), 1))
    table = page(np.random.default_rng(3), 256)[..., :channels].copy()
    for image, expected in ((scan, "stripe"), (table, "none")):
        image[:, 100], image[:, 190] = 0, 230
        plane = image.swapaxes(0, 1) if turned else image
        assert denoiser.plan([plane], Treatment()).noise == expected


@pytest.mark.parametrize("seed", range(4))
def test_the_line_between_two_pictures_is_not_dead(seed):
    line = np.full((256, 1, 3), 255 * (seed % 2), np.uint8)
    collage = np.hstack([picture(3, 256, seed), line, picture(3, 256, seed + 1)])
    assert (denoise(collage) == collage).all()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("cut", [(3, 0), (0, 7), (5, 2)])
def test_a_cropped_jpeg_is_restored_as_well_as_a_whole_one(channels, cut):
    clean, part = picture(channels, 256), np.s_[cut[0] :, cut[1] :]
    noisy = spoil(clean, "jpeg")
    whole = psnr(denoise(noisy, "jpeg")[part], clean[part])
    assert psnr(denoise(noisy[part], "jpeg"), clean[part]) > whole - 0.1


def test_short_stripes_go_in_either_direction():
    noisy = spoil(picture(), "stripe")
    assert psnr(denoise(noisy.T, "stripe").T, denoise(noisy, "stripe")) > 45


def test_real_vertical_structure_is_not_a_stripe():
    fence = picture(1, 256) // 2 + np.where(np.arange(256) // 20 % 2, 90, 10).astype(np.uint8)
    assert psnr(denoise(fence, "stripe"), fence) > 42


def test_strength_and_sigma_say_how_much_goes():
    noisy = spoil(picture()).astype(np.float32)
    full, half = denoise(noisy, "awg"), denoise(noisy, "awg", strength=0.5)
    assert np.allclose(half, (full + noisy) / 2, atol=1e-3)
    assert (denoise(noisy, sigma=0) == noisy).all()
    assert psnr(denoise(noisy, sigma=25), full) > 40


@given(
    st.sampled_from([*FLOORS, "auto"]),
    st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 5)),
    st.sampled_from(["?", "u1", "i1", "u2", ">u2", "i2", "u4", "i8", "f2", "f4", "f8"]),
    st.sampled_from([0, 1, 100]),
)
def test_any_array_keeps_its_shape_and_type_and_is_not_changed(noise, shape, dtype, spread):
    image = np.random.default_rng(0).uniform(5, 5 + spread, shape).astype(dtype)[::-1]
    before = image.copy()
    result = denoise(image, noise, rgb=shape[2] in (3, 4))
    assert (result.shape, result.dtype) == (shape, image.dtype)
    assert np.isfinite(result).all()
    assert (image == before).all()
    assert shape[2] != 4 or (result[..., 3] == image[..., 3]).all()


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros(5), {}, "height, width"),
        (np.zeros((0, 5)), {}, "height, width"),
        (np.zeros((3, 32, 32)), {}, "channels first"),
        (np.zeros((9, 9), complex), {}, "integers or floats"),
        (np.zeros((9, 9)), {"noise": "grain"}, "use awg, jpeg"),
        (np.zeros((9, 9)), {"noise": "jpeg", "sigma": 5}, "finds its own level"),
        (np.zeros((9, 9)), {"noise": "jpeg", "engine": "bm-mlp"}, "for jpeg, use pyramid, mlp"),
        (np.zeros((9, 9)), {"noise": "inpaint"}, "needs a mask"),
        (np.zeros((9, 9)), {"noise": "awg", "mask": np.eye(9)}, "a mask is for inpaint"),
        (np.zeros((9, 9)), {"mask": np.eye(8)}, r"must be \(9, 9\)"),
        (np.zeros((9, 9)), {"mask": np.ones((9, 9))}, "everything is missing"),
        (np.zeros((9, 9)), {"device": "cuda:99"}, "not available"),
    ],
)
def test_a_wrong_argument_is_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        denoise(image, **options)


def test_salt_and_pepper_goes_after_jpeg_has_smeared_it():
    clean = picture(1, 256)
    noisy = np.asarray(
        Image.open(io.BytesIO(encoded(spoil(clean, "salt-pepper"), "JPEG", quality=90)))
    )
    assert psnr(denoise(noisy, "salt-pepper"), clean) > 30
