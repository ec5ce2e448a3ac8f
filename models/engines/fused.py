"""The pyramid's blocks for inference on x86 CPUs, with no pass over memory but the convolutions.

oneDNN applies the gate and the skip while each convolution's result is still in registers. These
are the operators that `torch.compile` emits; calling them directly needs no compiler.
"""

import platform

import torch
from torch import Tensor, nn

from .pyramid import Block, Pyramid

# Temporary results of this many cells are reused by any allocator, and stay in the cache.
_BAND_CELLS = 40_000
_UNIT = ([1, 1], [1, 1], 1)  # stride, dilation, groups


class _FusedBlock(nn.Module):
    def __init__(self, block: Block) -> None:
        super().__init__()
        self._value, self._gate = ((w.detach(), b.detach()) for w, b in block.halves())
        self._mix = block.mix.weight.detach(), block.get_parameter("mix.bias").detach()

    def forward(self, x: Tensor) -> Tensor:
        """Updates `x`, which nothing else holds, in place."""
        batch, _, height, width = x.shape
        rows = max(8, _BAND_CELLS // width)
        if batch > 1 or height <= 2 * rows:
            return self._add(x, self._hidden(x, 1))
        # Each band reads a row of the one before, so that one's update waits until it has.
        band, hidden = x[:, :, :1], self._hidden(x[:, :, :2], 1)[:, :, :1]
        for top in range(1, height - 1, rows):
            following = self._hidden(x[:, :, top - 1 : top + rows + 1], 0)
            self._add(band, hidden)
            band, hidden = x[:, :, top : top + following.shape[2]], following
        last = self._hidden(x[:, :, -2:], 1)[:, :, 1:]
        self._add(band, hidden)
        self._add(x[:, :, -1:], last)
        return x

    def _hidden(self, x: Tensor, padded_rows: int) -> Tensor:
        convolve, layout = torch.ops.mkldnn._convolution_pointwise, ([padded_rows, 1], *_UNIT)
        gate = convolve(x, *self._gate, *layout, "sigmoid", [], "")
        return convolve.binary(x, gate, *self._value, *layout, "mul", None, None, [], None)

    def _add(self, x: Tensor, hidden: Tensor) -> Tensor:
        add = torch.ops.mkldnn._convolution_pointwise_.binary
        return add(x, hidden, *self._mix, [0, 0], *_UNIT, "add", None, None, [], None)


def fuse(network: Pyramid) -> None:
    """Swap the blocks in place, where this build of torch has the operators."""
    if platform.machine() != "x86_64" or not hasattr(torch.ops.mkldnn, "_convolution_pointwise"):
        return
    for stages in (network.down, network.up):
        for index, stage in enumerate(stages):
            blocks = [block for block in stage.children() if isinstance(block, Block)]
            stages[index] = nn.Sequential(*map(_FusedBlock, blocks))
