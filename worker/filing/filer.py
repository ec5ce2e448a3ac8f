"""Moves a job's files to where they end: outbox, archive or `failed`.

Each step can be repeated after a crash, and none replaces or removes the only copy of anything.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from ...config.errors import ImageError
from ...config.files import fingerprint
from ...config.home import Home, Place, Route
from ...config.outcome import Outcome, State
from ...db.catalogue import Catalogue
from ...db.ledger import Ledger
from ...db.records import Filing, Job, standing
from ...storage import disk
from ...storage.roots import Roots
from ...storage.sidecars import carry_sidecars
from . import notes
from .companions import Companions, Found
from .superseding import Superseder

CANCELLATION = "it was cancelled"


class RedoError(Exception):
    """A job's files cannot be moved as was recorded, so it has to start again."""


def duplicate_place(job: Job) -> Place:
    """Where a second copy of an archived original spends its quiet period."""
    return Place("archive", ".duplicates", str(job.id))


class Filer:
    def __init__(self, home: Home, ledger: Ledger) -> None:
        self._home, self._ledger, self._catalogue = home, ledger, Catalogue(ledger.database)
        self.roots = Roots(home, self._catalogue)
        self.companions = Companions(home, self._catalogue, self.roots)
        self._superseder = Superseder(home, self._catalogue, self.roots)

    def partial(self, job: Job, route: Route) -> Place:
        """Where this attempt writes."""
        place = _partial(job, route, job.attempt)
        self.roots.writable(place).parent.mkdir(parents=True, exist_ok=True)
        return place

    def discard_partials(self, job: Job, route: Route) -> None:
        """Remove what earlier attempts wrote. After a power cut, one may have had this number."""
        for attempt in range(1, job.attempt + 1):
            if os.path.lexists(path := self._home.locate(_partial(job, route, attempt))):
                path.unlink(missing_ok=True)

    def outputs(self, job: Job, route: Route, name: str, outcome: Outcome) -> Iterator[Place]:
        """Where a result of this name may go, in order of preference.

        Reprocessing keeps the old result's name, and its place if a reference shows it was better.
        """
        same_format = route.output.suffix == Place(name).suffix
        wanted = route.output if same_format else route.output.with_name(name)
        if job.target and self._is_beaten(job, outcome):
            return self._superseder.free_places(wanted)
        return (
            place
            for place in self._names_for(outcome.input_sha256, wanted)
            if not os.path.lexists(self._home.locate(place)) or self._superseder.unedited(place)
        )

    def archives(self, route: Route, digest: str) -> Iterator[Place]:
        """Names that are free on disk, or hold these same bytes. None for an inbox that keeps."""
        for place in () if route.inbox.keep else self._names_for(digest, route.under("archive")):
            path = self._home.locate(place)
            if not os.path.lexists(path) or disk.holds(path, digest):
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

    def publish(self, job: Job, filing: Filing) -> None:
        partial, output = self.roots.writable(filing.partial), self.roots.writable(filing.output)
        dropped = self._home.locate(job.place)
        if disk.holds(output, filing.output_sha256):
            partial.unlink(missing_ok=True)
        elif partial.exists():
            self._superseder.retire(filing.output, filing.input_sha256)
            if os.path.lexists(output):
                raise RedoError("another file took its name")
            disk.move(partial, output)
        elif fingerprint(dropped) == job.fingerprint:
            raise RedoError("its result was removed before it was published")
        if filing.is_superseded:
            return
        if job.target and job.target != filing.output:
            self._superseder.retire(job.target, filing.input_sha256)
        carry_sidecars(dropped, output, renew=job.target is None)

    def archive(self, job: Job, filing: Filing, companions: Found) -> None:
        """Move the original, if it is still the file that was read, and finish the job."""
        if filing.archive is None:
            self.companions.stow(job, companions, job.place)
            self._ledger.finish(job, State.DONE, original=job.place, in_place=True)
        else:
            self._put_away(job, filing.archive, filing.input_sha256, companions, State.DONE)

    def fail(self, job: Job, route: Route, error: ImageError) -> None:
        place = notes.free_place(self.roots, job, route)
        notes.write(self._home.locate(place), job, error)
        original = job.place if route.inbox.keep else place
        self._ledger.refuse(job, original, str(error), error.remedy)
        self.finish_failing(job, route, original, error)

    def finish_failing(self, job: Job, route: Route, original: Place, error: ImageError) -> None:
        state = State.CANCELLED if str(error) == CANCELLATION else State.FAILED
        if original == job.place:
            self._ledger.finish(
                job, state, original=original, error=str(error), remedy=error.remedy, in_place=True
            )
        else:
            self._put_away(job, original, None, self.companions.find(job, route), state, error)

    def _put_away(
        self,
        job: Job,
        place: Place,
        digest: str | None,
        companions: Found,
        state: str,
        error: ImageError | None = None,
    ) -> None:
        dropped, target = self._home.locate(job.place), self.roots.writable(place)
        original, in_place = place, False
        if fingerprint(dropped) == job.fingerprint:
            stored = os.path.lexists(target)
            if stored and not disk.holds(target, digest or disk.sha256(dropped)):
                raise RedoError("another file took its name")
            self.companions.stow(job, companions, place)
            carry_sidecars(dropped, target, move=True)
            in_place = not self._take(job, dropped, target, stored=stored, state=state)
        elif not (disk.holds(target, digest) if digest else target.exists()):
            # No earlier attempt moved it: it was taken back, or a new version is there.
            self.roots.explain_absence(job.place, job.fingerprint.changed_ns)
            original = None
        self._ledger.finish(
            job,
            state,
            original=original,
            error=error and str(error),
            remedy=error and error.remedy,
            in_place=in_place,
            recheck_after=original and self._home.settings.truncated_grace_seconds,
        )

    def _take(self, job: Job, dropped: Path, target: Path, *, stored: bool, state: str) -> bool:
        """Whether the file has left the inbox. If not, it does so after a quiet period."""
        if not stored:
            return disk.move_or_copy(dropped, target)
        duplicate = self._home.locate(duplicate_place(job))
        return state == State.DONE and disk.move_within_filesystem(dropped, duplicate)

    def _names_for(self, digest: str, wanted: Place) -> Iterator[Place]:
        """A scanner may have used one name a thousand times, and those files must not be read."""
        return self._catalogue.open_to(digest, disk.numbered(wanted))

    def _is_beaten(self, job: Job, outcome: Outcome) -> bool:
        old = standing(self._catalogue.history(job.place))
        return (
            old is not None
            and old.psnr_kind == outcome.psnr_kind == "measured"
            and (old.psnr or 0) > (outcome.psnr or 0)
            and self._superseder.unedited(old.output, outcome.input_sha256) is not None
        )


def _partial(job: Job, route: Route, attempt: int) -> Place:
    return route.output.with_name(f".denoised-{job.id}-{attempt}.part")
