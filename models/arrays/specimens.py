"""The parts of a plane from which its noise is measured."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from .planes import FEW_MISSING, SMALLEST, Mask, as_batch, as_image, grey_or_rgb_parts
from .window import Samples, Window

# A large plane is measured in this many bands along each axis, so that the time is bounded.
_BANDS = 8
_BAND_WIDTH = 256
_JPEG_PERIOD = 16  # of its blocks, where colour is halved


def specimens(samples: Samples, missing: Mask | None, window: Window) -> list[Tensor]:
    """Grey or RGB images. They avoid gaps, which would pass for noise, or hide it."""
    samples = overview(samples)
    if missing is not None:
        missing = overview(missing)
    if missing is None or missing.mean() < FEW_MISSING:
        return grey_or_rgb_parts(as_image(samples, window))
    part = _least_missing(missing)
    return grey_or_rgb_parts(as_image(samples[part], window, missing[part]))


def overview(plane: Samples) -> Samples:
    """The plane, or evenly spaced bands of it along each axis that is long."""
    for axis in (0, 1):
        extent = plane.shape[axis]
        if extent > _BANDS * _BAND_WIDTH:
            # Whole periods apart, so that a JPEG grid runs on across the joins.
            step = (extent - _BAND_WIDTH) // ((_BANDS - 1) * _JPEG_PERIOD) * _JPEG_PERIOD
            starts = np.arange(_BANDS) * step
            plane = plane.take((starts[:, None] + np.arange(_BAND_WIDTH)).ravel(), axis)
    return plane


def _least_missing(missing: Mask) -> tuple[slice, slice]:
    """The largest square of cells that have hardly more gaps than the best ones."""
    share = F.avg_pool2d(as_batch(missing).float().mean(1), SMALLEST, ceil_mode=True)
    bad = (share > 0.1 + 1.3 * share.quantile(0.02)).float()
    if not bad.any():
        return np.s_[:, :]
    side = SMALLEST
    while min(bad.shape[1:]) > 1 and not (wider := F.max_pool2d(bad, 2, 1)).all():
        bad = wider
        side += SMALLEST
    row, column = divmod(int(bad.argmin()), bad.shape[2])
    top = row * SMALLEST
    left = column * SMALLEST
    return np.s_[top : top + side, left : left + side]
