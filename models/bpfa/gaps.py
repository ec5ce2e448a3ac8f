"""What inpainting needs beside the model: whether there is noise too, and simple fills."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn import functional as F

from ..arrays.filters import fill_from_coarser
from .records import Floats, Mask, Patches

_QUIETEST = 0.25  # the share of patches that is judged
_WHITE = 0.8  # of noise, neighbours differ as much as any two samples; of photographs, far less
_FAINTEST = 1.5 / 255  # rounding and a good camera's grain are not worth changing samples for


def is_noisy(patches: Patches, side: int, scale: float) -> bool:
    """Whether the quietest patches hold white noise. `scale` turns values into 0-1 units."""
    values = patches.values.reshape(-1, side, side)
    observed, counts = patches.observed.reshape(values.shape), patches.counts.ravel()
    usable = np.flatnonzero(counts > 2)
    if not len(usable):
        return False
    variances = values[usable].var((1, 2), where=observed[usable], ddof=1)
    varied = variances > (0.01 * _FAINTEST / scale) ** 2  # clipping hides noise
    if varied.mean() < 0.5:
        return False
    quiet = varied & (variances <= np.quantile(variances[varied], _QUIETEST))
    values, observed = values[usable[quiet]], observed[usable[quiet]]
    pairs = np.stack(
        [observed[:, 1:] & observed[:, :-1], (observed[..., 1:] & observed[..., :-1]).mT]
    )
    steps = np.stack([np.diff(values, axis=1), np.diff(values, axis=2).mT])[pairs]
    if len(steps) < 32:
        return False
    finest = np.square(steps).mean() / 2
    return bool(finest > max(_WHITE * variances[quiet].mean(), (_FAINTEST / scale) ** 2))


def fill_roughly(samples: Floats, missing: Mask) -> None:
    """Guess the missing samples of (height, width, channels) in place, with detail that all
    channels share. A patch's mean is far surer from these than from its few observed samples."""
    known, channels = ~missing, range(samples.shape[2])
    coarse = [_nearby(samples[..., c] * known[..., c], known[..., c], 2.5) for c in channels]
    detail = sum((samples[..., c] - coarse[c]) * known[..., c] for c in channels)
    shared = _nearby(detail, known.sum(2), 0.7)
    for c in channels:
        own = _nearby((samples[..., c] - shared) * known[..., c], known[..., c], 1.3)
        np.copyto(samples[..., c], shared + own, where=missing[..., c])


def _nearby(sums: ArrayLike, counts: ArrayLike, width: float) -> Floats:
    """A Gaussian-weighted mean of the samples that each place has."""
    sums, counts = (gaussian_filter(np.asarray(a, np.float32), width) for a in (sums, counts))
    return fill_plane(sums / counts.clip(1e-4), counts > 1e-4)


def fill_plane(plane: Floats, known: Mask) -> Floats:
    """A (height, width) plane whose unknown samples are filled smoothly from the rest."""
    image = torch.from_numpy(plane)[None, None]
    return fill_from_coarser(image, torch.from_numpy(~known)[None, None], _enlarge)[0, 0].numpy()


def _enlarge(coarse: Tensor, known: Tensor, missing: Tensor) -> Tensor:
    height, width = known.shape[2:]
    doubled = F.interpolate(coarse, scale_factor=2, mode="bilinear")
    return torch.where(missing, doubled[..., :height, :width], known)
