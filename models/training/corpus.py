"""Training images on the device, and random augmented crops of them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..arrays.transforms import luma
from ..noise.base import NoiseType
from ..simulation.dice import Dice
from ..simulation.noises import SIMULATORS, Example
from ..synthetic import GENERATORS
from .folders import CROP, Pixels


def to_tensor(pixels: Pixels | Tensor, channels: int) -> Tensor:
    """(batch, height, width, 3) on a 0-255 scale, as (batch, channels, height, width) floats."""
    pixels = pixels if isinstance(pixels, Tensor) else torch.tensor(pixels)
    images = pixels.permute(0, 3, 1, 2).float() / 255
    return luma(images) if channels == 1 else images


def reduce(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """A smaller copy, with less of the grain and compression that "clean" photographs carry."""
    height, width = pixels.shape[:2]
    factor = max(rng.uniform(0.55, 0.95), min(1, CROP / min(height, width)))
    size = round(height * factor), round(width * factor)
    image = torch.tensor(pixels).permute(2, 0, 1)[None]
    image = image if pixels.dtype == np.uint8 else image.float()
    smaller = F.interpolate(image, size, mode="bicubic", antialias=True).clamp(0, 255)
    return smaller[0].permute(1, 2, 0).numpy().astype(pixels.dtype)


class Corpus:
    """All pixels lie in one tensor, so a batch of flipped and turned crops is one lookup."""

    def __init__(self, images: Sequence[Pixels], device: torch.device) -> None:
        rows = np.concatenate([image.reshape(-1, image.shape[2]) for image in images])
        self._pixels = torch.from_numpy(rows).to(device)
        sizes = torch.tensor([image.shape[:2] for image in images], device=device)
        self._heights, self._widths = sizes.T
        self._starts = sizes.prod(1).cumsum(0) - sizes.prod(1)
        self.side = min(CROP, int(sizes.min()) // 8 * 8)

    def examples(self, noise: NoiseType, channels: int, dice: Dice) -> Example:
        raise NotImplementedError

    def _crops(self, dice: Dice) -> tuple[Tensor, Tensor]:
        """(batch, side, side, planes), and the image that each is from."""
        image = _below(len(self._starts), dice)
        steps = torch.arange(self.side, device=image.device)
        down, across = (dice.either(0.5, steps, steps.flip(0)) for _ in range(2))
        row = _below(self._heights[image] - self.side + 1, dice) + down.mT
        column = _below(self._widths[image] - self.side + 1, dice) + across
        index = self._starts[image] + row * self._widths[image] + column
        index = dice.either(0.5, index, index.mT)[:, 0]
        return self._pixels.index_select(0, index.flatten()).unflatten(0, index.shape), image


class CleanCorpus(Corpus):
    """Photographs at their own size and reduced, with about a tenth of generated content."""

    def __init__(self, photographs: Sequence[Pixels], seed: int, device: torch.device) -> None:
        rng = np.random.default_rng(seed)
        reduced = [reduce(photograph, rng) for photograph in photographs]
        generated = [make(rng, 2 * CROP) for make in GENERATORS * (len(photographs) // 20)]
        super().__init__([*photographs, *reduced, *generated], device)

    def examples(self, noise: NoiseType, channels: int, dice: Dice) -> Example:
        crops, _ = self._crops(dice)
        mixed = crops[..., dice.uniform(shape=(3,)).argsort()]
        clean = to_tensor(dice.either(0.15, mixed, crops), channels)
        if channels == 3:  # photographs hardly ever have the pure colours of drawings and stains
            tinted = torch.lerp(luma(clean), clean, dice.log_uniform(1.3, 6))
            tinted = tinted * dice.either(0.5, dice.uniform(-0.3, 1.8, (len(clean), 3, 1, 1)), 1)
            clean = dice.either(0.12, tinted.clamp(0, 1), clean)
        exposure = dice.either(0.6, dice.log_uniform(0.2, 1), dice.uniform(1, 1.6))
        graded = clean ** dice.log_uniform(0.7, 1.5) * exposure - dice.uniform(0, 0.03)
        return SIMULATORS[noise.name](dice.either(0.15, graded.clamp(0, 1), clean), dice)


class PairedCorpus(Corpus):
    """Real noise, which is only flipped and turned."""

    def __init__(self, pairs: Sequence[Example], device: torch.device) -> None:
        both = (torch.cat([pair.noisy, pair.target], dim=1)[0].half() for pair in pairs)
        super().__init__([image.permute(1, 2, 0).numpy() for image in both], device)
        levels = [pair.level for pair in pairs]
        self._levels = levels[0].join(levels).map(lambda field: field.to(device))

    def examples(self, noise: NoiseType, channels: int, dice: Dice) -> Example:
        crops, image = self._crops(dice)
        noisy, target = crops.permute(0, 3, 1, 2).float().chunk(2, dim=1)
        return Example(noisy, target, self._levels.map(lambda field: field[image.flatten()]))


def whole_examples(images: Sequence[Pixels], noise: NoiseType, channels: int) -> list[Example]:
    """Pairs at their estimated level; clean images with seeded noise from the training range."""
    found = []
    for seed, pixels in enumerate(images):
        clean = to_tensor(pixels[None, ..., -3:], channels)
        if pixels.shape[2] == 3:
            found.append(SIMULATORS[noise.name](clean, Dice(seed)))
        else:
            noisy = to_tensor(pixels[None, ..., :3], channels)
            found.append(Example(noisy, clean, noise.estimate(noisy)))
    return found


def _below(limit: Tensor | int, dice: Dice) -> Tensor:
    return (dice.uniform().double() * limit).long()
