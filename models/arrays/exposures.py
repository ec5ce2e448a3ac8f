"""Views of an image at several contrasts, for a range too wide for a network to take at once.

Networks know noise from about 1/170 of their range up. Beside a star or a bead, the noise of
everything else is far below that. So the dim part is restored in a narrow range of its own, and
what lies outside that in wider ones.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .cells import Cells
from .filters import blur, in_bands

_NOISE_RANGES = 30  # the narrowest range, in deviations of the noise: what networks do best at
_BULK = (0.1, 0.8, 0.98)  # quantiles of the cells; up to a fifth of a picture may be far brighter
_BULK_RANGES = 3  # the narrowest range, in widths of the bulk: the whole of most photographs
_HEADROOM = 1.2  # but no more than this times the range of nearly all cells,
_NOISE_MARGIN = 6  # and this many deviations of the noise
_WELL_SEEN = 1 / 100  # noise of this share of the whole range needs no narrower one
_WORTH_A_PASS = 3  # a range that is not this much narrower gains too little
_WIDEST_STEP = 8  # from one range to the next: photon noise then stays within what networks know
_FADE = 0.5  # of a range: how far outside it networks still see, and results are faded out


class Exposure(NamedTuple):
    """The values from `low` to `low + span`, seen as 0 to 1."""

    low: float
    span: float

    def view(self, image: Tensor) -> Tensor:
        if self == AS_IT_IS:
            return image
        return (image - self.low).div_(self.span)

    def undo(self, view: Tensor) -> Tensor:
        """In place."""
        if self == AS_IT_IS:
            return view
        return view.mul_(self.span).add_(self.low)


AS_IT_IS = Exposure(0, 1)


def choose_exposures(picture: Tensor, whole: Tensor, typical_noise: float = 0) -> list[Exposure]:
    """From the narrowest to the widest. `picture` is where `whole` is measured.

    `typical_noise` counts where it exceeds that of the calm parts, as it does for photons.
    """
    cells = Cells.of(picture)
    noise = max(cells.noise_floor(), typical_noise)
    if cells.noiseless.all():
        return [AS_IT_IS]
    darkest, brightest = whole.permute(0, 2, 3, 1).aminmax()  # in the order that it is stored
    least = min(0, float(darkest))
    most = max(1, float(brightest))
    dark, bright, top = cells.mean[~cells.noiseless].quantile(torch.tensor(_BULK)).tolist()
    bulk = min(_BULK_RANGES * (bright - dark), _HEADROOM * (top - dark) + _NOISE_MARGIN * noise)
    span = max(_NOISE_RANGES * noise, bulk)
    if noise > _WELL_SEEN or _WORTH_A_PASS * span > 1:
        narrowest = AS_IT_IS
    else:
        narrowest = Exposure(max(float(picture.amin()), dark - span / 6), span)
    widening = (most - least) / narrowest.span
    if widening < _WORTH_A_PASS or noise > _WELL_SEEN * (most - least):
        return [narrowest]
    steps = math.ceil(math.log(widening, _WIDEST_STEP))
    exposures = [narrowest]
    for step in range(1, steps + 1):
        span = narrowest.span * widening ** (step / steps)
        centred = narrowest.low - (span - narrowest.span) / 2
        exposures.append(Exposure(min(max(least, centred), most - span), span))
    return exposures


def share_outside(image: Tensor, exposure: Exposure) -> Tensor:
    """(1, 1, height, width): from 0 where an image lies within a range, to 1 where far outside."""
    middle = exposure.low + exposure.span / 2

    def share(band: Tensor) -> Tensor:
        beyond = (band - middle).abs_().amax(1, keepdim=True).div_(exposure.span).sub_(0.5)
        own = beyond.div_(_FADE).clamp_(0, 1)
        # The neighbours of a bright pixel are restored from a wrong picture of it, too.
        return torch.maximum(own, blur(F.max_pool2d(own, 3, 1, 1), torch.full((3,), 1 / 3)))

    return in_bands(lambda _, band: share(band), image[:, :1], image, reach=2)
