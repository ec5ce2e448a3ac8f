"""Noise types: each estimates its level, and makes a network's inputs from a noisy image."""

from typing import Any

from .awg import Awg
from .base import NoiseType
from .camera import Camera
from .dust import Dust
from .impulses import Impulses
from .inpaint import Inpaint
from .jpeg import Jpeg
from .poisson import Poisson
from .streak import Streak
from .stripe import Stripe

NOISE_TYPES: dict[str, NoiseType[Any]] = {
    kind.name: kind
    for kind in (
        Awg(),
        Jpeg(),
        Stripe(),
        Impulses(),
        Poisson(),
        Camera(),
        Inpaint(),
        Streak(),
        Dust(),
    )
}
