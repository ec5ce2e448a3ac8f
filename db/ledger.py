"""The job ledger: each change of a job's state is one method here, and one transaction.

    admit, enqueue -> queued -> claim, seize -> running -> record or refuse -> finish
                       ^  ^-- defer, reroute, crashed, expire --'                |
                       '-------------------------- reopen -----------------------'

A worker's changes apply only while its attempt holds the job; otherwise `LeaseLostError`.
"""

import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath as Place
from typing import Any

import sqlalchemy as sa

from ..config.engines import ENGINE_QUEUES, QUEUES
from ..config.errors import DenoisedError
from ..config.files import Fingerprint
from ..config.outcome import Outcome, State
from ..config.treatment import StoredTreatment, first_type
from . import statements as sql
from .database import Database
from .records import (
    LIVE,
    OPEN,
    REPROCESSING,
    Arrival,
    Filing,
    Head,
    Job,
    Lookalike,
    Redo,
    Running,
    Unadmitted,
    fingerprint_of,
    job_of,
)
from .tables import attempts, first_dropped_type, is_open, jobs

LEASE_SECONDS = 30  # several heartbeats, so that one slow renewal does not lose the job
_RETRY_AFTER_CRASH_SECONDS = 2  # other jobs go first meanwhile
_INTERRUPTED = "interrupted"

Columns = dict[str, Any]


class LeaseLostError(DenoisedError):
    """The job was given to another attempt while this one worked."""


class Ledger:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._add_to_tally = sql.add_to_tally(database)
        self._reserve_name = sql.reserve_name(database)

    def admit(
        self,
        arrivals: Sequence[Arrival],
        still_there: Callable[[Arrival], bool],
        *,
        compared: bool = False,
    ) -> Unadmitted:
        """Queue what is new. `compared` says that these are lookalikes with other contents."""
        unadmitted = Unadmitted(busy=[], lookalikes=[])
        new_jobs = []
        places = [arrival.place for arrival in arrivals]
        with self.database.writing() as connection:
            rows = connection.execute(sql.AT_PLACES, {"places": places})
            latest = {row.place: row for row in rows}
            for arrival in arrivals:
                row = latest.get(arrival.place)
                if row and _has_seen(row, arrival.fingerprint):
                    continue
                if row and row.state in OPEN:
                    if not _switch_version(connection, row.id, arrival.fingerprint):
                        unadmitted.busy.append(arrival)
                elif row and _may_have_seen(row, arrival.fingerprint) and not compared:
                    unadmitted.lookalikes.append(Lookalike(arrival, row.id, row.sha256))
                elif still_there(arrival):  # a worker may have archived it since it was seen
                    version = _version_columns(arrival.fingerprint)
                    new_jobs.append(_arrival_columns(arrival) | version)
            self._insert(connection, new_jobs)
        return unadmitted

    def enqueue(self, redos: Sequence[Redo], schedule: str | None = None) -> int:
        """Queue originals behind all live work. Returns how many had no open job already."""
        rows = [_redo_columns(redo) | {"schedule": schedule} for redo in redos]
        with self.database.writing() as connection:
            return self._insert(connection, rows)

    def heads(self) -> list[Head]:
        """The jobs at the front of each queue."""
        with self.database.reading() as connection:
            if connection.scalar(sql.ANY_QUEUED) is None:
                return []
            return [Head(*row) for row in connection.execute(sql.HEADS, {"now": time.time()})]

    def claim(self, job_id: int, worker: str, queues: Sequence[str] = QUEUES) -> Job | None:
        """None if the message was late or doubled.

        A reprocessing job gives its turn to a live one, which thus overtakes the broker's window.
        """
        asked = {"job": job_id, "queues": list(queues), "now": time.time()}
        with self.database.writing(durable=False) as connection:
            priority = connection.scalar(sql.PRIORITY, asked)
            if priority is None:
                return None
            if priority != LIVE:
                live_id = connection.scalar(sql.ANY_LIVE, asked)
                if live_id and (live := _take(connection, live_id, worker)):
                    return live
            return _take(connection, job_id, worker)

    def seize(self, job_id: int, name: str) -> Job | None:
        """Take an open job from its queue or its worker. None if it is too late for that."""
        this_job = jobs.c.id == job_id
        with self.database.writing() as connection:
            # Locked first, so that the next statement sees a result that was being recorded.
            connection.execute(sa.select(jobs.c.id).where(this_job).with_for_update())
            if not connection.scalar(sa.select(jobs.c.id).where(this_job, sql.is_undecided)):
                return None
            update = sql.UPDATE_RUNNING.where(this_job)
            _release(connection, update, _INTERRUPTED, {"state": State.QUEUED})
            return _take(connection, job_id, name)

    def renew(self, job: Job) -> bool:
        """False if the attempt no longer holds its job."""
        with self.database.writing() as connection:
            return _extend(connection, job, {})

    def record(
        self,
        job: Job,
        outcome: Outcome,
        partial: Place,
        outputs: Iterable[Place],
        archives: Iterable[Place],
        treatment: StoredTreatment | None = None,
    ) -> Filing:
        """Store a result under the first of `outputs` and of `archives` that no other image has."""
        with self.database.writing() as connection:
            output = self._reserve(connection, outputs, outcome.input_sha256)
            assert output is not None
            filing = Filing(
                partial=partial,
                output=output,
                archive=self._reserve(connection, archives, outcome.input_sha256),
                input_sha256=outcome.input_sha256,
                output_sha256=outcome.output_sha256,
                treatment=treatment,
                removed_sha256=outcome.removed_sha256,
            )
            row = vars(outcome) | vars(filing) | {"job_id": job.id}
            if filing.is_superseded:
                row |= {"superseded": output, "superseded_at": time.time()}
            _hold(connection, job, original=filing.archive or job.place)
            connection.execute(sql.NEW_RESULT, row)
        return filing

    def filing(self, job: Job) -> Filing | None:
        """What an earlier attempt recorded, and may not have finished moving."""
        with self.database.reading() as connection:
            row = connection.execute(sql.FILING, {"job": job.id}).mappings().first()
        if row is None:
            return None
        return Filing(**row)

    def mark_published(self, job: Job, filing: Filing) -> None:
        """An unfinished job's result has been delivered, and is not made again once collected.

        That stays true if the lease was lost meanwhile, so it is not checked.
        """
        with self.database.writing() as connection:
            connection.execute(sql.MARK_PUBLISHED, {"job": job.id, "file": filing.partial})

    def rename_archive(self, job: Job, filing: Filing, archives: Iterable[Place]) -> Filing:
        """Give the original another name in the archive, as a file has taken the recorded one."""
        with self.database.writing() as connection:
            archive = self._reserve(connection, archives, filing.input_sha256)
            _hold(connection, job, original=archive or job.place)
            connection.execute(sql.UPDATE_RESULT, {"job": job.id, "archive": archive})
        return replace(filing, archive=archive)

    def refuse(self, job: Job, original: Place, cause: str, remedy: str) -> None:
        """Store where a file is going in `failed`, and why, before it moves."""
        with self.database.writing() as connection:
            _hold(connection, job, original=original, refusal=cause, remedy=remedy)

    def undecide(self, job: Job) -> None:
        """Forget a result or a refusal that cannot be filed as it was stored."""
        with self.database.writing() as connection:
            _hold(connection, job, original=_first_original(job), refusal=None, remedy=None)
            connection.execute(sql.DELETE_RESULT, {"job": job.id})

    def finish(
        self,
        job: Job,
        state: State,
        *,
        original: Place | None = None,
        error: str | None = None,
        remedy: str | None = None,
        in_place: bool = False,
        refused_sha256: str | None = None,
        recheck_after: float | None = None,
    ) -> None:
        """`in_place` says that the file is still where it was dropped, as `job.fingerprint`."""
        now = time.time()
        values = {
            "state": state,
            "finished_at": now,
            "error": error,
            "remedy": remedy,
            "original": original,
            "in_place": in_place,
            "changed_ns": job.fingerprint.changed_ns,
            "refused_sha256": refused_sha256,
            "recheck_at": None,
        }
        if recheck_after is not None:
            values["recheck_at"] = now + recheck_after
        # Should a power cut undo `done`, the next attempt finds every move made and says it again.
        with self.database.writing(durable=state != State.DONE) as connection:
            if not _release(connection, sql.UPDATE_HELD, state, values | _token(job)):
                raise LeaseLostError
            if state == State.DONE:
                connection.execute(self._add_to_tally, {"job": job.id})
                connection.execute(sql.END_EARLIER_REVIEWS, {"job": job.id, "original": original})
                connection.execute(sql.ENTER_REVIEW, {"job": job.id})

    def reopen(self, job: Job, file: Arrival) -> bool:
        """Queue a failed or cancelled job again. False if another job is open for that file."""
        other = jobs.alias()
        has_rival = sa.exists().where(other.c.place == file.place, other.c.state.in_(OPEN))
        has_ended = jobs.c.state.in_((State.FAILED, State.CANCELLED))
        update = (
            jobs.update()
            .where(jobs.c.id == job.id, has_ended, ~has_rival)
            .values(
                **_arrival_columns(file),
                state=State.QUEUED,
                original=_first_original(job),
                crashes=0,
                blocked=0,
                not_before=0,
                in_place=False,
                finished_at=None,
                error=None,
                refusal=None,
                remedy=None,
                refused_sha256=None,
                recheck_at=None,
            )
        )
        with self.database.writing() as connection:
            if not connection.execute(update).rowcount:
                return False
            connection.execute(sql.DELETE_RESULT, {"job": job.id})
        return True

    def defer(
        self,
        job: Job,
        seconds: float,
        reason: str,
        *,
        changed: Fingerprint | None = None,
        blocked: bool = False,
    ) -> None:
        """Put a job back at no cost to its attempts. `changed` is its file's new version.

        `blocked` says that a disk, a share or a server is at fault, so a person may have to act.
        """
        outcome = f"waiting: {reason}"
        values: Columns = {}
        if changed:
            values = _version_columns(changed)
        values |= {"state": State.QUEUED, "not_before": time.time() + seconds, "error": reason}
        values["blocked"] = job.blocked + 1 if blocked else 0
        # A long wait keeps its first and its latest attempt, and not one for every try.
        forget_repeats = attempts.delete().where(
            attempts.c.job_id == job.id,
            attempts.c.outcome == outcome,
            attempts.c.number > 1,
            attempts.c.number < job.attempt,
        )
        with self.database.writing() as connection:
            if _release(connection, sql.UPDATE_HELD, outcome, values | _token(job)):
                connection.execute(forget_repeats)

    def reroute(self, job: Job, queue: str) -> None:
        values = {"state": State.QUEUED, "queue": queue, "error": None, "blocked": 0}
        self._release(sql.UPDATE_HELD, f"moved to the queue {queue}", values | _token(job))

    def dissolve_engine_queues(self, keep: Sequence[str]) -> None:
        """Jobs that wait for an engine which no inbox uses now join their noise types' queues."""
        unused = [queue for queue in ENGINE_QUEUES if queue not in keep]
        update = jobs.update().where(is_open, jobs.c.queue.in_(unused))
        with self.database.writing() as connection:
            connection.execute(update.values(queue=first_dropped_type))

    def crashed(self, job_id: int, worker: str, cause: str) -> None:
        """The job killed, hung or broke its worker. Only this uses up its attempts."""
        update = sql.UPDATE_RUNNING.where(jobs.c.id == job_id, sql.is_held_by(worker))
        values = {
            "state": State.QUEUED,
            "not_before": time.time() + _RETRY_AFTER_CRASH_SECONDS,
            "error": cause,
            "blocked": 0,
        }
        self._release(update.values(crashes=jobs.c.crashes + 1), f"crashed: {cause}", values)

    def expire(self, *, worker: str | None = None) -> int:
        """Queue again what silent workers held, or what one that is known to be dead did."""
        if worker:
            update = sql.UPDATE_RUNNING.where(sql.is_held_by(worker))
        else:
            update = sql.UPDATE_RUNNING.where(jobs.c.lease_until < time.time())
        return self._release(update, _INTERRUPTED, {"state": State.QUEUED})

    def running(self) -> list[Running]:
        """Oldest first."""
        with self.database.reading() as connection:
            return [Running(*row) for row in connection.execute(sql.UNDER_WAY)]

    def job(self, job_id: int) -> Job | None:
        with self.database.reading() as connection:
            row = connection.execute(sa.select(jobs).where(jobs.c.id == job_id)).first()
        if row is None:
            return None
        return job_of(row)

    def _insert(self, connection: sa.Connection, rows: Sequence[Columns]) -> int:
        if not rows:
            return 0
        start = {
            "state": State.QUEUED,
            "created_at": time.time(),
            "attempt": 0,
            "crashes": 0,
            "in_place": False,
        }
        tagged = [start | row | {"tag": secrets.token_hex(8)} for row in rows]
        insert = self.database.insert(jobs).on_conflict_do_nothing().returning(jobs.c.id)
        return len(connection.execute(insert, tagged).all())

    def _reserve(
        self, connection: sa.Connection, places: Iterable[Place], sha256: str
    ) -> Place | None:
        for place in places:
            owner = connection.scalar(self._reserve_name, {"place": place, "input_sha256": sha256})
            if owner == sha256:
                return place
        return None

    def _release(self, update: sa.Executable, outcome: str, values: Columns) -> int:
        with self.database.writing() as connection:
            return _release(connection, update, outcome, values)


def _has_seen(row: sa.Row[Any], version: Fingerprint) -> bool:
    """A cancelled file was never read, so its size and date are all that it is known by."""
    if row.state == State.CANCELLED:
        return version.has_size_and_date_of(fingerprint_of(row))
    return version == fingerprint_of(row)


def _may_have_seen(row: sa.Row[Any], version: Fingerprint) -> bool:
    return row.sha256 is not None and version.has_size_and_date_of(fingerprint_of(row))


def _switch_version(connection: sa.Connection, job_id: int, version: Fingerprint) -> bool:
    """Point a job at its file's new version. False if work on the old one has begun."""
    update = jobs.update().where(jobs.c.id == job_id, sql.is_queued, sql.is_undecided)
    return connection.execute(update.values(_version_columns(version))).rowcount > 0


def _take(connection: sa.Connection, job_id: int, worker: str) -> Job | None:
    now = time.time()
    row = connection.execute(sql.TAKE, {"job": job_id, "until": now + LEASE_SECONDS}).first()
    if row is None:
        return None
    attempt = {"job_id": job_id, "number": row.attempt, "worker": worker, "started_at": now}
    connection.execute(sql.NEW_ATTEMPT, attempt)
    return job_of(row)


def _release(
    connection: sa.Connection, update: sa.Executable, outcome: str, values: Columns
) -> int:
    """End the attempts of the running jobs that `update` finds, and return how many."""
    ended = connection.execute(update, values | {"lease_until": None}).all()
    for job_id, number in ended:
        end = {"job": job_id, "token": number, "ended_at": time.time(), "outcome": outcome}
        connection.execute(sql.UPDATE_ATTEMPT, end)
    return len(ended)


def _token(job: Job) -> Columns:
    return {"job": job.id, "token": job.attempt}


def _extend(connection: sa.Connection, job: Job, values: Columns) -> bool:
    lease = {"lease_until": time.time() + LEASE_SECONDS}
    return bool(connection.execute(sql.UPDATE_HELD, values | lease | _token(job)).all())


def _hold(connection: sa.Connection, job: Job, **values: Any) -> None:
    """Check the lease, and extend it to cover the moves that follow."""
    if not _extend(connection, job, values):
        raise LeaseLostError


def _first_original(job: Job) -> Place | None:
    """Until a job is decided, only a reprocessing job knows where its original is kept."""
    if job.priority == LIVE:
        return None
    return job.place


def _version_columns(version: Fingerprint) -> Columns:
    return version._asdict() | {"unchanged_since": time.time(), "crashes": 0, "not_before": 0}


def _arrival_columns(arrival: Arrival) -> Columns:
    return {
        **arrival.fingerprint._asdict(),
        "place": arrival.place,
        "folder": arrival.noise,
        "queue": arrival.queue or first_type(arrival.noise),
    }


def _redo_columns(redo: Redo) -> Columns:
    columns = {name: value for name, value in vars(redo).items() if name != "file"}
    columns |= _arrival_columns(redo.file)
    return columns | {"original": redo.file.place, "priority": REPROCESSING}
