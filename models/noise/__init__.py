"""Noise types: each simulates its noise, estimates its level and poses it to a network."""

from .awg import Awg
from .base import NoiseType
from .camera import Camera
from .impulses import Impulses
from .inpaint import Inpaint
from .jpeg import Jpeg
from .poisson import Poisson
from .stripe import Stripe

NOISE_TYPES: dict[str, NoiseType] = {
    kind.name: kind
    for kind in (Awg(), Jpeg(), Stripe(), Impulses(), Poisson(), Camera(), Inpaint())
}
