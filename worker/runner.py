"""One attempt at one job, from its claim to its end or its return to the queue."""

import errno
import faulthandler
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..config.errors import ImageError, IncompleteImageError, ModelError, UnavailableError
from ..config.files import fingerprint
from ..config.home import Home, Route
from ..config.treatment import NONE
from ..db.ledger import LeaseLostError, Ledger
from ..db.records import CANCELLED, FAILED, Filing, Job
from ..models.denoiser import Denoiser
from .arrival import why_unfinished
from .filing import Filer, RedoError
from .pipeline import Request, open_pipeline
from .scoring import find_reference

MOST_CRASHES = 3
_LONGEST_BACK_OFF_SECONDS = 60
# Thirty times what two slow cores need, so that only a hang can reach it.
_BASE_SECONDS, _SECONDS_PER_SAMPLE = 120, 30e-6
log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self, home: Home, ledger: Ledger, denoiser: Denoiser, name: str, queues: Sequence[str]
    ) -> None:
        self._home, self._ledger, self._denoiser = home, ledger, denoiser
        self._name, self._queues = name, queues
        self._filer = Filer(home, ledger)
        self._current: Job | None = None

    def renew_lease(self) -> None:
        """Called from another thread."""
        if job := self._current:
            self._ledger.renew(job)

    def run(self, job_id: int) -> None:
        self._current = job = self._ledger.claim(job_id, self._name)
        if job is None:
            return
        try:
            self._attempt(job, self._home.route(job.place))
        except LeaseLostError:
            log.warning("job %d: another worker has taken it over", job.id)
        except Exception as error:
            if _will_pass(error):
                self._wait(job, self._back_off(job), str(error))
            else:
                log.exception("job %d: crashed", job.id)
                self._ledger.crashed(job.id, self._name, f"{type(error).__name__}: {error}")
        finally:
            self._current = None

    def _attempt(self, job: Job, route: Route) -> None:
        if job.crashes >= MOST_CRASHES:
            self._give_up(job, route)
            return
        reference = find_reference(self._home.locate(route.companions["reference"]))
        filing = self._ledger.filing(job) if job.attempt > 1 else None
        filing = filing or self._produce(job, route, reference)
        if filing is None:
            return
        try:
            self._filer.publish(job, filing)
            self._filer.archive(job, filing, reference)
        except RedoError as error:
            self._ledger.forget_result(job)
            self._wait(job, 0, str(error))
        else:
            log.info("job %d: %s -> %s", job.id, job.place, filing.output)

    def _give_up(self, job: Job, route: Route) -> None:
        if job.crashes > MOST_CRASHES:  # not even `failed/` could take it
            self._ledger.finish(job, FAILED, original=job.place, error=job.error, in_place=True)
            return
        with suppress(OSError):
            self._filer.partial(job, route)
        cause = f"it crashed {job.crashes} times: {job.error}"
        self._refuse(
            job,
            route,
            ImageError(cause, "See the log, and check that the worker has memory enough."),
        )

    def _produce(self, job: Job, route: Route, reference: Path | None) -> Filing | None:
        """Make and record the result. None if the job has ended or been put back instead."""
        partial = self._filer.partial(job, route)
        path, handling = self._home.locate(job.place), route.inbox.handling
        limit = self._home.settings.max_megapixels
        request = Request(
            path, handling.treatment(route.noise), handling.encoding(), limit, reference
        )
        recording = False
        if not self._is_ready(job, path):
            return None
        try:
            if not route.inbox.keep:
                self._filer.writable(route.under("archive"))
            with _time_limit(_BASE_SECONDS), open_pipeline(self._denoiser, request) as image:
                with _time_limit(_BASE_SECONDS + _SECONDS_PER_SAMPLE * image.samples):
                    noise = image.plan()
                    if noise != NONE and noise not in self._queues:
                        self._ledger.reroute(job, noise)
                        return None
                    outcome = image.write(self._home.locate(partial))
                outputs = self._filer.outputs(route.output.with_name(image.result_name()))
            if self._is_ready(job, path):
                archives = self._filer.archives(route, outcome.input_sha256)
                recording = True
                return self._ledger.record(job, outcome, partial, outputs, archives)
        except LeaseLostError:
            recording = False
            raise
        except ImageError as error:
            self._refuse(job, route, error)
        finally:
            # A commit whose answer was lost may name this file. The next attempt finds out.
            if not recording:
                self._home.locate(partial).unlink(missing_ok=True)
        return None

    def _is_ready(self, job: Job, path: Path) -> bool:
        """Whether the file is the settled one of this job. If not, the job waits or ends."""
        settings = self._home.settings
        # A folder swapped for a link would lead out of the inbox.
        now = fingerprint(path) if path.parent.resolve() == path.parent else None
        if now is None:
            self._ledger.finish(
                job, CANCELLED, error="the file left the inbox before it was processed"
            )
        elif now != job.fingerprint:
            self._ledger.defer(
                job, settings.settle_seconds, "the file is still changing", changed=now
            )
        elif self._grace_left(job) > 0 and (reason := why_unfinished(path)):
            self._wait(job, self._back_off(job), reason)
        else:
            return True
        return False

    def _refuse(self, job: Job, route: Route, error: ImageError) -> None:
        if not self._is_ready(job, self._home.locate(job.place)):
            return
        if isinstance(error, IncompleteImageError) and (left := self._grace_left(job)) > 0:
            # The watcher brings the job forward as soon as more of the file has arrived.
            self._wait(job, left, f"{error}; waiting for the rest")
        else:
            log.warning("job %d: %s failed: %s", job.id, job.place, error)
            self._filer.fail(job, route, error)

    def _grace_left(self, job: Job) -> float:
        return job.unchanged_since + self._home.settings.truncated_grace_seconds - time.time()

    def _back_off(self, job: Job) -> float:
        return min(_LONGEST_BACK_OFF_SECONDS, 0.5 * job.attempt)

    def _wait(self, job: Job, seconds: float, reason: str) -> None:
        if reason != job.error:
            log.warning("job %d: %s waits: %s", job.id, job.place, reason)
        self._ledger.defer(job, seconds, reason)


def _will_pass(error: Exception) -> bool:
    """Whether the disk, a share or a server is at fault, and not this file or its name."""
    if isinstance(error, OSError):
        return error.errno not in (
            None,
            errno.EEXIST,
            errno.EISDIR,
            errno.ENOTDIR,
            errno.ENAMETOOLONG,
        )
    return isinstance(error, UnavailableError | ModelError)


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Ends this process with a traceback, even from inside a C library. That counts as a crash."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
