"""What a user can ask to be done to an image. Light enough for every part to import."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .engines import DEFAULT_ENGINE, ENGINES, EngineSpec, explain_untreated
from .errors import UsageError
from .noises import AUTO, AWG, INPAINT, NOISES, POISSON, STREAK, STRIPE
from .output import Output

# Fields of `Treatment` and `Output` by name, as the database keeps them in JSON.
StoredTreatment = dict[str, Any]


DIRECTIONS = ("auto", "rows", "columns")
_DETECTOR = ("gain", "read_noise", "offset")
# What a user can say of the noise, and the types that each is for. It implies the first of them.
_LEVELS = {
    "sigma": (AWG,),
    "level": (AWG, POISSON),
    **dict.fromkeys(_DETECTOR, (POISSON,)),
}
LEVEL_SETTINGS = ("level", *_DETECTOR)
_HAVE_A_DIRECTION = {STRIPE, STREAK, AUTO}


def first_type(noise: str) -> str:
    """A chain's folder and queue are those of its first type."""
    return noise.partition(",")[0]


@dataclass(frozen=True)
class Treatment:
    """What to remove, with which engine, and what the user knows better than an estimate."""

    noise: str = AUTO  # or several types with commas between them, to remove in that order
    engine: str = DEFAULT_ENGINE
    sigma: float | None = None  # the level of `awg` on a 0-255 scale
    strength: float = 1.0  # the share of the noise to remove
    model: Path | None = None  # a file from `dctl train`, in place of the usual weights
    level: float | None = None  # the noise's standard deviation, in the image's own units
    gain: float | None = None  # units for each photon
    read_noise: float | None = None  # the deviation with no light
    offset: float | None = None  # the value with no light
    direction: str = "auto"  # along which stripes and streaks run

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise UsageError(f"unknown engine {self.engine!r}; use {', '.join(ENGINES)}")
        object.__setattr__(self, "noise", ",".join(name.strip() for name in self.noise.split(",")))
        self._check_noises()
        if not 0 <= self.strength <= 1:
            raise UsageError(f"strength must be from 0 to 1, not {self.strength}")
        if self.model and not self.spec.trained:
            raise UsageError(f"{self.engine} learns from each image, and takes no model file")
        if self.direction not in DIRECTIONS:
            raise UsageError(f"unknown direction {self.direction!r}; use {', '.join(DIRECTIONS)}")
        self._check_levels()

    @property
    def spec(self) -> EngineSpec:
        return ENGINES[self.engine]

    @property
    def given_levels(self) -> dict[str, float]:
        values = {name: getattr(self, name) for name in _LEVELS}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def noises(self) -> tuple[str, ...]:
        """The types to remove, in order. None, where that is for `auto` to find."""
        if self.noise != AUTO:
            return tuple(self.noise.split(","))
        if self.given_levels:
            return _LEVELS[next(iter(self.given_levels))][:1]
        return ()

    def _check_noises(self) -> None:
        names = self.noise.split(",")
        for name in names:
            if name not in NOISES:
                raise UsageError(f"unknown noise type {name!r}; use {', '.join(NOISES)}")
            if name not in (*self.spec.noises, AUTO):
                raise UsageError(explain_untreated(self.engine, name))
        if len(names) == 1:
            return
        if {AUTO, INPAINT} & set(names) or len(set(names)) < len(names):
            raise UsageError(f"a chain names each type once, and neither {AUTO} nor {INPAINT}")
        if self.model:
            raise UsageError("a model file treats one noise type, not a chain")

    def _check_levels(self) -> None:
        given = self.given_levels
        for name, value in given.items():
            if name == "sigma" and not 0 <= value <= 255:
                raise UsageError(f"sigma must be from 0 to 255, not {value}")
            if not math.isfinite(value) or (value < 0 and name != "offset"):
                raise UsageError(f"{name} must be a number of 0 or more, not {value}")
        if len(given) > 1 and not set(given) <= set(_DETECTOR):
            raise UsageError(f"{' and '.join(given)} each set the level; give only one")
        for name in given:
            if not set(self.noises) & set(_LEVELS[name]):
                types = " or ".join(_LEVELS[name])
                raise UsageError(f"{name} is for {types} noise; {self.noise} finds its own level")
        if self.read_noise is not None and self.gain is None and self.offset is None:
            raise UsageError("read_noise needs gain or offset too")

    def with_fitting(self, known: "Treatment") -> "Treatment":
        """With the levels and the direction of `known`, where they are for this noise type."""
        types = set(self.noise.split(","))
        changes: dict[str, Any] = {}
        if types & _HAVE_A_DIRECTION:
            changes["direction"] = known.direction
        if self.noise == AUTO:
            types = set(known.noises) & set(self.spec.noises)
        for name, value in known.given_levels.items():
            if types & set(_LEVELS[name]):
                changes[name] = value
        return replace(self, **changes)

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
