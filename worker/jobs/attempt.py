"""One attempt at one job, from its claim to its end or its return to the queue."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ...config.engines import ENGINE_QUEUES
from ...config.errors import ImageError, IncompleteImageError, MaskMissingError, UsageError
from ...config.files import fingerprint
from ...config.home import MASK, REFERENCE, Home
from ...config.noises import NONE
from ...config.outcome import Outcome, State
from ...db.ledger import LeaseLostError, Ledger
from ...db.records import Filing, Job
from ...models.denoiser import Denoiser
from ...pipeline.decode import Request, open_input
from ...pipeline.encode import result_name
from ...pipeline.planning import plan_file
from ...pipeline.stages import make_result
from ...storage.arrival import why_unfinished
from ..filing.companions import Found, have_changed
from ..filing.filer import Filer, RedoError
from ..filing.routes import recipe, route_of
from .limits import seconds_allowed, time_limit

MOST_CRASHES = 3
_LONGEST_BACK_OFF_SECONDS = 60
_MASK_POLL_SECONDS = 1
_NO_MASK_YET = "its mask has not arrived"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workshop:
    """What a worker keeps from one job to the next."""

    home: Home
    ledger: Ledger
    filer: Filer
    denoiser: Denoiser
    queues: Sequence[str]


def wait(ledger: Ledger, job: Job, reason: str, seconds: float | None = None) -> None:
    """Put a job back, by default for longer each time."""
    if reason != job.error:
        log.warning("%s waits: %s", job.place, reason)
    back_off = min(_LONGEST_BACK_OFF_SECONDS, 0.5 * job.attempt)
    ledger.defer(job, back_off if seconds is None else seconds, reason)


class Attempt:
    def __init__(self, workshop: Workshop, job: Job) -> None:
        self._workshop, self.job = workshop, job
        self._home, self._ledger, self._filer = workshop.home, workshop.ledger, workshop.filer
        self._route, self._path = route_of(self._home, job), self._home.locate(job.place)
        self._companions: Found = {}
        self._writing: Path | None = None
        self._lock = threading.Lock()

    def run(self) -> None:
        try:
            self._run()
        except RedoError as error:
            self._ledger.undecide(self.job)
            self._wait(str(error), 0)

    def abandon(self, end_process: Callable[[], None]) -> None:
        """From another thread: stop in the middle of denoising, but never of moving files."""
        with self._lock:
            if self._writing:
                log.warning("job %d is no longer this worker's, which restarts", self.job.id)
                with suppress(OSError):
                    self._writing.unlink()
                end_process()

    def _run(self) -> None:
        job = self.job
        if job.crashes > MOST_CRASHES:  # not even `failed/` could take it
            self._ledger.finish(
                job, State.FAILED, original=job.place, error=job.error, in_place=True
            )
        elif job.refusal and job.original:
            error = ImageError(job.refusal, job.remedy or "")
            self._filer.finish_failing(job, self._route, job.original, error)
        elif job.crashes == MOST_CRASHES and (job.original is None or self._is_unmoved()):
            self._give_up()
        else:
            self._companions = self._filer.companions.find(job, self._route)
            filing = self._ledger.filing(job) if job.attempt > 1 else None
            if filing := filing or self._produce():
                self._filer.publish(job, filing)
                self._filer.archive(job, filing, self._companions)
                log.info("%s -> %s", job.place, filing.output)

    def _is_unmoved(self) -> bool:
        return fingerprint(self._path) == self.job.fingerprint

    def _give_up(self) -> None:
        self._filer.discard_partials(self.job, self._route)
        cause = f"it crashed or ran out of time {self.job.crashes} times: {self.job.error}"
        remedy = "See the log, check that the worker has memory enough, and run `dctl retry`."
        self._refuse(ImageError(cause, remedy))

    def _produce(self) -> Filing | None:
        """Make and record the result. None if the job has ended or been put back instead."""
        job, route, filer = self.job, self._route, self._filer
        filer.discard_partials(job, route)
        if not (self._is_ours() and self._is_ready() and self._has_its_companions()):
            return None
        if not route.inbox.keep:
            filer.roots.writable(route.under("archive"))
        partial, recording = filer.partial(job, route), False
        try:
            made = self._denoise(self._home.locate(partial))
            if made and self._is_ready() and self._companions_are_unchanged():
                name, outcome = made
                filer.check_original(job, outcome)
                outputs = filer.outputs(job, route, name, outcome)
                archives = filer.archives(route, outcome.input_sha256)
                how, recording = recipe(route.inbox.handling, route.noise), True
                return self._ledger.record(job, outcome, partial, outputs, archives, how)
        except LeaseLostError:
            recording = False
            raise
        except ImageError as error:
            self._refuse(error)
        except UsageError as error:
            self._refuse(ImageError(str(error), "Change the settings or use another inbox."))
        finally:
            # A commit whose answer was lost may name this file. The next attempt finds out.
            if not recording:
                self._home.locate(partial).unlink(missing_ok=True)
        return None

    def _denoise(self, partial: Path) -> tuple[str, Outcome] | None:
        """The result's name and facts. None if the job has joined another queue instead."""
        request = self._request()
        denoiser = self._workshop.denoiser
        with (
            time_limit(),
            open_input(denoiser, request) as image,
            time_limit(seconds_allowed(request.treatment, image.samples)),
        ):
            plan = plan_file(denoiser, image)
            if plan.noise != NONE and not self._is_ours(plan.noise):
                return None
            with self._abandonable(partial):
                outcome = make_result(denoiser, image, plan, partial)
            return result_name(image, plan.noise), outcome

    def _request(self) -> Request:
        handling = self._route.inbox.handling
        treatment = handling.treatment(self._route.noise)
        with time_limit():
            self._companions = self._filer.companions.return_late_reference(
                self.job, self._route, self._companions
            )
        paths = {kind: each.path for kind, each in self._companions.items()}
        limit = self._home.settings.max_megapixels
        return Request(
            self._path, treatment, handling.encoding(), limit, paths.get(REFERENCE), paths.get(MASK)
        )

    @contextmanager
    def _abandonable(self, partial: Path) -> Iterator[None]:
        self._writing = partial
        try:
            yield
        finally:
            with self._lock:
                self._writing = None

    def _is_ours(self, noise: str | None = None) -> bool:
        """Whether this worker serves the job's engine and noise. If not, it changes queues."""
        known = self._route.noise if self.job.queue in ENGINE_QUEUES else self.job.queue
        queue = self._route.inbox.queue(noise or known)
        if queue not in self._workshop.queues:
            self._ledger.reroute(self.job, queue)
        return queue in self._workshop.queues

    def _is_ready(self) -> bool:
        """Whether the file is the settled one of this job. If not, the job waits or ends."""
        job, path = self.job, self._path
        # A folder swapped for a link would lead out of the inbox.
        now = fingerprint(path) if path.parent.resolve() == path.parent else None
        if now is None:
            self._filer.roots.explain_absence(job.place, job.fingerprint.changed_ns)
            self._ledger.finish(
                job, State.CANCELLED, error="the file was gone before it was processed"
            )
        elif now != job.fingerprint:
            settle = self._home.settings.settle_seconds
            self._ledger.defer(job, settle, "the file is still changing", changed=now)
        elif self._grace_left() > 0 and (reason := why_unfinished(path)):
            self._wait(reason)
        else:
            return True
        return False

    def _has_its_companions(self) -> bool:
        """False, with the job put back, while a reference or mask is still on its way."""
        unsettled = self._filer.companions.why_unsettled(self.job, self._companions)
        if unsettled and (self._grace_left() > 0 or self._mask_is_recent()):
            self._wait(unsettled, _MASK_POLL_SECONDS)
        elif self.job.error == _NO_MASK_YET and self._awaits_mask():
            self._wait(_NO_MASK_YET, _MASK_POLL_SECONDS)  # with no need to read the image again
        else:
            return True
        return False

    def _companions_are_unchanged(self) -> bool:
        if changed := have_changed(self._companions):
            self._wait("its reference or mask is still changing")
        return not changed

    def _refuse(self, error: ImageError) -> None:
        if not (self._is_ready() and self._companions_are_unchanged()):
            return
        incomplete = isinstance(error, IncompleteImageError)
        if isinstance(error, MaskMissingError) and self._awaits_mask():
            self._wait(_NO_MASK_YET, _MASK_POLL_SECONDS)
        elif incomplete and self._mask_is_recent():
            self._wait(f"{error}; waiting for the rest")  # no watcher sees a mask grow
        elif incomplete and (left := self._grace_left()) > 0:
            # The watcher brings the job forward as soon as more of the file has arrived.
            self._wait(f"{error}; waiting for the rest", left)
        else:
            error = self._naming_the_mask(error)
            log.warning("%s failed: %s", self.job.place, error)
            self._filer.fail(self.job, self._route, error)

    def _naming_the_mask(self, error: ImageError) -> ImageError:
        if not (isinstance(error, MaskMissingError) and MASK in self._route.companions):
            return error
        place = self._home.describe(self._route.companions[MASK])
        remedy = f"Save a mask, white where pixels are missing, as {place}, and run `dctl retry`."
        return ImageError(str(error), remedy)

    def _awaits_mask(self) -> bool:
        expected = MASK in self._route.companions and MASK not in self._companions
        waited = time.time() - self.job.unchanged_since
        return expected and waited < self._home.settings.mask_wait_seconds

    def _mask_is_recent(self) -> bool:
        mask, grace = self._companions.get(MASK), self._home.settings.truncated_grace_seconds
        return mask is not None and time.time() - mask.seen.changed_ns / 1e9 < grace

    def _grace_left(self) -> float:
        return self.job.unchanged_since + self._home.settings.truncated_grace_seconds - time.time()

    def _wait(self, reason: str, seconds: float | None = None) -> None:
        wait(self._ledger, self.job, reason, seconds)
