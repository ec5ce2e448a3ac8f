"""JPEG blocking and ringing.

The network judges the quality from the pixels, since a file's tables are gone or misleading once
it has been cropped or saved again. It does best where blocks start at the image's corner, so a
cropped file is shown to it from its first whole block on.
"""

from torch import Tensor

from ...config.noises import JPEG
from .base import BlindNoiseType, Inputs, Level, Piece, Work, centred
from .blocks import SIDE, grid_strength, sample_blocks, sample_lines

_RIM = 4 * SIDE  # context for the cut blocks at the top and left
_SHIFTED_GRID = 1.1  # how much it must beat the grid at the corner, as most files are whole
_STRONG_EDGE = 0.25  # a block with this range would ring under any compression
_FEW_SHADES = 16  # as many as a 4-bit drawing has


class Jpeg(BlindNoiseType):
    name = JPEG

    def make_inputs(self, noisy: Tensor, level: Level) -> Inputs:
        return Inputs(centred(noisy, gain=10), base=noisy, scale=0.03)

    def prepare(self, noisy: Tensor, level: Level) -> Work:
        if _has_few_shades(noisy):
            return Work.finished(noisy)
        rows, columns = sample_lines(noisy, 128)
        left = _first_block(rows)
        top = _first_block(columns)
        if top == 0 and left == 0:
            return Work.whole(noisy, level)

        def assemble(restored: list[Tensor]) -> Tensor:
            whole_blocks, top_rim, left_rim = restored
            noisy[..., top:, left:] = whole_blocks
            noisy[..., :top, :] = top_rim[..., :top, :]
            noisy[..., :left] = left_rim[..., :left]
            return noisy

        parts = (noisy[..., top:, left:], noisy[..., :_RIM, :], noisy[..., :_RIM])
        return Work([Piece(part, level) for part in parts], assemble)


def _first_block(lines: Tensor) -> int:
    strength = grid_strength(lines)
    if strength.max() > _SHIFTED_GRID * strength[0]:
        return int(strength.argmax())
    return 0


def _has_few_shades(image: Tensor) -> bool:
    """Whether strong edges are drawn in a handful of shades, which JPEG's ringing cannot leave."""
    blocks = sample_blocks(image, most=600).flatten(3).flatten(0, 2)
    strong = blocks[blocks.amax(1) - blocks.amin(1) > _STRONG_EDGE]
    some = strong[:: 1 + len(strong) // 64]
    return len(strong) > 8 and len(some.unique()) <= _FEW_SHADES
