"""The job ledger: every change of a job's state is one method here, and one transaction.

    admit, enqueue -> queued -> claim, seize -> running -> record or refuse -> finish
                       ^  ^-- defer, reroute, crashed, expire --'                |
                       '-------------------------- reopen -----------------------'

A worker's changes apply only while its attempt holds the job; otherwise `LeaseLostError`.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from pathlib import PurePosixPath as Place
from typing import Any

import sqlalchemy as sa

from ..config.engines import ENGINE_QUEUES, QUEUES
from ..config.errors import DenoisedError
from ..config.files import Fingerprint
from ..config.outcome import Outcome, State
from ..config.treatment import StoredTreatment
from .database import Database
from .records import LIVE, REPROCESSING, Arrival, Filing, Job, Redo, fingerprint_of, job_of
from .tables import attempts, is_open, jobs, names, results, tallies

LEASE_SECONDS = 30
# Ids per queue that are in the broker at once: enough to feed workers between two looks.
WINDOW = 16
_RETRY_AFTER_CRASH_SECONDS = 2

_READY = (jobs.c.state == State.QUEUED) & (jobs.c.not_before <= sa.bindparam("now"))
# A job that has had to wait goes behind those that have not, so it cannot starve them.
_HEADS = sa.union_all(
    *(
        sa.select(jobs.c.id, jobs.c.attempt, jobs.c.queue)
        .where(_READY, jobs.c.queue == queue)
        .order_by(jobs.c.priority, jobs.c.not_before, jobs.c.id)
        .limit(WINDOW)
        .subquery()
        .select()
        for queue in QUEUES
    )
)
_ANY_QUEUED = sa.select(jobs.c.id).where(jobs.c.state == State.QUEUED).limit(1)
_SERVED = _READY & jobs.c.queue.in_(sa.bindparam("queues", expanding=True))
_PRIORITY = sa.select(jobs.c.priority).where(_SERVED, jobs.c.id == sa.bindparam("job"))
_ANY_LIVE = sa.select(jobs.c.id).where(_SERVED, jobs.c.priority == LIVE).limit(1)
_TAKE = (
    jobs.update()
    .where(jobs.c.id == sa.bindparam("job"), jobs.c.state == State.QUEUED)
    .values(state=State.RUNNING, attempt=jobs.c.attempt + 1, lease_until=sa.bindparam("until"))
    .returning(jobs)
)
# Built once, since building a statement costs more than running it. Parameters name what to set.
_RUNNING = jobs.update().where(jobs.c.state == State.RUNNING).returning(jobs.c.id, jobs.c.attempt)
_HELD = _RUNNING.where(jobs.c.id == sa.bindparam("job"), jobs.c.attempt == sa.bindparam("token"))
_ATTEMPT = attempts.update().where(
    attempts.c.job_id == sa.bindparam("job"), attempts.c.number == sa.bindparam("token")
)
_NEW_ATTEMPT, _NEW_RESULT = attempts.insert(), results.insert()
_LATEST_ATTEMPT = (attempts.c.job_id == jobs.c.id) & (attempts.c.number == jobs.c.attempt)
# Nothing has been decided about its file yet, so there are no moves to finish.
_UNDECIDED = jobs.c.refusal.is_(None) & ~sa.exists().where(results.c.job_id == jobs.c.id)


class LeaseLostError(DenoisedError):
    """The job was given to another attempt while this one worked."""


class Ledger:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._tally = _tally(database)
        # The update changes nothing, but makes a name that is taken return its owner.
        self._claim_name = (
            database.insert(names)
            .on_conflict_do_update(index_elements=["place"], set_={"place": names.c.place})
            .returning(names.c.input_sha256)
        )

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
                if row and fingerprint_of(row) == arrival.fingerprint:
                    continue
                version = {**_new_version(arrival.fingerprint, now), "not_before": 0}
                if row and row.state in (State.QUEUED, State.RUNNING):
                    idle = jobs.c.id == row.id, jobs.c.state == State.QUEUED, _UNDECIDED
                    if not connection.execute(jobs.update().where(*idle).values(version)).rowcount:
                        later.append(arrival)
                elif still_there(arrival):  # a worker may have archived it since it was seen
                    fresh.append(version | _arrival_columns(arrival))
            self._insert(connection, fresh)
        return later

    def enqueue(self, redos: Sequence[Redo], schedule: str | None = None) -> int:
        """Queue originals behind all live work. Returns how many had no open job already."""
        rows = [
            {
                **_arrival_columns(redo.file),
                **{name: value for name, value in vars(redo).items() if name != "file"},
                "original": redo.file.place,
                "priority": REPROCESSING,
                "schedule": schedule,
            }
            for redo in redos
        ]
        with self.database.writing() as connection:
            return self._insert(connection, rows)

    def heads(self) -> list[tuple[int, int, str]]:
        """(id, attempts so far, queue) of the jobs at the front of each queue."""
        with self.database.reading() as connection:
            if connection.scalar(_ANY_QUEUED) is None:
                return []
            return [
                (r.id, r.attempt, r.queue) for r in connection.execute(_HEADS, {"now": time.time()})
            ]

    def claim(self, job_id: int, worker: str, queues: Sequence[str] = QUEUES) -> Job | None:
        """None if the message was late or doubled.

        A reprocessing job gives its turn to a live one, which thus overtakes the broker's window.
        """
        asked = {"job": job_id, "queues": list(queues), "now": time.time()}
        with self.database.writing(durable=False) as connection:
            priority = connection.scalar(_PRIORITY, asked)
            if priority is None:
                return None
            live_id = None if priority == LIVE else connection.scalar(_ANY_LIVE, asked)
            overtaking = _take(connection, live_id, worker) if live_id else None
            return overtaking or _take(connection, job_id, worker)

    def seize(self, job_id: int, name: str) -> Job | None:
        """Take an open job from its queue or its worker. None if it is too late for that."""
        this = jobs.c.id == job_id
        with self.database.writing() as connection:
            # Locked first, so that the next statement sees a result that was being recorded.
            connection.execute(sa.select(jobs.c.id).where(this).with_for_update())
            if not connection.scalar(sa.select(jobs.c.id).where(this, _UNDECIDED)):
                return None
            _release(connection, _RUNNING.where(this), "interrupted", {"state": State.QUEUED})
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
            output, archive = (
                self._reserve(connection, each, outcome.input_sha256)
                for each in (outputs, archives)
            )
            assert output is not None
            filing = Filing(partial, output, archive, outcome.input_sha256, outcome.output_sha256)
            row = {**vars(outcome), **vars(filing), "job_id": job.id, "treatment": treatment}
            if filing.is_superseded:
                row |= {"superseded": output, "superseded_at": time.time()}
            _hold(connection, job, original=archive or job.place)
            connection.execute(_NEW_RESULT, row)
        return filing

    def filing(self, job: Job) -> Filing | None:
        """What an earlier attempt recorded, and may not have finished moving."""
        columns = (results.c[field.name] for field in fields(Filing))
        with self.database.reading() as connection:
            row = connection.execute(sa.select(*columns).where(results.c.job_id == job.id)).first()
        return Filing(*row) if row else None

    def refuse(self, job: Job, original: Place, cause: str, remedy: str) -> None:
        """Store where a file is going in `failed`, and why, before it moves."""
        with self.database.writing() as connection:
            _hold(connection, job, original=original, refusal=cause, remedy=remedy)

    def undecide(self, job: Job) -> None:
        """Forget a result or a refusal that cannot be filed as it was stored."""
        with self.database.writing() as connection:
            original = None if job.priority == LIVE else job.place
            _hold(connection, job, original=original, refusal=None, remedy=None)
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
            "recheck_at": None if recheck_after is None else now + recheck_after,
        }
        # Should a power cut undo `done`, the next attempt finds every move made and says it again.
        with self.database.writing(durable=state != State.DONE) as connection:
            if not _release(connection, _HELD, state, values | _token(job)):
                raise LeaseLostError
            if state == State.DONE:
                connection.execute(self._tally, {"job": job.id})

    def reopen(self, job: Job, file: Arrival) -> bool:
        """Queue a failed or cancelled job again. False if another job is open for that file."""
        other = jobs.alias()
        rival = sa.exists().where(
            other.c.place == file.place, other.c.state.in_((State.QUEUED, State.RUNNING))
        )
        values = {
            **dict.fromkeys(("finished_at", "error", "refusal", "remedy", "recheck_at")),
            **_arrival_columns(file),
            "original": None if job.priority == LIVE else job.place,
            "state": State.QUEUED,
            "crashes": 0,
            "not_before": 0,
            "in_place": False,
        }
        ended = jobs.c.id == job.id, jobs.c.state.in_((State.FAILED, State.CANCELLED)), ~rival
        with self.database.writing() as connection:
            if not connection.execute(jobs.update().where(*ended).values(values)).rowcount:
                return False
            connection.execute(results.delete().where(results.c.job_id == job.id))
        return True

    def defer(
        self, job: Job, seconds: float, reason: str, *, changed: Fingerprint | None = None
    ) -> None:
        """Put a job back at no cost to its attempts. `changed` is its file's new version."""
        now, outcome = time.time(), f"waiting: {reason}"
        values: dict[str, Any] = {
            "state": State.QUEUED,
            "not_before": now + seconds,
            "error": reason,
        }
        if changed:
            values |= _new_version(changed, now)
        # A long wait keeps its first and its latest attempt, and not one for every look.
        repeated = attempts.c.job_id == job.id, attempts.c.number > 1, attempts.c.outcome == outcome
        with self.database.writing() as connection:
            if _release(connection, _HELD, outcome, values | _token(job)):
                connection.execute(
                    attempts.delete().where(*repeated, attempts.c.number < job.attempt)
                )

    def reroute(self, job: Job, queue: str) -> None:
        values = {"state": State.QUEUED, "queue": queue, "error": None}
        self._release(_HELD, f"moved to the queue {queue}", values | _token(job))

    def dissolve_engine_queues(self, keep: Sequence[str]) -> None:
        """Jobs that wait for an engine which no inbox uses now join their noise types' queues."""
        unused = [queue for queue in ENGINE_QUEUES if queue not in keep]
        waiting = jobs.c.state.in_((State.QUEUED, State.RUNNING)), jobs.c.queue.in_(unused)
        with self.database.writing() as connection:
            connection.execute(jobs.update().where(*waiting).values(queue=jobs.c.folder))

    def crashed(self, job_id: int, worker: str, cause: str) -> None:
        """The job killed, hung or broke its worker. Only this uses up its attempts."""
        again = time.time() + _RETRY_AFTER_CRASH_SECONDS
        count = _RUNNING.where(jobs.c.id == job_id, _held_by(worker)).values(
            crashes=jobs.c.crashes + 1
        )
        self._release(
            count, f"crashed: {cause}", {"state": State.QUEUED, "not_before": again, "error": cause}
        )

    def expire(self, *, worker: str | None = None) -> int:
        """Queue again what silent workers held, or what one that is known to be dead did."""
        over = _held_by(worker) if worker else jobs.c.lease_until < time.time()
        return self._release(_RUNNING.where(over), "interrupted", {"state": State.QUEUED})

    def running(self) -> list[tuple[int, str, float]]:
        """(job id, worker, start) of each attempt under way, oldest first."""
        query = sa.select(jobs.c.id, attempts.c.worker, attempts.c.started_at).where(
            jobs.c.state == State.RUNNING, _LATEST_ATTEMPT
        )
        with self.database.reading() as connection:
            rows = connection.execute(query.order_by(attempts.c.started_at))
            return [(row.id, row.worker, row.started_at) for row in rows]

    def job(self, job_id: int) -> Job | None:
        with self.database.reading() as connection:
            row = connection.execute(sa.select(jobs).where(jobs.c.id == job_id)).first()
        return job_of(row) if row else None

    def _insert(self, connection: sa.Connection, rows: Sequence[dict[str, Any]]) -> int:
        if not rows:
            return 0
        start = {"state": State.QUEUED, "created_at": time.time(), "attempt": 0, "crashes": 0}
        insert = self.database.insert(jobs).on_conflict_do_nothing().returning(jobs.c.id)
        added = connection.execute(insert, [{**start, "in_place": False, **row} for row in rows])
        return len(added.all())

    def _reserve(
        self, connection: sa.Connection, places: Iterable[Place], sha256: str
    ) -> Place | None:
        for place in places:
            if (
                connection.scalar(self._claim_name, {"place": place, "input_sha256": sha256})
                == sha256
            ):
                return place
        return None

    def _release(self, which: sa.Executable, outcome: str, values: dict[str, Any]) -> int:
        with self.database.writing() as connection:
            return _release(connection, which, outcome, values)


def _take(connection: sa.Connection, job_id: int, worker: str) -> Job | None:
    now = time.time()
    row = connection.execute(_TAKE, {"job": job_id, "until": now + LEASE_SECONDS}).first()
    if row is None:
        return None
    attempt = {"job_id": job_id, "number": row.attempt, "worker": worker, "started_at": now}
    connection.execute(_NEW_ATTEMPT, attempt)
    return job_of(row)


def _release(
    connection: sa.Connection, which: sa.Executable, outcome: str, values: dict[str, Any]
) -> int:
    """End the attempts of the running jobs that the update `which` finds, and return how many."""
    ended = connection.execute(which, {**values, "lease_until": None}).all()
    for job_id, number in ended:
        end = {"job": job_id, "token": number, "ended_at": time.time(), "outcome": outcome}
        connection.execute(_ATTEMPT, end)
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


def _token(job: Job) -> dict[str, Any]:
    return {"job": job.id, "token": job.attempt}


def _held_by(worker: str) -> sa.Exists:
    return sa.exists().where(_LATEST_ATTEMPT, attempts.c.worker == worker)


def _extend(connection: sa.Connection, job: Job, values: dict[str, Any]) -> bool:
    lease = {"lease_until": time.time() + LEASE_SECONDS}
    return bool(connection.execute(_HELD, values | lease | _token(job)).all())


def _hold(connection: sa.Connection, job: Job, **values: Any) -> None:
    """Check the lease, and extend it to cover the moves that follow."""
    if not _extend(connection, job, values):
        raise LeaseLostError


def _new_version(fingerprint: Fingerprint, now: float) -> dict[str, Any]:
    return {**fingerprint._asdict(), "unchanged_since": now, "crashes": 0}


def _arrival_columns(arrival: Arrival) -> dict[str, Any]:
    return {
        **arrival.fingerprint._asdict(),
        "place": arrival.place,
        "folder": arrival.noise,
        "queue": arrival.queue or arrival.noise,
    }
