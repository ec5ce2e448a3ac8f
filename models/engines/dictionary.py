"""BPFA as an engine: says which samples it is to treat as missing, and which stay exact."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...config.noises import INPAINT
from ..noise.impulses import Impulses


class Inferred(NamedTuple):
    image: Tensor
    sigma: float
    atoms: int


def restore(image: Tensor, noise: str, sigma: float | None, device: torch.device) -> Inferred:
    """One image of any number of channels. `sigma` is a level that the user gave."""
    from .. import bpfa  # loads numba

    missing = image.isnan() if noise == INPAINT else None
    if noise == Impulses.name:
        parts = image.split(3 if image.shape[1] == 3 else 1, dim=1)
        missing = torch.cat([Impulses().locate(part) for part in parts], dim=1)
    if missing is not None and not missing.any():
        return Inferred(image, 0, 0)
    mask = None if missing is None else missing[0].permute(1, 2, 0).numpy()
    found = bpfa.restore(image[0].permute(1, 2, 0).numpy(), mask, sigma=sigma, device=str(device))
    restored = torch.from_numpy(found.image).permute(2, 0, 1)[None]
    if missing is not None and noise != INPAINT:
        restored = torch.where(missing, restored, image)
    return Inferred(restored, found.sigma, found.atoms)
