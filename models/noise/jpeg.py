"""JPEG blocking and ringing.

The network judges the quality from the pixels, since a file's tables are gone or misleading once
it has been cropped or saved again. It does best where blocks start at the image's corner, so a
cropped file is shown to it from its first whole block on.
"""

from torch import Tensor

from .base import Example, Network, NoiseType, Problem, centred, no_level
from .blocks import SIDE, grid_strength, sample_blocks, sample_lines
from .dice import Dice
from .filters import as_8_bit, as_jpeg

_RIM = 4 * SIDE  # context for the cut blocks at the top and left


class Jpeg(NoiseType):
    name = "jpeg"

    def inputs(self, channels: int) -> int:
        return channels

    def simulate(self, clean: Tensor, dice: Dice) -> Example:
        clean = as_8_bit(clean)
        quality = dice.either(0.82, dice.log_uniform(4, 50), dice.uniform(50, 97))
        noisy = as_jpeg(clean, quality, dice, chance=0.97, off_grid=0.06)
        noisy = as_jpeg(noisy, dice.uniform(70, 97), dice, chance=0.08)
        return Example(noisy, clean, no_level(clean))

    def pose(self, noisy: Tensor, level: Tensor) -> Problem:
        return Problem(centred(noisy, gain=10), noisy, 0.03)

    def restore(self, noisy: Tensor, level: Tensor, network: Network) -> Tensor:
        if _has_few_shades(noisy):
            return noisy
        left, top = map(_first_block, sample_lines(noisy, 128))
        if not (top or left):
            return network(noisy, level)
        parts = noisy[..., top:, left:], noisy[..., :_RIM, :], noisy[..., :_RIM]
        blocks, above, beside = [network(part, level) for part in parts]
        noisy[..., top:, left:] = blocks
        noisy[..., :top, :], noisy[..., :left] = above[..., :top, :], beside[..., :left]
        return noisy


def _first_block(lines: Tensor) -> int:
    strength = grid_strength(lines)
    return int(strength.argmax()) if strength.max() > 1.1 * strength[0] else 0


def _has_few_shades(image: Tensor) -> bool:
    """Whether strong edges are drawn in a handful of shades, which JPEG's ringing cannot leave."""
    blocks = sample_blocks(image, most=600).flatten(3).flatten(0, 2)
    strong = blocks[blocks.amax(1) - blocks.amin(1) > 0.25]
    return len(strong) > 8 and len(strong[:: 1 + len(strong) // 64].unique()) <= 16
