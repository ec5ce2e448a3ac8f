"""A plane as the detector is shown it: without its borders, and in the range of most of it."""

from dataclasses import dataclass

from torch import Tensor

from ..arrays.exposures import AS_IT_IS, choose_exposures
from ..arrays.planes import Prepared, as_image, grey_or_rgb_parts, is_blank
from ..arrays.specimens import Specimen, overview, picture_window

_DARK = 0.15  # a picture that is mostly below this will be brightened, and its noise with it


@dataclass(frozen=True)
class View:
    """Grey or RGB images of the same pixels."""

    whole: Tensor  # in their full range
    bulk: Tensor  # in the range of most of them, with what lies far beyond that clipped
    is_dim: bool  # most of them lie in a small part of the full range


def views_of(plane: Prepared, full_scale: float | None) -> list[View]:
    """None of a blank plane, and one for each channel of a plane that is neither grey nor RGB."""
    missing = None if plane.missing is None else overview(plane.missing)
    image = as_image(overview(plane.samples), picture_window(plane.samples, full_scale), missing)
    picture = Specimen.of(image, missing).cut(image)
    views = []
    for part in grey_or_rgb_parts(picture):
        if is_blank(part):
            continue
        narrowest = choose_exposures(part, part)[0]
        is_dim = narrowest != AS_IT_IS or bool(part[..., ::8, ::8].quantile(0.75) < _DARK)
        # Stretched bytes show their rounding, which the detector has never seen.
        if narrowest != AS_IT_IS and plane.samples.dtype.itemsize > 1:
            views.append(View(part, narrowest.view(part).clamp(0, 1), is_dim))
        else:
            views.append(View(part, part, is_dim))
    return views
