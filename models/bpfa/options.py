"""The choices that every variant shares."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...config.errors import UsageError

PRIORS = ("beta", "dirichlet", "probit")
INFERENCES = ("gibbs", "variational")
NOISE_MODELS = ("auto", "uniform", "channel", "brightness", "local")
MOST_ATOMS = 4096

Progress = Callable[[float], None]


def silent(_: float) -> None:
    """The `Progress` of callers that give none."""


@dataclass(frozen=True)
class Options:
    """How the model is set up and fitted.

    Attributes:
        atoms: The most atoms to use. How many are needed is inferred.
        prior: `beta` (section 2.1), or `dirichlet` or `probit` to cluster patches (section 4).
        inference: `gibbs`, or `variational` for variational Bayes.
        noise: What shares a noise level: everything (`uniform`), each `channel`, each channel at
            one `brightness`, or each channel of one patch (`local`). `auto` tests for the last two.
        effort: Multiplies the number of sweeps, and so the time.
    """

    atoms: int = 192
    prior: str = "dirichlet"
    inference: str = "gibbs"
    noise: str = "auto"
    effort: float = 1.0

    def __post_init__(self) -> None:
        choices = {"prior": PRIORS, "inference": INFERENCES, "noise": NOISE_MODELS}
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise UsageError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
        if not 1 <= self.atoms <= MOST_ATOMS:
            raise UsageError(f"atoms must be from 1 to {MOST_ATOMS}, not {self.atoms}")
        if not 0 < self.effort < math.inf:
            raise UsageError(f"effort must be positive, not {self.effort}")

    def sweeps(self, usual: int) -> int:
        return max(1, round(usual * self.effort))


DEFAULTS = Options()


def generator(seed: int) -> np.random.Generator:
    if seed < 0:
        raise UsageError(f"seed must be 0 or more, not {seed}")
    return np.random.default_rng(seed)
