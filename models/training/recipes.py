"""Each shipped model: its layer sizes, the model that it starts from, and its share of the time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...config.engines import DEFAULT_ENGINE
from ...config.model_files import SUFFIX, model_name
from ...config.noises import AWG, CAMERA, DUST, INPAINT, JPEG, POISSON, SALT_PEPPER, STREAK, STRIPE
from ..engines import NETWORKS, Network
from ..engines.mlp import Mlp
from ..noise import NOISE_TYPES
from .branching import folded_to_grey, with_matching
from .objectives import INVISIBLE

Sizes = Mapping[str, Any]  # fields of an engine's shape

_ERROR_HEAD_WIDTH = 48
_FARTHER = {"down": (2, 2, 4)}  # more coarse blocks, for noise that shows only from afar
_FINER = {"up": (3, 2)}  # one more fine block, for colour and for single pixels
_WIDER_PATCH = {"patch": 25}
# 33 dB. With less, clean crops outweigh the marked ones, and a network learns to change nothing.
_BELOW_DUST = 5e-4


@dataclass(frozen=True)
class Recipe:
    noise: str
    channels: int
    share: float  # of a time budget, relative to the other recipes
    parent: str | None = None
    sizes: Sizes = field(default_factory=dict)  # where it departs from its engine's
    engine: str = DEFAULT_ENGINE
    negligible: float = INVISIBLE  # a squared error that is not worth lowering

    @property
    def name(self) -> str:
        return model_name(self.engine, self.noise, self.channels)

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}{SUFFIX}"

    def ancestors(self) -> list["Recipe"]:
        """The nearest first."""
        if self.parent is None:
            return []
        parent = RECIPES[self.parent]
        return [parent, *parent.ancestors()]

    def network(self, start: Network | None, sizes: Sizes) -> Network:
        """A network to train, from `start` or from nothing. `sizes` replace the recipe's."""
        noise = NOISE_TYPES[self.noise]
        kind = NETWORKS[self.engine]
        form: dict[str, Any] = {"inputs": noise.input_planes(self.channels)}
        if sizes.get("paper") or (start and start.shape.paper):
            form["inputs"] = self.channels
        if self.engine == DEFAULT_ENGINE:
            # Model files fix these two names.
            form["judge"] = _ERROR_HEAD_WIDTH if noise.estimates_psnr else 0
            form["local_doubt"] = True
        sizes = sizes or self.sizes
        if start is None:
            return kind(kind.Layout(outputs=self.channels, **form, **sizes))
        if isinstance(start, Mlp) and start.name != self.engine:
            return with_matching(start, **form)
        if start.shape.outputs != self.channels:
            start = folded_to_grey(start)
        # A size that the start has changed from its engine's was chosen for it, and stays.
        grown = {
            key: size
            for key, size in sizes.items()
            if has_sizes(start, {key: getattr(kind.Layout, key)})
        }
        return start.branch(**form, **grown)


def has_sizes(network: Network, sizes: Sizes) -> bool:
    return all(np.array_equal(getattr(network.shape, key), size) for key, size in sizes.items())


_GREY = "pyramid-awg-grey"
_COLOUR = "pyramid-awg-colour"
_MLP = "mlp-awg-grey"

# Parents come first. Gaussian noise trains the backbones; their branches need far less time.
RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe(AWG, 1, 4),
        Recipe(AWG, 3, 4, sizes=_FINER),
        Recipe(JPEG, 1, 1.5, _GREY, _FARTHER),
        Recipe(JPEG, 3, 1.5, _COLOUR, _FARTHER | _FINER),
        Recipe(STRIPE, 1, 0.7, _GREY),
        Recipe(STRIPE, 3, 0.7, _COLOUR, _FINER),
        Recipe(SALT_PEPPER, 1, 1, _GREY, _FINER),
        Recipe(SALT_PEPPER, 3, 1, _COLOUR, _FINER),
        Recipe(POISSON, 1, 1.5, _GREY, _FARTHER),
        Recipe(POISSON, 3, 1, _COLOUR, _FARTHER | _FINER),
        Recipe(CAMERA, 1, 1.5, _GREY),
        Recipe(CAMERA, 3, 1.5, _COLOUR, _FINER),
        Recipe(INPAINT, 1, 0.5, _GREY, _FINER),
        Recipe(INPAINT, 3, 0.5, _COLOUR, _FINER),
        Recipe(STREAK, 1, 1, "pyramid-jpeg-grey", _FARTHER),
        Recipe(DUST, 3, 1.5, "pyramid-camera-colour", _FINER, negligible=_BELOW_DUST),
        Recipe(DUST, 1, 0.5, "pyramid-dust-colour", _FINER, negligible=_BELOW_DUST),
        Recipe(AWG, 1, 1.6, engine="mlp"),
        Recipe(JPEG, 1, 0.6, _MLP, engine="mlp"),
        Recipe(STRIPE, 1, 0.3, _MLP, _WIDER_PATCH, engine="mlp"),
        Recipe(SALT_PEPPER, 1, 0.4, _MLP, engine="mlp"),
        Recipe(POISSON, 1, 0.4, _MLP, _WIDER_PATCH, engine="mlp"),
        Recipe(AWG, 1, 1.6, _MLP, {"surround": 17}, engine="bm-mlp"),
    )
}
