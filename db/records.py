"""The frozen records that the ledger takes and returns."""

from dataclasses import dataclass
from pathlib import PurePosixPath as Place
from typing import Any

from ..config.files import Fingerprint

STATES = QUEUED, RUNNING, DONE, FAILED, CANCELLED = (
    "queued",
    "running",
    "done",
    "failed",
    "cancelled",
)
LIVE, REPROCESSING = 0, 1  # priorities: the lower goes first


@dataclass(frozen=True)
class Arrival:
    """A settled file in an inbox."""

    place: Place
    noise: str
    fingerprint: Fingerprint


@dataclass(frozen=True)
class Job:
    """A job as one attempt holds it. `attempt` is that worker's token for every later change."""

    id: int
    place: Place
    fingerprint: Fingerprint
    unchanged_since: float
    attempt: int
    crashes: int
    error: str | None


@dataclass(frozen=True)
class Outcome:
    """What the pipeline did to one image."""

    noise: str
    engine: str
    model: str | None
    sigma: float | None
    psnr_input: float | None
    psnr: float | None
    psnr_kind: str | None
    peak: float | None
    seconds: float
    timings: dict[str, float]
    device: str
    megapixels: float
    input_sha256: str
    output_sha256: str
    details: dict[str, Any]


@dataclass(frozen=True)
class Filing:
    """Where a recorded result and its original are going."""

    partial: Place
    output: Place
    archive: Place | None
    input_sha256: str
    output_sha256: str
