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
from .database import Database
from .tables import parts

BEAT_SECONDS = 3
SILENT_SECONDS = 4 * BEAT_SECONDS
log = logging.getLogger(__name__)


def part_name(kind: str, pid: int | None = None) -> str:
    return f"{kind}@{socket.gethostname()}:{pid or os.getpid()}"


def dead_parts(database: Database) -> list[str]:
    """Parts on this host whose process has gone."""
    with database.reading() as connection:
        names = connection.scalars(sa.select(parts.c.name)).all()
    pids = {name: int(name.rpartition(":")[2]) for name in names}
    return [
        name
        for name, pid in pids.items()
        if name == part_name(name.partition("@")[0], pid) and not psutil.pid_exists(pid)
    ]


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
        if problem != self._problem:
            log.warning(problem or "working again")
        self._problem = problem

    def _run(self) -> None:
        while not self._stop.is_set():
            now = {**self._row, "seen_at": time.time(), "problem": self._problem}
            upsert = (
                self._database.insert(parts)
                .values(now)
                .on_conflict_do_update(index_elements=["name"], set_=now)
            )
            with suppress(UnavailableError):  # the next beat tries again
                with self._database.writing() as connection:
                    connection.execute(upsert)
                self._on_beat()
            self._stop.wait(BEAT_SECONDS)
