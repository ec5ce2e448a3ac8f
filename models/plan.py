"""What a picture needs, and what doing it showed."""

from dataclasses import dataclass, field

from ..config.noises import NONE
from ..config.treatment import Treatment
from .arrays.window import Samples, Window
from .checking import Removed
from .detection.structure import Verdict
from .engines.base import Errors


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What the engines report of one plane."""

    models: tuple[str, ...] = ()
    # The noise's deviation in the plane's own units, or else the RMS of what was removed.
    level: float | None = None
    sigma: float | None = None  # the same, on a scale where the window's peak is 255
    atoms: int | None = None  # the size of the dictionary that was inferred
    errors: Errors | None = None  # estimated, in units of the window's peak
    check: Removed | None = None  # of the last step, if that removed random noise

    @property
    def fault(self) -> str | None:
        return self.check.fault if self.check else None


@dataclass(frozen=True)
class Trial:
    """A plane, or a part of one, that was restored to test a plan."""

    noisy: Samples
    result: Samples
    facts: Facts


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What will be done to every plane of one picture or stack. Each finds its own level."""

    treatment: Treatment
    window: Window  # of the whole stack: its peak is the scale of `sigma` and of PSNR
    noises: tuple[str, ...] = ()  # to remove, in this order
    full_scale: float | None = None
    no_data: float | None = None
    is_mosaic: bool = False
    lone_pixels: Verdict = Verdict.ABSENT
    evidence: dict[str, float] = field(default_factory=dict)  # each likely type's probability
    review: tuple[str, ...] = ()  # why a person should look at the result
    trial: Trial | None = None  # kept, since a small picture is its own trial

    @property
    def noise(self) -> str:
        return self.noises[0] if self.noises else NONE
