"""Missing samples, which an image holds as NaN. Known ones stay exact.

A rough fill of the whole image comes first, since a hole may be larger than a tile. The network
then sees that fill, followed by a plane for each channel that marks what was missing.
"""

import torch
from torch import Tensor

from ...config.noises import INPAINT
from ..arrays.filters import fill_holes
from .base import BlindNoiseType, Inputs, Level, Work, centred


class Inpaint(BlindNoiseType):
    name = INPAINT
    detectable = False

    def input_planes(self, channels: int) -> int:
        return 2 * channels + 1

    def make_inputs(self, noisy: Tensor, level: Level) -> Inputs:
        filled, missing = noisy.chunk(2, dim=1)
        share_missing = missing.mean(1, keepdim=True)
        planes = [centred(filled, gain=8), share_missing - 0.5, 2 * missing - 1]
        return Inputs(torch.cat(planes, dim=1), base=filled, scale=0.08 * missing)

    def prepare(self, noisy: Tensor, level: Level) -> Work:
        return Work.whole(filled_and_marked(noisy, noisy.isnan()), level)


def filled_and_marked(image: Tensor, missing: Tensor) -> Tensor:
    """The image with its holes roughly filled, followed by the planes of `missing`."""
    return torch.cat([fill_holes(image, missing), missing], dim=1)
