"""Runs the schedules: Celery beat says when, and the database says who and whether."""

import logging
import threading
import time
from datetime import UTC, datetime
from typing import Any

from celery import Celery, beat
from celery.schedules import ParseException, crontab

from ..config.errors import UnavailableError, UsageError
from ..config.home import Home
from ..config.settings import Schedule
from ..db.ledger import Ledger
from ..db.timetable import Timetable
from ..worker.upkeep.reprocess import Scope, Survey

log = logging.getLogger(__name__)


def parse_cron(name: str, schedule: Schedule) -> crontab:
    minute, hour, day, month, weekday = schedule.cron.split()
    if "*" not in (day, weekday):
        # cron would run when either matches, and Celery only when both do.
        raise UsageError(f"schedules.{name}.cron: give days of the month or of the week, not both")
    clock = Celery(set_as_current=False)
    clock.conf.update(timezone=schedule.timezone)
    try:
        return crontab(minute, hour, weekday, day, month, app=clock)
    except (ValueError, ParseException) as error:
        raise UsageError(f"schedules.{name}.cron: {' '.join(str(error).split())}") from None


def scope_of(home: Home, schedule: Schedule) -> Scope:
    return Scope(home.resolve(schedule.folder), schedule.noise, schedule.restore_missing)


class Beat(beat.Scheduler):
    """A tick starts a run in the database. It needs no broker, and waits behind no backlog."""

    producer: Any = None

    def __init__(self, home: Home, timetable: Timetable) -> None:
        self._schedules, self._timetable = home.settings.schedules, timetable
        super().__init__(Celery(set_as_current=False))

    def setup_schedule(self) -> None:
        for name, schedule in self._schedules.items():
            cron, last = parse_cron(name, schedule), _moment(self._timetable.ticked_at(name))
            self.data[name] = self.Entry(name, schedule=cron, last_run_at=last, app=cron.app)
            self._announce(name, cron)

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        name, hours = entry.name, self._schedules[entry.name].max_hours
        ticked_at = self._timetable.ticked_at(name)
        due, _ = entry.schedule.is_due(_moment(ticked_at))
        if due and not self._timetable.start_run(name, ticked_at, hours and hours * 3600):
            log.info("schedule %s: a run is already going", name)
        self._announce(name, entry.schedule)

    def _announce(self, name: str, cron: crontab) -> None:
        seconds = cron.remaining_estimate(cron.now()).total_seconds()
        self._timetable.announce(name, round(time.time() + seconds))


class Runs:
    def __init__(self, home: Home, ledger: Ledger, stop: threading.Event) -> None:
        self._home, self._ledger, self._stop = home, ledger, stop
        self._timetable = Timetable(ledger.database)
        self._beat: Beat | None = None

    def step(self) -> None:
        """Start the runs that are due, and queue the files of any that has not done so."""
        # After an error it is made again, so that a tick that was not stored is not lost.
        ticker, self._beat = self._beat or Beat(self._home, self._timetable), None
        while ticker.tick() == 0:
            pass
        self._beat = ticker
        for name in self._timetable.unscanned():
            schedule = self._home.settings.schedules.get(name)
            if schedule and (run := self._timetable.claim_scan(name)):
                try:
                    self._scan(name, schedule, *run)
                except (OSError, UnavailableError) as error:
                    log.warning("schedule %s waits: %s", name, error)
                    self._timetable.stall_scan(name, str(error))

    def _scan(self, name: str, schedule: Schedule, queued: int, deadline: float | None) -> None:
        survey = Survey(self._home, self._ledger, scope_of(self._home, schedule))
        most = schedule.max_files and max(0, schedule.max_files - queued)
        for batch in survey.batches(most):
            if deadline and time.time() > deadline:
                break
            added = self._ledger.enqueue([stale.redo for stale in batch], name)
            self._timetable.advance_scan(name, added)
            queued += added
            if self._stop.is_set():
                return
        errors = survey.findings.unreadable
        problem = f"cannot read {errors[0].filename}: {errors[0].strerror}" if errors else None
        self._timetable.end_scan(name, problem)
        log.info("schedule %s: queued %d files", name, queued)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
