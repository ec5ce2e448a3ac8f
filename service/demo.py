"""`dctl demo`: generated pictures with each kind of noise, dropped beside their references."""

from pathlib import Path

import numpy as np
from PIL import Image

from ..config.home import Home
from ..models.synthetic import Pixels, cells, leaves
from ..storage import disk
from ..storage.naming import alternatives

_NOISES = ("awg", "jpeg", "stripe", "salt-pepper", "poisson", "auto")
_MODES = {"demo-colour": "RGB", "demo-grey": "L"}
_SIZE = 384  # large enough to look at, and a fraction of a second to denoise
# Each is strong enough to be seen at a glance. Levels are on a 0-255 scale.
_SIGMAS = {"awg": 25, "auto": 15, "stripe": 15}
_IMPULSE_SHARE = 0.2
_LEVELS_PER_PHOTON = 8
_JPEG_QUALITY = 10


def drop_samples(home: Home) -> list[Path]:
    home.create()
    rng = np.random.default_rng(0)
    return [_drop_sample(home, rng, noise, name) for noise in _NOISES for name in _MODES]


def _drop_sample(home: Home, rng: np.random.Generator, noise: str, name: str) -> Path:
    draw = cells if noise == "poisson" else leaves
    clean = Image.fromarray(draw(rng, _SIZE)).convert(_MODES[name])
    samples = _add_noise(np.asarray(clean), noise, rng)
    noisy = Image.fromarray(samples.round().clip(0, 255).astype(np.uint8))
    suffix = ".jpg" if noise == "jpeg" else ".png"
    stem = next(each for each in alternatives(Path(noise, name)) if _is_free(home, each, suffix))
    image = home.roots["inbox"] / stem.with_suffix(suffix)
    _save(clean, home.roots["references"] / stem.with_suffix(".png"))
    _save(noisy, image)
    return image


def _add_noise(clean: Pixels, noise: str, rng: np.random.Generator) -> np.ndarray:
    match noise:
        case "jpeg":
            return clean  # saving it does the damage
        case "stripe":
            return clean + rng.normal(0, _SIGMAS[noise], clean.shape[1:])
        case "salt-pepper":
            is_hit = rng.random(clean.shape) < _IMPULSE_SHARE
            return np.where(is_hit, rng.choice((0, 255), clean.shape), clean)
        case "poisson":
            return _LEVELS_PER_PHOTON * rng.poisson(clean / _LEVELS_PER_PHOTON)
        case _:
            return rng.normal(clean, _SIGMAS[noise])


def _is_free(home: Home, stem: Path, suffix: str) -> bool:
    image = home.roots["inbox"] / stem.with_suffix(suffix)
    reference = home.roots["references"] / stem.with_suffix(".png")
    return not image.exists() and not reference.exists()


def _save(image: Image.Image, path: Path) -> None:
    with disk.writing(path) as partial:
        image.save(partial, Image.registered_extensions()[path.suffix], quality=_JPEG_QUALITY)
