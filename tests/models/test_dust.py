import numpy as np
import pytest
from blemishes import covered, dusty
from helpers import as_bytes
from PIL import Image, ImageDraw, ImageFont
from scenes import clouds, landscape
from scipy import ndimage

from denoised.models import denoise
from denoised.models.arrays.quality import psnr
from denoised.models.noise.dust_marks import find_marks


def scan(channels=1, size=256):
    """With grain."""
    clean = landscape(channels, size)
    grain = np.random.default_rng(0).normal(0, 3, (size, size, 1))
    return as_bytes((np.atleast_3d(clean) + grain).reshape(clean.shape))


def drawn(paint, size=256):
    """How much of each pixel `paint` covers, which draws at four times the size."""
    layer = Image.new("L", (4 * size, 4 * size))
    paint(ImageDraw.Draw(layer))
    return ndimage.gaussian_filter(np.asarray(layer.reduce(4)) / 255, 0.5)


def gain(damaged, clean):
    return psnr(denoise(damaged, "dust"), clean) - psnr(damaged, clean)


@pytest.mark.parametrize("channels", [1, 3])
def test_marks_go_and_the_rest_stays_exact(channels):
    clean = scan(channels)
    damaged = dusty(clean)
    result = denoise(damaged, "dust")
    assert psnr(result, clean) > psnr(damaged, clean) + 5
    is_marked = np.atleast_3d(damaged != clean).any(2)
    is_far = ~ndimage.binary_dilation(is_marked, iterations=5)
    assert is_far.mean() > 0.8
    assert np.mean(result[is_far] == damaged[is_far]) > 0.995  # allows one false mark


def test_dark_marks_go():
    clean = scan()
    assert gain(dusty(clean, shade=10), clean) > 4


@pytest.mark.parametrize("channels", [1, 3])
def test_a_clean_scan_keeps_its_grain(channels):
    clean = scan(channels)
    assert np.array_equal(denoise(clean, "dust"), clean)


def test_a_dim_scan_is_cleaned():
    clean = scan()
    assert gain(dusty(clean) // 5, clean // 5) > 4


def test_a_wide_crack_in_a_large_scan_is_mended():
    clean = np.kron(scan(), np.ones((4, 4), np.uint8))
    clean = as_bytes(ndimage.gaussian_filter(clean.astype(float), 2))
    rows, columns = np.indices(clean.shape)
    ragged = clouds(np.random.default_rng(0), 1024, roughness=1)
    middle = 400 + 0.3 * columns + 6 * np.sin(columns / 40)
    crack = (5 + 1.5 * ragged - np.abs(rows - middle)).clip(0, 1) * (0.7 + 0.1 * ragged.T)
    assert gain(covered(clean, crack, 245), clean) > 3


def test_stars_stay():
    rng = np.random.default_rng(0)
    stars = (rng.random((256, 256)) < 0.002) * rng.uniform(300, 2500, (256, 256))
    sky = as_bytes(rng.normal(25, 2, stars.shape) + ndimage.gaussian_filter(stars, 1.1))
    assert np.array_equal(denoise(sky, "dust"), sky)


@pytest.mark.parametrize("iris", [4, 7, 12])
def test_the_highlight_of_an_eye_stays(iris):
    def disc(radius, offset=0.0):
        return drawn(lambda draw: draw.circle((512 + 4 * offset,) * 2, 4 * radius, fill=255))

    def almond(height):
        corners = 512 + 4 * iris * np.array([-2.2, -height, 2.2, height])
        return drawn(lambda draw: draw.ellipse(corners.tolist(), fill=255))

    eye = covered(scan() // 4 + 130, almond(1.25), 70)
    eye = covered(eye, almond(0.95), 185)
    eye = covered(eye, disc(iris), 35)
    highlight = disc(0.25 * iris, offset=-0.3 * iris)
    eye = covered(eye, highlight, 255)
    assert np.array_equal(denoise(eye, "dust")[highlight > 0.1], eye[highlight > 0.1])


@pytest.mark.parametrize("ink", [15, 245])
def test_a_caption_stays(ink):
    def write(draw):
        words = "Miss I. Finnigan, aged six.\nLittle Hill; April 17, 1911."
        draw.text((40, 400), words, 255, ImageFont.load_default(70))

    letters = drawn(write)
    captioned = covered(scan(), letters, ink)
    kept = denoise(captioned, "dust") == captioned
    assert kept[letters > 0.3].mean() > 0.99


def test_a_necklace_stays():
    def thread(draw):
        for angle in np.linspace(0.3, 2.8, 30):
            draw.circle((512 + 300 * np.cos(angle), 400 + 300 * np.sin(angle)), 10, fill=255)

    pearls = drawn(thread)
    picture = covered(scan(), pearls, 240)
    kept = denoise(picture, "dust") == picture
    assert kept[pearls > 0.3].mean() > 0.95


def test_a_change_is_believed_on_plain_ground_and_not_in_texture():
    repaired = np.full((64, 128), 0.6, np.float32)
    repaired[:, 64:] += np.random.default_rng(0).normal(0, 0.1, (64, 64))
    correction = np.zeros_like(repaired)
    correction[30:33, [30, 31, 32, 94, 95, 96]] = -0.2
    marks = find_marks(repaired, correction)
    assert marks[30:33, 30:33].all()
    assert not marks[:, 40:].any()


@pytest.mark.parametrize("shape", [(1, 1), (9, 300), (40, 33)])
@pytest.mark.parametrize("shade", [0, 90])
def test_small_blank_images_come_back(shape, shade):
    blank = np.full(shape, shade, np.uint8)
    assert np.array_equal(denoise(blank, "dust"), blank)
