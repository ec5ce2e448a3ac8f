"""Jobs and their results as the records that `dctl jobs` and `dctl show` print."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ..config.errors import UsageError
from ..config.home import Home
from .database import Database
from .records import DONE, Outcome
from .tables import attempts, jobs, results

Record = dict[str, Any]

_OUTCOME = [field.name for field in fields(Outcome)]
_JOINED = sa.select(jobs, results.c.output, *(results.c[name] for name in _OUTCOME)).outerjoin(
    results
)


def timestamp(seconds: float | None) -> str | None:
    return (
        None
        if seconds is None
        else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    )


def list_jobs(
    home: Home,
    database: Database,
    *,
    states: Sequence[str] = (),
    noise: str | None = None,
    since: datetime | None = None,
    limit: int | None = None,
) -> list[Record]:
    """Newest first. `noise` matches the folder that a file was dropped in, or what was treated."""
    query = _JOINED.order_by(jobs.c.id.desc()).limit(limit)
    if states:
        query = query.where(jobs.c.state.in_(states))
    if noise:
        query = query.where(
            (jobs.c.folder == noise) | (sa.func.coalesce(results.c.noise, jobs.c.queue) == noise)
        )
    if since:
        query = query.where(jobs.c.created_at >= since.timestamp())
    with database.reading() as connection:
        return [_record(home, row) for row in connection.execute(query)]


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
        row = connection.execute(_JOINED.where(wanted).order_by(jobs.c.id.desc()).limit(1)).first()
        if row is None:
            raise UsageError(f"no job has the id or path {id_or_path}; `dctl jobs` lists them")
        tried = connection.execute(
            sa.select(attempts).where(attempts.c.job_id == row.id).order_by(attempts.c.number)
        )
        return {**_record(home, row), "attempts": [_attempt(each) for each in tried]}


def _record(home: Home, row: sa.Row[Any]) -> Record:
    return {
        "id": row.id,
        "input": home.describe(row.place),
        "output": home.describe(row.output) if row.state == DONE else None,
        "original": home.describe(row.original) if row.original else None,
        "state": row.state,
        "error": row.error,
        "folder": row.folder,
        "created_at": timestamp(row.created_at),
        "finished_at": timestamp(row.finished_at),
        **{name: getattr(row, name) for name in _OUTCOME},
        "noise": row.noise or row.queue,
    }


def _attempt(row: sa.Row[Any]) -> Record:
    return {
        "worker": row.worker,
        "started_at": timestamp(row.started_at),
        "ended_at": timestamp(row.ended_at),
        "outcome": row.outcome,
    }
