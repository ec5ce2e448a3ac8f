"""What a user can ask to be done to an image. Light enough for every part to import."""

import math
from dataclasses import dataclass

from .errors import UsageError

AUTO, NONE = "auto", "none"
NOISES = ("awg", "jpeg", "stripe", "salt-pepper", "poisson", "camera", AUTO)
ENGINES = ("pyramid",)


@dataclass(frozen=True)
class Treatment:
    """`sigma` is awg's level on a 0-255 scale; `strength` is the share of noise to remove."""

    noise: str = AUTO
    engine: str = ENGINES[0]
    sigma: float | None = None
    strength: float = 1.0

    def __post_init__(self) -> None:
        if self.noise not in NOISES:
            raise UsageError(f"unknown noise type {self.noise!r}; use {', '.join(NOISES)}")
        if self.engine not in ENGINES:
            raise UsageError(f"unknown engine {self.engine!r}; use {', '.join(ENGINES)}")
        if not 0 <= self.strength <= 1:
            raise UsageError(f"strength must be from 0 to 1, not {self.strength}")
        if self.sigma is None:
            return
        if not (math.isfinite(self.sigma) and 0 <= self.sigma <= 255):
            raise UsageError(f"sigma must be from 0 to 255, not {self.sigma}")
        if self.noise not in ("awg", AUTO):
            raise UsageError(f"sigma is the level of awg noise; {self.noise} finds its own level")
