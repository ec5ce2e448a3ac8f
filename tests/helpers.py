"""Pictures, noise and waiting, for every package's tests."""

import io
import os
import shutil
import time
from functools import cache

import numpy as np
import pytest
from PIL import Image

from denoised.models.synthetic import leaves


@cache
def _leaves(seed, size):
    return leaves(np.random.default_rng(seed), size)


def picture(channels=1, size=128, seed=0):
    """A clean 8-bit picture: (size, size) or (size, size, 3)."""
    image = Image.fromarray(_leaves(seed, size))
    return np.array(image.convert("L") if channels == 1 else image)


def as_bytes(values):
    return values.round().clip(0, 255).astype(np.uint8)


def encoded(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def spoil(clean, noise="awg", seed=0):
    """`clean` as an 8-bit file would hold it, with a typical amount of this noise."""
    rng = np.random.default_rng(seed)
    if noise == "jpeg":
        return np.array(Image.open(io.BytesIO(encoded(clean, "JPEG", quality=10))))
    if noise == "salt-pepper":
        hit = rng.random(clean.shape) < 0.2
        return as_bytes(np.where(hit, rng.choice((0, 255), clean.shape), clean))
    if noise == "poisson":
        return as_bytes(rng.poisson(clean / 8) * 8.0)
    if noise == "camera":
        white = rng.normal(0, 4, clean.shape)
        down = white + np.roll(white, 1, 0)
        return as_bytes(clean + down + np.roll(down, 1, 1))
    if noise == "stripe":
        runs = rng.normal(0, 30, (len(clean), -(-clean.shape[1] // 8), *clean.shape[2:]))
        return as_bytes(clean + runs.repeat(8, axis=1)[:, : clean.shape[1]])
    return as_bytes(rng.normal(clean, 25))


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def files_in(folder):
    """Relative names of the files below `folder`, without its marker."""
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != ".denoised-root")
    return sorted(str(path.relative_to(folder)) for path in found)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


def program(name, path=None):
    """The path of a program that a test needs. Without it, the test skips; in CI it fails."""
    found = shutil.which(name) or shutil.which(name, path=path)
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return found
