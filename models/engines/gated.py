"""The pyramid's block, and its form for inference on x86 CPUs.

There, oneDNN applies the gate and the skip while each convolution's result is still in registers.
These are the operators that `torch.compile` emits; calling them directly needs no compiler.
"""

import platform
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Temporary results of this many cells are reused by any allocator, and stay in the cache.
_BAND_CELLS = 40_000
_UNIT = ([1, 1], [1, 1], 1)  # stride, dilation, groups
_NO_MORE = (None, None, [], None)  # no further operation


class Block(nn.Module):
    """Adds a two-layer perceptron of each 3x3 patch to that patch's centre."""

    def __init__(self, width: int, gate: int) -> None:
        super().__init__()
        self.patch = nn.Conv2d(width, 2 * gate, 3, padding=1)
        self.mix = nn.Conv2d(gate, width, 1)
        self.mix.weight.data *= 0.2

    def forward(self, x: Tensor) -> Tensor:
        # Two convolutions keep both halves contiguous; `F.glu` has a slow backward pass.
        value, gate = (F.conv2d(x, weight, bias, padding=1) for weight, bias in self.halves())
        return x + self.mix(value * gate.sigmoid())

    def halves(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The first layer's weight and bias for the values, then for their gates."""
        return zip(
            self.patch.weight.chunk(2), self.get_parameter("patch.bias").chunk(2), strict=True
        )


class _FusedBlock(nn.Module):
    def __init__(self, block: Block) -> None:
        super().__init__()
        whole = ((each.weight, each.get_parameter("bias")) for each in (block.patch, block.mix))
        layers = *block.halves(), *whole
        # Halves that do not fill a CPU's vectors waste more than fusing them saves.
        lanes = 16 if torch.cpu.get_capabilities().get("avx512_f") else 8
        self._in_halves = block.mix.in_channels % lanes == 0
        self._value, self._gate, self._both, self._mix = (
            {dtype: (weight.to(dtype), bias.to(dtype)) for dtype in (torch.float32, torch.bfloat16)}
            for weight, bias in layers
        )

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
        if not self._in_halves:
            value, gate = convolve(x, *self._both[x.dtype], *layout, "none", [], "").chunk(2, 1)
            return gate.contiguous(memory_format=torch.channels_last).sigmoid_().mul_(value)
        gate = convolve(x, *self._gate[x.dtype], *layout, "sigmoid", [], "")
        return convolve.binary(x, gate, *self._value[x.dtype], *layout, "mul", *_NO_MORE)

    def _add(self, x: Tensor, hidden: Tensor) -> Tensor:
        add = torch.ops.mkldnn._convolution_pointwise_.binary
        return add(x, hidden, *self._mix[x.dtype], [0, 0], *_UNIT, "add", *_NO_MORE)


def fuse(stages: nn.ModuleList) -> None:
    """Swap the blocks in place, where this build of torch has the operators."""
    if platform.machine() != "x86_64" or not hasattr(torch.ops.mkldnn, "_convolution_pointwise"):
        return
    for index, stage in enumerate(stages):
        blocks = [block for block in stage.children() if isinstance(block, Block)]
        stages[index] = nn.Sequential(*map(_FusedBlock, blocks))
