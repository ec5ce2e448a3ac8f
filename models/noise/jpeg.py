"""JPEG blocking and ringing.

The network judges the quality from the pixels, since a file's tables are gone or misleading once
it has been cropped or saved again.
"""

from torch import Tensor

from .base import Example, NoiseType, Problem, centred, no_level
from .dice import Dice
from .filters import as_8_bit, as_jpeg


class Jpeg(NoiseType):
    name = "jpeg"

    def inputs(self, channels: int) -> int:
        return channels

    def simulate(self, clean: Tensor, dice: Dice) -> Example:
        clean = as_8_bit(clean)
        quality = dice.either(0.75, dice.log_uniform(4, 60), dice.uniform(50, 97))
        noisy = as_jpeg(clean, quality, dice, chance=0.95)
        noisy = as_jpeg(noisy, dice.uniform(70, 97), dice, chance=0.1)
        return Example(noisy, clean, no_level(clean))

    def pose(self, noisy: Tensor, level: Tensor) -> Problem:
        return Problem(centred(noisy, gain=10), noisy, 0.03)
