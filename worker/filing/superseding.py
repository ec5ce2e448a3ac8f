"""Results that newer ones have replaced: moved to `superseded`, and in time deleted."""

import logging
import os
import time
from collections.abc import Iterator

from ...config.files import fingerprint
from ...config.home import Home, Place
from ...db.catalogue import Catalogue
from ...storage import disk
from ...storage.roots import Roots

log = logging.getLogger(__name__)


class Superseder:
    def __init__(self, home: Home, catalogue: Catalogue, roots: Roots) -> None:
        self._home, self._catalogue, self._roots = home, catalogue, roots

    def unedited(self, place: Place, input_sha256: str | None = None) -> str | None:
        """The hash of the file at `place`, if that is a result as we wrote it."""
        path = self._home.locate(place)
        digest = fingerprint(path) and disk.sha256(path)
        return digest if digest and self._catalogue.wrote(place, digest, input_sha256) else None

    def free_places(self, output: Place) -> Iterator[Place]:
        wanted = Place("superseded", *output.parts[1:])
        self._roots.writable(wanted)
        return (p for p in disk.numbered(wanted) if not os.path.lexists(self._home.locate(p)))

    def retire(self, output: Place, input_sha256: str) -> None:
        """Move this image's earlier result aside. A file that a user made or edited stays."""
        if digest := self.unedited(output, input_sha256):
            place = next(self.free_places(output))
            self._catalogue.supersede(output, digest, place)
            disk.move(self._home.locate(output), self._home.locate(place))

    def prune(self) -> None:
        """Delete what has outlived `superseded_days`, unless a user has edited it."""
        if (days := self._home.settings.superseded_days) is None:
            return
        while expired := self._catalogue.superseded_before(time.time() - days * 86400):
            for job, result in expired:
                assert result and result.superseded
                path = self._roots.mounted(result.superseded)
                if disk.holds(path, result.output_sha256):
                    path.unlink(missing_ok=True)
                    log.info("deleted %s after %g days", result.superseded, days)
                self._catalogue.forget_superseded(job)
