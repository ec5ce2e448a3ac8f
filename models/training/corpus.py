"""Training images on the device, and random augmented crops of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..arrays.transforms import luma
from ..noise.base import NoiseType
from ..simulation.catalogue import TRAINING_SIMULATORS
from ..simulation.dice import Dice
from ..simulation.noises import Example
from ..synthetic import GENERATORS
from .folders import CROP, Pixels

_DEEP_WHITE = 65535
_PHOTOGRAPHS_PER_GENERATED_SET = 20  # which makes about a tenth of all crops generated
_CROP_MULTIPLE = 8  # what the sides of a pyramid's input must be divisible by


def to_tensor(pixels: Pixels | Tensor, channels: int) -> Tensor:
    """8- or 16-bit (batch, height, width, 3), as (batch, channels, height, width) from 0 to 1."""
    if not isinstance(pixels, Tensor):
        pixels = torch.tensor(pixels)
    images = pixels.permute(0, 3, 1, 2).float() / torch.iinfo(pixels.dtype).max
    if channels == 1:
        return luma(images)
    return images


def reduce(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """A smaller copy, with less of the grain and compression that "clean" photographs carry."""
    height, width = pixels.shape[:2]
    least = min(1, CROP / min(height, width))
    factor = max(rng.uniform(0.55, 0.95), least)
    size = (round(height * factor), round(width * factor))
    image = torch.tensor(pixels).permute(2, 0, 1)[None]
    if pixels.dtype == np.uint8:
        smaller = F.interpolate(image, size, mode="bicubic", antialias=True)
    else:
        smaller = F.interpolate(image.float(), size, mode="bicubic", antialias=True)
        smaller = smaller.round().clamp(0, _DEEP_WHITE)
    return smaller[0].permute(1, 2, 0).numpy().astype(pixels.dtype)


class Corpus(ABC):
    """All pixels lie in one tensor, so a batch of flipped and turned crops is one lookup."""

    def __init__(self, images: Sequence[Pixels], device: torch.device) -> None:
        if any(image.dtype == np.uint16 for image in images):
            images = [_deepened(image) for image in images]
        rows = torch.from_numpy(np.concatenate([_rows(image) for image in images]))
        self._dtype = rows.dtype
        self._bytes = rows.view(torch.uint8).to(device)  # torch can look up no 16-bit unsigned
        self._heights = torch.tensor([image.shape[0] for image in images], device=device)
        self._widths = torch.tensor([image.shape[1] for image in images], device=device)
        areas = self._heights * self._widths
        self._starts = areas.cumsum(0) - areas
        shortest = min(min(image.shape[:2]) for image in images)
        self.side = min(CROP, shortest - shortest % _CROP_MULTIPLE)

    @abstractmethod
    def examples(self, noise: NoiseType[Any], channels: int, dice: Dice) -> Example:
        """One crop for each of the dice's batch."""

    def _crops(self, dice: Dice) -> tuple[Tensor, Tensor]:
        """(batch, side, side, planes), and the image that each is from."""
        image = _random_below(len(self._starts), dice)
        steps = torch.arange(self.side, device=image.device)
        down = dice.either(0.5, steps, steps.flip(0)).mT
        across = dice.either(0.5, steps, steps.flip(0))
        row = _random_below(self._heights[image] - self.side + 1, dice) + down
        column = _random_below(self._widths[image] - self.side + 1, dice) + across
        index = self._starts[image] + row * self._widths[image] + column
        index = dice.either(0.5, index, index.mT).squeeze(1)
        pixels = self._bytes.index_select(0, index.flatten()).view(self._dtype)
        return pixels.unflatten(0, index.shape), image.flatten()


class CleanCorpus(Corpus):
    """Photographs at their own size and reduced, with some generated content."""

    def __init__(self, photographs: Sequence[Pixels], seed: int, device: torch.device) -> None:
        rng = np.random.default_rng(seed)
        reduced = [reduce(photograph, rng) for photograph in photographs]
        sets = len(photographs) // _PHOTOGRAPHS_PER_GENERATED_SET
        generated = [make(rng, 2 * CROP) for make in GENERATORS * sets]
        super().__init__([*photographs, *reduced, *generated], device)

    def examples(self, noise: NoiseType[Any], channels: int, dice: Dice) -> Example:
        crops, _ = self._crops(dice)
        clean = to_tensor(crops, channels=3)
        shuffled = clean[:, dice.uniform(shape=(3,)).argsort()]
        clean = dice.either(0.15, shuffled, clean)
        clean = luma(clean) if channels == 1 else dice.sometimes(0.12, _saturated, clean)
        clean = dice.sometimes(0.15, _regraded, clean)
        return TRAINING_SIMULATORS[noise.name](clean, dice)


class PairedCorpus(Corpus):
    """Real noise, which is only flipped and turned."""

    def __init__(self, pairs: Sequence[Example], device: torch.device) -> None:
        images = []
        for pair in pairs:
            both = torch.cat([pair.noisy, pair.target], dim=1)[0].permute(1, 2, 0)
            images.append((both * _DEEP_WHITE).round().numpy().astype(np.uint16))
        super().__init__(images, device)
        levels = [pair.level for pair in pairs]
        self._levels = levels[0].join(levels).map(lambda field: field.to(device))

    def examples(self, noise: NoiseType[Any], channels: int, dice: Dice) -> Example:
        crops, image = self._crops(dice)
        noisy, target = (crops.permute(0, 3, 1, 2).float() / _DEEP_WHITE).chunk(2, dim=1)
        return Example(noisy, target, self._levels.map(lambda field: field[image]))


def paired_examples(pairs: Sequence[Pixels], noise: NoiseType[Any], channels: int) -> list[Example]:
    """Each of `load_pairs`, at its estimated level."""
    examples = []
    for pair in pairs:
        noisy, clean = (to_tensor(half[None], channels) for half in np.dsplit(pair, 2))
        examples.append(Example(noisy, clean, noise.estimate(noisy)))
    return examples


def _saturated(clean: Tensor, dice: Dice) -> Tensor:
    """Photographs hardly ever have the pure colours of drawings and stains."""
    vivid = torch.lerp(luma(clean), clean, dice.log_uniform(1.3, 6))
    tint = dice.either(0.5, dice.uniform(-0.3, 1.8, (len(clean), 3, 1, 1)), 1)
    return (vivid * tint).clamp(0, 1)


def _regraded(clean: Tensor, dice: Dice) -> Tensor:
    exposure = dice.either(0.6, dice.log_uniform(0.2, 1), dice.uniform(1, 1.6))
    gamma = dice.log_uniform(0.7, 1.5)
    black = dice.uniform(0, 0.03)
    return (clean**gamma * exposure - black).clamp(0, 1)


def _deepened(image: Pixels) -> Pixels:
    if image.dtype == np.uint16:
        return image
    return image.astype(np.uint16) * (_DEEP_WHITE // 255)


def _rows(image: Pixels) -> Pixels:
    """One row for each pixel."""
    return np.ascontiguousarray(image).reshape(-1, image.shape[2])


def _random_below(limit: Tensor | int, dice: Dice) -> Tensor:
    return (dice.uniform().double() * limit).long()
