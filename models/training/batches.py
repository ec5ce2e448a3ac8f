"""What one training step is given. Noise is made for many steps at once."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..engines import Network
from ..noise.base import NoiseType
from ..simulation.dice import Dice
from ..simulation.noises import Example
from .corpus import Corpus


class Batch(NamedTuple):
    """Only tensors of fixed shapes, so that a step on it can be recorded and replayed."""

    features: Tensor
    base: Tensor
    scale: Tensor
    target: Tensor

    @classmethod
    def of(cls, example: Example, network: Network, noise: NoiseType[Any]) -> "Batch":
        inputs = network.make_inputs(noise, example.noisy, example.level)
        features = inputs.features.contiguous(memory_format=torch.channels_last)
        scale = torch.as_tensor(inputs.scale, device=features.device).expand_as(inputs.base)
        return cls(features, inputs.base, scale, example.target)

    def restored_by(self, network: Network) -> Tensor:
        residual, _ = network(self.features)
        return torch.addcmul(self.base, residual.float(), self.scale)


def endless_batches(
    corpus: Corpus, network: Network, noise: NoiseType[Any], dice: Dice, crops: int
) -> Iterator[Batch]:
    """Batches of `crops`, cut from bulks of the dice's own batch, which is a multiple of it."""
    while True:
        bulk = Batch.of(corpus.examples(noise, network.shape.outputs, dice), network, noise)
        for parts in zip(*(part.split(crops) for part in bulk), strict=True):
            yield Batch(*parts)
