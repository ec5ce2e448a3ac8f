"""Tells the colours of one picture from three measurements that were only saved as RGB."""

import numpy as np
import torch

from ..arrays.cells import CELL, Cells
from ..arrays.planes import as_batch
from ..arrays.window import Samples
from ..noise.blocks import has_white_noise

_ROWS = 256  # how many are read, in bands of one cell
# Colour models expect much the same noise and contrast in each channel, as cameras give them.
_UNEQUAL = 2
_RELATED = 0.5  # the fine detail of a photograph's channels correlates by 0.7 or more


def are_unrelated(rgb: Samples) -> bool:
    """Whether the channels differ both in their levels and in what they show."""
    height, width, _ = rgb.shape
    if min(height, width) < 4 * CELL:
        return False
    starts = np.arange(0, height - CELL + 1, CELL * (1 + height // _ROWS))
    bands = rgb[(starts[:, None] + np.arange(CELL)).ravel()]
    image = as_batch(bands.astype(np.float32)).nan_to_num(0, 0, 0)
    cells = [Cells.of(channel) for channel in image.split(1, dim=1)]
    floors = [each.noise_floor() for each in cells]
    contrasts = [float(each.deviation.square().mean().sqrt()) for each in cells]
    if all(max(sizes) <= _UNEQUAL * min(sizes) for sizes in (floors, contrasts)):
        return False
    if min(floors) > 0 and not any(map(has_white_noise, image.split(1, dim=1))):
        return False  # a camera's demosaicing has mixed them
    steps = torch.stack([each.mean.diff(dim=1).flatten() for each in cells])
    return bool(steps.corrcoef().nan_to_num(0).min() < _RELATED)
