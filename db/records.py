"""The frozen records that the ledger takes and returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import PurePosixPath as Place
from typing import Any, NamedTuple

from ..config.files import Fingerprint
from ..config.outcome import State
from ..config.treatment import StoredTreatment

LIVE, REPROCESSING = 0, 1  # priorities: the lower goes first


@dataclass(frozen=True)
class Arrival:
    """A settled file in an inbox."""

    place: Place
    noise: str
    fingerprint: Fingerprint
    queue: str | None = None  # if not that of its noise type


@dataclass(frozen=True)
class Redo:
    """An original to reprocess. The other fields are the columns of `jobs` with these names."""

    file: Arrival
    inbox: str
    target: Place
    unchanged_since: float
    not_before: float
    reference: Place | None
    mask: Place | None


@dataclass(frozen=True)
class Job:
    """A job's row when it was read. `attempt` is a worker's token for every later change."""

    id: int
    place: Place
    folder: str
    queue: str
    state: str
    priority: int
    inbox: str | None
    target: Place | None
    unchanged_since: float
    attempt: int
    crashes: int
    finished_at: float | None
    error: str | None
    refusal: str | None
    remedy: str | None
    original: Place | None
    reference: Place | None
    mask: Place | None
    in_place: bool
    fingerprint: Fingerprint


@dataclass(frozen=True)
class Filing:
    """Where a recorded result and its original are going."""

    partial: Place
    output: Place
    archive: Place | None
    input_sha256: str
    output_sha256: str

    @property
    def is_superseded(self) -> bool:
        """From the start, since the result that it was to replace is better."""
        return self.output.parts[0] == "superseded"


@dataclass(frozen=True)
class Result:
    """What reprocessing and verification need to know of a recorded result."""

    output: Place
    treatment: StoredTreatment | None
    model: str | None
    psnr: float | None
    psnr_kind: str | None
    input_sha256: str
    output_sha256: str
    superseded_at: float | None
    superseded: Place | None


class Entry(NamedTuple):
    job: Job
    result: Result | None


def standing(history: Sequence[Entry]) -> Result | None:
    """The result that belongs in the outbox, among an original's jobs from oldest to newest."""
    done = (result for job, result in reversed(history) if result and job.state == State.DONE)
    return next((result for result in done if result.superseded_at is None), None)


def fingerprint_of(row: Any) -> Fingerprint:
    return Fingerprint(row.size, row.modified_ns, row.changed_ns)


def job_of(row: Any) -> Job:
    columns = {field.name: getattr(row, field.name) for field in fields(Job)[:-1]}
    return Job(**columns, fingerprint=fingerprint_of(row))
