"""Linear transforms that estimators, simulators and engines share."""

import math

import torch
from torch import Tensor

LUMA = (0.299, 0.587, 0.114)  # the weights of red, green and blue in ITU-R BT.601


def luma(image: Tensor) -> Tensor:
    """The brightness of grey or RGB images of (batch, channels, ...), as one channel."""
    if image.shape[1] == 1:
        return image
    red, green, blue = image.split(1, dim=1)
    return (LUMA[0] * red).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])


def dct_basis(size: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """The orthonormal discrete cosine transform, as (samples, frequencies)."""
    index = torch.arange(size, dtype=dtype)
    waves = torch.cos((index[:, None] + 0.5) * index * math.pi / size)
    return (waves / waves.norm(dim=0)).contiguous()
