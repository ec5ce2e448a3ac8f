"""After a quiet period, deals with writers that had only paused when their file was taken."""

import logging

from ..config.errors import UnavailableError
from ..config.home import Home, Place
from ..config.logs import about_job
from ..config.outcome import State
from ..db.catalogue import Catalogue
from ..db.records import Job, Result
from ..storage.local import open_store
from ..storage.roots import Roots
from ..storage.store import first_free
from ..worker.filing.archiving import duplicate_place

log = logging.getLogger(__name__)


class Rechecker:
    def __init__(self, home: Home, catalogue: Catalogue) -> None:
        self._retry_seconds = home.settings.rescan_seconds
        self._catalogue = catalogue
        self._roots = Roots(home, catalogue)
        self._store = open_store(home)

    def run(self) -> None:
        for job, result in self._catalogue.due_for_recheck():
            with about_job(job.id):
                try:
                    self._recheck(job, result)
                except (OSError, UnavailableError) as error:
                    log.warning("cannot check its original yet: %s", error)
                    self._catalogue.put_off_recheck(job, self._retry_seconds)

    def _recheck(self, job: Job, result: Result | None) -> None:
        assert job.original
        stored = self._roots.mounted(job.original)
        if job.in_place:
            self._remove_if_stored(job, stored)
        else:
            self._retake_if_changed(job, result, stored)

    def _remove_if_stored(self, job: Job, stored: Place) -> None:
        """The original was copied and not renamed, so it is still in its inbox too."""
        version = self._store.version(job.place)
        if version is None:
            self._roots.explain_absence(job.place, job.fingerprint.changed_ns)
        is_stored = (
            version is not None
            and version.has_size_and_date_of(job.fingerprint)
            and self._store.exists(stored)
            and self._store.holds(job.place, self._store.sha256(stored))
        )
        with self._catalogue.closing_recheck(job) as is_due:
            if is_due and is_stored and self._store.version(job.place) == version:
                self._store.remove(job.place)

    def _retake_if_changed(self, job: Job, result: Result | None, stored: Place) -> None:
        duplicate = self._duplicate(job, result)
        taken = duplicate or stored
        has_changed = self._has_changed(job, result, taken)
        if has_changed:
            log.info("its original changed after it was taken, so it is taken again")
            self._store.copy(taken, first_free(self._store, job.place, taken))
        elif duplicate and not self._store.exists(stored):
            self._store.move(duplicate, stored)
        original_stands = duplicate is not None or not has_changed
        with self._catalogue.closing_recheck(job, original_stands=original_stands):
            if duplicate:
                self._store.remove(duplicate)

    def _duplicate(self, job: Job, result: Result | None) -> Place | None:
        """Where the dropped file went, if the archive had its bytes already."""
        if result is None or job.state != State.DONE:
            return None
        place = duplicate_place(job, result.input_sha256)
        if self._store.exists(place):
            return place
        return None

    def _has_changed(self, job: Job, result: Result | None, taken: Place) -> bool:
        version = self._store.version(taken)
        if version is None or version.has_size_and_date_of(job.fingerprint):
            return False
        if result:  # a new date alone is no change: an earlier drop of the same bytes has its own
            return not self._store.holds(taken, result.input_sha256)
        # A failed file has no hash to go by. Its place may since have gone to a later job's file.
        history = self._catalogue.history(taken)
        return bool(history) and history[-1].job.id == job.id
