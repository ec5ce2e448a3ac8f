"""What a noise type tells the trainer and the engines.

Images here are float tensors of (batch, channels, height, width), nominally from 0 to 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Generic, NamedTuple, Self, TypeVar

import torch
from torch import Tensor

BFLOAT16_SIGMA = 1 / 255  # from this level up, bfloat16 costs about 0.01 dB or less


@dataclass(frozen=True)
class Level:
    """How strong the noise is in each image of a batch.

    A field is (batch, 1, 1, 1), or has the images' height and width where the level varies.
    This base class has no fields. It serves the types whose network judges the level itself.
    """

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """A level with `change` applied to every field."""
        return type(self)(*(change(getattr(self, field.name)) for field in fields(self)))

    @classmethod
    def join(cls, levels: Sequence[Self]) -> Self:
        """The levels of several batches, as those of one."""
        names = [field.name for field in fields(cls)]
        return cls(*(torch.cat([getattr(level, name) for level in levels]) for name in names))

    @staticmethod
    def median(levels: Sequence["L"]) -> "L":
        """Of several images, field by field."""
        return levels[0].join(levels).map(lambda field: field.median(0, keepdim=True).values)


@dataclass(frozen=True)
class Sigma(Level):
    sigma: Tensor  # the noise's standard deviation


def level_field(value: float | Tensor) -> Tensor:
    """One number as a field of the level of a single image."""
    return torch.as_tensor(value, dtype=torch.float32).view(1, 1, 1, 1)


L = TypeVar("L", bound=Level)


class Inputs(NamedTuple):
    """What a network is given. The restored image is `base + scale * network(features)`."""

    features: Tensor
    base: Tensor
    scale: Tensor | float
    sigma: Tensor | None = None  # the noise's deviation at each pixel, where `scale` is not that


class Piece(NamedTuple):
    """An image, or a part of one, for the network to restore."""

    image: Tensor
    level: Level


class Work(NamedTuple):
    """The pieces that one image needs restored, and how to make the result from them."""

    pieces: list[Piece]
    assemble: Callable[[list[Tensor]], Tensor]

    @classmethod
    def whole(cls, image: Tensor, level: Level) -> "Work":
        return cls([Piece(image, level)], lambda restored: restored[0])

    @classmethod
    def finished(cls, result: Tensor) -> "Work":
        return cls([], lambda _: result)


class NoiseType(ABC, Generic[L]):
    name: str
    reach: int = 0  # pixels of context that `restore_tiles` adds around each pixel
    detectable: bool = True  # by `auto`
    estimates_psnr: bool = False  # whether its models have a head that predicts their error

    def input_planes(self, channels: int) -> int:
        """How many feature planes `make_inputs` makes."""
        return channels + 1

    @abstractmethod
    def make_inputs(self, noisy: Tensor, level: L) -> Inputs:
        """Must use only nearby pixels, since it runs tile by tile."""

    @abstractmethod
    def estimate(self, noisy: Tensor) -> L:
        """The level of one image of at least 8x8."""

    def allows_bfloat16(self, level: L) -> bool:
        """Whether the noise would survive rounding the network's features to 8 bits."""
        return True

    def prepare(self, noisy: Tensor, level: L) -> Work:
        """The steps that need the whole of one image, which they may overwrite."""
        return Work.whole(noisy, level)

    def restore_tiles(self, noisy: Tensor, level: L, network: Callable[[Tensor], Tensor]) -> Tensor:
        """Run `network` on a batch of tiles, with any local steps before and after it."""
        return network(noisy)


class BlindNoiseType(NoiseType[Level]):
    """A type whose level no few numbers describe, so its network judges it from the pixels."""

    def input_planes(self, channels: int) -> int:
        return channels

    def estimate(self, noisy: Tensor) -> Level:
        return Level()


def gaussian_inputs(noisy: Tensor, sigma: Tensor, typical: Tensor) -> Inputs:
    """For additive noise of deviation `sigma` at each pixel, and `typical` over the image.

    The network meets noise of much the same size at every level, and a residual in units of
    sigma leaves an image without noise as it is. Trained models depend on these constants.
    """
    sigma_plane = 2 * (10 * sigma.mean(1, keepdim=True)).sqrt() - 2
    scaled = centred(noisy, gain=0.5 / (typical + 0.01), margin=0.5 + 5 * typical)
    features = torch.cat([scaled, sigma_plane.expand_as(noisy[:, :1])], dim=1)
    return Inputs(features, noisy, sigma)


def centred(image: Tensor, gain: Tensor | float, margin: Tensor | float = 0.5) -> Tensor:
    """Network input. Outliers are held within `margin` of the range that it was trained on."""
    return (image - 0.5).clamp_(-0.5 - margin, 0.5 + margin).mul_(gain)  # pyright: ignore
