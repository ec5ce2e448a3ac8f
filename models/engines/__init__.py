"""Engines: networks that are trained beforehand, and `dictionary`, which learns from each image."""

from collections.abc import Callable

import torch

from .base import Engine
from .dictionary import DictionaryEngine
from .matching import MatchingMlp
from .mlp import Mlp
from .network import Network
from .pyramid import Pyramid

NETWORKS: dict[str, type[Network]] = {kind.name: kind for kind in (Pyramid, Mlp, MatchingMlp)}
UNTRAINED: dict[str, Callable[[torch.device], Engine]] = {DictionaryEngine.name: DictionaryEngine}
