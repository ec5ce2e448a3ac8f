"""The part of a plane from which its range and noise are measured."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from .planes import FEW_MISSING, SMALLEST, Mask, as_batch
from .regions import EVERYTHING, Region, picture_region
from .window import Samples, Window, choose_window, has_fixed_window

# A large plane is measured in this many bands along each axis, so that the time is bounded.
_BANDS = 8
_BAND_WIDTH = 256
_JPEG_PERIOD = 16  # of its blocks, where colour is halved


@dataclass(frozen=True)
class Specimen:
    """Where to measure an image: away from gaps and borders, which pass for noise or hide it."""

    without_gaps: Region
    picture: Region  # within that

    @classmethod
    def of(cls, image: Tensor, missing: Mask | None) -> "Specimen":
        gaps = None if missing is None else overview(missing)
        without_gaps = EVERYTHING
        if gaps is not None and gaps.mean() >= FEW_MISSING and min(gaps.shape[:2]) >= SMALLEST:
            without_gaps = _least_missing(gaps)
        return cls(without_gaps, picture_region(cls(without_gaps, EVERYTHING).cut(image)))

    def cut(self, image: Tensor) -> Tensor:
        """The same part of that image, or of any other of its size."""
        if max(image.shape[2:]) > _BANDS * _BAND_WIDTH:
            image = as_batch(overview(image[0].permute(1, 2, 0).numpy()))
        for rows, columns in (self.without_gaps, self.picture):
            image = image[..., rows, columns]
        return image

    def spread(self, coarse: Tensor, image: Tensor) -> Tensor:
        """A coarse map of the specimen, stretched over `image` and continued to its edges."""
        whole = WHOLE.cut(image).shape[2:]
        spans = [range(extent) for extent in whole]
        for region in (self.without_gaps, self.picture):
            spans = [span[part] for span, part in zip(spans, region, strict=True)]
        rows, columns = spans
        spread = F.interpolate(coarse, (len(rows), len(columns)), mode="bilinear")
        margins = (columns.start, whole[1] - columns.stop, rows.start, whole[0] - rows.stop)
        return F.interpolate(F.pad(spread, margins, "replicate"), image.shape[2:], mode="bilinear")


WHOLE = Specimen(EVERYTHING, EVERYTHING)


def picture_window(samples: Samples, full_scale: float | None) -> Window:
    """The window that the plane would have without its borders."""
    whole = choose_window([samples], full_scale)
    if has_fixed_window(samples, full_scale) or min(samples.shape[:2]) < SMALLEST:
        return whole
    part = overview(samples)
    region = picture_region(as_batch(whole.normalise(part)))
    if region == EVERYTHING:
        return whole
    return replace(choose_window([part[region]], full_scale), peak=whole.peak)


def overview(plane: Samples, bands: int = _BANDS, width: int = _BAND_WIDTH) -> Samples:
    """The plane, or evenly spaced bands of it along each axis that is long."""
    if max(plane.shape[:2]) <= bands * width:
        return plane
    rows, columns = (_in_bands(extent, bands, width) for extent in plane.shape[:2])
    return np.concatenate([plane[part].take(columns, 1) for part in np.array_split(rows, bands)])


def _in_bands(extent: int, bands: int, width: int) -> np.ndarray:
    if extent <= bands * width:
        return np.arange(extent)
    # Whole periods apart, so that a JPEG grid or a mosaic runs on across the joins.
    step = (extent - width) // ((bands - 1) * _JPEG_PERIOD) * _JPEG_PERIOD
    return (step * np.arange(bands)[:, None] + np.arange(width)).ravel()


def _least_missing(missing: Mask) -> Region:
    """The largest square of cells that have hardly more gaps than the best ones."""
    height, width = (extent - extent % SMALLEST for extent in missing.shape[:2])
    share = F.avg_pool2d(as_batch(missing[:height, :width]).float().mean(1), SMALLEST)
    bad = (share > 0.1 + 1.3 * share.quantile(0.02)).float()
    if not bad.any():
        return EVERYTHING
    side = SMALLEST
    while min(bad.shape[1:]) > 1 and not (wider := F.max_pool2d(bad, 2, 1)).all():
        bad = wider
        side += SMALLEST
    row, column = divmod(int(bad.argmin()), bad.shape[2])
    top = row * SMALLEST
    left = column * SMALLEST
    return np.s_[top : top + side, left : left + side]
