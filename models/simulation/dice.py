"""Seeded random draws for simulators, one value per image of a batch."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor


class Dice:
    """Draws have shape (batch, 1, 1, 1) unless a shape is given, so they broadcast on images."""

    def __init__(self, seed: int, batch: int = 1, device: torch.device | str = "cpu") -> None:
        self._generator = torch.Generator(device).manual_seed(seed)
        self._device = device
        self._each = (batch, 1, 1, 1)

    def uniform(self, low: float = 0, high: float = 1, shape: tuple[int, ...] = ()) -> Tensor:
        draw = torch.rand(shape or self._each, generator=self._generator, device=self._device)
        return low + (high - low) * draw

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, shape: tuple[int, ...] = ()) -> Tensor:
        return torch.randn(shape or self._each, generator=self._generator, device=self._device)

    def poisson(self, rate: Tensor) -> Tensor:
        return torch.poisson(rate, generator=self._generator)

    def either(self, chance: float, this: Tensor | float, otherwise: Tensor | float) -> Tensor:
        """For each image, `this` with the given probability."""
        return torch.where(self.uniform() < chance, this, otherwise)

    def sometimes(
        self, chance: float, change: Callable[[Tensor, "Dice"], Tensor], images: Tensor
    ) -> Tensor:
        """Like `either`, for a costly change: it is computed only for the images that get it."""
        return self.only_for(self.uniform() < chance, change, images)

    def only_for(
        self, is_chosen: Tensor, change: Callable[[Tensor, "Dice"], Tensor], images: Tensor
    ) -> Tensor:
        chosen = is_chosen.flatten().nonzero().flatten()
        if len(chosen) == 0:
            return images
        fewer = copy.copy(self)  # it shares this generator
        fewer._each = (len(chosen), 1, 1, 1)
        return images.index_copy(0, chosen, change(images[chosen], fewer))

    def jitter(self, value: Tensor, spread: Tensor | float) -> Tensor:
        """`value` as an estimator with this relative error would report it."""
        return value * (spread * self.normal()).exp()
