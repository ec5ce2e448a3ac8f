"""An image as a grid of small squares, from which its range and its noiseless parts are found."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

CELL = 8
_FLOAT_ERROR = 1e-6  # relative; what rounding to float32 leaves of an exact ramp


@dataclass(frozen=True)
class Cells:
    """Each field is (rows, columns), and describes the mean of the image's channels."""

    mean: Tensor
    deviation: Tensor
    noiseless: Tensor

    @classmethod
    def of(cls, image: Tensor) -> "Cells":
        """Of an image of (1, channels, height, width). Pixels beyond whole cells are left out."""
        pixels = split_cells(grey(image)[0, 0]).contiguous()
        flat = pixels.flatten(2)
        mean = flat.mean(2)
        deviation = (flat - mean[..., None]).square_().mean(2).sqrt_()
        twist = twist_of_squares(pixels).abs_().flatten(2).amax(2)
        return cls(mean, deviation, noiseless=is_flat(twist, mean))

    def noise_floor(self) -> float:
        """Roughly the noise's deviation: that of the calmer cells, of those that have any."""
        varied = self.deviation[~self.noiseless]
        if len(varied) == 0:
            return 0
        return float(varied.quantile(0.25))


def grey(image: Tensor) -> Tensor:
    """The mean of the channels. Adding them is much quicker than `mean` where they come last."""
    if image.shape[1] == 1:
        return image
    return functools.reduce(torch.add, image.split(1, dim=1)).div_(image.shape[1])


def split_cells(plane: Tensor) -> Tensor:
    """A view of (height, width) as (rows, columns, CELL, CELL)."""
    return plane.unfold(0, CELL, CELL).unfold(1, CELL, CELL)


def twist_of_squares(pixels: Tensor, step: int = 2) -> Tensor:
    """How the step along a row changes in the next row, for every `step`th square of 2x2.

    It is exactly zero in padding, ramps, colour bars and straight borders, and never in noise.
    """
    across = torch.sub(pixels[..., 1::step], pixels[..., :-1:step])
    return across[..., 1::step, :] - across[..., :-1:step, :]


def is_flat(twist: Tensor, pixels: Tensor) -> Tensor:
    return twist.abs() <= _FLOAT_ERROR * pixels.abs()
