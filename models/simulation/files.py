"""What saving to a file does to an image."""

import io

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .dice import Dice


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
    shift = dice.either(off_grid, dice.uniform(0, 16, (len(images), 2, 1, 1)), 0).flatten(1)
    chosen, subsampled = dice.uniform() < chance, dice.uniform() < 0.75
    each = torch.cat([chosen.flatten(1), quality.flatten(1), subsampled.flatten(1), shift], 1)
    for index, (wanted, level, halved, top, left) in enumerate(each.int().tolist()):
        if wanted:
            padded = np.pad(pixels[index], ((top, 0), (left, 0), (0, 0)), "symmetric")
            file = io.BytesIO()
            Image.fromarray(padded.squeeze()).save(
                file, "JPEG", quality=level, subsampling=2 * halved
            )
            pixels[index] = np.atleast_3d(np.asarray(Image.open(file)))[top:, left:]
    decoded = torch.from_numpy(pixels).to(images.device).permute(0, 3, 1, 2) / 255
    return torch.where(chosen, decoded, images)
