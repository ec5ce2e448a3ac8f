"""Muon: momentum whose update is orthogonalised, worth about 0.35 dB over Adam at equal time.

`torch.optim.Muon` takes only matrices and always uses bfloat16, which many CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from ..runtime.devices import has_bfloat16

_MOMENTUM = 0.95


class Muon:
    def __init__(self, weights: Iterable[Tensor]) -> None:
        by_shape: defaultdict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        # Weights of one shape are stacked, so that each product serves all of them.
        self._groups = [(group, _stacked(group).zero_()) for group in by_shape.values()]

    @torch.no_grad()
    def step(self, rate: float, decay: float) -> None:
        for weights, momentum in self._groups:
            gradient = _stacked(weight.grad for weight in weights if weight.grad is not None)
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            updates = _orthogonalise(gradient.lerp_(momentum, _MOMENTUM))
            gain = max(1, updates.shape[1] / updates.shape[2]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - decay).sub_(update.reshape(weight.shape), alpha=rate * gain)


def _stacked(tensors: Iterable[Tensor]) -> Tensor:
    return torch.stack([tensor.detach().flatten(1) for tensor in tensors])


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Five quintic Newton-Schulz steps push every singular value close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x
