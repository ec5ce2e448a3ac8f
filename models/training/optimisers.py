"""How gradients change a network's weights.

Whatever changes from step to step is a tensor that is updated in place. So a GPU can replay a
step, and a checkpoint can save and restore all of it.
"""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from ..engines import Network
from .muon import Muon

_MUON_RATE = 0.006
_ADAM_RATE = 0.0015
_DECAY = 0.0002  # of the hidden weights, in each step at full pace
_ADAM_MEMORY = 0.9
_ADAM_MEMORY_OF_SQUARES = 0.99
_THINNEST_HIDDEN = 3  # a matrix with fewer rows or columns has nothing to orthogonalise
_PAPER_RATE = 0.1


class Optimiser(Protocol):
    description: str  # for the model's card
    state: list[Tensor]

    def step(self, pace: Tensor) -> None:
        """Follow the weights' gradients, at a share `pace` of the full rate."""
        ...


class MuonAndAdam:
    """Muon for the hidden weights; Adam for biases and the first and last thin layers."""

    description = "Muon and Adam"

    def __init__(self, network: Network) -> None:
        head = network.head.get_parameter("weight")
        # Model files call the error head `judge`. It is fitted apart, afterwards.
        self._weights = [
            weight for name, weight in network.named_parameters() if not name.startswith("judge")
        ]
        hidden = {weight for weight in self._weights if _is_matrix(weight)} - {head}
        self._muon = Muon(weight for weight in self._weights if weight in hidden)
        self._adam = _Adam([weight for weight in self._weights if weight not in hidden])
        self.state = [*self._muon.momenta, *self._adam.state]

    def step(self, pace: Tensor) -> None:
        torch.nn.utils.clip_grad_norm_(self._weights, 1, foreach=True)
        self._muon.step(_MUON_RATE * pace, _DECAY * pace)
        self._adam.step(_ADAM_RATE * pace)


class PaperDescent:
    """That of Burger et al.: plain descent, each layer's constant rate divided by its inputs."""

    description = "SGD at 0.1 over each layer's inputs"

    def __init__(self, network: Network) -> None:
        self._layers = [layer for layer in network.modules() if hasattr(layer, "weight")]
        self.state: list[Tensor] = []

    @torch.no_grad()
    def step(self, pace: Tensor) -> None:
        for layer in self._layers:
            inputs = layer.get_parameter("weight")[0].numel()
            for weight in layer.parameters():
                weight.sub_(_gradient(weight), alpha=_PAPER_RATE / inputs)


class _Adam:
    """On all its weights as one vector, since they are many and small."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self._weights = weights
        self._sizes = [weight.numel() for weight in weights]
        self._mean = weights[0].new_zeros(sum(self._sizes))
        self._mean_square = torch.zeros_like(self._mean)
        self._steps = self._mean.new_zeros(())
        self.state = [self._mean, self._mean_square, self._steps]

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        gradient = torch.cat([_gradient(weight).flatten() for weight in self._weights])
        self._steps += 1
        self._mean.lerp_(gradient, 1 - _ADAM_MEMORY)
        self._mean_square.lerp_(gradient.square(), 1 - _ADAM_MEMORY_OF_SQUARES)
        mean = self._mean / (1 - _ADAM_MEMORY**self._steps)
        mean_square = self._mean_square / (1 - _ADAM_MEMORY_OF_SQUARES**self._steps)
        updates = rate * mean / (mean_square.sqrt() + 1e-8)
        for weight, update in zip(self._weights, updates.split(self._sizes), strict=True):
            weight.sub_(update.view(weight.shape))


def _is_matrix(weight: Tensor) -> bool:
    rows = len(weight)
    return min(rows, weight.numel() // rows) >= _THINNEST_HIDDEN


def _gradient(weight: Tensor) -> Tensor:
    """Zero for a weight that its network does not use."""
    if weight.grad is None:
        return torch.zeros_like(weight)
    return weight.grad
