"""`dctl up`: runs each part as a process, restarts one that dies, and leaves none behind."""

import fcntl
import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ..config.errors import DamagedDatabaseError, UsageError
from ..config.home import Home
from ..config.state import private_file
from ..db.database import Database, await_database
from ..db.parts import PartKind
from ..db.presence import part_name, release_dead_parts, release_part
from ..scheduler.metrics import check_metrics
from ..scheduler.preflight import check_settings
from ..worker.broker import clear_embedded_broker, make_app
from ..worker.jobs.tasks import check_device
from .daemon_log import DaemonLog
from .supervised import SUPERVISED, send_home

_POLL_SECONDS = 0.5
# Less than the 10 s after which Docker kills. A longer job is done again at the next start.
_STOP_SECONDS = 8
# A part that ran for less than this is restarted after a delay, which doubles each time.
_STABLE_SECONDS = 10
_FIRST_DELAY_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 8
log = logging.getLogger(__name__)


class _Part:
    def __init__(
        self, kind: PartKind, command: Sequence[str], database: Database, daemon_log: DaemonLog
    ) -> None:
        self._kind = kind
        self._command = command
        self._database = database
        self._daemon_log = daemon_log
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0
        self._delay = 0.0
        self._restart_at = 0.0

    def keep_running(self) -> None:
        now = time.monotonic()
        if self._process and self._process.poll() is not None:
            status = self._process.returncode
            log.warning("the %s stopped with status %d; restarting it", self._kind, status)
            self.reap(now)
            self._delay = self._next_delay(now - self._started_at)
            self._restart_at = now + self._delay
        if self._process is None and now >= self._restart_at:
            self._started_at = now
            self._start()

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.terminate()

    def reap(self, deadline: float) -> None:
        """Wait for the part until `deadline`, then kill it and whatever it has started."""
        process = self._process
        if process is None:
            return
        self._process = None
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        release_part(self._database, part_name(self._kind, process.pid))

    def _next_delay(self, lifetime: float) -> float:
        if lifetime >= _STABLE_SECONDS:
            return 0
        return min(_LONGEST_DELAY_SECONDS, max(_FIRST_DELAY_SECONDS, 2 * self._delay))

    def _start(self) -> None:
        # In a session of its own, Ctrl-C reaches only the supervisor, which stops parts in order.
        process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, SUPERVISED: "1"},
            start_new_session=True,
        )
        self._process = process
        assert process.stdin and process.stdout
        relay = self._daemon_log.relay
        threading.Thread(target=relay, args=(self._kind, process.stdout), daemon=True).start()
        send_home(self._database.home, process.stdin)


def run_daemon(home: Home, dctl: Sequence[str], stop: threading.Event) -> None:
    """`dctl` is the command that runs a part of this home when given its name."""
    home.create()
    with only_daemon(home):
        make_app(home)  # which checks broker_url
        check_settings(home)
        check_metrics(home)
        check_device(home.settings.device)
        daemon_log = DaemonLog(home)
        logging.getLogger().handlers = [daemon_log]
        try:
            database = await_database(home, stop)
            clear_embedded_broker(home)
            release_dead_parts(database)
            log.info("drop images into %s; Ctrl-C stops", home.roots["inbox"])
            _supervise(_make_parts(dctl, database, daemon_log), database, stop)
        except DamagedDatabaseError as error:
            # As a usage error, it keeps systemd from starting again with an empty history.
            log.error("stopped: %s", error)
            raise UsageError(str(error)) from None
    log.info("stopped")


@contextmanager
def only_daemon(home: Home) -> Iterator[None]:
    with private_file(home.state, home.state / "up.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"`dctl up` is already running on {home.path}") from None
        yield


def _make_parts(dctl: Sequence[str], database: Database, daemon_log: DaemonLog) -> list[_Part]:
    def part(kind: PartKind, *options: str) -> _Part:
        return _Part(kind, [*dctl, kind, *options], database, daemon_log)

    return [
        part(PartKind.WORKER),  # first, as it takes longest to start
        part(PartKind.WATCHER),
        part(PartKind.SCHEDULER),
        *(part(PartKind.WORKER, "--queues", queue) for queue in database.home.engine_queues),
    ]


def _supervise(parts: Sequence[_Part], database: Database, stop: threading.Event) -> None:
    try:
        while not stop.is_set():
            database.check_present()
            for part in parts:
                part.keep_running()
            stop.wait(_POLL_SECONDS)
    finally:
        for part in parts:
            part.ask_to_stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for part in parts:
            part.reap(deadline)
