"""The default engine: gated perceptrons on 3x3 patches of features, at three scales.

Neighbouring patches share their features, which makes this a small convolutional U-Net.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .gated import Block, fuse
from .network import Network, Shape


@dataclass(frozen=True)
class PyramidShape(Shape):
    """Layer sizes, finest scale first. Multiples of 8 fill a CPU's vector registers."""

    widths: tuple[int, ...] = (32, 48, 64)
    gates: tuple[int, ...] = (24, 32, 40)
    down: tuple[int, ...] = (2, 2, 2)
    up: tuple[int, ...] = (2, 2)
    judge: int = 0  # the width of the head that predicts the error, or 0; model files fix its name

    @property
    def multiple(self) -> int:
        return 2 ** len(self.widths)

    @property
    def reach(self) -> int:
        cells = self.down[-1]
        for scale in reversed(range(len(self.up))):
            # The head reads one more cell at the finest scale.
            needed = self.up[scale] + (scale == 0)
            cells = 2 * cells + needed + needed % 2 + self.down[scale]
        return 2 * cells + 2

    @property
    def tile(self) -> int:
        return 1408 if self.inputs <= 4 else 1024  # many planes take more memory than the layers


def _blocks(count: int, width: int, gate: int) -> nn.Sequential:
    return nn.Sequential(*(Block(width, gate) for _ in range(count)))


class Pyramid(Network):
    name = "pyramid"
    Layout = PyramidShape
    shape: PyramidShape

    def __init__(self, shape: PyramidShape) -> None:
        super().__init__(shape)
        widths = shape.widths
        gates = shape.gates
        self.stem = nn.Conv2d(shape.inputs, widths[0], 6, stride=2, padding=2)
        self.down = nn.ModuleList(map(_blocks, shape.down, widths, gates))
        self.up = nn.ModuleList(map(_blocks, shape.up, widths, gates))
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.grow = nn.ModuleList(nn.Conv2d(b, 4 * a, 1) for a, b in pairwise(widths))
        self.head = nn.Conv2d(widths[0], 4 * shape.outputs, 3, padding=1)
        self.head.weight.data *= 0.1
        if shape.judge:
            self.judge = nn.Sequential(
                nn.Conv2d(sum(widths), 2 * shape.judge, 1),
                nn.GLU(dim=1),
                nn.Conv2d(shape.judge, shape.judge, 1),
                nn.GELU(),
                nn.Conv2d(shape.judge, 2, 1),
            )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        x = self.down[0](self.stem(x))
        skips = []
        for scale, shrink in enumerate(self.shrink):
            skips.append(x)
            x = self.down[scale + 1](shrink(x))
        views = [x]
        for scale in reversed(range(len(self.up))):
            x = self.up[scale](_add_unfolded(skips.pop(), self.grow[scale](x)))
            step = 2 ** (len(self.up) - scale)
            views.append(x[..., step // 2 :: step, step // 2 :: step])
        residual = F.pixel_shuffle(self.head(x), 2)
        if not self.shape.judge:
            return residual, None
        return residual, self._expected_mse(views)

    def _expected_mse(self, views: list[Tensor]) -> Tensor:
        """From each scale's last features."""
        return self.judge(0.2 * torch.cat(views, dim=1)).float().clamp(max=5).exp()

    def streamline(self, device: torch.device) -> None:
        super().streamline(device)
        if device.type == "cpu":
            fuse(self.down)
            fuse(self.up)


def _add_unfolded(skip: Tensor, folded: Tensor) -> Tensor:
    """Add each cell's four feature groups to the 2x2 cells of `skip` that it covers.

    A pixel shuffle with the groups contiguous, so that channels-last tensors need no copy.
    """
    batch, width, rows, columns = skip.shape
    fine = skip.permute(0, 2, 3, 1).reshape(batch, rows // 2, 2, columns // 2, 2 * width)
    coarse = folded.permute(0, 2, 3, 1).unflatten(3, (2, 2 * width)).transpose(2, 3)
    return (fine + coarse).reshape(batch, rows, columns, width).permute(0, 3, 1, 2)
