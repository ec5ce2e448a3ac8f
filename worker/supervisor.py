"""`dctl up`: runs each part as a process, restarts one that dies, and leaves none behind."""

import fcntl
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from typing import IO

from ..config.errors import UnavailableError, UsageError
from ..config.home import Home
from ..db.database import Database
from ..db.ledger import Ledger
from ..db.presence import dead_parts, forget_parts, part_name
from .broker import clear_embedded_broker, make_app
from .signals import SUPERVISED
from .tasks import check_device

_STOP_SECONDS = 8  # a job that needs longer is interrupted, and done again at the next start
_LONGEST_RESTART_DELAY = 30
log = logging.getLogger(__name__)


class _Part:
    def __init__(
        self, kind: str, command: Sequence[str], database: Database, output: logging.Logger
    ) -> None:
        self._kind, self._command, self._database, self._output = kind, command, database, output
        self._process: subprocess.Popen[str] | None = None
        self._started = self._delay = self._restart_at = 0.0

    def keep_running(self) -> None:
        now = time.monotonic()
        if self._process and self._process.poll() is not None:
            # Back off only while it keeps dying young.
            young = now - self._started < 2 * _LONGEST_RESTART_DELAY
            self._delay = min(_LONGEST_RESTART_DELAY, 2 * self._delay + 0.5) if young else 0
            log.warning(
                "the %s stopped with status %d; restarting it", self._kind, self._process.returncode
            )
            self.reap(now)
            self._restart_at = now + self._delay
        if self._process is None and now >= self._restart_at:
            self._started, self._process = now, self._start()

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.terminate()

    def reap(self, deadline: float) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        _bury(self._database, part_name(self._kind, process.pid))

    def _start(self) -> "subprocess.Popen[str]":
        # In a session of its own, Ctrl-C reaches only the supervisor, which stops parts in order.
        process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            env={**os.environ, SUPERVISED: "1"},
            start_new_session=True,
        )
        threading.Thread(target=self._relay, args=(process.stdout,), daemon=True).start()
        return process

    def _relay(self, lines: IO[str]) -> None:
        for line in lines:
            self._output.info(line.rstrip())


def run_daemon(home: Home, commands: Mapping[str, Sequence[str]], stop: threading.Event) -> None:
    database = Database(home)
    make_app(home)
    check_device(home.settings.device)
    with (home.state / "up.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"`dctl up` is already running on {home.path}") from None
        clear_embedded_broker(home)
        for name in dead_parts(database):
            _bury(database, name)
        output = _output(home)
        parts = [_Part(kind, command, database, output) for kind, command in commands.items()]
        log.info("drop images into %s; Ctrl-C stops", home.roots["inbox"])
        try:
            while not stop.is_set():
                for part in parts:
                    part.keep_running()
                stop.wait(0.5)
        finally:
            for part in parts:
                part.ask_to_stop()
            deadline = time.monotonic() + _STOP_SECONDS
            for part in parts:
                part.reap(deadline)
    log.info("stopped")


def _bury(database: Database, name: str) -> None:
    """A part known to be dead need not be waited out: its job is queued again at once."""
    with suppress(UnavailableError):
        Ledger(database).expire(worker=name)
    forget_parts(database, name)


def _output(home: Home) -> logging.Logger:
    """The parts' own lines, to the terminal and to at most 20 MB on disk."""
    (home.state / "logs").mkdir(exist_ok=True)
    output = logging.Logger("parts")
    output.addHandler(logging.StreamHandler(sys.stderr))
    output.addHandler(
        RotatingFileHandler(home.state / "logs" / "denoised.log", maxBytes=5_000_000, backupCount=3)
    )
    return output
