"""Each running part reports that it is alive, and what troubles it."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

import psutil
import sqlalchemy as sa

from ..config.errors import UnavailableError
from ..config.logs import without_passwords
from .database import Database
from .ledger import Ledger
from .parts import BEAT_SECONDS, SILENT_SECONDS
from .tables import parts

_CLOCK_SLACK_SECONDS = 2  # Linux gives a process's start to about a second
log = logging.getLogger(__name__)


def part_name(kind: str, pid: int | None = None) -> str:
    return f"{kind}@{socket.gethostname()}:{pid or os.getpid()}"


def release_part(database: Database, name: str) -> None:
    """For a part that has ended: queue its job again at once, and stop listing it."""
    with suppress(UnavailableError):
        Ledger(database).expire(worker=name)
    _delete_parts(database, parts.c.name == name)


def release_dead_parts(database: Database) -> None:
    """For a process that is starting, and so takes any part of its own name for an earlier one."""
    with database.reading() as connection:
        activity = [(row.name, row.seen_at) for row in connection.execute(sa.select(parts))]
    for _job_id, worker, started_at in Ledger(database).running():
        activity.append((worker, started_at))
    for name, active_at in activity:
        if _is_dead(name, active_at):
            release_part(database, name)


class Presence:
    """While entered, a thread keeps the part's row fresh and calls `on_beat`."""

    def __init__(
        self,
        database: Database,
        name: str,
        *,
        device: str | None = None,
        queues: Sequence[str] | None = None,
        on_beat: Callable[[], None] = lambda: None,
    ) -> None:
        self._database = database
        self._name = name
        self._on_beat = on_beat
        self._columns = {
            "name": name,
            "kind": _kind_of(name),
            # A restarted part has its daemon's settings, and status compares this with their file.
            "started_at": database.home.loaded_at,
            "device": device,
            "queues": queues,
        }
        self._problem: str | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> Self:
        _delete_parts(self._database, parts.c.seen_at < time.time() - SILENT_SECONDS)
        self._thread.start()
        return self

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        _delete_parts(self._database, parts.c.name == self._name)

    def report(self, problem: str | None) -> None:
        """Show `problem` in `dctl status`, and log it once."""
        if problem:
            problem = without_passwords(problem)
        if problem != self._problem:
            log.warning("%s", problem or "working again")
        self._problem = problem

    def beat(self) -> None:
        row = {**self._columns, "seen_at": time.time(), "problem": self._problem}
        insert = self._database.insert(parts).values(row)
        with self._database.writing() as connection:
            connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=row))

    def _run(self) -> None:
        while not self._stop.is_set():
            with suppress(UnavailableError):  # the next beat tries again
                self.beat()
                self._on_beat()
            self._stop.wait(BEAT_SECONDS)


def _kind_of(name: str) -> str:
    return name.partition("@")[0]


def _is_dead(name: str, active_at: float) -> bool:
    """Whether a part ran on this host and has gone. After a reboot, its pid may be another's."""
    pid = int(name.rpartition(":")[2])
    is_local = name == part_name(_kind_of(name), pid)
    if not is_local:
        return False
    try:
        process = psutil.Process(pid)
        started_later = process.create_time() > active_at + _CLOCK_SLACK_SECONDS
        return started_later or pid == os.getpid() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _delete_parts(database: Database, which: sa.ColumnElement[bool]) -> None:
    with suppress(UnavailableError), database.writing() as connection:
        connection.execute(parts.delete().where(which))
