"""References and masks. Each belongs to one job, and is kept wherever its original is."""

import logging
import time
from typing import NamedTuple

from ...config.files import Fingerprint
from ...config.home import COMPANIONS, REFERENCE, Home, Place, Route
from ...db.catalogue import Catalogue
from ...db.records import Job
from ...storage.arrival import why_unfinished
from ...storage.local import open_store
from ...storage.roots import Roots
from ...storage.sidecars import find_namesake
from ...storage.store import first_free

log = logging.getLogger(__name__)


class Companion(NamedTuple):
    place: Place
    version: Fingerprint


Found = dict[str, Companion]  # by kind


class Companions:
    def __init__(self, home: Home, catalogue: Catalogue, roots: Roots) -> None:
        self._settle_seconds = home.settings.settle_seconds
        self._store = open_store(home)
        self._catalogue = catalogue
        self._roots = roots

    def find(self, job: Job, route: Route) -> Found:
        """Those that were dropped for the job, or else those already kept for it."""
        found = {}
        for kind in COMPANIONS:
            place = None
            if kind in route.companions:
                place = find_namesake(self._store, route.companions[kind])
            place = place or _kept(job, kind)
            if place and (version := self._store.version(place)):
                found[kind] = Companion(place, version)
        return found

    def why_unsettled(self, job: Job, found: Found) -> str | None:
        """One that is older than its image has been unchanged for at least as long."""
        settled_at = max(job.fingerprint.changed_at, time.time() - self._settle_seconds)
        for kind, (place, version) in found.items():
            if version.changed_at > settled_at:
                return f"its {kind} is still changing"
            if reason := why_unfinished(self._store, place):
                return f"its {kind} is not ready: {reason}"
        return None

    def have_changed(self, found: Found) -> bool:
        return any(self._store.version(place) != version for place, version in found.values())

    def return_late_reference(self, job: Job, route: Route, found: Found) -> Found:
        """`found`, less a reference that belongs to the previous image of this name.

        One that arrived between two images belongs to the nearer in time, unless the earlier
        image has a reference already.
        """
        reference = found.get(REFERENCE)
        if reference is None or reference.place == job.reference or route.inbox.keep:
            return found
        earlier = self._catalogue.last_dropped([job.place], before=job.id)
        if earlier is None or earlier.original is None or earlier.reference:
            return found
        after_earlier = reference.version.changed_ns - earlier.fingerprint.changed_ns
        before_this = job.fingerprint.changed_ns - reference.version.changed_ns
        if not 0 <= after_earlier < before_this:
            return found
        log.info("the reference came late for job %d, and is kept with that", earlier.id)
        self.stow(earlier, {REFERENCE: reference}, earlier.original)
        return {kind: each for kind, each in found.items() if kind != REFERENCE}

    def stow(self, job: Job, found: Found, original: Place) -> None:
        """Move them to the root that `original` is in. If that stays where it is, so do they."""
        root, *below = original.parts
        for kind, (place, _) in found.items():
            if original == job.place or place.parts[0] == root:
                if place != _kept(job, kind):
                    self._catalogue.attach(job, kind, place)
                continue
            wanted = Place(root, f"{kind}s", *below).with_suffix(place.suffix)
            target = first_free(self._store, self._roots.writable(wanted), place)
            self._catalogue.attach(job, kind, target)
            self._store.move(place, target)


def _kept(job: Job, kind: str) -> Place | None:
    if kind == REFERENCE:
        return job.reference
    return job.mask
