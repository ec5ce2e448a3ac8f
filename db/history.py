"""Jobs and their results as the records that `dctl jobs` and `dctl show` print."""

import math
from collections.abc import Callable, Iterator
from dataclasses import fields
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ..config.engines import ENGINE_QUEUES
from ..config.errors import UsageError
from ..config.home import Home, Place
from ..config.outcome import Outcome, State
from .database import Database
from .records import REPROCESSING
from .selection import Selection
from .tables import AnyText, attempts, jobs, results

Record = dict[str, Any]

# Until there is a result, the queue says what was detected. An engine's queue takes any type.
_DETECTED = sa.case((jobs.c.queue.not_in(ENGINE_QUEUES), jobs.c.queue))
TREATED = sa.func.coalesce(results.c.noise, _DETECTED, jobs.c.folder)

_BATCH = 2000
_PLACES = {
    "input": jobs.c.place,
    "output": sa.case((jobs.c.state == State.DONE, results.c.output)),
    "original": jobs.c.original,
    "reference": jobs.c.reference,
    "mask": jobs.c.mask,
    "superseded": results.c.superseded,
}
_TIMES = (jobs.c.created_at, jobs.c.finished_at, results.c.superseded_at)
_RECORDS = sa.select(
    jobs.c.id,
    # As text: making paths of them would take most of the time of a long listing.
    *(sa.type_coerce(column, AnyText).label(key) for key, column in _PLACES.items()),
    jobs.c.state,
    jobs.c.error,
    jobs.c.remedy,
    jobs.c.folder,
    (jobs.c.priority == REPROCESSING).label("reprocessing"),
    jobs.c.schedule,
    *_TIMES,
    TREATED.label("noise"),
    *(results.c[field.name] for field in fields(Outcome) if field.name != "noise"),
).select_from(jobs.outerjoin(results))


def timestamp(seconds: float | None) -> str | None:
    return (
        None
        if seconds is None
        else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    )


def matching(selection: Selection) -> sa.ColumnElement[bool]:
    """All of `selection` but its limit, for a query that joins jobs and results."""
    conditions = []
    if selection.states:
        # With IN, SQLite takes the index on state and then sorts every match, for each batch.
        others = [state for state in State if state not in selection.states]
        conditions.append(jobs.c.state.not_in(others))
    if selection.noise:
        conditions.append((jobs.c.folder == selection.noise) | (selection.noise == TREATED))
    if selection.since:
        conditions.append(jobs.c.created_at >= selection.since.timestamp())
    return sa.and_(sa.true(), *conditions)


def selected_ids(selection: Selection) -> sa.Select[Any]:
    query = sa.select(jobs.c.id).outerjoin(results).where(matching(selection))
    return query.order_by(jobs.c.id.desc()).limit(selection.limit)


def list_jobs(home: Home, database: Database, **filters: Any) -> list[Record]:
    """`filters` are the fields of a `Selection`."""
    return list(stream_jobs(home, database, Selection(**filters)))


def stream_jobs(home: Home, database: Database, selection: Selection) -> Iterator[Record]:
    """Newest first, a batch at a time: memory stays flat and a slow reader holds no transaction."""
    wanted = which = matching(selection)
    left = math.inf if selection.limit is None else selection.limit
    while left:
        size = int(min(left, _BATCH))
        with database.reading() as connection:
            batch = newest(home, connection, which, size)
        yield from batch
        if len(batch) < size:
            return
        left, which = left - size, wanted & (jobs.c.id < batch[-1]["id"])


def newest(
    home: Home, connection: sa.Connection, which: sa.ColumnElement[bool], limit: int
) -> list[Record]:
    rows = connection.execute(_RECORDS.where(which).order_by(jobs.c.id.desc()).limit(limit))
    folder_of = cache(lambda root: home.describe(Place(root)).rstrip("/"))
    keys = list(rows.keys())
    return [_record(folder_of, dict(zip(keys, row, strict=True))) for row in rows]


def show_job(home: Home, database: Database, id_or_path: str) -> Record:
    """One job with its attempts: by id, or the latest with this input, result or original."""
    if id_or_path.isdecimal() and len(id_or_path) < 10:
        wanted = jobs.c.id == int(id_or_path)
    else:
        given = Path(id_or_path).expanduser()
        paths = (
            given.resolve(),
            *((base / given).resolve() for base in (home.path, home.roots["inbox"])),
        )
        places = [place for path in paths for place in home.places(path)]
        wanted = sa.or_(
            *(column.in_(places) for column in (jobs.c.place, jobs.c.original, results.c.output))
        )
    with database.reading() as connection:
        found = newest(home, connection, wanted, 1)
        if not found:
            raise UsageError(f"no job has the id or path {id_or_path}; `dctl jobs` lists them")
        tried = sa.select(attempts).where(attempts.c.job_id == found[0]["id"])
        rows = connection.execute(tried.order_by(attempts.c.number))
        return {**found[0], "attempts": [_attempt(row) for row in rows]}


def _record(folder_of: Callable[[str], str], row: Record) -> Record:
    for key in _PLACES:
        if row[key]:
            root, _, rest = row[key].partition("/")
            row[key] = f"{folder_of(root)}/{rest}"
    for column in _TIMES:
        row[column.name] = timestamp(row[column.name])
    return row


def _attempt(row: sa.Row[Any]) -> Record:
    return {
        "worker": row.worker,
        "started_at": timestamp(row.started_at),
        "ended_at": timestamp(row.ended_at),
        "outcome": row.outcome,
    }
