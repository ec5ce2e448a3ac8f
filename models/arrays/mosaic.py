"""Raw frames of colour sensors, in which each 2x2 square holds four differently filtered pixels."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .cells import CELL, split_cells
from .filters import blur, gaussian_taps
from .specimens import overview
from .window import Samples

PHASES = [(slice(row, None, 2), slice(column, None, 2)) for row in (0, 1) for column in (0, 1)]
_COLOUR_BLUR = 2.0  # in pixels of a phase: colour changes slowly, and this leaves its noise whole
_BELOW_THE_DARKEST = 0.05  # of the range: where the unknown black level is taken to lie
_LEAST_SIDE = 4 * CELL
# The median cell's pattern, against what varies within it. Noise alone gives 0.17.
_PATTERN_STRENGTH = 0.5


def is_mosaic(plane: Samples) -> bool:
    """Whether a grey plane repeats every two pixels both ways. Stripes do so only one way."""
    if plane.shape[2] > 1 or min(plane.shape[:2]) < _LEAST_SIDE:
        return False
    cells = split_cells(torch.from_numpy(overview(plane)[..., 0].astype("f4")))
    step = 1 + max(cells.shape[:2]) // 32
    cells = cells[::step, ::step].flatten(0, 1).nan_to_num()
    # Second differences, which a slope does not change, with the sign of each pixel's phase.
    signs = torch.tensor([1.0, -1.0]).repeat(CELL // 2)
    along_rows = cells.diff(n=2, dim=2) * signs[2:]
    along_columns = cells.diff(n=2, dim=1) * signs[2:, None]
    if _is_steady(along_rows * signs[:, None]):
        return True
    return _is_steady(along_rows) and _is_steady(along_columns)


def without_colour(image: Tensor) -> Tensor:
    """A mosaic whose four phases are brought to the same local brightness.

    The picture is then a grey one of full size. Its detail is not as fine as a single phase's, and
    so is less easily taken for noise. Photon noise keeps its variance, on average.
    """
    height, width = (extent - extent % 2 for extent in image.shape[2:])
    phases = F.pixel_unshuffle(image[..., :height, :width], 2)
    smooth = blur(phases, gaussian_taps(torch.tensor(_COLOUR_BLUR), 5))
    grey = smooth.mean(1, keepdim=True)
    black = smooth.amin() - _BELOW_THE_DARKEST * (smooth.amax() - smooth.amin()) - 1e-9
    gain = (grey - black) / (smooth - black)
    detail = (phases - smooth) * gain / gain.mean(1, keepdim=True).sqrt()
    return F.pixel_shuffle(grey + detail, 2)


def _is_steady(values: Tensor) -> bool:
    varied = values[values.std((1, 2)) > 0]
    if len(varied) == 0:
        return False
    return bool((varied.mean((1, 2)).abs() / varied.std((1, 2))).median() > _PATTERN_STRENGTH)
