"""Keeps noise out of an image's atoms.

Overlapping patches show an atom the same sample many times, so it learns that sample's noise and
is too sure of it. Each of its cosines is shrunk as if its uncertainty were several times greater.
"""

import numpy as np

from .chain import Chain
from .starts import cosines

_OVERCOUNT = 6  # with every sample observed; it grows as fewer are


class Cleaner:
    def __init__(self, side: int, channels: int, observed_share: float) -> None:
        self._basis = cosines(side, channels).astype(np.float32)
        self._overcount = _OVERCOUNT / observed_share

    def clean(self, chain: Chain) -> None:
        """Replace the atoms by their shrunk means, and update the chain's residuals."""
        atoms, codes = chain.model.atoms, chain.codes
        parts = np.einsum("kj,cj->kc", atoms.mean, self._basis)
        parts *= parts**2 / (parts**2 + self._overcount / atoms.precision.mean(1, keepdims=True))
        cleaned = np.einsum("kc,cj->kj", parts, self._basis, order="C")
        chain.local.residual[:] += codes.matrix(codes.mean, len(parts)) @ (atoms.values - cleaned)
        atoms.values = cleaned
