"""Moves a job's original to the archive or to `failed`, and finishes the job.

Each step can be repeated after a crash, and none replaces or removes the only copy of anything.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ...config.errors import ImageError
from ...config.home import Home, Place, Route
from ...config.outcome import Outcome, State
from ...db.catalogue import Catalogue
from ...db.ledger import Ledger
from ...db.records import Filing, Job
from ...storage.local import open_store
from ...storage.roots import Roots
from ...storage.sidecars import Sidecars
from .claims import unclaimed
from .companions import Companions, Found
from .errors import RedoError
from .notes import Notes

CANCELLATION = "it was cancelled"


def duplicate_place(job: Job, sha256: str) -> Place:
    """Where a second copy of an archived original spends its quiet period.

    A database that is restored from a backup knows nothing of the copies made since. It uses ids
    again, and may give a waiting job another image, so the name holds the tag and the hash.
    """
    if job.tag is None:
        return Place("archive", ".duplicates", str(job.id))
    return Place("archive", ".duplicates", f"{job.tag}-{sha256}")


class Archiver:
    def __init__(self, home: Home, ledger: Ledger, roots: Roots) -> None:
        self._ledger = ledger
        self._roots = roots
        self._quiet_seconds = home.settings.truncated_grace_seconds
        self._store = open_store(home)
        self._sidecars = Sidecars(self._store)
        self._notes = Notes(self._store, roots)
        self._catalogue = Catalogue(ledger.database)
        self._companions = Companions(home, self._catalogue, roots)

    def archives(self, job: Job, route: Route, sha256: str) -> Iterator[Place]:
        """Places that are free, or hold these same bytes. None for an inbox that keeps."""
        if route.inbox.keep:
            return
        places = self._store.alternatives(route.under("archive"), job.place)
        for place in unclaimed(self._store, self._catalogue, places, sha256):
            if not self._is_anothers(place, sha256):
                yield place

    def check_original(self, job: Job, outcome: Outcome) -> None:
        """A good result must not give way to one made from an original that has since decayed."""
        if job.place.parts[0] != "archive":
            return
        first = next((result for _, result in self._catalogue.history(job.place) if result), None)
        if first and first.input_sha256 != outcome.input_sha256:
            raise ImageError(
                "the original has changed since it was archived",
                "Restore it from a backup, and run `dctl verify` to check the others.",
            )

    def archive(self, job: Job, route: Route, filing: Filing, companions: Found) -> None:
        """Move the original, if it is still the file that was read, and finish the job."""
        sha256 = filing.input_sha256
        job = self._with_present_version(job, sha256)
        is_unmoved = self._is_unmoved(job)
        if filing.archive and is_unmoved and self._is_anothers(filing.archive, sha256):
            filing = self._ledger.rename_archive(job, filing, self.archives(job, route, sha256))
        if filing.archive is None:
            self._companions.stow(job, companions, job.place)
            self._ledger.finish(job, State.DONE, original=job.place, in_place=True)
            return
        target = self._roots.writable(filing.archive)
        if is_unmoved:
            has_left = self._take(job, target, companions, duplicate_place(job, sha256))
            self._finish_moved(job, State.DONE, target, in_place=not has_left)
        elif self._store.holds(target, sha256):  # an earlier attempt moved it
            self._finish_moved(job, State.DONE, target)
        else:
            self._finish_without_file(job, State.DONE)

    def fail(self, job: Job, route: Route, error: ImageError) -> None:
        place = self._notes.free_place(job, route)
        self._notes.write(place, job, error)
        if route.inbox.keep:
            place = job.place
        self._ledger.refuse(job, place, str(error), error.remedy)
        self.finish_failing(job, route, place, error)

    def finish_failing(self, job: Job, route: Route, original: Place, error: ImageError) -> None:
        state = State.FAILED
        if str(error) == CANCELLATION:
            state = State.CANCELLED
        if original == job.place:
            self._finish(job, state, original, error, in_place=True)
            return
        target = self._roots.writable(original)
        if self._is_unmoved(job):
            is_taken = self._store.exists(target)
            if is_taken and self._is_anothers(target, self._store.sha256(job.place)):
                raise RedoError("another file took its name")
            has_left = self._take(job, target, self._companions.find(job, route))
            self._finish_moved(job, state, target, error, in_place=not has_left)
        elif self._store.exists(target):  # an earlier attempt moved it
            self._finish_moved(job, state, target, error)
        else:
            self._finish_without_file(job, state, error)

    def _with_present_version(self, job: Job, sha256: str) -> Job:
        """A chmod, such as the one that frees a blocked job, does not make its file another."""
        version = self._store.version(job.place)
        if version is None or version == job.fingerprint:
            return job
        if version.has_size_and_date_of(job.fingerprint) and self._store.holds(job.place, sha256):
            return replace(job, fingerprint=version)
        return job

    def _is_unmoved(self, job: Job) -> bool:
        return self._store.version(job.place) == job.fingerprint

    def _is_anothers(self, place: Place, sha256: str) -> bool:
        return self._store.exists(place) and not self._store.holds(place, sha256)

    def _take(
        self, job: Job, target: Place, companions: Found, duplicate: Place | None = None
    ) -> bool:
        """Whether the file has left the inbox. If not, it does so after a quiet period."""
        self._companions.stow(job, companions, target)
        self._sidecars.move_all(job.place, target)
        if not self._store.exists(target):
            return self._store.move_or_copy(job.place, target)
        if duplicate is None or self._store.exists(duplicate):
            return False
        return self._store.try_rename(job.place, duplicate)

    def _finish_moved(
        self,
        job: Job,
        state: State,
        original: Place,
        error: ImageError | None = None,
        *,
        in_place: bool = False,
    ) -> None:
        self._finish(job, state, original, error, in_place, recheck_after=self._quiet_seconds)

    def _finish_without_file(self, job: Job, state: State, error: ImageError | None = None) -> None:
        """A user took the file back, or a new version is there for a job of its own."""
        self._roots.explain_absence(job.place, job.fingerprint.changed_ns)
        self._finish(job, state, None, error, in_place=False)

    def _finish(
        self,
        job: Job,
        state: State,
        original: Place | None,
        error: ImageError | None,
        in_place: bool,
        recheck_after: float | None = None,
    ) -> None:
        refused_sha256 = None
        if in_place and state == State.FAILED:
            refused_sha256 = self._hash_if_unchanged(job)
        self._ledger.finish(
            job,
            state,
            original=original,
            error=error and str(error),
            remedy=error and error.remedy,
            in_place=in_place,
            refused_sha256=refused_sha256,
            recheck_after=recheck_after,
        )

    def _hash_if_unchanged(self, job: Job) -> str | None:
        """Without a hash, the watcher takes any later change for a new file."""
        with suppress(OSError):
            sha256 = self._store.sha256(job.place)
            if self._is_unmoved(job):
                return sha256
        return None
