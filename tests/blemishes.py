"""Streaks and dust for tests, made in other ways than those that the models learn from."""

import numpy as np
from helpers import as_bytes
from PIL import Image, ImageDraw
from scipy import ndimage


def streaked(clean, tilt=0, thickness=0.8, strength=0.1):
    """Bands along rows, whose brightness wanders slowly along them."""
    height, width = clean.shape[:2]
    white = np.random.default_rng(0).normal(size=(height, width))
    bands = ndimage.gaussian_filter(white, (thickness, max(50, 25 * thickness)), mode="wrap")
    rows, columns = np.indices((height, width))
    places = [rows - columns * np.tan(np.radians(tilt)), columns]
    bands = ndimage.map_coordinates(bands, places, mode="grid-wrap")
    factor = np.exp(strength * bands / bands.std())
    return as_bytes((np.atleast_3d(clean) * factor[..., None]).reshape(clean.shape))


def dusty(clean, shade=250):
    """Angular specks and bent hairs."""
    rng = np.random.default_rng(0)
    height, width = clean.shape[:2]
    layer = Image.new("L", (4 * width, 4 * height))
    draw = ImageDraw.Draw(layer)
    for index in range(height * width // 1500):
        centre = rng.uniform(0, layer.size)
        if index % 4:
            draw.regular_polygon((*centre, rng.uniform(5, 12)), 5, rng.uniform(0, 72), fill=255)
        else:
            steps = rng.normal(0, 8, 2) + rng.normal(0, 2, (12, 2)).cumsum(0)
            draw.line((centre + steps.cumsum(0)).ravel().tolist(), 255, 6)
    return covered(clean, np.asarray(layer.reduce(4)) / 255, shade)


def covered(clean, cover, shade):
    picture = np.atleast_3d(clean).astype(float)
    return as_bytes((picture + cover[..., None] * (shade - picture)).reshape(clean.shape))
