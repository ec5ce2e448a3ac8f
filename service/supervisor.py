"""`dctl up`: runs each part as a process, restarts one that dies, and leaves none behind."""

import fcntl
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from typing import IO

from ..config.errors import UsageError
from ..config.home import Home
from ..config.logs import Formatter
from ..db.database import Database, await_database
from ..db.presence import bury, bury_the_dead, part_name
from ..scheduler.metrics import check_metrics
from ..scheduler.preflight import check_settings
from ..worker.broker import clear_embedded_broker, make_app
from ..worker.jobs.tasks import check_device
from .signals import SUPERVISED

_STOP_SECONDS = 8  # a job that needs longer is interrupted, and done again at the next start
_LONGEST_RESTART_DELAY = 8
_YOUNG_SECONDS = 10
log = logging.getLogger(__name__)


class _Part:
    def __init__(
        self, kind: str, command: Sequence[str], database: Database, output: "_Output"
    ) -> None:
        self._kind, self._command, self._database, self._output = kind, command, database, output
        self._process: subprocess.Popen[str] | None = None
        self._started = self._delay = self._restart_at = 0.0

    def keep_running(self) -> None:
        now = time.monotonic()
        if self._process and self._process.poll() is not None:
            # Back off only while it keeps dying young.
            young = now - self._started < _YOUNG_SECONDS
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
        bury(self._database, part_name(self._kind, process.pid))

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
        for line in filter(str.strip, lines):
            self._output.relay(self._kind, line.rstrip())


class _Output(logging.Handler):
    """The lines of the supervisor and its parts, to the terminal and to at most 20 MB on disk."""

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._style, self._lines = home.settings.log_format, logging.Logger("parts")
        (home.state / "logs").mkdir(exist_ok=True)
        path = home.state / "logs" / "denoised.log"
        self._lines.addHandler(logging.StreamHandler(sys.stderr))
        self._lines.addHandler(RotatingFileHandler(path, "a", 5_000_000, 3, "utf-8"))
        logging.getLogger().handlers = [self]

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.info("%s", Formatter("dctl", self._style).format(record))

    def relay(self, part: str, line: str) -> None:
        """What a part printed without logging it, such as a hang's traceback, becomes JSON too."""
        if self._style == "json" and not line.startswith('{"time": '):
            record = logging.makeLogRecord({"msg": line, "levelname": "WARNING"})
            line = Formatter(part, self._style).format(record)
        self._lines.info("%s", line)


def run_daemon(home: Home, dctl: Sequence[str], stop: threading.Event) -> None:
    """`dctl` is the command that runs a part of this home when given its name."""
    home.create()
    with only_daemon(home):
        make_app(home)
        check_settings(home)
        check_metrics(home)
        check_device(home.settings.device)
        output, database = _Output(home), await_database(home, stop)
        clear_embedded_broker(home)
        bury_the_dead(database)
        commands = [["worker"], ["watcher"], ["scheduler"]]
        commands += [["worker", "--queues", queue] for queue in home.engine_queues]
        log.info("drop images into %s; Ctrl-C stops", home.roots["inbox"])
        _supervise([_Part(each[0], [*dctl, *each], database, output) for each in commands], stop)
    log.info("stopped")


@contextmanager
def only_daemon(home: Home) -> Iterator[None]:
    with (home.state / "up.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"`dctl up` is already running on {home.path}") from None
        yield


def _supervise(parts: Sequence[_Part], stop: threading.Event) -> None:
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
