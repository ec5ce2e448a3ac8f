"""The frozen records that the ledger takes and returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import PurePosixPath as Place
from typing import Any, NamedTuple

from ..config.files import Fingerprint
from ..config.outcome import PsnrKind, State
from ..config.treatment import StoredTreatment

# Priorities. The lower goes first.
LIVE = 0
REPROCESSING = 1

OPEN = (State.QUEUED, State.RUNNING)


@dataclass(frozen=True)
class Arrival:
    """A settled file in an inbox."""

    place: Place
    noise: str
    fingerprint: Fingerprint
    queue: str | None = None  # if not that of its noise type


@dataclass(frozen=True)
class Lookalike:
    """A file with the size and date that its finished job saw, and a new change time.

    Only its hash can tell a chmod or a new hard link from a replacement.
    """

    file: Arrival
    job_id: int
    sha256: str


@dataclass(frozen=True)
class Unadmitted:
    """The files that `Ledger.admit` could not yet decide on."""

    busy: list[Arrival]  # new versions of files that are in work, to offer again later
    lookalikes: list[Lookalike]


@dataclass(frozen=True, kw_only=True)
class Redo:
    """An original to reprocess. The other fields are the columns of `jobs` with these names."""

    file: Arrival
    inbox: str
    target: Place
    unchanged_since: float
    not_before: float
    reference: Place | None
    mask: Place | None
    own_treatment: StoredTreatment | None = None


@dataclass(frozen=True, kw_only=True)
class Job:
    """A job's row when it was read. `attempt` is a worker's token for every later change."""

    id: int
    tag: str | None  # None for a job from before the schema had tags
    place: Place
    fingerprint: Fingerprint
    folder: str
    queue: str
    state: State
    priority: int
    inbox: str | None
    target: Place | None
    own_treatment: StoredTreatment | None
    unchanged_since: float
    attempt: int
    crashes: int
    blocked: int
    finished_at: float | None
    error: str | None
    refusal: str | None
    remedy: str | None
    original: Place | None
    reference: Place | None
    mask: Place | None
    in_place: bool


class Head(NamedTuple):
    """A job at the front of its queue."""

    job_id: int
    attempts: int
    queue: str


class Running(NamedTuple):
    """An attempt that is under way."""

    job_id: int
    worker: str
    started_at: float


@dataclass(frozen=True, kw_only=True)
class Filing:
    """Where a recorded result and its original are going."""

    partial: Place
    output: Place
    archive: Place | None
    input_sha256: str
    output_sha256: str
    treatment: StoredTreatment | None
    published: bool = False
    removed_sha256: str | None = None

    @property
    def is_superseded(self) -> bool:
        """From the start, since the result that it was to replace is better."""
        return self.output.parts[0] == "superseded"


@dataclass(frozen=True, kw_only=True)
class Result:
    """What reprocessing and verification need to know of a recorded result."""

    output: Place
    treatment: StoredTreatment | None
    model: str | None
    details: dict[str, Any]
    psnr: float | None
    psnr_kind: PsnrKind | None
    input_sha256: str
    output_sha256: str
    superseded_at: float | None
    superseded: Place | None
    removed: Place | None
    removed_sha256: str | None


class Entry(NamedTuple):
    job: Job
    result: Result | None


def standing(history: Sequence[Entry]) -> Result | None:
    """The result that belongs in the outbox, among an original's jobs from oldest to newest."""
    for job, result in reversed(history):
        if result and job.state == State.DONE and result.superseded_at is None:
            return result
    return None


def fingerprint_of(row: Any) -> Fingerprint:
    return Fingerprint(row.size, row.modified_ns, row.changed_ns)


def job_of(row: Any) -> Job:
    names = (field.name for field in fields(Job) if field.name != "fingerprint")
    columns = {name: getattr(row, name) for name in names}
    columns["state"] = State(row.state)
    return Job(**columns, fingerprint=fingerprint_of(row))


def result_of(row: Any) -> Result:
    columns = {field.name: getattr(row, field.name) for field in fields(Result)}
    if row.psnr_kind:
        columns["psnr_kind"] = PsnrKind(row.psnr_kind)
    return Result(**columns)
