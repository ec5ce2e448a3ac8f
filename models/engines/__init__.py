"""Engines: networks that are trained beforehand, and `dictionary`, which adapts BPFA."""

from .base import Engine
from .matching import MatchingMlp
from .mlp import Mlp
from .pyramid import Pyramid

NETWORKS: dict[str, type[Engine]] = {kind.name: kind for kind in (Pyramid, Mlp, MatchingMlp)}
