"""Muon: momentum whose update is orthogonalised, worth about 0.35 dB over Adam at equal time.

`torch.optim.Muon` takes only matrices and always uses bfloat16, which many CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from ..runtime.devices import has_bfloat16

_MOMENTUM = 0.95
# Keller Jordan's odd polynomial, five rounds of which push every singular value close to 1.
_LINEAR = 3.4445
_CUBIC = -4.775
_QUINTIC = 2.0315
_ROUNDS = 5


class Muon:
    def __init__(self, weights: Iterable[Tensor]) -> None:
        by_shape: defaultdict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        # Weights of one shape are stacked, so that each product serves all of them.
        self._groups = list(by_shape.values())
        self.momenta = [_stacked(group).zero_() for group in self._groups]

    @torch.no_grad()
    def step(self, rate: Tensor | float, decay: Tensor | float) -> None:
        for weights, momentum in zip(self._groups, self.momenta, strict=True):
            gradient = _stacked(weight.grad for weight in weights if weight.grad is not None)
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            updates = _orthogonalise(gradient.lerp_(momentum, _MOMENTUM)).float()
            _, outputs, inputs = updates.shape
            updates = updates * (rate * max(1, outputs / inputs) ** 0.5)
            kept = 1 - decay
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(kept).sub_(update.reshape(weight.shape))


def _stacked(tensors: Iterable[Tensor]) -> Tensor:
    return torch.stack([tensor.detach().flatten(1) for tensor in tensors])


def _orthogonalise(matrices: Tensor) -> Tensor:
    """By Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if has_bfloat16(x.device):
        x = x.bfloat16()
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        higher_terms = torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        x = torch.baddbmm(x, higher_terms, x, beta=_LINEAR)
    return x
