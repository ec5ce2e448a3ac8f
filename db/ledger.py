"""The job ledger: every change of a job's state is one method here, and one transaction.

    admit -> queued -> claim -> running -> record -> finish: done, failed or cancelled
               ^-- defer, crashed, expire --'

A worker's changes apply only while its attempt holds the job; otherwise `LeaseLostError`.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, fields
from pathlib import PurePosixPath as Place
from typing import Any

import sqlalchemy as sa

from ..config.errors import DenoisedError
from ..config.files import Fingerprint
from ..config.treatment import NOISES
from .database import Database
from .records import DONE, QUEUED, RUNNING, Arrival, Filing, Job, Outcome
from .tables import attempts, is_open, jobs, names, results, roots, tallies

LEASE_SECONDS = 30
# Ids per queue that are in the broker at once: enough to feed workers between two looks.
WINDOW = 16
_RETRY_AFTER_CRASH_SECONDS = 2

_HEADS = sa.union_all(
    *(
        sa.select(jobs.c.id, jobs.c.attempt, jobs.c.queue)
        .where(
            jobs.c.state == QUEUED, jobs.c.queue == queue, jobs.c.not_before <= sa.bindparam("now")
        )
        .order_by(jobs.c.id)
        .limit(WINDOW)
        .subquery()
        .select()
        for queue in NOISES
    )
)
_ANY_QUEUED = sa.select(jobs.c.id).where(jobs.c.state == QUEUED).limit(1)


class LeaseLostError(DenoisedError):
    """The job was given to another attempt while this one worked."""


class Ledger:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._tally = _tally(database)

    def admit(
        self, arrivals: Sequence[Arrival], still_there: Callable[[Arrival], bool]
    ) -> list[Arrival]:
        """Queue what is new. Returns new versions of files in work, to offer again later."""
        now, fresh, later = time.time(), [], []
        at_places = jobs.c.place.in_([arrival.place for arrival in arrivals])
        with self.database.writing() as connection:
            query = sa.select(jobs).where(at_places, is_open | jobs.c.in_place).order_by(jobs.c.id)
            latest = {row.place: row for row in connection.execute(query)}
            for arrival in arrivals:
                row = latest.get(arrival.place)
                if row and _fingerprint(row) == arrival.fingerprint:
                    continue
                version = {**arrival.fingerprint._asdict(), "unchanged_since": now, "not_before": 0}
                if row and row.state in (QUEUED, RUNNING):
                    idle = jobs.c.id == row.id, jobs.c.state == QUEUED, ~_has_result()
                    if not connection.execute(jobs.update().where(*idle).values(version)).rowcount:
                        later.append(arrival)
                elif still_there(arrival):  # a worker may have archived it since it was seen
                    fresh.append(
                        {
                            **version,
                            "place": arrival.place,
                            "folder": arrival.noise,
                            "queue": arrival.noise,
                        }
                    )
            if fresh:
                start = {
                    "state": QUEUED,
                    "created_at": now,
                    "attempt": 0,
                    "crashes": 0,
                    "in_place": False,
                }
                connection.execute(
                    self.database.insert(jobs).values(start).on_conflict_do_nothing(), fresh
                )
        return later

    def heads(self) -> list[tuple[int, int, str]]:
        """(id, attempts so far, queue) of the jobs at the front of each queue."""
        with self.database.reading() as connection:
            if connection.scalar(_ANY_QUEUED) is None:
                return []
            return [
                (r.id, r.attempt, r.queue) for r in connection.execute(_HEADS, {"now": time.time()})
            ]

    def claim(self, job_id: int, worker: str) -> Job | None:
        """None if the message was late or doubled."""
        now = time.time()
        ready = jobs.c.id == job_id, jobs.c.state == QUEUED, jobs.c.not_before <= now
        taken = {
            "state": RUNNING,
            "attempt": jobs.c.attempt + 1,
            "lease_until": now + LEASE_SECONDS,
        }
        with self.database.writing() as connection:
            row = connection.execute(
                jobs.update().where(*ready).values(taken).returning(jobs)
            ).first()
            if row is None:
                return None
            attempt = {"job_id": job_id, "number": row.attempt, "worker": worker, "started_at": now}
            connection.execute(attempts.insert(), attempt)
        return _job(row)

    def renew(self, job: Job) -> None:
        with self.database.writing() as connection:
            connection.execute(
                jobs.update().where(_held(job)).values(lease_until=time.time() + LEASE_SECONDS)
            )

    def record(
        self,
        job: Job,
        outcome: Outcome,
        partial: Place,
        outputs: Iterable[Place],
        archives: Iterable[Place],
    ) -> Filing:
        """Store a result under the first of `outputs` and of `archives` that no other image has."""
        with self.database.writing() as connection:
            _hold(connection, job)
            output, archive = (
                self._reserve(connection, each, outcome.input_sha256)
                for each in (outputs, archives)
            )
            assert output is not None
            filing = Filing(partial, output, archive, outcome.input_sha256, outcome.output_sha256)
            connection.execute(
                results.insert(), {**asdict(outcome), **asdict(filing), "job_id": job.id}
            )
        return filing

    def filing(self, job: Job) -> Filing | None:
        """What an earlier attempt recorded, and may not have finished moving."""
        columns = (results.c[field.name] for field in fields(Filing))
        with self.database.reading() as connection:
            row = connection.execute(sa.select(*columns).where(results.c.job_id == job.id)).first()
        return Filing(*row) if row else None

    def forget_result(self, job: Job) -> None:
        with self.database.writing() as connection:
            _hold(connection, job)
            connection.execute(results.delete().where(results.c.job_id == job.id))

    def finish(
        self,
        job: Job,
        state: str,
        *,
        original: Place | None = None,
        error: str | None = None,
        remedy: str | None = None,
        in_place: bool = False,
        recheck_after: float | None = None,
    ) -> None:
        now = time.time()
        values = {
            "state": state,
            "finished_at": now,
            "error": error,
            "remedy": remedy,
            "original": original,
            "in_place": in_place,
        }
        values["recheck_at"] = None if recheck_after is None else now + recheck_after
        with self.database.writing() as connection:
            if not _release(connection, _held(job), state, values):
                raise LeaseLostError
            if state == DONE:
                connection.execute(self._tally, {"job": job.id})

    def defer(
        self, job: Job, seconds: float, reason: str, *, changed: Fingerprint | None = None
    ) -> None:
        """Put a job back at no cost to its attempts. `changed` is its file's new version."""
        now = time.time()
        values: dict[str, Any] = {"state": QUEUED, "not_before": now + seconds, "error": reason}
        if changed:
            values.update(changed._asdict(), unchanged_since=now)
        self._release(_held(job), f"waiting: {reason}", values)

    def reroute(self, job: Job, queue: str) -> None:
        self._release(
            _held(job), f"detected {queue}", {"state": QUEUED, "queue": queue, "error": None}
        )

    def crashed(self, job_id: int, worker: str, cause: str) -> None:
        """The job killed, hung or broke its worker. Only this uses up its attempts."""
        again = time.time() + _RETRY_AFTER_CRASH_SECONDS
        values = {
            "state": QUEUED,
            "crashes": jobs.c.crashes + 1,
            "not_before": again,
            "error": cause,
        }
        self._release((jobs.c.id == job_id) & _held_by(worker), f"crashed: {cause}", values)

    def expire(self, *, worker: str | None = None) -> int:
        """Queue again what silent workers held, or what one that is known to be dead did."""
        over = _held_by(worker) if worker else jobs.c.lease_until < time.time()
        return self._release(over, "interrupted", {"state": QUEUED})

    def due_for_recheck(self) -> list[tuple[Job, Place, bool]]:
        """Finished jobs whose quiet period is over, with their original's place and `in_place`."""
        query = (
            sa.select(jobs)
            .where(jobs.c.recheck_at <= time.time())
            .order_by(jobs.c.recheck_at)
            .limit(500)
        )
        with self.database.reading() as connection:
            return [(_job(row), row.original, row.in_place) for row in connection.execute(query)]

    def rechecked(self, job: Job, *, again_after: float | None = None) -> None:
        done = {"recheck_at": None, "in_place": False}
        values = done if again_after is None else {"recheck_at": time.time() + again_after}
        with self.database.writing() as connection:
            connection.execute(jobs.update().where(jobs.c.id == job.id).values(values))

    def wrote(self, place: Place, sha256: str) -> bool:
        """Whether these bytes at `place` are a result of ours, as opposed to a user's file."""
        query = sa.select(results.c.job_id).where(
            results.c.output == place, results.c.output_sha256 == sha256
        )
        with self.database.reading() as connection:
            return connection.execute(query).first() is not None

    def knows_root(self, name: str) -> bool:
        with self.database.reading() as connection:
            return connection.scalar(sa.select(roots).where(roots.c.name == name)) is not None

    def add_root(self, name: str) -> None:
        with self.database.writing() as connection:
            connection.execute(
                self.database.insert(roots).values(name=name).on_conflict_do_nothing()
            )

    def _reserve(
        self, connection: sa.Connection, places: Iterable[Place], sha256: str
    ) -> Place | None:
        claim = self.database.insert(names).on_conflict_do_nothing()
        for place in places:
            connection.execute(claim, {"place": place, "input_sha256": sha256})
            if (
                connection.scalar(sa.select(names.c.input_sha256).where(names.c.place == place))
                == sha256
            ):
                return place
        return None

    def _release(self, which: sa.ColumnElement[bool], outcome: str, values: dict[str, Any]) -> int:
        with self.database.writing() as connection:
            return _release(connection, which, outcome, values)


def _release(
    connection: sa.Connection, which: sa.ColumnElement[bool], outcome: str, values: dict[str, Any]
) -> int:
    """End the running attempts of some jobs, and return how many."""
    change = jobs.update().where(jobs.c.state == RUNNING, which).values(**values, lease_until=None)
    ended = connection.execute(change.returning(jobs.c.id, jobs.c.attempt)).all()
    for job_id, number in ended:
        this = attempts.c.job_id == job_id, attempts.c.number == number
        connection.execute(
            attempts.update().where(*this).values(ended_at=time.time(), outcome=outcome)
        )
    return len(ended)


def _tally(database: Database) -> sa.Executable:
    gain = results.c.psnr - results.c.psnr_input
    kind = sa.case((gain.is_(None), ""), else_=sa.func.coalesce(results.c.psnr_kind, ""))
    one = sa.select(results.c.noise, kind, sa.literal(1), sa.func.coalesce(gain, 0))
    insert = database.insert(tallies).from_select(
        list(tallies.c), one.where(results.c.job_id == sa.bindparam("job"))
    )
    sums = {name: tallies.c[name] + insert.excluded[name] for name in ("done", "gain")}
    return insert.on_conflict_do_update(index_elements=["noise", "psnr_kind"], set_=sums)


def _held(job: Job) -> sa.ColumnElement[bool]:
    return (jobs.c.id == job.id) & (jobs.c.attempt == job.attempt) & (jobs.c.state == RUNNING)


def _held_by(worker: str) -> sa.Exists:
    latest = attempts.c.job_id == jobs.c.id, attempts.c.number == jobs.c.attempt
    return sa.exists().where(*latest, attempts.c.worker == worker)


def _hold(connection: sa.Connection, job: Job) -> None:
    """Check the lease, and extend it to cover the moves that follow."""
    extend = jobs.update().where(_held(job)).values(lease_until=time.time() + LEASE_SECONDS)
    if not connection.execute(extend).rowcount:
        raise LeaseLostError


def _has_result() -> sa.Exists:
    return sa.exists().where(results.c.job_id == jobs.c.id)


def _fingerprint(row: sa.Row[Any]) -> Fingerprint:
    return Fingerprint(row.size, row.modified_ns, row.changed_ns)


def _job(row: sa.Row[Any]) -> Job:
    return Job(
        row.id,
        row.place,
        _fingerprint(row),
        row.unchanged_since,
        row.attempt,
        row.crashes,
        row.error,
    )
