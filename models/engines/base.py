"""The one interface through which every engine restores an image."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from torch import Tensor

from ...config.treatment import Treatment
from ..noise.base import Level


class Step(NamedTuple):
    """One type of noise to remove."""

    noise: str
    level: Level


class Errors(NamedTuple):
    """Mean squared errors against the clean image."""

    before: float
    after: float


@dataclass(frozen=True, kw_only=True)
class Restored:
    """Levels and errors are in the units of `image`."""

    image: Tensor
    model: str | None  # what made it, as results record it; None for a plain filter
    sigma: float | None = None  # the noise's deviation, where the engine worked with one
    atoms: int | None = None  # the size of the dictionary that it inferred
    errors: Errors | None = None  # its own estimate, where that has been validated


class Engine(Protocol):
    def restore(self, image: Tensor, step: Step, treatment: Treatment) -> Restored:
        """`image` is (1, channels, height, width), nominally 0 to 1, and may be overwritten."""
        ...
