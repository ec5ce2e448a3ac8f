"""Whether a job's files have all arrived, and how long it waits for those that have not."""

import logging
import time

from ...config.errors import ImageError, IncompleteImageError, MaskMissingError
from ...config.home import MASK, Route
from ...config.outcome import State
from ...db.ledger import Ledger
from ...db.records import Job
from ...storage.arrival import why_unfinished
from ..filing.companions import Found
from .workshop import Workshop

_BACK_OFF_STEP_SECONDS = 0.5
_LONGEST_BACK_OFF_SECONDS = 60  # so that work resumes within a minute of a fault's end
_COMPANION_POLL_SECONDS = 1  # no watcher sees references and masks arrive
_NO_MASK_YET = "its mask has not arrived"
log = logging.getLogger(__name__)


def wait(
    ledger: Ledger, job: Job, reason: str, seconds: float | None = None, *, blocked: bool = False
) -> None:
    """Put a job back, by default for longer each time."""
    if reason != job.error:
        log.warning("%s waits: %s", job.place, reason)
    if seconds is None:
        seconds = min(_LONGEST_BACK_OFF_SECONDS, _BACK_OFF_STEP_SECONDS * job.attempt)
    ledger.defer(job, seconds, reason, blocked=blocked)


class Readiness:
    """A check that returns False has put the job back or ended it."""

    def __init__(self, workshop: Workshop, job: Job, route: Route) -> None:
        self._workshop = workshop
        self._settings = workshop.home.settings
        self._job = job
        self._route = route

    def check_before_work(self, companions: Found) -> bool:
        return self._check_image() and self._check_companions(companions)

    def check_after_work(self, companions: Found) -> bool:
        """Whether the files are still those that were read."""
        if not self._check_image():
            return False
        if self._workshop.companions.have_changed(companions):
            self._wait("its reference or mask is still changing")
            return False
        return True

    def check_is_final(self, error: ImageError, companions: Found) -> bool:
        """Whether `error` stands, and is not just a sign that more is on its way."""
        if not self.check_after_work(companions):
            return False
        is_incomplete = isinstance(error, IncompleteImageError)
        if isinstance(error, MaskMissingError) and self._awaits_mask(companions):
            self._wait(_NO_MASK_YET, _COMPANION_POLL_SECONDS)
        elif is_incomplete and self._has_recent_mask(companions):
            self._wait(f"{error}; waiting for the rest")  # no watcher sees a mask grow
        elif is_incomplete and self._grace_left() > 0:
            # The watcher brings the job forward as soon as more of the file has arrived.
            self._wait(f"{error}; waiting for the rest", self._grace_left())
        else:
            return True
        return False

    def _check_image(self) -> bool:
        """Whether the file is the settled one of this job."""
        job = self._job
        store = self._workshop.store
        ledger = self._workshop.ledger
        version = store.version(job.place)
        if version is None or store.is_linked(job.place.parent):
            self._workshop.roots.explain_absence(job.place, job.fingerprint.changed_ns)
            ledger.finish(job, State.CANCELLED, error="the file was gone before it was processed")
        elif version != job.fingerprint:
            seconds = self._settings.settle_seconds
            ledger.defer(job, seconds, "the file is still changing", changed=version)
        elif self._grace_left() > 0 and (reason := why_unfinished(store, job.place)):
            self._wait(reason)
        else:
            return True
        return False

    def _check_companions(self, companions: Found) -> bool:
        unsettled = self._workshop.companions.why_unsettled(self._job, companions)
        if unsettled and (self._grace_left() > 0 or self._has_recent_mask(companions)):
            self._wait(unsettled, _COMPANION_POLL_SECONDS)
        elif self._job.error == _NO_MASK_YET and self._awaits_mask(companions):
            self._wait(_NO_MASK_YET, _COMPANION_POLL_SECONDS)  # without reading the image again
        else:
            return True
        return False

    def _awaits_mask(self, companions: Found) -> bool:
        is_missing = MASK in self._route.companions and MASK not in companions
        waited = time.time() - self._job.unchanged_since
        return is_missing and waited < self._settings.mask_wait_seconds

    def _has_recent_mask(self, companions: Found) -> bool:
        """Some shares give a file's own date as its change time, and that may be years ahead."""
        if MASK not in companions:
            return False
        age = time.time() - companions[MASK].version.changed_at
        return abs(age) < self._settings.truncated_grace_seconds

    def _grace_left(self) -> float:
        return self._job.unchanged_since + self._settings.truncated_grace_seconds - time.time()

    def _wait(self, reason: str, seconds: float | None = None) -> None:
        wait(self._workshop.ledger, self._job, reason, seconds)
