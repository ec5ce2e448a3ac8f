"""Each schedule's last run. Held here, it survives a crash and binds any number of schedulers."""

import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ..config.outcome import State
from .database import Database
from .tables import has_error, is_open, jobs, schedules

# A scheduler renews its lease after each batch of files. If it dies, another goes on after this.
SCAN_LEASE_SECONDS = 30


@dataclass(frozen=True)
class Run:
    """A schedule's run that is looking through its folder."""

    queued: int  # files so far
    deadline: float | None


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

    def set_next_tick(self, name: str, next_at: float) -> None:
        self._change(name, {"next_at": next_at})

    def start_run(self, name: str, ticked_at: float, seconds: float | None) -> bool:
        """False if another scheduler has had this tick, or the last run is still going."""
        now = time.time()
        this = schedules.update().where(schedules.c.name == name)
        tick = this.where(schedules.c.ticked_at == ticked_at).values(ticked_at=now)
        # A job that waits for something, perhaps for ever, must not hold up later runs.
        busy = sa.exists().where(is_open, jobs.c.schedule == name, ~has_error)
        start = this.where(schedules.c.scan_lease.is_(None), ~busy).values(
            started_at=now,
            deadline=now + seconds if seconds else None,
            scan_lease=0,  # a lease that has ended, so that any scheduler may scan
            queued=0,
            problem=None,
        )
        with self._database.writing() as connection:
            if not connection.execute(tick).rowcount:
                return False
            return bool(connection.execute(start).rowcount)

    def unscanned(self) -> list[str]:
        """Runs that have not looked through their folder, and that nobody is seeing to."""
        query = sa.select(schedules.c.name).where(schedules.c.scan_lease < time.time())
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def claim_scan(self, name: str) -> Run | None:
        """None if another scheduler has it."""
        now = time.time()
        claim = (
            schedules.update()
            .where(schedules.c.name == name, schedules.c.scan_lease < now)
            .values(scan_lease=now + SCAN_LEASE_SECONDS)
        )
        with self._database.writing() as connection:
            row = connection.execute(claim.returning(schedules)).first()
        if row is None:
            return None
        return Run(row.queued, row.deadline)

    def advance_scan(self, name: str, queued: int) -> None:
        lease = time.time() + SCAN_LEASE_SECONDS
        self._change(name, {"scan_lease": lease, "queued": schedules.c.queued + queued})

    def stall_scan(self, name: str, problem: str) -> None:
        """Note why the scan cannot go on. It is tried again when its lease ends."""
        self._change(name, {"problem": problem})

    def end_scan(self, name: str, problem: str | None) -> None:
        self._change(name, {"scan_lease": None, "problem": problem})

    def enforce_deadlines(self) -> int:
        """Withdraw the jobs that runs had no time to start. The next run finds their files."""
        end_overdue = (
            schedules.update()
            .where(schedules.c.deadline < time.time(), schedules.c.scan_lease.is_(None))
            .values(deadline=None)
            .returning(schedules.c.name)
        )
        with self._database.writing() as connection:
            ended = connection.scalars(end_overdue).all()
            if not ended:
                return 0
            withdraw = jobs.delete().where(
                jobs.c.state == State.QUEUED, jobs.c.schedule.in_(ended), jobs.c.attempt == 0
            )
            return connection.execute(withdraw).rowcount

    def _change(self, name: str, values: dict[str, Any]) -> None:
        with self._database.writing() as connection:
            connection.execute(schedules.update().where(schedules.c.name == name).values(values))
