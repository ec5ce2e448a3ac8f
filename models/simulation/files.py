"""What saving to a file does to an image."""

import io

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from .dice import Dice

_PERIOD = 16  # of JPEG's blocks, where chroma is halved


def as_8_bit(image: Tensor) -> Tensor:
    """Clip and round as saving to an 8-bit file does."""
    return (image.clamp(0, 1) * 255).round() / 255


def as_jpeg(
    images: Tensor, quality: Tensor, dice: Dice, chance: float = 1, off_grid: float = 0.5
) -> Tensor:
    """Each image, with the given probability, after Pillow's JPEG encoder and decoder.

    Some start `off_grid`, as cropped files do, and a quarter keep full-size chroma.
    """
    pixels = (as_8_bit(images) * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    crops = dice.either(off_grid, dice.uniform(0, _PERIOD, (len(images), 2, 1, 1)), 0)
    chosen = dice.uniform() < chance
    subsampled = dice.uniform() < 0.75
    for index in chosen.flatten().nonzero().flatten().tolist():
        top, left = crops[index].flatten().int().tolist()
        padded = np.pad(pixels[index], ((top, 0), (left, 0), (0, 0)), "symmetric")
        decoded = _round_trip(padded, int(quality[index]), bool(subsampled[index]))
        pixels[index] = decoded[top:, left:]
    decoded = torch.from_numpy(pixels).to(images.device).permute(0, 3, 1, 2) / 255
    return torch.where(chosen, decoded, images)


def _round_trip(pixels: NDArray[np.uint8], quality: int, subsampled: bool) -> NDArray[np.uint8]:
    file = io.BytesIO()
    subsampling = "4:2:0" if subsampled else "4:4:4"
    Image.fromarray(pixels.squeeze()).save(file, "JPEG", quality=quality, subsampling=subsampling)
    return np.atleast_3d(np.asarray(Image.open(file)))
