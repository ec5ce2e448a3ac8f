"""Jobs and their results as the records that `dctl jobs` and `dctl show` print."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from ..config.engines import ENGINE_QUEUES
from ..config.errors import UsageError
from ..config.home import Home, Place
from ..config.outcome import Outcome, PsnrKind, State
from ..config.paths import absolute
from .database import Database
from .records import REPROCESSING
from .selection import Selection
from .tables import AnyText, attempts, first_dropped_type, is_in_review, jobs, results

JsonObject = dict[str, Any]

# Until there is a result, the queue says what was detected. An engine's queue takes any type.
_DETECTED = sa.case((jobs.c.queue.not_in(ENGINE_QUEUES), jobs.c.queue))
TREATED = sa.func.coalesce(results.c.noise, _DETECTED, first_dropped_type)

_BATCH = 500  # rows; with many more alive at once, the garbage collector slows a long listing
_MOST_ID_DIGITS = 9  # a longer number may not fit PostgreSQL's integer, and is taken as a name
_OUTCOME_FIELDS = tuple(field.name for field in fields(Outcome))


class JobRecord(NamedTuple):  # quicker to make than a frozen dataclass, and a history has millions
    """The manual's page on commands describes each field. Times are seconds since the epoch."""

    id: int
    input: str
    output: str | None
    original: str | None
    reference: str | None
    mask: str | None
    superseded: str | None
    removed: str | None
    state: State
    error: str | None
    remedy: str | None
    folder: str
    reprocessing: bool
    schedule: str | None
    created_at: float
    finished_at: float | None
    superseded_at: float | None
    noise: str
    outcome: Outcome | None  # None until a result is recorded

    def as_json(self) -> JsonObject:
        """With the outcome's fields beside the job's own, and null where there is no result."""
        record = self._asdict()
        del record["outcome"]
        for key in ("created_at", "finished_at", "superseded_at"):
            record[key] = timestamp(record[key])
        if self.outcome:
            record.update(vars(self.outcome))
        else:
            record.update(dict.fromkeys(_OUTCOME_FIELDS), noise=self.noise, review=[])
        return record


@dataclass(frozen=True)
class AttemptRecord:
    worker: str
    started_at: float
    ended_at: float | None
    outcome: str | None

    def as_json(self) -> JsonObject:
        return {
            "worker": self.worker,
            "started_at": timestamp(self.started_at),
            "ended_at": timestamp(self.ended_at),
            "outcome": self.outcome,
        }


@dataclass(frozen=True)
class JobDetail:
    job: JobRecord
    attempts: tuple[AttemptRecord, ...]

    def as_json(self) -> JsonObject:
        return {**self.job.as_json(), "attempts": [each.as_json() for each in self.attempts]}


def _as_enum(column: sa.Column[Any], members: type[StrEnum]) -> sa.ColumnElement[Any]:
    kind = sa.Enum(members, native_enum=False, values_callable=lambda each: list(map(str, each)))
    return sa.type_coerce(column, kind)


def _outcome_column(name: str) -> sa.ColumnElement[Any]:
    if name == "psnr_kind":
        return _as_enum(results.c.psnr_kind, PsnrKind)
    return results.c[name]


# These three hold the fields of `JobRecord`, in its order.
_PLACE_COLUMNS = (
    jobs.c.place,
    sa.case((jobs.c.state == State.DONE, results.c.output)),
    jobs.c.original,
    jobs.c.reference,
    jobs.c.mask,
    results.c.superseded,
    results.c.removed,
)
_JOB_COLUMNS = (
    _as_enum(jobs.c.state, State),
    jobs.c.error,
    jobs.c.remedy,
    jobs.c.folder,
    jobs.c.priority == REPROCESSING,
    jobs.c.schedule,
    jobs.c.created_at,
    jobs.c.finished_at,
    results.c.superseded_at,
    TREATED,
)
_OUTCOME_COLUMNS = tuple(map(_outcome_column, _OUTCOME_FIELDS))
_RECORDS: sa.Select[*tuple[Any, ...]] = sa.select(
    jobs.c.id,
    results.c.job_id.is_not(None),
    # As stored: making paths of them, or decoding the many nulls, would slow a long listing.
    *(sa.type_coerce(column, sa.Text) for column in _PLACE_COLUMNS),
    *_JOB_COLUMNS,
    *_OUTCOME_COLUMNS,
).select_from(jobs.outerjoin(results))
_PLACES_END = len(_PLACE_COLUMNS)
_JOB_END = _PLACES_END + len(_JOB_COLUMNS)


def timestamp(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat("T", "milliseconds")


def matching(selection: Selection) -> sa.ColumnElement[bool]:
    """All of `selection` but its limit, for a query that joins jobs and results."""
    conditions = []
    if selection.states:
        # With IN, SQLite takes the index on state and then sorts every match, for each batch.
        others = [state for state in State if state not in selection.states]
        conditions.append(jobs.c.state.not_in(others))
    if selection.noise:
        was_dropped_as = ("," + jobs.c.folder + ",").contains(f",{selection.noise},")
        conditions.append(was_dropped_as | (selection.noise == TREATED))
    if selection.since:
        conditions.append(jobs.c.created_at >= selection.since.timestamp())
    if selection.review:
        # As a subquery it is read from its index, and not by a search through every job.
        doubtful = sa.select(results.c.job_id).where(is_in_review).correlate(None)
        conditions.append(jobs.c.id.in_(doubtful))
    return sa.and_(sa.true(), *conditions)


def selected_ids(selection: Selection) -> sa.Select[Any]:
    query = sa.select(jobs.c.id).outerjoin(results).where(matching(selection))
    return query.order_by(jobs.c.id.desc()).limit(selection.limit)


def stream_jobs(home: Home, database: Database, selection: Selection) -> Iterator[JobRecord]:
    """Newest first, a batch at a time: memory stays flat and a slow reader holds no transaction."""
    unread = matching(selection)
    left = sys.maxsize if selection.limit is None else selection.limit
    while left:
        size = min(left, _BATCH)
        with database.reading() as connection:
            batch = newest(home, connection, unread, size)
        yield from batch
        if len(batch) < size:
            return
        left -= size
        unread = matching(selection) & (jobs.c.id < batch[-1].id)


def newest(
    home: Home, connection: sa.Connection, which: sa.ColumnElement[bool], limit: int
) -> list[JobRecord]:
    @cache
    def folder_of(root: str) -> str:
        return home.describe(Place(root)).rstrip("/")

    decode = AnyText().process_result_value

    def path_of(place: str) -> str:
        root, _, below = decode(place, connection.dialect).partition("/")
        return f"{folder_of(root)}/{below}"

    query = _RECORDS.where(which).order_by(jobs.c.id.desc()).limit(limit)
    records = []
    for job_id, has_result, *values in connection.execute(query).all():
        paths = [place and path_of(place) for place in values[:_PLACES_END]]
        outcome = Outcome(*values[_JOB_END:]) if has_result else None
        records.append(JobRecord._make([job_id, *paths, *values[_PLACES_END:_JOB_END], outcome]))
    return records


def find_job(home: Home, database: Database, id_or_path: str) -> JobDetail:
    """One job with its attempts: by id, or the latest with this input, result or original."""
    if id_or_path.isdecimal() and len(id_or_path) <= _MOST_ID_DIGITS:
        wanted = jobs.c.id == int(id_or_path)
    else:
        wanted = _has_path(home, Path(id_or_path))
    with database.reading() as connection:
        found = newest(home, connection, wanted, 1)
        if not found:
            raise UsageError(f"no job has the id or path {id_or_path}; `dctl jobs` lists them")
        return JobDetail(found[0], _attempts_of(connection, found[0].id))


def list_jobs(home: Home, database: Database, **filters: Any) -> list[JsonObject]:
    """`stream_jobs` as `dctl jobs --json` prints it. `filters` are the fields of a `Selection`."""
    return [job.as_json() for job in stream_jobs(home, database, Selection(**filters))]


def show_job(home: Home, database: Database, id_or_path: str) -> JsonObject:
    """`find_job` as `dctl show --json` prints it."""
    return find_job(home, database, id_or_path).as_json()


def _has_path(home: Home, path: Path) -> sa.ColumnElement[bool]:
    """A relative `path` may start at the current folder, the home folder or its inbox."""
    if str(path).startswith("~"):
        path = absolute(path)
    places = []
    for start in (Path.cwd(), home.path, home.roots["inbox"]):
        places += home.places(absolute(start / path))
    return jobs.c.place.in_(places) | jobs.c.original.in_(places) | results.c.output.in_(places)


def _attempts_of(connection: sa.Connection, job_id: int) -> tuple[AttemptRecord, ...]:
    query = sa.select(attempts).where(attempts.c.job_id == job_id).order_by(attempts.c.number)
    return tuple(
        AttemptRecord(row.worker, row.started_at, row.ended_at, row.outcome)
        for row in connection.execute(query)
    )
