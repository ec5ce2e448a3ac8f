"""After a quiet period, deals with writers that had only paused when their file was taken."""

import logging
from pathlib import Path

from ..config.errors import UnavailableError
from ..config.files import fingerprint
from ..config.home import Home
from ..config.logs import about_job
from ..db.catalogue import Catalogue
from ..db.records import Job
from ..storage import disk
from ..storage.roots import Roots
from ..worker.filing.filer import duplicate_place

log = logging.getLogger(__name__)


class Rechecker:
    def __init__(self, home: Home, catalogue: Catalogue) -> None:
        self._home, self._catalogue, self._roots = home, catalogue, Roots(home, catalogue)

    def run(self) -> None:
        for job in self._catalogue.due_for_recheck():
            assert job.original
            with about_job(job.id):
                try:
                    check = self._remove_if_stored if job.in_place else self._retake_if_changed
                    check(job, self._roots.mounted(job.original))
                except (OSError, UnavailableError) as error:
                    log.warning("cannot check its original yet: %s", error)
                    self._catalogue.put_off_recheck(job, self._home.settings.rescan_seconds)

    def _remove_if_stored(self, job: Job, stored: Path) -> None:
        """The original was copied to another filesystem, and is still in its inbox too."""
        dropped = self._home.locate(job.place)
        if fingerprint(dropped) is None:
            self._roots.explain_absence(job.place, job.fingerprint.changed_ns)
        unchanged = fingerprint(dropped) == job.fingerprint
        safe = unchanged and stored.exists() and disk.holds(dropped, disk.sha256(stored))
        with self._catalogue.closing_recheck(job) as due:
            if due and safe and fingerprint(dropped) == job.fingerprint:
                dropped.unlink()

    def _retake_if_changed(self, job: Job, stored: Path) -> None:
        duplicate = self._home.locate(duplicate_place(job))
        taken = duplicate if duplicate.exists() else stored
        now = fingerprint(taken)
        changed = now is not None and now[:2] != job.fingerprint[:2] and self._differs(job, taken)
        if changed:
            log.info("its original changed after it was taken, so it is taken again")
            disk.copy(taken, disk.first_free(self._home.locate(job.place)))
        elif taken == duplicate and not stored.exists():
            disk.move(duplicate, stored)
        with self._catalogue.closing_recheck(job, original_stands=not changed or taken != stored):
            duplicate.unlink(missing_ok=True)

    def _differs(self, job: Job, taken: Path) -> bool:
        """A new date alone is no change: an earlier drop of the same bytes has its own."""
        assert job.original
        entries = self._catalogue.history(job.original)
        digests = [result.input_sha256 for each, result in entries if result and each.id == job.id]
        is_latest = bool(entries) and entries[-1].job.id == job.id
        return not disk.holds(taken, digests[0]) if digests else is_latest
