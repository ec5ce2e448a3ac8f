"""The state of the whole daemon, as `dctl status` shows it. Times are seconds since the epoch."""

from dataclasses import asdict, dataclass

from ..config.outcome import State
from .history import JsonObject, timestamp
from .parts import PartKind


@dataclass(frozen=True)
class Part:
    name: str
    kind: PartKind
    device: str | None
    queues: list[str] | None
    settings_loaded_at: float
    seen_at: float
    problem: str | None

    def as_json(self) -> JsonObject:
        return {
            "name": self.name,
            "kind": self.kind,
            "device": self.device,
            "queues": self.queues,
            "seen_at": timestamp(self.seen_at),
        }


@dataclass(frozen=True)
class Gains:
    """In dB. Measured and estimated gains are never averaged together."""

    scored: int  # results with a measured gain
    mean_psnr_gain: float | None
    mean_estimated_gain: float | None


@dataclass(frozen=True)
class Counts:
    jobs: dict[State, int]
    gains: Gains

    def as_json(self) -> JsonObject:
        return {**self.jobs, **asdict(self.gains)}


@dataclass(frozen=True)
class TroubledJob:
    """One that waits, or has failed."""

    id: int
    input: str
    error: str
    remedy: str | None


@dataclass(frozen=True)
class DoubtfulResult:
    """One that a person should look at."""

    id: int
    output: str
    reasons: list[str]


@dataclass(frozen=True)
class ScheduleStatus:
    name: str
    next_at: float | None
    last_run_at: float | None
    last_run_queued: int
    problem: str | None

    def as_json(self) -> JsonObject:
        return {
            **asdict(self),
            "next_at": timestamp(self.next_at),
            "last_run_at": timestamp(self.last_run_at),
        }


@dataclass(frozen=True)
class NextRun:
    name: str
    at: float

    def as_json(self) -> JsonObject:
        return {"name": self.name, "at": timestamp(self.at)}


@dataclass(frozen=True, kw_only=True)
class Status:
    home: str
    parts: list[Part]
    problems: list[str]
    total: Counts
    noises: dict[str, Counts]
    oldest_wait_seconds: float | None
    jobs_per_minute: float | None
    waiting: list[TroubledJob]
    failures: list[TroubledJob]
    blocked: int
    to_review: int
    review: list[DoubtfulResult]  # the newest of those
    reprocessing: int
    unserved_queues: list[str]
    schedules: list[ScheduleStatus]

    @property
    def jobs_left(self) -> int:
        return self.total.jobs[State.QUEUED] + self.total.jobs[State.RUNNING]

    @property
    def seconds_left(self) -> float | None:
        if not (self.jobs_left and self.jobs_per_minute):
            return None
        return 60 * self.jobs_left / self.jobs_per_minute

    @property
    def next_run(self) -> NextRun | None:
        runs = [NextRun(each.name, each.next_at) for each in self.schedules if each.next_at]
        return min(runs, key=lambda run: run.at, default=None)

    def as_json(self) -> JsonObject:
        return {
            "home": self.home,
            "parts": [part.as_json() for part in self.parts],
            "problems": self.problems,
            "jobs": self.total.jobs,
            "noises": {noise: counts.as_json() for noise, counts in self.noises.items()},
            **asdict(self.total.gains),
            "oldest_wait_seconds": self.oldest_wait_seconds,
            "jobs_per_minute": self.jobs_per_minute,
            "seconds_left": self.seconds_left,
            "waiting": list(map(asdict, self.waiting)),
            "failures": list(map(asdict, self.failures)),
            "to_review": self.to_review,
            "review": list(map(asdict, self.review)),
            "reprocessing": self.reprocessing,
            "unserved_queues": self.unserved_queues,
            "schedules": [schedule.as_json() for schedule in self.schedules],
            "next_run": self.next_run and self.next_run.as_json(),
        }
