"""What a user can ask to be done to an image. Light enough for every part to import."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from .errors import UsageError

AUTO, NONE, INPAINT = "auto", "none", "inpaint"
NOISES = ("awg", "jpeg", "stripe", "salt-pepper", "poisson", "camera", INPAINT, AUTO)
DEFAULT_ENGINE, BPFA = "pyramid", "bpfa"
# What each engine removes. All of them also take `auto`.
ENGINES = {
    DEFAULT_ENGINE: NOISES[:-1],
    "mlp": ("awg", "jpeg", "stripe", "salt-pepper", "poisson"),
    "bm-mlp": ("awg",),
    BPFA: ("awg", "salt-pepper", "poisson", INPAINT),
}
QUEUES = (*NOISES, BPFA)


@dataclass(frozen=True)
class Treatment:
    """`sigma` is awg's level on a 0-255 scale; `strength` is the share of noise to remove.

    `model` is a file from `dctl train`, used in place of the usual weights for its noise type.
    """

    noise: str = AUTO
    engine: str = DEFAULT_ENGINE
    sigma: float | None = None
    strength: float = 1.0
    model: Path | None = None

    def __post_init__(self) -> None:
        if self.noise not in NOISES:
            raise UsageError(f"unknown noise type {self.noise!r}; use {', '.join(NOISES)}")
        if self.engine not in ENGINES:
            raise UsageError(f"unknown engine {self.engine!r}; use {', '.join(ENGINES)}")
        if self.noise not in (*ENGINES[self.engine], AUTO):
            raise UsageError(refusal(self.engine, self.noise))
        if not 0 <= self.strength <= 1:
            raise UsageError(f"strength must be from 0 to 1, not {self.strength}")
        if self.model and self.engine == BPFA:
            raise UsageError("bpfa learns from each image, and takes no model file")
        if self.sigma is None:
            return
        if not (math.isfinite(self.sigma) and 0 <= self.sigma <= 255):
            raise UsageError(f"sigma must be from 0 to 255, not {self.sigma}")
        if self.noise not in ("awg", AUTO):
            raise UsageError(f"sigma is the level of awg noise; {self.noise} finds its own level")

    def masked(self) -> "Treatment":
        """For an image that comes with a mask."""
        if self.noise not in (AUTO, INPAINT):
            raise UsageError(f"a mask is for {INPAINT}, not for {self.noise}")
        return replace(self, noise=INPAINT)


def refusal(engine: str, noise: str) -> str:
    able = ", ".join(name for name, noises in ENGINES.items() if noise in noises)
    treated = ", ".join(ENGINES[engine])
    return f"{engine} does not treat {noise}, only {treated}; for {noise}, use {able}"
