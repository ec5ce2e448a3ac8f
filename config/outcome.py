"""How work on an image ends: the records that the pipeline makes and the database keeps."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class PsnrKind(StrEnum):
    MEASURED = "measured"  # against a clean reference
    ESTIMATED = "estimated"  # by the model


@dataclass(frozen=True)
class Outcome:
    """What the pipeline did to one image. The manual's page on commands describes each field."""

    noise: str
    engine: str
    model: str | None
    sigma: float | None
    psnr_input: float | None
    psnr: float | None
    psnr_kind: PsnrKind | None
    peak: float | None
    seconds: float
    timings: dict[str, float]
    device: str
    megapixels: float
    input_sha256: str
    output_sha256: str
    details: dict[str, Any]  # stored as JSON, with the keys of the release that made the result
    level: float | None = None
    review: list[str] = field(default_factory=list)
    removed_sha256: str | None = None
