"""BPFA as an engine: says which samples it is to treat as missing, and which stay exact."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...config.noises import INPAINT, SALT_PEPPER
from ...config.treatment import Treatment
from ..arrays.planes import Mask, grey_or_rgb_parts
from ..arrays.window import Samples
from ..noise.base import Sigma
from ..noise.impulses import Impulses
from ..noise.poisson import PhotonLevel
from .base import Restored, Step

if TYPE_CHECKING:
    from ..bpfa import Restoration


class DictionaryEngine:
    """Takes any number of channels, and infers the level unless the user gave one."""

    name = "bpfa"

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def restore(self, image: Tensor, step: Step, treatment: Treatment) -> Restored:
        missing = _missing(image, step.noise)
        if missing is not None and not missing.any():
            return Restored(image=image, model=self.name, sigma=0, atoms=0)
        sigma = None
        if treatment.given_levels and isinstance(step.level, Sigma):
            sigma = step.level.sigma.item()
        elif treatment.given_levels and isinstance(step.level, PhotonLevel):
            sigma = step.level.typical.item()
        found = self.infer(_as_plane(image), None if missing is None else _as_plane(missing), sigma)
        restored = torch.from_numpy(found.image).permute(2, 0, 1)[None]
        if missing is not None and step.noise == SALT_PEPPER:
            restored = torch.where(missing, restored, image)
        return Restored(image=restored, model=self.name, sigma=found.sigma, atoms=found.atoms)

    def infer(self, plane: Samples, missing: Mask | None, sigma: float | None) -> "Restoration":
        from .. import bpfa  # numba takes a while to import

        return bpfa.restore(plane, missing, sigma=sigma, device=str(self.device))


def _missing(image: Tensor, noise: str) -> Tensor | None:
    if noise == INPAINT:
        return image.isnan()
    if noise == SALT_PEPPER:
        return torch.cat([Impulses().locate(part) for part in grey_or_rgb_parts(image)], dim=1)
    return None


def _as_plane(image: Tensor) -> Samples:
    return image[0].permute(1, 2, 0).numpy()
