"""What a trained engine's network tells the trainer and the tiler."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..noise.base import Inputs, Level, NoiseType


@dataclass(frozen=True)
class Shape:
    """An engine's layer sizes and needs. A model file stores its fields."""

    inputs: int
    outputs: int
    paper: bool = False  # the form and training rules of Burger et al., for `mlp` only
    # Whether errors are estimated in units of `Inputs.sigma`, which is easier than of its scale.
    local_doubt: bool = field(default=False, kw_only=True)

    @property
    def multiple(self) -> int:
        """What an input's height and width must be divisible by."""
        raise NotImplementedError

    @property
    def reach(self) -> int:
        """How far beyond an aligned tile the input can still change that tile's output."""
        raise NotImplementedError

    @property
    def tile(self) -> int:
        """The side of a tile that takes about 300 MB. Larger ones repeat less at their borders."""
        raise NotImplementedError


class Solution(NamedTuple):
    image: Tensor
    base: Tensor  # what the network started from
    # The expected squared error before and after, as (batch, 2, ...), for each square of
    # `shape.multiple` pixels. None where the model does not predict its error.
    expected_mse: Tensor | None


class Network(nn.Module):
    """Maps (batch, inputs, height, width) to a residual, and its expected squared error."""

    name: ClassVar[str]
    Layout: ClassVar[type[Shape]]
    pixels: ClassVar[int] = 10 * 96**2  # in one training step on a CPU
    stem: nn.Module
    head: nn.Module

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def make_inputs(self, noise: NoiseType[Any], noisy: Tensor, level: Level) -> Inputs:
        return noise.make_inputs(noisy, level)

    def solve(self, noise: NoiseType[Any], noisy: Tensor, level: Level) -> Solution:
        inputs = self.make_inputs(noise, noisy, level)
        residual, expected_mse = self(inputs.features.contiguous(memory_format=torch.channels_last))
        scale = torch.as_tensor(inputs.scale, device=noisy.device)
        image = torch.addcmul(inputs.base, residual.float(), scale)
        if expected_mse is not None:
            expected_mse = expected_mse * self.error_unit(inputs)
        return Solution(image, inputs.base, expected_mse)

    def error_unit(self, inputs: Inputs) -> Tensor:
        """The squared error that the network calls 1, for each square of `expected_mse`."""
        unit = torch.as_tensor(inputs.scale, device=inputs.base.device)
        if self.shape.local_doubt and inputs.sigma is not None:
            unit = inputs.sigma
        if unit.shape[2:] != inputs.base.shape[2:]:
            return unit.square()
        return F.avg_pool2d(unit.square().mean(1, keepdim=True), self.shape.multiple)

    def place(self, device: torch.device) -> Self:
        """Move to `device` in channels-last layout, which is the fast one everywhere."""
        return self.to(device, memory_format=torch.channels_last)  # pyright: ignore

    def streamline(self, device: torch.device) -> None:
        """Give up training for speed."""
        self.place(device).eval().requires_grad_(False)

    @torch.no_grad()
    def branch(self, **changes: object) -> Self:
        """A copy for another noise type. What this one lacks of its inputs starts small."""
        child = type(self)(replace(self.shape, **changes))
        weights = child.state_dict()
        mine = self.state_dict()
        stem = 0.3 * weights["stem.weight"]
        shared = min(child.shape.inputs, self.shape.inputs)
        wider = (stem.shape[-1] - mine["stem.weight"].shape[-1]) // 2
        stem[:, :shared] = F.pad(mine["stem.weight"][:, :shared], (wider,) * (2 * stem.ndim - 4))
        inherited = {name: mine.get(name, weight) for name, weight in weights.items()}
        child.load_state_dict({**inherited, "stem.weight": stem})
        return child
