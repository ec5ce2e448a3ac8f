"""Small image operations that simulators and estimators share."""

import io
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from .dice import Dice

LUMA = (0.299, 0.587, 0.114)
FILL_REACH = 5
_BAND_SAMPLES = 1_000_000


def luma(image: Tensor) -> Tensor:
    if image.shape[1] == 1:
        return image
    return (
        (LUMA[0] * image[:, :1])
        .add_(image[:, 1:2], alpha=LUMA[1])
        .add_(image[:, 2:], alpha=LUMA[2])
    )


def blur(image: Tensor, taps: Tensor, dims: tuple[int, ...] = (2, 3)) -> Tensor:
    """Filter along `dims` with an odd number of `taps`: shared, or (batch, taps). Edges repeat."""
    count = taps.shape[-1]
    weights = taps.to(image.device).view(-1, 1, 1, 1, count).unbind(-1)
    for dim in dims:
        margins = (0, 0, count // 2, count // 2) if dim == 2 else (count // 2, count // 2, 0, 0)
        padded, extent = F.pad(image, margins, "replicate"), image.shape[dim]
        image = padded.narrow(dim, 0, extent) * weights[0]
        for shift in range(1, count):
            image.addcmul_(padded.narrow(dim, shift, extent), weights[shift])
    return image


def gaussian_taps(width: Tensor, radius: int) -> Tensor:
    """For each standard deviation in `width`, taps that sum to one."""
    offsets = torch.arange(-radius, radius + 1, device=width.device)
    return (-0.5 * (offsets / width.view(-1, 1)).square()).softmax(1)


def median(values: Tensor, dim: int) -> Tensor:
    """The lower median of a CPU tensor, keeping `dim`. NumPy sorts faster than torch selects."""
    ordered = np.sort(values.numpy(), dim)
    return torch.from_numpy(ordered.take([(values.shape[dim] - 1) // 2], dim))


def fill(image: Tensor, trust: Tensor) -> Tensor:
    """A mean of nearby pixels, weighted by `trust`, in which the nearest ones dominate."""
    taps = (-1.6 * torch.arange(-FILL_REACH, FILL_REACH + 1).abs()).exp()
    return (blur(image * trust, taps) + 0.5e-9) / (blur(trust, taps) + 1e-9)


def fill_holes(image: Tensor, missing: Tensor) -> Tensor:
    """`image` with holes of any size filled smoothly, from ever coarser copies of the rest."""
    known = image.masked_fill(missing, 0)
    if not missing.any() or max(image.shape[2:]) == 1:
        return known
    total, share = (F.avg_pool2d(each, 2, ceil_mode=True) for each in (known, (~missing).float()))
    coarse = fill_holes(total.div_(share), share == 0)
    known = torch.where(missing, F.interpolate(coarse, image.shape[2:], mode="bilinear"), known)
    return in_bands(_fill_from_nearest, known, missing, reach=FILL_REACH)


def _fill_from_nearest(image: Tensor, missing: Tensor) -> Tensor:
    return torch.where(missing, fill(image, torch.where(missing, 0.01, 1.0)), image)


def in_bands(operation: Callable[..., Tensor], *images: Tensor, reach: int) -> Tensor:
    """`operation(*images)`, which reads `reach` rows around each, without large temporaries."""
    result, height = torch.empty_like(images[0]), images[0].shape[2]
    rows = max(8 * reach, _BAND_SAMPLES * height // result.numel())
    for top in range(0, height, rows):
        start = max(0, top - reach)
        band = operation(*(image[:, :, start : top + rows + reach] for image in images))
        result[:, :, top : top + rows] = band[:, :, top - start : top - start + rows]
    return result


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
