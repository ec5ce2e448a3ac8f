"""Clean test pictures of a kind that no model is trained on."""

from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree


def clouds(rng, size, roughness=1.6):
    """A random field of unit deviation whose amplitude falls as a power of the frequency."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(size)] * 2))
    frequency[0, 0] = np.inf
    field = np.fft.ifft2(np.fft.fft2(rng.normal(size=(size, size))) / frequency**roughness).real
    return field / field.std()


@cache
def _landscape(size, seed):
    rng = np.random.default_rng(seed)
    bent = np.mgrid[:size, :size] + 6 * np.stack([clouds(rng, size, 2.2) for _ in range(2)])
    count = 4 + size**2 // 1500
    _, field = KDTree(rng.uniform(0, size, (count, 2))).query(np.moveaxis(bent, 0, -1))
    colours = rng.uniform(50, 205, (count, 1)) + rng.normal(0, 14, (count, 3))
    relief = rng.uniform(2, 18, count)[field] * clouds(rng, size)
    sharp = colours[field] + relief[..., None]
    return ndimage.gaussian_filter(sharp, (0.6, 0.6, 0)).clip(4, 251)


def landscape(channels=1, size=256, seed=0):
    """Fields with winding edges and relief, as from the air: 8-bit grey or RGB."""
    picture = _landscape(size, seed)
    if channels == 1:
        picture = picture.mean(2)
    return picture.round().astype(np.uint8)
