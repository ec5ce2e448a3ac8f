"""Sidecars that are alone in an inbox: late for the last image of a name, or early for the next.

Such a sidecar belongs to whichever image arrives nearer to it in time, unless the last image has a
sidecar of that kind already.
"""

import logging
import time

from ..config.files import Fingerprint
from ..config.home import Home, Place
from ..config.logs import about_job
from ..config.treatment import strips_metadata
from ..db.catalogue import Catalogue
from ..db.records import Job, standing
from ..storage.local import open_store
from ..storage.roots import Roots
from ..storage.sidecars import Sidecar, Sidecars, image_names

# Scanners use a name again. After this long, a sidecar is likelier to be early for the next image.
_LATEST_SECONDS = 24 * 3600
log = logging.getLogger(__name__)


class Stragglers:
    def __init__(self, home: Home, catalogue: Catalogue) -> None:
        self._home = home
        self._catalogue = catalogue
        self._roots = Roots(home, catalogue)
        self._store = open_store(home)
        self._sidecars = Sidecars(self._store)

    def reunite(self, place: Place, version: Fingerprint) -> bool:
        """Send a late sidecar after its image. True if it is too soon to know that it is late."""
        job = self._last_job(place)
        if job is None or job.original is None or job.finished_at is None:
            return False
        if version.changed_at > job.finished_at + _LATEST_SECONDS:
            return False
        original = self._roots.mounted(job.original)
        sidecar = next((each for each in self._sidecars.of(job.place) if each.place == place), None)
        if sidecar is None or not self._store.exists(original):
            return False
        if kept := self._of_same_kind(sidecar, original):
            # Two images that leave at once each only copy the sidecar that they share.
            came_in_time = version.changed_at <= job.finished_at
            if not (came_in_time and self._store.holds(kept, self._store.sha256(place))):
                return False
        lateness = version.changed_at - job.fingerprint.changed_at
        if time.time() - version.changed_at < lateness or self._store.is_being_written(place):
            return True
        self._copy_to_result(sidecar, job, original)
        self._sidecars.move(sidecar, original)
        with about_job(job.id):
            log.info("%s came late, and has joined %s", place, original)
        return False

    def _last_job(self, sidecar: Place) -> Job | None:
        """That of the last image of the sidecar's name, if no such image is in the inbox now."""
        names = image_names(sidecar)
        if any(self._store.find(sidecar.parent, names)) or self._store.is_linked(sidecar.parent):
            return None
        job = self._catalogue.last_dropped([sidecar.with_name(name) for name in names])
        if job is None or job.original == job.place:
            return None
        return job

    def _of_same_kind(self, sidecar: Sidecar, image: Place) -> Place | None:
        for other in self._sidecars.of(image):
            if other.suffix.lower() == sidecar.suffix.lower():
                return other.place
        return None

    def _copy_to_result(self, sidecar: Sidecar, job: Job, original: Place) -> None:
        result = standing(self._catalogue.history(original))
        if result is None or strips_metadata(result.treatment):
            return
        if self._home.route(job.place).inbox.handling.strip_metadata:
            return
        if self._store.exists(self._roots.mounted(result.output)):
            self._sidecars.copy(sidecar, result.output)
