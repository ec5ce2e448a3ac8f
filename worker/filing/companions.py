"""References and masks. Each belongs to one job, and is kept wherever its original is."""

import logging
import time
from pathlib import Path
from typing import NamedTuple

from ...config.files import Fingerprint, fingerprint
from ...config.home import COMPANIONS, REFERENCE, Home, Place, Route
from ...db.catalogue import Catalogue
from ...db.records import Job
from ...storage import disk
from ...storage.arrival import why_unfinished
from ...storage.roots import Roots
from ...storage.sidecars import find_namesake
from .likeness import is_clearly_of

log = logging.getLogger(__name__)


class Companion(NamedTuple):
    path: Path
    seen: Fingerprint


Found = dict[str, Companion]  # by kind


class Companions:
    def __init__(self, home: Home, catalogue: Catalogue, roots: Roots) -> None:
        self._home, self._catalogue, self._roots = home, catalogue, roots

    def find(self, job: Job, route: Route) -> Found:
        """Those that were dropped for the job, or else those already kept for it."""
        found = {}
        for kind in COMPANIONS:
            wanted, kept = route.companions.get(kind), getattr(job, kind)
            path = wanted and find_namesake(self._home.locate(wanted))
            path = path or (kept and self._home.locate(kept))
            if path and (seen := fingerprint(path)):
                found[kind] = Companion(path, seen)
        return found

    def why_unsettled(self, job: Job, found: Found) -> str | None:
        """One that is older than its image has been unchanged for at least as long."""
        settled_ns = time.time_ns() - self._home.settings.settle_seconds * 1e9
        for kind, (path, seen) in found.items():
            if seen.changed_ns > max(job.fingerprint.changed_ns, settled_ns):
                return f"its {kind} is still changing"
            if reason := why_unfinished(path):
                return f"its {kind} is not ready: {reason}"
        return None

    def return_late_reference(self, job: Job, route: Route, found: Found) -> Found:
        """`found`, less a reference that came too late for the last image of this name.

        When it arrived cannot tell that from one that came early for this image. Its picture can.
        """
        if REFERENCE not in found or route.inbox.keep:
            return found
        earlier, _ = self._catalogue.last_dropped([job.place], before=job.id) or (None, None)
        if earlier is None or earlier.reference or not earlier.original:
            return found
        images = self._home.locate(earlier.original), self._home.locate(job.place)
        if not is_clearly_of(found[REFERENCE].path, *images, self._home.settings.max_megapixels):
            return found
        log.info("the reference shows the image of job %d, and is kept with that", earlier.id)
        self.stow(earlier, {REFERENCE: found[REFERENCE]}, earlier.original)
        return {kind: each for kind, each in found.items() if kind != REFERENCE}

    def stow(self, job: Job, found: Found, original: Place) -> None:
        """Move them to the root that `original` is in. If that stays where it is, so do they."""
        root, *below = original.parts
        for kind, (path, _) in found.items():
            (now, *_) = self._home.places(path)
            if original == job.place or now.parts[0] == root:
                if now != getattr(job, kind):
                    self._catalogue.attach(job, kind, now)
                continue
            wanted = Place(root, f"{kind}s", *below).with_suffix(path.suffix)
            target = disk.first_free(self._roots.writable(wanted))
            self._catalogue.attach(job, kind, wanted.with_name(target.name))
            disk.move(path, target)


def have_changed(found: Found) -> bool:
    return any(fingerprint(path) != seen for path, seen in found.values())
