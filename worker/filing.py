"""Moves a job's files to where they end: outbox, archive or `failed`.

Each step can be repeated after a crash, and none replaces or removes the only copy of anything.
"""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from ..config.errors import ImageError, UnavailableError
from ..config.files import fingerprint
from ..config.home import Home, Place, Route
from ..db.ledger import Ledger
from ..db.records import DONE, FAILED, Filing, Job
from . import disk
from .sidecars import carry_sidecars

MARKER = ".denoised-root"
log = logging.getLogger(__name__)


class RedoError(Exception):
    """A recorded result cannot be filed as recorded, so it has to be made again."""


class Filer:
    def __init__(self, home: Home, ledger: Ledger) -> None:
        self._home, self._ledger = home, ledger
        self._marked: set[str] = set()

    def writable(self, place: Place) -> Path:
        """The path of `place`, after checking that its root is not an unmounted share."""
        root = place.parts[0]
        marker = self._home.locate(Place(root, MARKER))
        if root in self._marked and marker.exists():
            return self._home.locate(place)
        # A mount point that has lost its share is empty, not gone: a user deleted this folder.
        deleted = marker.parent == self._home.path / root and not marker.parent.exists()
        if not marker.exists() and not deleted and self._ledger.knows_root(root):
            raise UnavailableError(
                f"{marker} is missing: mount the share, or create that file to go on"
            )
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
        self._ledger.add_root(root)
        self._marked.add(root)
        return self._home.locate(place)

    def partial(self, job: Job, route: Route) -> Place:
        """Where this attempt writes. What earlier attempts left is removed."""
        *earlier, mine = (
            route.output.with_name(f".denoised-{job.id}-{n}.part") for n in range(job.attempt + 1)
        )
        self.writable(mine).parent.mkdir(parents=True, exist_ok=True)
        for place in earlier[1:]:
            self._home.locate(place).unlink(missing_ok=True)
        return mine

    def outputs(self, wanted: Place) -> Iterator[Place]:
        """Names that are free on disk, or hold an unedited result of ours."""
        for place in disk.numbered(wanted):
            path = self._home.locate(place)
            if not os.path.lexists(path) or self._is_our_result(place):
                yield place

    def archives(self, route: Route, digest: str) -> Iterator[Place]:
        """Names that are free on disk, or hold these same bytes. None for an inbox that keeps."""
        for place in () if route.inbox.keep else disk.numbered(route.under("archive")):
            path = self._home.locate(place)
            if not os.path.lexists(path) or disk.holds(path, digest):
                yield place

    def publish(self, job: Job, filing: Filing) -> None:
        partial, output = self.writable(filing.partial), self._home.locate(filing.output)
        dropped = self._home.locate(job.place)
        if not (partial.exists() or output.exists()) and fingerprint(dropped) == job.fingerprint:
            raise RedoError("its result was removed before it was published")
        if partial.exists() and not disk.holds(output, filing.output_sha256):
            if self._is_our_result(filing.output):
                old = self.writable(Place("superseded", *filing.output.parts[1:]))
                disk.move(output, disk.first_free(old))
            if os.path.lexists(output):
                raise RedoError("another file took its name")
            disk.move(partial, output)
        partial.unlink(missing_ok=True)
        carry_sidecars(dropped, output)

    def archive(self, job: Job, filing: Filing, reference: Path | None) -> None:
        """Move the original, if it is still the file that was read, and finish the job."""
        if filing.archive is None:
            self._ledger.finish(job, DONE, original=job.place, in_place=True)
            return
        dropped, archived = self._home.locate(job.place), self.writable(filing.archive)
        stored = disk.holds(archived, filing.input_sha256)
        if fingerprint(dropped) != job.fingerprint:
            # An earlier attempt moved it, or a new version is there for a job of its own.
            self._ledger.finish(job, DONE, original=filing.archive if stored else None)
            return
        if not stored and os.path.lexists(archived):
            raise RedoError("another file took its name")
        if reference:
            kept = Place("archive", "references", *filing.archive.parts[1:]).with_suffix(
                reference.suffix
            )
            disk.move(reference, disk.first_free(self._home.locate(kept)))
        carry_sidecars(dropped, archived, move=True)
        self._put_away(job, DONE, filing.archive, None, duplicate=stored)

    def fail(self, job: Job, route: Route, error: ImageError) -> None:
        dropped = self._home.locate(job.place)
        note = f"{job.place.name}\nCause: {error}\nRemedy: {error.remedy}\n".encode(
            errors="surrogateescape"
        )
        names = disk.numbered(route.under("failed"))
        place = next(name for name in names if _is_free_to_fail(self.writable(name), job))
        target = self._home.locate(place)
        target.parent.mkdir(parents=True, exist_ok=True)
        _note_beside(target).write_bytes(note)
        if route.inbox.keep:
            self._ledger.finish(job, FAILED, original=job.place, error=str(error), in_place=True)
        else:
            carry_sidecars(dropped, target, move=True)
            self._put_away(job, FAILED, place, str(error))

    def recheck(self) -> None:
        """After a quiet period, deal with writers that had only paused when a file was taken."""
        for job, original, in_place in self._ledger.due_for_recheck():
            try:
                self._recheck(job, self.writable(original), in_place)
            except (OSError, UnavailableError) as error:
                log.warning("job %d: cannot check its original yet: %s", job.id, error)
                self._ledger.rechecked(job, again_after=self._home.settings.rescan_seconds)
            else:
                self._ledger.rechecked(job)

    def _recheck(self, job: Job, stored: Path, in_place: bool) -> None:
        dropped, duplicate = self._home.locate(job.place), self._duplicate(job)
        if in_place:
            unchanged = fingerprint(dropped) == job.fingerprint
            if unchanged and stored.exists() and disk.holds(dropped, disk.sha256(stored)):
                dropped.unlink()
            return
        taken = duplicate if duplicate.exists() else stored
        if (now := fingerprint(taken)) and now[:2] != job.fingerprint[:2]:
            log.info(
                "job %d: its original changed after it was taken, so it is taken again", job.id
            )
            disk.copy(taken, disk.first_free(dropped))
        elif taken == duplicate and not stored.exists():
            disk.move(duplicate, stored)
        duplicate.unlink(missing_ok=True)

    def _duplicate(self, job: Job) -> Path:
        """Where a second copy of an archived original spends its quiet period."""
        return self._home.locate(Place("archive", ".duplicates", str(job.id)))

    def _put_away(
        self, job: Job, state: str, place: Place, error: str | None, *, duplicate: bool = False
    ) -> None:
        dropped = self._home.locate(job.place)
        if duplicate:
            moved = disk.move_within_filesystem(dropped, self._duplicate(job))
        else:
            moved = disk.move_or_copy(dropped, self._home.locate(place))
        quiet = self._home.settings.truncated_grace_seconds
        self._ledger.finish(
            job, state, original=place, error=error, in_place=not moved, recheck_after=quiet
        )

    def _is_our_result(self, place: Place) -> bool:
        path = self._home.locate(place)
        return fingerprint(path) is not None and self._ledger.wrote(place, disk.sha256(path))


def _note_beside(path: Path) -> Path:
    return path.with_name(path.name + ".txt")


def _is_free_to_fail(path: Path, job: Job) -> bool:
    """A note of ours may be replaced once its file has been taken away. A user's text may not."""
    note, start = _note_beside(path), os.fsencode(job.place.name) + b"\nCause: "
    if os.path.lexists(path) or not os.path.lexists(note):
        return not os.path.lexists(path)
    if fingerprint(note) is None:
        return False
    with note.open("rb") as file:
        return file.read(len(start)) == start
