"""The pyramid's blocks for inference on x86 CPUs, with no pass over memory but the convolutions.

oneDNN applies the gate and the skip while each convolution's result is still in registers. These
are the operators that `torch.compile` emits; calling them directly needs no compiler.
"""

import platform

import torch
from torch import Tensor, nn

from .pyramid import Block, Pyramid

_PATCH = ([1, 1], [1, 1], [1, 1], 1)  # padding, stride, dilation, groups
_POINT = ([0, 0], [1, 1], [1, 1], 1)


class _FusedBlock(nn.Module):
    def __init__(self, block: Block) -> None:
        super().__init__()
        self._value, self._gate = ((w.detach(), b.detach()) for w, b in block.halves())
        self._mix = block.mix.weight.detach(), block.get_parameter("mix.bias").detach()

    def forward(self, x: Tensor) -> Tensor:
        convolve = torch.ops.mkldnn._convolution_pointwise
        gate = convolve(x, *self._gate, *_PATCH, "sigmoid", [], "")
        gated = convolve.binary(x, gate, *self._value, *_PATCH, "mul", None, None, [], None)
        return convolve.binary(gated, x, *self._mix, *_POINT, "add", None, None, [], None)


def fuse(network: Pyramid) -> None:
    """Swap the blocks in place, where this build of torch has the operators."""
    if platform.machine() != "x86_64" or not hasattr(torch.ops.mkldnn, "_convolution_pointwise"):
        return
    for stages in (network.down, network.up):
        for index, stage in enumerate(stages):
            blocks = [block for block in stage.children() if isinstance(block, Block)]
            stages[index] = nn.Sequential(*map(_FusedBlock, blocks))
