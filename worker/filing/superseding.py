"""Results that newer ones have replaced: moved to `superseded`, and in time deleted."""

import logging
import time
from collections.abc import Iterator
from datetime import timedelta

from ...config.home import Home, Place
from ...db.catalogue import Catalogue
from ...storage.local import open_store
from ...storage.roots import Roots
from .removed import RemovedFiles

_SECONDS_A_DAY = timedelta(days=1).total_seconds()
log = logging.getLogger(__name__)


class Superseder:
    def __init__(self, home: Home, catalogue: Catalogue, roots: Roots) -> None:
        self._days = home.settings.superseded_days
        self._store = open_store(home)
        self._catalogue = catalogue
        self._roots = roots
        self._removed = RemovedFiles(self._store, catalogue)

    def unedited(self, place: Place, input_sha256: str | None = None) -> str | None:
        """The hash of the file at `place`, if that is a result as we wrote it."""
        if self._store.version(place) is None:
            return None
        sha256 = self._store.sha256(place)
        if self._catalogue.wrote(place, sha256, input_sha256):
            return sha256
        return None

    def free_places(self, output: Place, content: Place) -> Iterator[Place]:
        """Where in `superseded` the result at `content` can go, if it was meant for `output`."""
        _, *below = output.parts
        wanted = self._roots.writable(Place("superseded", *below))
        places = self._store.alternatives(wanted, content)
        return (place for place in places if not self._store.exists(place))

    def retire(self, output: Place, input_sha256: str) -> None:
        """Move this image's earlier result aside. A file that a user made or edited stays."""
        sha256 = self.unedited(output, input_sha256)
        if sha256 is None:
            return
        place = next(self.free_places(output, output))
        self._removed.follow(output, sha256, place)
        self._catalogue.supersede(output, sha256, place)
        self._store.move(output, place)

    def prune(self) -> None:
        """Delete what has outlived `superseded_days`, unless a user has edited it."""
        if self._days is None:
            return
        oldest_kept = time.time() - self._days * _SECONDS_A_DAY
        while expired := self._catalogue.superseded_before(oldest_kept):
            for job, result in expired:
                assert result and result.superseded
                place = self._roots.mounted(result.superseded)
                if self._store.holds(place, result.output_sha256):
                    self._store.remove(place)
                    log.info("deleted %s after %g days", place, self._days)
                self._removed.delete(job, result)
                self._catalogue.forget_superseded(job)
