"""One attempt at one job, from its claim to its end or its return to the queue."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ...config.engines import ENGINE_QUEUES
from ...config.errors import ImageError, MaskMissingError, UsageError
from ...config.home import MASK, REFERENCE, Place
from ...config.noises import NONE
from ...config.outcome import Outcome, State
from ...db.ledger import LeaseLostError
from ...db.records import Filing, Job
from ...pipeline.decode import Request, open_input
from ...pipeline.encode import result_name
from ...pipeline.planning import plan_file
from ...pipeline.stages import make_result
from ..filing.companions import Found
from ..filing.errors import RedoError
from ..filing.removed import removed_partial
from ..filing.routes import route_of, stored_treatment, treatment_of
from .limits import Deadline, seconds_allowed
from .readiness import Readiness, wait
from .workshop import Workshop

MOST_CRASHES = 3  # one or two may be the fault of the machine and not of the image
log = logging.getLogger(__name__)


class _Made(NamedTuple):
    """A result that is still under its hidden name."""

    name: str
    outcome: Outcome


class Attempt:
    def __init__(self, workshop: Workshop, job: Job) -> None:
        self.job = job
        self._workshop = workshop
        self._ledger = workshop.ledger
        self._store = workshop.store
        self._publisher = workshop.publisher
        self._archiver = workshop.archiver
        self._route = route_of(workshop.home, job)
        self._readiness = Readiness(workshop, job, self._route)
        self._companions: Found = {}
        self._writing: Place | None = None
        self._lock = threading.Lock()

    def run(self) -> None:
        try:
            self._run()
        except RedoError as error:
            self._ledger.undecide(self.job)
            wait(self._ledger, self.job, str(error), 0)

    def abandon(self, end_process: Callable[[], None]) -> None:
        """From another thread: stop in the middle of denoising, but never of moving files."""
        with self._lock:
            if self._writing:
                log.warning("job %d is no longer this worker's, which restarts", self.job.id)
                with suppress(OSError):
                    self._publisher.discard(self._writing)
                end_process()

    def _run(self) -> None:
        job = self.job
        if job.crashes > MOST_CRASHES:  # not even `failed/` could take it
            self._ledger.finish(
                job, State.FAILED, original=job.place, error=job.error, in_place=True
            )
        elif job.refusal and job.original:
            error = ImageError(job.refusal, job.remedy or "")
            self._archiver.finish_failing(job, self._route, job.original, error)
        elif job.crashes == MOST_CRASHES and (job.original is None or self._is_unmoved()):
            self._give_up()
        else:
            self._deliver()

    def _is_unmoved(self) -> bool:
        return self._store.version(self.job.place) == self.job.fingerprint

    def _give_up(self) -> None:
        self._publisher.discard_partials(self.job, self._route)
        cause = f"it crashed or ran out of time {self.job.crashes} times: {self.job.error}"
        remedy = "See the log, check that the worker has memory enough, and run `dctl retry`."
        self._refuse(ImageError(cause, remedy))

    def _deliver(self) -> None:
        """Make the result, unless an earlier attempt has recorded one, and file it."""
        job = self.job
        self._companions = self._workshop.companions.find(job, self._route)
        filing = None
        if job.attempt > 1:
            filing = self._ledger.filing(job)
        filing = filing or self._produce()
        if filing is None:
            return
        self._publisher.publish(job, filing)
        try:
            self._archiver.archive(job, self._route, filing, self._companions)
        except Exception:
            # The job will come back, and by then a user may have collected its result.
            self._ledger.mark_published(job, filing)
            raise
        log.info("%s -> %s", job.place, filing.output)

    def _produce(self) -> Filing | None:
        """Make and record the result. None if the job has ended or been put back instead."""
        self._publisher.discard_partials(self.job, self._route)
        if not (self._keep_or_reroute() and self._readiness.check_before_work(self._companions)):
            return None
        if not self._route.inbox.keep:
            self._workshop.roots.writable(self._route.under("archive"))
        partial = self._publisher.partial(self.job, self._route)
        made = None
        try:
            made = self._make(partial)
        except ImageError as error:
            self._refuse(error)
        except UsageError as error:
            self._refuse(ImageError(str(error), "Change the settings or use another inbox."))
        finally:
            if made is None:
                self._publisher.discard(partial)
        if made is None:
            return None
        return self._record(made, partial)

    def _make(self, partial: Place) -> _Made | None:
        self._companions = self._workshop.companions.return_late_reference(
            self.job, self._route, self._companions
        )
        made = self._denoise(partial)
        if made is None or not self._readiness.check_after_work(self._companions):
            return None
        self._archiver.check_original(self.job, made.outcome)
        return made

    def _record(self, made: _Made, partial: Place) -> Filing:
        """After other errors the file stays, since a commit whose answer was lost may name it."""
        job = self.job
        route = self._route
        try:
            return self._ledger.record(
                job,
                made.outcome,
                partial,
                outputs=self._publisher.outputs(job, route, made.name, made.outcome),
                archives=self._archiver.archives(job, route, made.outcome.input_sha256),
                treatment=stored_treatment(route.inbox, route.noise, job.own_treatment),
            )
        except LeaseLostError:
            self._publisher.discard(partial)
            raise

    def _denoise(self, partial: Place) -> _Made | None:
        """None if the job has joined another queue instead."""
        denoiser = self._workshop.denoiser
        with (
            self._fetched() as request,
            Deadline() as deadline,
            open_input(denoiser, request) as image,
        ):
            deadline.restart(seconds_allowed(request.treatment, image.samples))
            plan = plan_file(denoiser, image)
            if plan.noise != NONE and not self._keep_or_reroute(plan.noise):
                return None
            with self._abandonable(partial), self._created(partial, request) as (path, removed):
                outcome = make_result(
                    denoiser, image, plan, path, lambda _: _check_kept(path, removed), removed
                )
            return _Made(result_name(image, plan.noise), outcome)

    @contextmanager
    def _created(self, partial: Place, request: Request) -> Iterator[tuple[Path, Path | None]]:
        """Empty files for the result, and for what is removed if that is wanted."""
        with ExitStack() as files:
            path = files.enter_context(self._store.create(partial, self.job.place))
            removed = None
            if request.removed:
                place = removed_partial(partial)
                removed = files.enter_context(self._store.create(place, self.job.place))
            yield path, removed

    @contextmanager
    def _fetched(self) -> Iterator[Request]:
        """What the pipeline is to do, with the job's files as local ones."""
        inbox = self._route.inbox
        with ExitStack() as files:
            companions = {
                kind: files.enter_context(self._store.fetch(companion.place))
                for kind, companion in self._companions.items()
            }
            yield Request(
                path=files.enter_context(self._store.fetch(self.job.place)),
                treatment=treatment_of(inbox, self._route.noise, self.job.own_treatment),
                output=inbox.handling.encoding(),
                max_megapixels=self._workshop.home.settings.max_megapixels,
                reference=companions.get(REFERENCE),
                mask=companions.get(MASK),
                removed=inbox.handling.removed,
            )

    @contextmanager
    def _abandonable(self, partial: Place) -> Iterator[None]:
        self._writing = partial
        try:
            yield
        finally:
            with self._lock:
                self._writing = None

    def _keep_or_reroute(self, noise: str | None = None) -> bool:
        """Whether this worker serves the job's engine and noise. If not, it changes queues."""
        if noise is None and self.job.queue in ENGINE_QUEUES:
            noise = self._route.noise
        queue = self._route.inbox.queue(noise or self.job.queue)
        if queue in self._workshop.queues:
            return True
        self._ledger.reroute(self.job, queue)
        return False

    def _refuse(self, error: ImageError) -> None:
        if self._readiness.check_is_final(error, self._companions):
            error = self._naming_the_mask(error)
            log.warning("%s failed: %s", self.job.place, error)
            self._archiver.fail(self.job, self._route, error)

    def _naming_the_mask(self, error: ImageError) -> ImageError:
        if not (isinstance(error, MaskMissingError) and MASK in self._route.companions):
            return error
        place = self._workshop.home.describe(self._route.companions[MASK])
        remedy = f"Save a mask, white where pixels are missing, as {place}, and run `dctl retry`."
        return ImageError(str(error), remedy)


def _check_kept(*partials: Path | None) -> None:
    """Whoever takes a job over removes these files. A writer would make them anew, open to all."""
    if not all(path.exists() for path in partials if path):
        raise RedoError("its result was removed before it was published")
