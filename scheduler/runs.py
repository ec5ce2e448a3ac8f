"""Runs the schedules: `cron` says when, and the database says which scheduler, and whether."""

import logging
import threading
import time

from ..config.errors import UnavailableError
from ..config.home import Home
from ..config.settings import Schedule
from ..db.ledger import Ledger
from ..db.timetable import Run, Timetable
from ..worker.upkeep.reprocess import Scope, Survey
from .cron import next_tick, parse_cron

_SECONDS_AN_HOUR = 3600
log = logging.getLogger(__name__)


def scope_of(home: Home, schedule: Schedule) -> Scope:
    return Scope(home.resolve(schedule.folder), schedule.noise, schedule.restore_missing)


class Runs:
    """A run starts in the database, so it needs no broker and waits behind no backlog."""

    def __init__(self, home: Home, ledger: Ledger, stop: threading.Event) -> None:
        self._home = home
        self._ledger = ledger
        self._stop = stop
        self._timetable = Timetable(ledger.database)
        self._schedules = home.settings.schedules
        self._crons = {name: parse_cron(name, each) for name, each in self._schedules.items()}
        self._next_ticks = dict.fromkeys(self._schedules, 0)

    def step(self) -> None:
        """Start the runs that are due, and queue the files of any that has not done so."""
        for name in self._schedules:
            if time.time() >= self._next_ticks[name]:
                self._tick(name)
        for name in self._timetable.unscanned():
            if name in self._schedules and (run := self._timetable.claim_scan(name)):
                try:
                    self._scan(name, run)
                except (OSError, UnavailableError) as error:
                    log.warning("schedule %s waits: %s", name, error)
                    self._timetable.stall_scan(name, str(error))

    def _tick(self, name: str) -> None:
        cron = self._crons[name]
        ticked_at = self._timetable.ticked_at(name)
        if time.time() >= next_tick(cron, ticked_at):
            hours = self._schedules[name].max_hours
            seconds = hours * _SECONDS_AN_HOUR if hours else None
            if not self._timetable.start_run(name, ticked_at, seconds):
                log.info("schedule %s: a run is already going", name)
            ticked_at = self._timetable.ticked_at(name)
        next_at = next_tick(cron, ticked_at)
        self._timetable.set_next_tick(name, next_at)
        self._next_ticks[name] = next_at

    def _scan(self, name: str, run: Run) -> None:
        schedule = self._schedules[name]
        survey = Survey(self._home, self._ledger, scope_of(self._home, schedule))
        queued = run.queued
        allowance = None
        if schedule.max_files:
            allowance = max(0, schedule.max_files - queued)
        for batch in survey.batches(allowance):
            if run.deadline and time.time() > run.deadline:
                break
            added = self._ledger.enqueue([stale.redo for stale in batch], name)
            self._timetable.advance_scan(name, added)
            queued += added
            if self._stop.is_set():
                return
        problem = None
        if errors := survey.findings.unreadable:
            problem = f"cannot read {errors[0].filename}: {errors[0].strerror}"
        self._timetable.end_scan(name, problem)
        log.info("schedule %s: queued %d files", name, queued)
