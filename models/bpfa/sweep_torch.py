"""The sweep of `sweep.py` for a GPU: one atom at a time, over all patches at once."""

import numpy as np
import torch
from torch import Tensor

from .lanes import WIDTH
from .records import Codes, Local, Shared
from .sweep import LEAST_LOG_ODDS


@torch.inference_mode()
def sweep(device: torch.device, shared: Shared, local: Local, codes: Codes, seed: int) -> Codes:
    """The next codes. Updates `local.residual` and `local.misfit`."""

    def put(array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=device)

    atoms, residual, cluster = put(shared.atoms), put(local.residual), put(local.cluster).long()
    channel = put(np.repeat(np.arange(len(local.edges) - 1), np.diff(local.edges)))
    channel_precision = put(local.precision)
    precision = channel_precision[:, channel] * put(local.observed)
    mean = atoms.new_zeros(len(atoms), len(residual))
    mean[put(codes.atom).long(), put(codes.patch()).long()] = put(codes.mean)
    chance, square, doubt = torch.empty_like(mean), torch.empty_like(mean), 0
    log_odds, weight_precision = put(shared.log_odds).T, put(shared.weight_precision).T
    dice = None if shared.variational else torch.Generator(device).manual_seed(seed)
    for block in (slice(base, base + WIDTH) for base in range(0, len(atoms), WIDTH)):
        energy, prior = atoms[block].square() @ precision.T, weight_precision[block][:, cluster]
        variance = 1 / (prior + energy)
        odds = log_odds[block][:, cluster] + (prior * variance).log() / 2
        for at, k in enumerate(range(block.start, block.stop)):
            total = (precision * residual) @ atoms[k] + mean[k] * energy[at]
            chance[k], value, square[k] = _update(total, variance[at], odds[at], dice)
            residual.addr_(mean[k] - value, atoms[k])
            mean[k] = value
        doubt = doubt + ((square[block] - mean[block].square()).clamp(min=0) * energy).sum(0)
    channels = torch.nn.functional.one_hot(channel).float()
    misfit = (precision * residual.square()) @ channels
    misfit += torch.as_tensor(doubt)[:, None] / channels.shape[1]
    local.residual[:], local.misfit[:] = residual.cpu(), (misfit / channel_precision).cpu()
    return _sparse(chance.T, mean.T, square.T)


def _update(
    total: Tensor, variance: Tensor, odds: Tensor, dice: torch.Generator | None
) -> tuple[Tensor, Tensor, Tensor]:
    """E[z], E[z w] and E[(z w)^2] of one atom: a draw with `dice`, else the variational moments."""
    weight = total * variance
    evidence = odds + total * weight / 2
    if dice is None:
        chance = evidence.sigmoid() * (evidence > LEAST_LOG_ODDS)
        return chance, chance * weight, chance * (weight.square() + variance)
    chance = torch.bernoulli(evidence.sigmoid(), generator=dice)
    value = chance * (weight + variance.sqrt() * torch.empty_like(weight).normal_(generator=dice))
    return chance, value, value.square()


def _sparse(chance: Tensor, mean: Tensor, square: Tensor) -> Codes:
    used = chance > 0
    patch, atom = used.nonzero(as_tuple=True)
    moments = (dense[patch, atom] for dense in (chance, mean, square))
    return Codes(*(field.cpu().numpy() for field in (used.sum(1).int(), atom.int(), *moments)))
