"""Takes jobs one at a time, keeps their leases, and decides what each kind of fault costs."""

import errno
import logging
import math
import re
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
from ..filing.filer import Filer
from .attempt import Attempt, Workshop, wait
from .hook import run_hook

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
# NumPy, which writes uncompressed TIFFs, reports a full disk with no error number.
_SHORT_WRITE = re.compile(r"\d+ requested and \d+ written|Not enough free space")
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
        self._home, self._ledger, self._name, self._abandon = home, ledger, name, abandon
        self._workshop = Workshop(home, ledger, Filer(home, ledger), denoiser, queues)
        self._current: Attempt | None = None
        self._stranded: set[Job] = set()  # ours still, as the database was away when we let go
        self._lock = threading.Lock()
        self._idle_since: float | None = time.monotonic()
        self._unneeded_at = 0.0  # when its queues were last seen empty

    def keep_leases(self) -> None:
        """Called from another thread."""
        with self._lock:
            stranded = list(self._stranded)
        for job in stranded:
            self._ledger.defer(job, 0, "the database was not available")
            with self._lock:
                self._stranded.remove(job)
        if (attempt := self._current) and not self._ledger.renew(attempt.job):
            attempt.abandon(self._abandon)

    def stall(self) -> str | None:
        """Called from another thread. A connection to the broker can die without a sign."""
        queues = self._workshop.queues
        if self._idle_since and not any(queue in queues for *_, queue in self._ledger.heads()):
            self._unneeded_at = time.monotonic()
        since = max(self._idle_since or math.inf, self._unneeded_at)
        if time.monotonic() - since < _STALL_SECONDS:
            return None
        return "jobs are waiting but none reaches it; check the broker and scheduler, or restart it"

    def run(self, job_id: int) -> None:
        try:
            job = self._ledger.claim(job_id, self._name, self._workshop.queues)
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
                    self._stranded.add(job)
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
                wait(self._ledger, job, str(error))
            else:
                log.exception("crashed")
                self._ledger.crashed(job.id, self._name, f"{type(error).__name__}: {error}")
        finally:
            self._current = None

    def _call_hook(self, job: Job) -> None:
        ended = self._ledger.job(job.id) if self._home.settings.after_job else None
        if ended and ended.attempt == job.attempt and ended.state in (State.DONE, State.FAILED):
            filing = self._ledger.filing(job) if ended.state == State.DONE else None
            places = [ended.original or ended.place, *([filing.output] if filing else [])]
            run_hook(self._home, ended, list(map(self._home.locate, places)))


def _will_pass(error: Exception) -> bool:
    """Whether the disk, a share or a server is at fault, and not this file or its name."""
    if not isinstance(error, OSError):
        return isinstance(error, UnavailableError | ModelError)
    return error.errno not in _NAME_FAULTS if error.errno else bool(_SHORT_WRITE.match(str(error)))
