"""Atoms for images and vectors to start from, as (K, n) and of unit length."""

import numpy as np
import torch
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from ..arrays.transforms import dct_basis
from .records import Floats, Patches

CANDIDATES = 4096
_CHROMA = 8  # how many times coarser the detail across channels usually is
_COSINES = 12  # per channel; more would take the place of better atoms, and keep it
_BLUR = 0.7


def cosines(side: int, channels: int = 1) -> Floats:
    """The DCT over channels, rows and columns, coarsest first."""
    across = _dct(channels)
    along = _dct(side)
    atoms = np.einsum("ac,uy,vx->auvcyx", across, along, along).reshape(channels * side**2, -1)
    fineness = np.multiply.outer(
        [1] + [_CHROMA] * (channels - 1), np.hypot(*np.mgrid[:side, :side])
    )
    return atoms[np.argsort(fineness.ravel(), kind="stable")]


def flat(side: int, channels: int) -> Floats:
    """One for each channel."""
    return np.eye(channels).repeat(side**2, 1) / side


def for_image(patches: Patches, side: int, count: int, rng: Generator) -> Floats:
    """Smoothed `patches`, which should have few gaps, then the coarsest cosines."""
    channels = len(patches.edges) - 1
    coarse = cosines(side, channels)[: min(_COSINES * channels, count // 3)]
    some = patches.values[:CANDIDATES]
    smooth = gaussian_filter(some.reshape(len(some), -1, side, side), (0, 0, _BLUR, _BLUR))
    return np.concatenate([from_rows(smooth.reshape(some.shape), count - len(coarse), rng), coarse])


def from_rows(rows: Floats, count: int, rng: Generator) -> Floats:
    """Some of `rows`, the longer the likelier, and draws from the prior if they are too few."""
    lengths = np.linalg.norm(rows, axis=1)
    order = np.argsort(-(lengths**2) / rng.exponential(size=len(rows)))
    chosen = rows[order[: min(count, np.count_nonzero(lengths))]]
    atoms = np.concatenate([chosen, rng.normal(size=(count - len(chosen), rows.shape[1]))])
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def _dct(size: int) -> Floats:
    return dct_basis(size, torch.float64).T.numpy()
