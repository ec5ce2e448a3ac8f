"""What training minimises. An objective runs the network itself, so it may hide its inputs."""

from typing import Protocol

from torch import Tensor

from ..engines import Network
from .batches import Batch

INVISIBLE = 1e-5  # a squared error of 50 dB, below which differences do not count
_ENOUGH_REMOVED = 0.02  # of the noise's power: 17 dB


class Objective(Protocol):
    description: str  # for the model's card

    def loss(self, network: Network, batch: Batch) -> Tensor:
        """One number. It must not wait for the device, so that a GPU can replay it."""
        ...


class LogSquaredError:
    """Each crop's log error, so that every level of noise counts alike."""

    description = "log squared error"

    def __init__(self, negligible: float = INVISIBLE) -> None:
        self._negligible = negligible

    def loss(self, network: Network, batch: Batch) -> Tensor:
        error = squared_error(batch.restored_by(network), batch.target)
        # Without a floor, flat crops, which can be restored almost perfectly, would take over.
        floor = _ENOUGH_REMOVED * squared_error(batch.base, batch.target) + self._negligible
        return (error + floor).log().mean()


class PatchSquaredError:
    """That of Burger et al.: half the sum of squares over a patch, in the network's own units."""

    description = "squared error"

    def loss(self, network: Network, batch: Batch) -> Tensor:
        error = (batch.restored_by(network) - batch.target) / batch.scale
        outputs = len(network.head.get_parameter("weight"))
        return error.square().mean() * outputs / 2


def squared_error(image: Tensor, target: Tensor) -> Tensor:
    """For each of a batch. Planes after the picture's own are ignored."""
    return (image[:, : target.shape[1]] - target).square().mean((1, 2, 3))
