"""How a network's error on a batch changes its weights."""

import torch
from torch import Tensor

from ..engines import Network
from ..engines.network import Solution
from .muon import Muon

_MUON_RATE, _ADAM_RATE, _DECAY = 0.006, 0.0015, 0.0002
_WARM_UP_STEPS = 100
_TUNING_PACE = 0.7  # of those rates, for a network that has been trained before
_PAPER_RATE = 0.1


def squared_error(image: Tensor, target: Tensor) -> Tensor:
    """For each of a batch. Planes after the picture's own are ignored."""
    return (image[:, : target.shape[1]] - target).square().mean((1, 2, 3))


class Optimiser:
    """Muon for the hidden weights; Adam for biases and the first and last thin layers."""

    description = "log squared error; Muon and Adam"

    def __init__(self, network: Network, tuning: bool) -> None:
        self._network, self._steps = network, 0
        self._pace = _TUNING_PACE if tuning else 1
        head = network.head.get_parameter("weight")
        weights = [p for name, p in network.named_parameters() if not name.startswith("judge")]
        hidden = {p for p in weights if min(p.reshape(len(p), -1).shape) > 2} - {head}
        self._muon = Muon(p for p in weights if p in hidden)
        others = [p for p in weights if p not in hidden]
        self._adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)

    def loss(self, solution: Solution, target: Tensor) -> Tensor:
        """Each crop's log error, so that every level counts alike.

        The floor keeps flat crops, which can be restored almost perfectly, from taking over.
        """
        floor = 0.02 * squared_error(solution.base, target) + 1e-5
        return (squared_error(solution.image, target) + floor).log().mean()

    def step(self, loss: Tensor, left: float) -> None:
        """`left` is the share of the time that remains."""
        self._steps += 1
        pace = self._pace * min(1, left / 0.7) * min(1, self._steps / _WARM_UP_STEPS)
        self._network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1, foreach=True)
        self._muon.step(_MUON_RATE * pace, _DECAY * pace)
        self._adam.param_groups[0]["lr"] = _ADAM_RATE * pace
        self._adam.step()


class PaperOptimiser:
    """The rules of Burger et al.: plain descent, each layer's rate divided by its inputs."""

    description = "squared error; SGD at 0.1 over each layer's inputs"

    def __init__(self, network: Network) -> None:
        layers = [layer for layer in network.modules() if hasattr(layer, "weight")]
        self._descent = torch.optim.SGD(
            {"params": list(layer.parameters()), "lr": _PAPER_RATE / weight[0].numel()}
            for layer in layers
            for weight in [layer.get_parameter("weight")]
        )
        self._outputs = len(network.head.get_parameter("weight"))

    def loss(self, solution: Solution, target: Tensor) -> Tensor:
        """Half the sum of squares over a patch, in the network's normalised units."""
        return squared_error(solution.image, target).mean() / 0.2**2 * self._outputs / 2

    def step(self, loss: Tensor, left: float) -> None:
        self._descent.zero_grad()
        loss.backward()
        self._descent.step()
