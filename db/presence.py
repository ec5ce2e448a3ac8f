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
from .tables import parts

BEAT_SECONDS = 3
SILENT_SECONDS = 4 * BEAT_SECONDS
_CLOCK_SLACK_SECONDS = 2  # Linux gives a process's start to about a second
log = logging.getLogger(__name__)


def part_name(kind: str, pid: int | None = None) -> str:
    return f"{kind}@{socket.gethostname()}:{pid or os.getpid()}"


def is_dead(name: str, active_at: float) -> bool:
    """Whether a part ran on this host and has gone. After a reboot, its pid may be another's."""
    pid = int(name.rpartition(":")[2])
    if name != part_name(name.partition("@")[0], pid):
        return False
    try:
        process = psutil.Process(pid)
        born_later = process.create_time() > active_at + _CLOCK_SLACK_SECONDS
        return born_later or pid == os.getpid() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def bury(database: Database, name: str) -> None:
    """A part known to be dead need not be waited out: its job is queued again at once."""
    with suppress(UnavailableError):
        Ledger(database).expire(worker=name)
    forget_parts(database, name)


def bury_the_dead(database: Database) -> None:
    """For a process that is starting, and so takes any part of its own name for an earlier one."""
    with database.reading() as connection:
        seen = [(row.name, row.seen_at) for row in connection.execute(sa.select(parts))]
    for name, active_at in (*seen, *(attempt[1:] for attempt in Ledger(database).running())):
        if is_dead(name, active_at):
            bury(database, name)


def forget_parts(database: Database, name: str | None = None) -> None:
    """Remove the part of this name, or by default those that have long been silent."""
    gone = parts.c.name == name if name else parts.c.seen_at < time.time() - SILENT_SECONDS
    with suppress(UnavailableError), database.writing() as connection:
        connection.execute(parts.delete().where(gone))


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
        self._database, self._name, self._on_beat = database, name, on_beat
        self._row = {
            "name": name,
            "kind": name.partition("@")[0],
            "started_at": time.time(),
            "device": device,
            "queues": queues,
        }
        self._problem: str | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> Self:
        forget_parts(self._database)
        self._thread.start()
        return self

    __enter__ = start

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        forget_parts(self._database, self._name)

    def report(self, problem: str | None) -> None:
        """Show `problem` in `dctl status`, and log it once."""
        problem = problem and without_passwords(problem)
        if problem != self._problem:
            log.warning("%s", problem or "working again")
        self._problem = problem

    def beat(self) -> None:
        now = {**self._row, "seen_at": time.time(), "problem": self._problem}
        insert = self._database.insert(parts).values(now)
        with self._database.writing() as connection:
            connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=now))

    def _run(self) -> None:
        while not self._stop.is_set():
            with suppress(UnavailableError):  # the next beat tries again
                self.beat()
                self._on_beat()
            self._stop.wait(BEAT_SECONDS)
