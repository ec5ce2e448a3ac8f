"""The patch perceptron of Burger, Schuler and Harmeling (2012).

Each patch is denoised apart, and overlapping results are averaged under a Gaussian window.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...config.errors import UsageError
from ..noise.base import Inputs, Level, NoiseType
from .network import Network, Shape


@dataclass(frozen=True)
class MlpShape(Shape):
    """The `paper` form is tanh layers, from normalised pixels to normalised pixels.

    Otherwise layers are GELU with skips, and map a patch without its mean to its noise. That
    reaches the same quality with far fewer weights and steps.
    """

    patch: int = 17
    output: int = 9
    layers: tuple[int, ...] = (384, 384, 384, 384, 384)
    stride: int = 3

    def __post_init__(self) -> None:
        if not 1 <= self.stride <= self.output <= self.patch or (self.patch - self.output) % 2:
            raise UsageError(
                f"the stride ({self.stride}) must not exceed the output patch ({self.output}), "
                f"nor that the input patch ({self.patch}); both patches must be odd or both even"
            )
        if min(self.layers, default=0) < 1:
            raise UsageError(f"there must be hidden layers, each with units; not {self.layers}")

    @property
    def multiple(self) -> int:
        return self.stride

    @property
    def reach(self) -> int:
        return (self.patch + self.output) // 2

    @property
    def tile(self) -> int:
        return 4 * self.reach + self.stride * int(2400 / max(self.layers) ** 0.5)


PAPER = {"patch": 39, "output": 17, "layers": (3072, 3072, 2559, 2047), "paper": True}


class Mlp(Network):
    name = "mlp"
    Layout = MlpShape
    pixels = 18 * 96**2
    shape: MlpShape

    def __init__(self, shape: MlpShape) -> None:
        super().__init__(shape)
        self.stem = self._stem()
        self.hidden = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(shape.layers))
        self.head = nn.Linear(shape.layers[-1], shape.outputs * shape.output**2)
        if shape.paper:
            for layer in (self.stem, *self.hidden, self.head):
                nn.init.xavier_uniform_(layer.get_parameter("weight").flatten(1))
                nn.init.zeros_(layer.get_parameter("bias"))
        else:
            self.brightness = nn.Linear(shape.outputs, shape.layers[0], bias=False)
            self.head.weight.data *= 0.1

    def make_inputs(self, noise: NoiseType[Any], noisy: Tensor, level: Level) -> Inputs:
        if self.shape.paper:
            return Inputs((noisy - 0.5) / 0.2, torch.full_like(noisy, 0.5), 0.2)
        return noise.make_inputs(noisy, level)

    def forward(self, features: Tensor) -> tuple[Tensor, None]:
        shape = self.shape
        # Patches that overlap less teach more for the time that they take.
        stride = max(shape.stride, 2 * shape.output // 3) if self.training else shape.stride
        x = self._first_layer(features, stride)
        for layer in self.hidden:
            if shape.paper:
                x = layer(x.tanh())
            else:
                y = layer(F.gelu(x))
                x = x + y if x.shape == y.shape else y
        patches = self.head(x.tanh() if shape.paper else F.gelu(x))
        return self._average(patches.float(), features, stride), None

    def _stem(self) -> nn.Module:
        return nn.Conv2d(self.shape.inputs, self.shape.layers[0], self.shape.patch)

    def _first_layer(self, features: Tensor, stride: int) -> Tensor:
        """(batch, rows, columns, units), before the activation."""
        return self._read_patches(self.stem, features, stride)

    def _read_patches(self, layer: nn.Module, features: Tensor, stride: int) -> Tensor:
        shape = self.shape
        weight = layer.get_parameter("weight")
        bias = layer.get_parameter("bias")
        patches = self._windows(features, weight.shape[-1], stride).clone(
            memory_format=torch.contiguous_format
        )
        if shape.paper:
            return F.linear(patches.flatten(3), weight.flatten(1), bias)
        mean = patches[:, :, :, : shape.outputs].mean((4, 5))
        patches[:, :, :, : shape.outputs] -= mean[..., None, None]
        return F.linear(patches.flatten(3), weight.flatten(1), bias) + self.brightness(0.1 * mean)

    def _windows(self, image: Tensor, side: int, stride: int) -> Tensor:
        """A view of (batch, rows, columns, planes, side, side), mirrored at the image's edges."""
        margin = (side - self.shape.output) // 2
        before = margin + (self.shape.output - stride) // 2
        for dim in (2, 3):
            extent = image.shape[dim]
            length = (-(-extent // stride) - 1) * stride + side
            index = (torch.arange(length, device=image.device) - before) % (2 * extent)
            image = image.index_select(dim, torch.minimum(index, 2 * extent - 1 - index))
        return image.unfold(2, side, stride).unfold(3, side, stride).permute(0, 2, 3, 1, 4, 5)

    def _average(self, patches: Tensor, like: Tensor, stride: int) -> Tensor:
        side = self.shape.output
        height, width = like.shape[2:]
        taps = (-8 * torch.linspace(-0.5, 0.5, side, device=like.device).square()).exp()
        window = torch.outer(taps, taps).view(1, -1, 1)
        size = tuple((count - 1) * stride + side for count in patches.shape[1:3])
        weighted = patches.flatten(1, 2).mT * window.repeat(1, self.shape.outputs, 1)
        total, weight = (
            F.fold(each, size, side, stride=stride)
            for each in (weighted, window.expand(1, -1, weighted.shape[2]))
        )
        before = (side - stride) // 2
        return (total / weight)[..., before : before + height, before : before + width]
