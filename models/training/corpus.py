"""Clean images in memory, and random augmented crops of them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...config.errors import UsageError
from ..noise.dice import Dice
from ..noise.filters import luma
from ..synthetic import GENERATORS, Pixels

CROP = 72
_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff"}


def load_folders(folders: Sequence[Path]) -> list[Pixels]:
    """Every image below `folders`, as 8-bit RGB."""
    paths = [
        path
        for folder in folders
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
    ]
    if not paths:
        raise UsageError(f"no PNG, JPEG or TIFF images in {', '.join(map(str, folders))}")
    return [_load(path) for path in paths]


def _load(path: Path) -> Pixels:
    try:
        with Image.open(path) as image:
            if image.mode.startswith(("I", "F")):
                raise UsageError(f"{path} has more than 8 bits a sample; train on an 8-bit copy")
            if min(image.size) < CROP:
                raise UsageError(f"{path} is too small: each side needs {CROP} pixels")
            return np.asarray(image.convert("RGB"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error}") from error


def to_tensor(pixels: Pixels, channels: int, device: torch.device) -> Tensor:
    """(batch, height, width, 3) bytes as (batch, channels, height, width) floats."""
    images = torch.tensor(pixels, device=device).permute(0, 3, 1, 2) / 255
    return luma(images) if channels == 1 else images


def reduce(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """A smaller copy, with less of the grain and compression that "clean" photographs carry."""
    height, width = pixels.shape[:2]
    factor = max(rng.uniform(0.55, 0.95), CROP / min(height, width))
    size = round(width * factor), round(height * factor)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))


class Corpus:
    """Photographs at their own size and reduced, with about a tenth of generated content."""

    def __init__(self, photographs: Sequence[Pixels], seed: int) -> None:
        self._rng = rng = np.random.default_rng(seed)
        reduced = [reduce(photograph, rng) for photograph in photographs]
        generated = [make(rng, 2 * CROP) for make in GENERATORS * (len(photographs) // 20)]
        self._images = [*photographs, *reduced, *generated]

    def batch(self, count: int, channels: int, dice: Dice, device: torch.device) -> Tensor:
        crops = np.stack([self._random_crop() for _ in range(count)])
        clean = to_tensor(crops, channels, device)
        if channels == 3:  # photographs hardly ever have the pure colours of drawings and stains
            tinted = torch.lerp(luma(clean), clean, dice.log_uniform(1.3, 6))
            tinted = tinted * dice.either(0.5, dice.uniform(-0.3, 1.8, (count, 3, 1, 1)), 1)
            clean = dice.either(0.12, tinted.clamp(0, 1), clean)
        exposure = dice.either(0.6, dice.log_uniform(0.2, 1), dice.uniform(1, 1.6))
        graded = clean ** dice.log_uniform(0.7, 1.5) * exposure - dice.uniform(0, 0.03)
        return dice.either(0.15, graded.clamp(0, 1), clean)

    def _random_crop(self) -> Pixels:
        rng, side = self._rng, CROP
        image = self._images[rng.integers(len(self._images))]
        top, left = (rng.integers(extent - side + 1) for extent in image.shape[:2])
        crop = np.rot90(image[top : top + side, left : left + side], int(rng.integers(4)))
        if rng.random() < 0.15:
            crop = crop[..., rng.permutation(3)]
        return crop[::-1] if rng.random() < 0.5 else crop
