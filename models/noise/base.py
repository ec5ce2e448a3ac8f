"""What a noise type tells the trainer and the engines.

Images here are float tensors of (batch, channels, height, width), nominally 0 to 1. A level is
(batch, parameters, 1, 1), in units that its noise type chooses.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .dice import Dice

# Runs a noise type's network over images at a level, and returns new images.
Network = Callable[[Tensor, Tensor], Tensor]


COARSE_SIGMA = 1 / 255  # from here up, bfloat16 costs about 0.01 dB or less


class Example(NamedTuple):
    noisy: Tensor
    target: Tensor
    level: Tensor


class Problem(NamedTuple):
    """The restored image is `base + scale * network(features)`."""

    features: Tensor
    base: Tensor
    scale: Tensor | float
    sigma: Tensor | None = None  # the noise's deviation at each pixel, where `scale` is not that


class NoiseType(ABC):
    name: str
    reach: int = 0  # pixels of context that `restore_tiles` adds around each pixel
    detectable: bool = True  # by `auto`
    judged: bool = False  # whether its models learn to estimate their own PSNR

    def inputs(self, channels: int) -> int:
        """How many feature planes `pose` makes."""
        return channels + 1

    @abstractmethod
    def simulate(self, clean: Tensor, dice: Dice) -> Example:
        """Damage each image at a random level from the whole range that users meet."""

    @abstractmethod
    def pose(self, noisy: Tensor, level: Tensor) -> Problem:
        """The network's inputs. Must be local, since it runs tile by tile."""

    def estimate(self, noisy: Tensor) -> Tensor:
        """The level of one image of at least 8x8. Empty where the network judges it alone."""
        return no_level(noisy)

    def is_coarse(self, level: Tensor) -> bool:
        """Whether the noise would survive rounding the network's features to 8 bits."""
        return True

    def restore(self, noisy: Tensor, level: Tensor, network: Network) -> Tensor:
        """Denoise one whole image, which may be overwritten. Override this for global steps."""
        return network(noisy, level)

    def restore_tiles(self, noisy: Tensor, level: Tensor, network: Network) -> Tensor:
        """Denoise a batch of tiles, on their device. Override this for local steps."""
        return network(noisy, level)


def no_level(images: Tensor) -> Tensor:
    return images.new_zeros(len(images), 0, 1, 1)


def pose_gaussian(noisy: Tensor, sigma: Tensor, typical: Tensor) -> Problem:
    """For additive noise of deviation `sigma` at each pixel, and `typical` over the image.

    The network meets noise of much the same size at every level, and a residual in units of
    sigma leaves an image without noise as it is.
    """
    plane = 2 * (10 * sigma.mean(1, keepdim=True)).sqrt() - 2
    scaled = centred(noisy, gain=0.5 / (typical + 0.01), margin=0.5 + 5 * typical)
    return Problem(torch.cat([scaled, plane.expand_as(noisy[:, :1])], dim=1), noisy, sigma)


def centred(image: Tensor, gain: Tensor | float, margin: Tensor | float = 0.5) -> Tensor:
    """Network input. Outliers are held within `margin` of the range that it was trained on."""
    return (image - 0.5).clamp_(-0.5 - margin, 0.5 + margin).mul_(gain)  # pyright: ignore
