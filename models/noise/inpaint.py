"""Missing samples, which an image holds as NaN. Known ones stay exact.

A rough fill of the whole image comes first, since a hole may be larger than a tile. The network
then sees that fill, followed by a plane for each channel that marks what was missing.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from ...config.noises import INPAINT
from .base import Example, Network, NoiseType, Problem, centred, no_level
from .dice import Dice
from .filters import blur, fill_holes, gaussian_taps


class Inpaint(NoiseType):
    name = INPAINT
    detectable = False

    def inputs(self, channels: int) -> int:
        return 2 * channels + 1

    def simulate(self, clean: Tensor, dice: Dice) -> Example:
        grain = dice.either(0.1, dice.log_uniform(1, 15) / 255, 0) * dice.normal(clean.shape)
        draw = dice.uniform(shape=clean.shape)
        share = dice.either(0.7, dice.uniform(0.5, 0.92), dice.log_uniform(0.02, 0.6))
        scattered = dice.either(0.35, draw, draw[:, :1]) < share
        missing = dice.either(0.6, scattered, _blemishes(clean[:, :1], dice))
        return Example(_marked(clean + grain, missing), clean + grain, no_level(clean))

    def pose(self, noisy: Tensor, level: Tensor) -> Problem:
        base, missing = noisy.chunk(2, dim=1)
        gap = missing.mean(1, keepdim=True)
        features = torch.cat([centred(base, gain=8), gap - 0.5, 2 * missing - 1], dim=1)
        return Problem(features, base, 0.08 * missing)

    def restore(self, noisy: Tensor, level: Tensor, network: Network) -> Tensor:
        return network(_marked(noisy, noisy.isnan()), level)


def _marked(image: Tensor, missing: Tensor) -> Tensor:
    return torch.cat([fill_holes(image, missing), missing], dim=1)


def _blemishes(like: Tensor, dice: Dice) -> Tensor:
    """Dust, scratches and dead lines: the peaks and the contours of a smooth random field."""
    batch, _, height, width = like.shape
    field = dice.normal((batch, 1, height // 3, width // 3))
    field = blur(field, gaussian_taps(dice.log_uniform(0.5, 4), 8))
    field = F.interpolate(field, (height, width), mode="bicubic")
    field = (field - field.mean((2, 3), keepdim=True)) / field.std((2, 3), keepdim=True)
    marks = dice.either(
        0.5, field > dice.uniform(0.8, 2), (field - 0.5).abs() < dice.uniform(0.03, 0.3)
    )
    lines = [dice.uniform(shape=(batch, 1, *size)) for size in ((height, 1), (1, width))]
    return marks | (dice.either(0.5, *lines) < dice.either(0.3, dice.uniform(0, 0.3), 0))
