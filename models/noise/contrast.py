"""The range that most of a picture covers, whatever its borders and few brightest objects."""

import math

import numpy as np
from torch import Tensor

_SAMPLES = 60_000  # enough to place a percentile that cuts off 300 of them


def quantiles(image: Tensor, shares: tuple[float, ...]) -> list[float]:
    """Of the samples between the extremes, at which borders, padding and clipped areas lie."""
    step = max(1, math.isqrt(image.numel() // _SAMPLES))
    samples = image[..., ::step, ::step].numpy().ravel()
    between = samples[(samples > samples.min()) & (samples < samples.max())]
    if between.size and between.min() < between.max():
        samples = between
    return np.quantile(samples, shares).tolist()
