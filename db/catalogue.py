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
from .records import LIVE, Entry, Job, Lookalike, Result, job_of, result_of
from .tables import jobs, names, results, roots

_BATCH = 500  # rows in one query, so that memory stays flat and no transaction is long
_ENTRIES = sa.select(jobs, *(results.c[field.name] for field in fields(Result))).outerjoin(results)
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

    def last_dropped(self, places: Sequence[Place], before: int | None = None) -> Job | None:
        """The latest job of a file dropped at one of `places`, or the latest before this id."""
        query = sa.select(jobs).where(jobs.c.place.in_(places), jobs.c.priority == LIVE)
        if before:
            query = query.where(jobs.c.id < before)
        with self._database.reading() as connection:
            row = connection.execute(query.order_by(jobs.c.id.desc()).limit(1)).first()
        if row is None:
            return None
        return job_of(row)

    def done(self) -> Iterator[Entry]:
        """Every done job, newest first. No transaction stays open between batches."""
        query = _ENTRIES.where(jobs.c.state == State.DONE).order_by(jobs.c.id.desc()).limit(_BATCH)
        batch = self._entries(query)
        while batch:
            yield from reversed(batch)
            batch = self._entries(query.where(jobs.c.id < batch[0].job.id))

    def wrote(self, place: Place, sha256: str, input_sha256: str | None = None) -> bool:
        """Whether these bytes at `place` are a result of ours, as opposed to a user's file."""
        query = sa.select(results.c.job_id).where(_is_result_at(place, sha256))
        if input_sha256:
            query = query.where(results.c.input_sha256 == input_sha256)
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

    def confirm(self, lookalikes: Sequence[Lookalike]) -> None:
        """Note that these files hold what their jobs read, so that they are not read again."""
        update = jobs.update().where(jobs.c.id == sa.bindparam("job"), jobs.c.in_place)
        versions = [
            {"job": each.job_id, "changed_ns": each.file.fingerprint.changed_ns}
            for each in lookalikes
        ]
        with self._database.writing(durable=False) as connection:
            connection.execute(update, versions)

    def supersede(self, output: Place, sha256: str, moved_to: Place) -> None:
        self._change(
            results.update()
            .where(_is_result_at(output, sha256), results.c.superseded_at.is_(None))
            .values(superseded=moved_to, superseded_at=time.time(), in_review=False)
        )

    def note_removed(self, job: Job, place: Place | None) -> None:
        """Note where the file of what the job removed is kept."""
        self._change(results.update().where(results.c.job_id == job.id).values(removed=place))

    def superseded_before(self, moment: float) -> list[Entry]:
        query = _ENTRIES.where(results.c.superseded.is_not(None), results.c.superseded_at < moment)
        return self._entries(query.limit(_BATCH))

    def forget_superseded(self, job: Job) -> None:
        self._change(results.update().where(results.c.job_id == job.id).values(superseded=None))

    def due_for_recheck(self) -> list[Entry]:
        """Finished jobs whose quiet period is over."""
        query = _ENTRIES.where(jobs.c.recheck_at <= time.time()).order_by(jobs.c.recheck_at)
        return self._entries(query.limit(_BATCH))

    def put_off_recheck(self, job: Job, seconds: float) -> None:
        self._change(
            jobs.update()
            .where(jobs.c.id == job.id, jobs.c.recheck_at.is_not(None))
            .values(recheck_at=time.time() + seconds)
        )

    @contextmanager
    def closing_recheck(self, job: Job, *, original_stands: bool = True) -> Iterator[bool]:
        """Yields whether it is still due, and keeps `dctl retry` away from the job meanwhile."""
        update = (
            jobs.update()
            .where(jobs.c.id == job.id, jobs.c.recheck_at <= time.time())
            .values(recheck_at=None, in_place=False)
        )
        if not original_stands:
            update = update.values(original=None)
        with self._database.writing() as connection:
            yield connection.execute(update).rowcount > 0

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


def _is_result_at(place: Place, sha256: str) -> sa.ColumnElement[bool]:
    return (results.c.output == place) & (results.c.output_sha256 == sha256)


def _entry(row: sa.Row[Any]) -> Entry:
    if row.output is None:
        return Entry(job_of(row), None)
    return Entry(job_of(row), result_of(row))
