"""JPEG blocking and ringing.

The network judges the quality from the pixels, since a file's tables are gone or misleading once
it has been cropped or saved again.
"""

from torch import Tensor

from .base import Example, Network, NoiseType, Problem, centred, no_level
from .blocks import sample_blocks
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

    def restore(self, noisy: Tensor, level: Tensor, network: Network) -> Tensor:
        return noisy if _has_few_shades(noisy) else network(noisy, level)


def _has_few_shades(image: Tensor) -> bool:
    """Whether strong edges are drawn in a handful of shades, which JPEG's ringing cannot leave."""
    blocks = sample_blocks(image, most=600).flatten(3).flatten(0, 2)
    strong = blocks[blocks.amax(1) - blocks.amin(1) > 0.25]
    return len(strong) > 8 and len(strong[:: 1 + len(strong) // 64].unique()) <= 16
