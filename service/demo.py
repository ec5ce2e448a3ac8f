"""`dctl demo`: generated pictures with each kind of noise, dropped beside their references."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from ..config.home import Home
from ..models.synthetic import Pixels, cells, leaves
from ..storage.disk import numbered

_SIZE = 384


def drop_samples(home: Home) -> list[Path]:
    home.create()
    rng = np.random.default_rng(0)
    damage: dict[str, Callable[[Pixels], np.ndarray]] = {
        "awg": lambda clean: rng.normal(clean, 25),
        "jpeg": lambda clean: clean,
        "stripe": lambda clean: clean + rng.normal(0, 15, clean.shape[1:]),
        "salt-pepper": lambda clean: np.where(
            rng.random(clean.shape) < 0.2, rng.choice((0, 255), clean.shape), clean
        ),
        "poisson": lambda clean: 8 * rng.poisson(clean / 8),
        "auto": lambda clean: rng.normal(clean, 15),
    }
    dropped = []
    for noise, spoil in damage.items():
        for name, mode in (("demo-colour", "RGB"), ("demo-grey", "L")):
            clean = Image.fromarray((cells if noise == "poisson" else leaves)(rng, _SIZE)).convert(
                mode
            )
            noisy = Image.fromarray(spoil(np.asarray(clean)).round().clip(0, 255).astype(np.uint8))
            image, reference = _free_names(
                home, Path(noise, name), ".jpg" if noise == "jpeg" else ".png"
            )
            clean.save(reference)
            noisy.save(image, quality=10)
            dropped.append(image)
    return dropped


def _free_names(home: Home, stem: Path, suffix: str) -> tuple[Path, Path]:
    inbox, references = home.roots["inbox"], home.roots["references"]
    pairs = ((inbox / f"{name}{suffix}", references / f"{name}.png") for name in numbered(stem))
    return next(pair for pair in pairs if not any(map(Path.exists, pair)))
