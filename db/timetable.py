"""Each schedule's last run. Held here, it survives a crash and binds any number of schedulers."""

import time
from typing import Any

import sqlalchemy as sa

from ..config.outcome import State
from .database import Database
from .tables import has_error, is_open, jobs, schedules

SCAN_LEASE_SECONDS = 30


class Timetable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def ticked_at(self, name: str) -> float:
        """When it last came due. A new schedule counts from now, and so has missed nothing."""
        new = self._database.insert(schedules).values(name=name, ticked_at=time.time(), queued=0)
        with self._database.writing() as connection:
            connection.execute(new.on_conflict_do_nothing())
            query = sa.select(schedules.c.ticked_at).where(schedules.c.name == name)
            return connection.execute(query).scalar_one()

    def announce(self, name: str, next_at: float) -> None:
        self._change(name, {"next_at": next_at})

    def start_run(self, name: str, ticked_at: float, seconds: float | None) -> bool:
        """False if another scheduler has had this tick, or the last run is still going."""
        now = time.time()
        if_first = schedules.c.name == name, schedules.c.ticked_at == ticked_at
        # A job that waits for something, perhaps for ever, must not hold up later runs.
        busy = sa.exists().where(is_open, jobs.c.schedule == name, ~has_error)
        if_idle = schedules.c.name == name, schedules.c.scan_lease.is_(None), ~busy
        run = {"started_at": now, "scan_lease": 0, "queued": 0, "problem": None}
        run["deadline"] = seconds and now + seconds
        with self._database.writing() as connection:
            tick = connection.execute(schedules.update().where(*if_first).values(ticked_at=now))
            start = schedules.update().where(*if_idle).values(run)
            return bool(tick.rowcount and connection.execute(start).rowcount)

    def unscanned(self) -> list[str]:
        """Runs that have not looked through their folder, and that nobody is seeing to."""
        query = sa.select(schedules.c.name).where(schedules.c.scan_lease < time.time())
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def claim_scan(self, name: str) -> tuple[int, float | None] | None:
        """The run's count of files so far, and its deadline. None if another scheduler has it."""
        free = schedules.c.name == name, schedules.c.scan_lease < time.time()
        claim = schedules.update().where(*free).values(scan_lease=time.time() + SCAN_LEASE_SECONDS)
        with self._database.writing() as connection:
            row = connection.execute(claim.returning(schedules)).first()
        return (row.queued, row.deadline) if row else None

    def advance_scan(self, name: str, queued: int) -> None:
        lease = time.time() + SCAN_LEASE_SECONDS
        self._change(name, {"scan_lease": lease, "queued": schedules.c.queued + queued})

    def stall_scan(self, name: str, problem: str) -> None:
        """It is taken up again when its lease ends."""
        self._change(name, {"problem": problem})

    def end_scan(self, name: str, problem: str | None) -> None:
        self._change(name, {"scan_lease": None, "problem": problem})

    def enforce_deadlines(self) -> int:
        """Withdraw the jobs that runs had no time to start. The next run finds their files."""
        over = schedules.c.deadline < time.time(), schedules.c.scan_lease.is_(None)
        close = schedules.update().where(*over).values(deadline=None).returning(schedules.c.name)
        with self._database.writing() as connection:
            if not (ended := connection.scalars(close).all()):
                return 0
            unstarted = (
                jobs.c.state == State.QUEUED,
                jobs.c.schedule.in_(ended),
                jobs.c.attempt == 0,
            )
            return connection.execute(jobs.delete().where(*unstarted)).rowcount

    def _change(self, name: str, values: dict[str, Any]) -> None:
        with self._database.writing() as connection:
            connection.execute(schedules.update().where(schedules.c.name == name).values(values))
