"""What the database knows of files: whose they are, where they are kept, and what they hold."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import PurePosixPath as Place
from typing import Any

import sqlalchemy as sa

from ..config.outcome import State
from .database import Database
from .records import LIVE, Entry, Job, Result, job_of
from .tables import jobs, names, results, roots

_BATCH = 500
_RESULT = [field.name for field in fields(Result)]
_ENTRIES = sa.select(jobs, *(results.c[name] for name in _RESULT)).outerjoin(results)
_OWNER = sa.select(names.c.input_sha256).where(names.c.place == sa.bindparam("name"))


class Catalogue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def histories(self, originals: Sequence[Place]) -> dict[Place, list[Entry]]:
        """The jobs of each original that has any, oldest first."""
        found = defaultdict(list)
        for entry in self._entries(_ENTRIES.where(jobs.c.original.in_(originals))):
            found[entry.job.original].append(entry)
        return found

    def history(self, original: Place) -> list[Entry]:
        return self.histories([original]).get(original, [])

    def last_dropped(self, places: Sequence[Place], before: int | None = None) -> Entry | None:
        """The latest job of a file dropped at one of `places`, or the latest before this id."""
        query = _ENTRIES.where(jobs.c.place.in_(places), jobs.c.priority == LIVE)
        query = query.where(jobs.c.id < before) if before else query
        return next(iter(self._entries(query.order_by(jobs.c.id.desc()).limit(1))), None)

    def done(self) -> Iterator[Entry]:
        """Every done job, newest first. No transaction stays open between batches."""
        query = _ENTRIES.where(jobs.c.state == State.DONE).order_by(jobs.c.id.desc()).limit(_BATCH)
        batch = self._entries(query)
        while batch:
            yield from reversed(batch)
            batch = self._entries(query.where(jobs.c.id < batch[0].job.id))

    def wrote(self, place: Place, sha256: str, input_sha256: str | None = None) -> bool:
        """Whether these bytes at `place` are a result of ours, as opposed to a user's file."""
        query = sa.select(results.c.job_id).where(_result_at(place, sha256))
        query = query.where(results.c.input_sha256 == input_sha256) if input_sha256 else query
        with self._database.reading() as connection:
            return connection.execute(query).first() is not None

    def open_to(self, input_sha256: str, places: Iterable[Place]) -> Iterator[Place]:
        """Those of `places` that no other image has reserved."""
        for place in places:
            with self._database.reading() as connection:
                owner = connection.scalar(_OWNER, {"name": place})
            if owner in (None, input_sha256):
                yield place

    def made_at(self, output: Place) -> list[Entry]:
        """The jobs whose results were, are, or are about to be at `output`, oldest first."""
        return self._entries(_ENTRIES.where(results.c.output == output))

    def attach(self, job: Job, kind: str, place: Place) -> None:
        """Note where the job's reference or mask is kept."""
        self._change(jobs.update().where(jobs.c.id == job.id).values({kind: place}))

    def supersede(self, output: Place, sha256: str, moved_to: Place) -> None:
        standing = _result_at(output, sha256), results.c.superseded_at.is_(None)
        values = {"superseded": moved_to, "superseded_at": time.time()}
        self._change(results.update().where(*standing).values(values))

    def superseded_before(self, moment: float) -> list[Entry]:
        kept = results.c.superseded.is_not(None), results.c.superseded_at < moment
        return self._entries(_ENTRIES.where(*kept).limit(_BATCH))

    def forget_superseded(self, job: Job) -> None:
        self._change(results.update().where(results.c.job_id == job.id).values(superseded=None))

    def due_for_recheck(self) -> list[Job]:
        """Finished jobs whose quiet period is over."""
        query = sa.select(jobs).where(jobs.c.recheck_at <= time.time()).order_by(jobs.c.recheck_at)
        with self._database.reading() as connection:
            return list(map(job_of, connection.execute(query.limit(_BATCH))))

    def put_off_recheck(self, job: Job, seconds: float) -> None:
        pending = jobs.c.id == job.id, jobs.c.recheck_at.is_not(None)
        self._change(jobs.update().where(*pending).values(recheck_at=time.time() + seconds))

    @contextmanager
    def closing_recheck(self, job: Job, *, original_stands: bool = True) -> Iterator[bool]:
        """Yields whether it is still due, and keeps `dctl retry` away from the job meanwhile."""
        values: dict[str, Any] = {"recheck_at": None, "in_place": False}
        values |= {} if original_stands else {"original": None}
        due = jobs.c.id == job.id, jobs.c.recheck_at <= time.time()
        with self._database.writing() as connection:
            yield connection.execute(jobs.update().where(*due).values(values)).rowcount > 0

    def knows_root(self, name: str) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(sa.select(roots).where(roots.c.name == name)) is not None

    def add_root(self, name: str) -> None:
        self._change(self._database.insert(roots).values(name=name).on_conflict_do_nothing())

    def _entries(self, query: sa.Select[Any]) -> list[Entry]:
        """Oldest first."""
        with self._database.reading() as connection:
            return sorted(map(_entry, connection.execute(query)), key=lambda entry: entry.job.id)

    def _change(self, statement: sa.Executable) -> None:
        with self._database.writing() as connection:
            connection.execute(statement)


def _result_at(place: Place, sha256: str) -> sa.ColumnElement[bool]:
    return (results.c.output == place) & (results.c.output_sha256 == sha256)


def _entry(row: sa.Row[Any]) -> Entry:
    result = Result(*(getattr(row, name) for name in _RESULT)) if row.output else None
    return Entry(job_of(row), result)
