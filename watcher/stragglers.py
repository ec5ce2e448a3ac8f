"""Sidecars that arrive after their image has left the inbox."""

import logging
from pathlib import Path

from ..config.files import SIDECAR_SUFFIXES, Fingerprint
from ..config.home import Home, Place
from ..config.logs import about_job
from ..config.outcome import State
from ..db.catalogue import Catalogue
from ..storage.arrival import is_being_written
from ..storage.roots import Roots
from ..storage.sidecars import ANY_IMAGE_SUFFIX, carry_sidecars, first_file

# Scanners use a name again. After this long, a sidecar is likelier to be early for the next image.
_LATEST_SECONDS = 24 * 3600
log = logging.getLogger(__name__)


class Stragglers:
    def __init__(self, home: Home, catalogue: Catalogue) -> None:
        self._home, self._catalogue, self._roots = home, catalogue, Roots(home, catalogue)

    def reunite(self, place: Place, seen: Fingerprint) -> None:
        """Send a sidecar after the last image of its name, unless another is here for it."""
        path = self._home.locate(place)
        names = _image_names(path)
        if first_file(f"{path.parent}/{name}" for name in names):
            return
        job, result = self._catalogue.last_dropped(list(map(place.with_name, names))) or (
            None,
            None,
        )
        if not (job and job.finished_at and job.original) or job.original == job.place:
            return
        original, dropped = self._roots.mounted(job.original), self._home.locate(job.place)
        timely = seen.changed_ns / 1e9 < job.finished_at + _LATEST_SECONDS
        is_inside = path.parent.resolve() == path.parent
        if not (timely and is_inside and original.exists()) or is_being_written(path):
            return
        if (
            result
            and job.state == State.DONE
            and (output := self._roots.mounted(result.output)).exists()
        ):
            carry_sidecars(dropped, output)
        carry_sidecars(dropped, original, move=True)
        with about_job(job.id):
            log.info("%s came late, and has joined %s", place, job.original)


def _image_names(sidecar: Path) -> list[str]:
    """`a.jpg.xmp` belongs to `a.jpg`, and `a.xmp` to `a` with any image's suffix."""
    suffix = next(each for each in SIDECAR_SUFFIXES if sidecar.name.lower().endswith(each))
    base = sidecar.name[: -len(suffix)]
    return [base, *(base + each for each in ANY_IMAGE_SUFFIX)]
