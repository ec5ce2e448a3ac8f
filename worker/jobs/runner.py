"""Takes jobs one at a time, keeps their leases, and decides what each kind of fault costs."""

import errno
import logging
import threading
import time
from collections.abc import Callable, Sequence

from ...config.errors import ModelError, UnavailableError
from ...config.home import Home
from ...config.logs import about_job
from ...config.outcome import State
from ...db.ledger import LeaseLostError, Ledger
from ...db.records import Job
from ...models.denoiser import Denoiser
from .attempt import Attempt
from .hook import run_hook
from .readiness import wait
from .workshop import Workshop

_STALL_SECONDS = 20  # several times what sending a lost id again takes
# These say that a file's name cannot be used where it has to go.
_NAME_FAULTS = (
    errno.EEXIST,
    errno.EISDIR,
    errno.ENOTDIR,
    errno.ENAMETOOLONG,
    errno.EINVAL,
    errno.EILSEQ,
)
log = logging.getLogger(__name__)


class Runner:
    """`abandon` ends the process, which is the only way to stop work that nobody wants any more."""

    def __init__(
        self,
        home: Home,
        ledger: Ledger,
        denoiser: Denoiser,
        name: str,
        queues: Sequence[str],
        abandon: Callable[[], None] = lambda: None,
    ) -> None:
        self._home = home
        self._ledger = ledger
        self._name = name
        self._queues = queues
        self._abandon = abandon
        self._workshop = Workshop(home, ledger, denoiser, queues)
        self._current: Attempt | None = None
        self._stranded: list[Job] = []  # still leased, as the database was away when they ended
        self._lock = threading.Lock()
        self._idle_since: float | None = time.monotonic()
        self._queues_empty_at = 0.0

    def keep_leases(self) -> None:
        """Called from another thread."""
        with self._lock:
            stranded = list(self._stranded)
        for job in stranded:
            self._ledger.defer(job, 0, "the database was not available")
            with self._lock:
                self._stranded.remove(job)
        attempt = self._current
        if attempt and not self._ledger.renew(attempt.job):
            attempt.abandon(self._abandon)

    def stall(self) -> str | None:
        """Called from another thread. A connection to the broker can die without a sign."""
        idle_since = self._idle_since
        if idle_since is None:
            return None
        if not any(head.queue in self._queues for head in self._ledger.heads()):
            self._queues_empty_at = time.monotonic()
        if time.monotonic() - max(idle_since, self._queues_empty_at) < _STALL_SECONDS:
            return None
        return "jobs are waiting but none reaches it; check the broker and scheduler, or restart it"

    def run(self, job_id: int) -> None:
        try:
            job = self._ledger.claim(job_id, self._name, self._queues)
        except UnavailableError:
            return  # the scheduler reports it, and sends the id again
        if job is None:
            return
        self._idle_since = None
        with about_job(job.id):
            try:
                self._attempt(job)
                self._call_hook(job)
            except UnavailableError as error:
                log.warning("%s", error)
                with self._lock:
                    self._stranded.append(job)
            finally:
                self._idle_since = time.monotonic()

    def _attempt(self, job: Job) -> None:
        try:
            self._current = Attempt(self._workshop, job)
            self._current.run()
        except LeaseLostError:
            log.warning("it was cancelled, or another worker has taken it over")
        except Exception as error:
            if _will_pass(error):
                wait(self._ledger, job, str(error), blocked=True)
            else:
                log.exception("crashed")
                self._ledger.crashed(job.id, self._name, f"{type(error).__name__}: {error}")
        finally:
            self._current = None

    def _call_hook(self, job: Job) -> None:
        if not self._home.settings.after_job:
            return
        ended = self._ledger.job(job.id)
        if ended is None or ended.attempt != job.attempt:
            return
        places = [ended.original or ended.place]
        if ended.state == State.DONE and (filing := self._ledger.filing(job)):
            places.append(filing.output)
        if ended.state in (State.DONE, State.FAILED):
            run_hook(self._home, ended, [self._home.locate(place) for place in places])


def _will_pass(error: Exception) -> bool:
    """Whether the disk, a share or a server is at fault, and not this file or its name."""
    if isinstance(error, OSError):
        # Image libraries raise `OSError` with no number for what is wrong with a file.
        return error.errno is not None and error.errno not in _NAME_FAULTS
    return isinstance(error, UnavailableError | ModelError)
