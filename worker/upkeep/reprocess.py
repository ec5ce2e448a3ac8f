"""Finds the originals in a folder whose results are stale, to be queued behind live work."""

import errno
import os
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ...config.errors import UnavailableError, UsageError
from ...config.files import Fingerprint
from ...config.home import COMPANIONS, Home, Place
from ...config.noises import AUTO, NOISES
from ...config.treatment import first_type
from ...db.catalogue import Catalogue
from ...db.ledger import Ledger
from ...db.records import Arrival, Entry, Redo, standing
from ...db.tables import is_indexable
from ...imaging.writing import IMAGE_SUFFIXES
from ...storage.local import open_store
from ...storage.roots import Roots
from ..filing.routes import with_own_treatment
from .staleness import Original, Reason, Skip, Staleness

_BATCH = 500  # files whose histories are read in one query
_ARCHIVE = Place("archive")
_COMPANION_FOLDERS = [_ARCHIVE / f"{kind}s" for kind in COMPANIONS]


@dataclass(frozen=True)
class Scope:
    """`folder` may also be one file. `noise` is for folders that are not the daemon's own."""

    folder: Path
    noise: str | None = None
    restore_missing: bool = False
    force: bool = False


@dataclass(frozen=True)
class Stale:
    reason: Reason
    redo: Redo


@dataclass(frozen=True)
class Findings:
    """What a survey passed over."""

    skipped: Counter[Skip] = field(default_factory=Counter)
    unreadable: list[OSError] = field(default_factory=list)


def check_scope(home: Home, scope: Scope) -> None:
    """Only originals that stay where they are can be reprocessed, and never results."""
    root = home.places(scope.folder)[0].parts[0]
    if root == "archive" or (root in home.inboxes and home.inboxes[root].keep):
        if scope.noise:
            raise UsageError(
                f"files in {scope.folder} keep the noise type that they were dropped as"
            )
        return
    for name, folder in (*home.roots.items(), ("state", home.state)):
        if folder.is_relative_to(scope.folder) or scope.folder.is_relative_to(folder):
            raise UsageError(
                f"{scope.folder} overlaps {name} ({folder}); reprocess the archive, "
                "an inbox that keeps its files, or a folder apart from the daemon's"
            )


class Survey:
    """One pass over a folder. It only reads, and so a later pass takes up where this one stops."""

    def __init__(self, home: Home, ledger: Ledger, scope: Scope) -> None:
        check_scope(home, scope)
        self._home = home
        self._scope = scope
        self._store = open_store(home)
        self._catalogue = Catalogue(ledger.database)
        self._roots = Roots(home, self._catalogue)
        self._staleness = Staleness(
            home, self._roots, force=scope.force, restore_missing=scope.restore_missing
        )
        self._top = home.places(scope.folder)[0]
        self._root = self._top.parts[0]
        self.findings = Findings()

    def batches(self, most: int | None = None) -> Iterator[list[Stale]]:
        """What is stale among each few hundred files, up to `most` in all."""
        places = self._places()
        while most != 0 and (batch := list(islice(places, _BATCH))):
            histories = self._catalogue.histories(batch)
            examined = (self._examine(place, histories.get(place, [])) for place in batch)
            stale = list(islice(filter(None, examined), most))
            if most is not None:
                most -= len(stale)
            yield stale

    def _places(self) -> Iterator[Place]:
        top = self._roots.mounted(self._top)
        if self._store.is_folder(top):
            places = self._store.list(top, self.findings.unreadable)
        elif self._store.exists(top):
            places = [top]
        elif top == _ARCHIVE:  # nothing has been archived yet
            return
        else:
            folder = self._home.describe(top)
            raise UnavailableError(f"{folder} is missing: check the path, or mount the share")
        for place in places:
            if not any(map(place.is_relative_to, _COMPANION_FOLDERS)):
                yield place

    def _examine(self, place: Place, history: list[Entry]) -> Stale | None:
        if not history and place.suffix.lower() not in IMAGE_SUFFIXES:
            return None
        try:
            version = self._version(place, history)
        except OSError as error:
            self.findings.unreadable.append(error)
            return None
        if version is None:
            return None
        original = Original(
            place=place,
            version=version,
            history=history,
            inbox=self._inbox(history),
            noise=self._noise(place, history),
        )
        verdict = self._staleness.of(original)
        if isinstance(verdict, Reason):
            return Stale(verdict, self._redo(original))
        self.findings.skipped[verdict] += 1
        return None

    def _version(self, place: Place, history: list[Entry]) -> Fingerprint | None:
        if not history and not is_indexable(place):
            path = self._home.describe(place)
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG), path)
        return self._store.version(place)

    def _inbox(self, history: list[Entry]) -> str:
        """The inbox whose settings apply."""
        if self._root in self._home.inboxes:
            return self._root
        if history:
            job = history[-1].job
            return job.inbox or job.place.parts[0]
        return "inbox"

    def _noise(self, place: Place, history: list[Entry]) -> str:
        if self._root in self._home.inboxes:
            return self._home.route(place).noise
        if history:
            return self._scope.noise or history[-1].job.folder
        return _archived_as(place) or self._scope.noise or AUTO

    def _redo(self, original: Original) -> Redo:
        now = time.time()
        changed_at = min(now, original.version.changed_at)
        if original.is_archived and original.history:  # and so known to be whole
            changed_at = 0
        not_before = changed_at + self._home.settings.settle_seconds
        if not_before <= now:
            not_before = 0  # or it would queue behind the jobs that have not had to wait
        own = original.own_treatment
        inbox = with_own_treatment(self._home, self._home.inboxes[original.inbox], own)
        newest_first = [job for job, _ in reversed(original.history_of_version)]
        return Redo(
            file=Arrival(
                original.place, original.noise, original.version, inbox.queue(original.noise)
            ),
            inbox=original.inbox,
            target=self._target(original),
            unchanged_since=changed_at,
            not_before=not_before,
            reference=next((job.reference for job in newest_first if job.reference), None),
            mask=next((job.mask for job in newest_first if job.mask), None),
            own_treatment=own,
        )

    def _target(self, original: Original) -> Place:
        """The result of this version of the file, or else the name that a first one would have."""
        place = original.place
        result = standing(original.history)
        if result and result.output.parts[0] in self._home.roots:
            if standing(original.history_of_version):
                return result.output
            return result.output.with_name(place.name)
        if self._root in self._home.inboxes:
            return self._home.route(place).output
        if original.is_archived:
            top = _ARCHIVE / (_archived_as(place) or "")
        elif place == self._top:
            top = place.parent
        else:
            top = self._top
        return Place("outbox", first_type(original.noise), place.relative_to(top))


def _archived_as(place: Place) -> str | None:
    """The noise type whose folder in the archive holds `place`."""
    root, *folders = place.parent.parts
    if root == "archive" and folders and folders[0] in NOISES:
        return folders[0]
    return None
