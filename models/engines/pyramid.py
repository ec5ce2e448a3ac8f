"""The default engine: gated perceptrons on 3x3 patches of features, at three scales.

Neighbouring patches share their features, which makes this a small convolutional U-Net.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True)
class Shape:
    """Layer sizes, finest scale first. Multiples of 8 fill a CPU's vector registers."""

    inputs: int
    outputs: int
    widths: tuple[int, ...] = (32, 48, 64)
    gates: tuple[int, ...] = (24, 32, 40)
    down: tuple[int, ...] = (2, 2, 2)
    up: tuple[int, ...] = (2, 2)

    @property
    def multiple(self) -> int:
        """What an input's height and width must be divisible by."""
        return 2 ** len(self.widths)

    @property
    def reach(self) -> int:
        """How far beyond an aligned tile the input can still change that tile's output."""
        cells = self.down[-1]
        for scale in reversed(range(len(self.up))):
            # The head reads one more cell at the finest scale.
            needed = self.up[scale] + (scale == 0)
            cells = 2 * cells + needed + needed % 2 + self.down[scale]
        return 2 * cells + 2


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


def _blocks(count: int, width: int, gate: int) -> nn.Sequential:
    return nn.Sequential(*(Block(width, gate) for _ in range(count)))


class Pyramid(nn.Module):
    """Maps (batch, inputs, height, width) to a residual of (batch, outputs, height, width)."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        widths, gates = shape.widths, shape.gates
        self.stem = nn.Conv2d(shape.inputs, widths[0], 6, stride=2, padding=2)
        self.down = nn.ModuleList(map(_blocks, shape.down, widths, gates))
        self.up = nn.ModuleList(map(_blocks, shape.up, widths, gates))
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.grow = nn.ModuleList(nn.Conv2d(b, 4 * a, 1) for a, b in pairwise(widths))
        self.head = nn.Conv2d(widths[0], 4 * shape.outputs, 3, padding=1)
        self.head.weight.data *= 0.1

    def forward(self, x: Tensor) -> Tensor:
        x = self.down[0](self.stem(x))
        skips = []
        for scale, shrink in enumerate(self.shrink):
            skips.append(x)
            x = self.down[scale + 1](shrink(x))
        for scale in reversed(range(len(self.up))):
            x = self.up[scale](_add_unfolded(skips.pop(), self.grow[scale](x)))
        return F.pixel_shuffle(self.head(x), 2)

    def place(self, device: torch.device, dtype: torch.dtype = torch.float32) -> "Pyramid":
        """Move to `device` in channels-last layout, which is the fast one everywhere."""
        return self.to(device, dtype, memory_format=torch.channels_last)  # pyright: ignore

    @torch.no_grad()
    def branch(self, inputs: int) -> "Pyramid":
        """A copy for another noise type. Its input planes that this one lacks start small."""
        child = Pyramid(replace(self.shape, inputs=inputs))
        stem, shared = 0.3 * child.stem.weight, min(inputs, self.shape.inputs)
        stem[:, :shared] = self.stem.weight[:, :shared]
        child.load_state_dict({**self.state_dict(), "stem.weight": stem})
        return child


def _add_unfolded(skip: Tensor, folded: Tensor) -> Tensor:
    """Add each cell's four feature groups to the 2x2 cells of `skip` that it covers.

    A pixel shuffle with the groups contiguous, so that channels-last tensors need no copy.
    """
    batch, width, rows, columns = skip.shape
    fine = skip.permute(0, 2, 3, 1).reshape(batch, rows // 2, 2, columns // 2, 2 * width)
    coarse = folded.permute(0, 2, 3, 1).unflatten(3, (2, 2 * width)).transpose(2, 3)
    return (fine + coarse).reshape(batch, rows, columns, width).permute(0, 3, 1, 2)
