"""What a user can ask to be done to an image. Light enough for every part to import."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .engines import DEFAULT_ENGINE, ENGINES, EngineSpec, explain_untreated
from .errors import UsageError
from .noises import AUTO, AWG, INPAINT, NOISES
from .output import Output

# Fields of `Treatment` and `Output` by name, as the database keeps them in JSON.
StoredTreatment = dict[str, Any]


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
        if self.noise not in (*self.spec.noises, AUTO):
            raise UsageError(explain_untreated(self.engine, self.noise))
        if not 0 <= self.strength <= 1:
            raise UsageError(f"strength must be from 0 to 1, not {self.strength}")
        if self.model and not self.spec.trained:
            raise UsageError(f"{self.engine} learns from each image, and takes no model file")
        if self.sigma is None:
            return
        if not (math.isfinite(self.sigma) and 0 <= self.sigma <= 255):
            raise UsageError(f"sigma must be from 0 to 255, not {self.sigma}")
        if self.noise not in (AWG, AUTO):
            raise UsageError(f"sigma is the level of awg noise; {self.noise} finds its own level")

    @property
    def spec(self) -> EngineSpec:
        return ENGINES[self.engine]

    def masked(self) -> "Treatment":
        """For an image that comes with a mask."""
        if self.noise not in (AUTO, INPAINT):
            raise UsageError(f"a mask is for {INPAINT}, not for {self.noise}")
        return replace(self, noise=INPAINT)


def strips_metadata(stored: StoredTreatment | None) -> bool:
    return bool(stored and stored.get("strip_metadata"))


def stored_form(treatment: Treatment, output: Output) -> StoredTreatment:
    """What a result is recorded with. A result is stale once today's form differs from its own.

    Fields at their defaults are left out, so a new field makes nothing stale. A changed default
    goes unnoticed, unless a migration writes the old one into the stored forms.
    """
    defaults = vars(Treatment()) | vars(Output())
    values = vars(treatment) | vars(output)
    stored = {name: value for name, value in values.items() if value != defaults[name]}
    if treatment.model:
        stored["model"] = treatment.model.name  # hosts may mount its folder at different paths
    return json.loads(json.dumps(stored))  # as it will be read back: a tuple becomes a list
