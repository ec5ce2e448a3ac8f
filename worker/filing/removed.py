"""The file of what was removed from an image, which is kept beside its result.

Each step can be repeated after a crash. A file that a user has made or edited is never touched.
"""

from ...config.home import Place
from ...db.catalogue import Catalogue
from ...db.records import Filing, Job, Result
from ...storage.naming import removed_name
from ...storage.store import Store


def removed_partial(partial: Place) -> Place:
    """Its hidden name, from that of its result."""
    return partial.with_suffix(".removed.part")


class RemovedFiles:
    def __init__(self, store: Store, catalogue: Catalogue) -> None:
        self._store = store
        self._catalogue = catalogue

    def publish(self, job: Job, filing: Filing) -> None:
        if filing.removed_sha256:
            self._move(job, removed_partial(filing.partial), filing.output, filing.removed_sha256)

    def follow(self, output: Place, output_sha256: str, moved_to: Place) -> None:
        """Move the file of the result at `output`, which is about to go to `moved_to`."""
        for job, result in self._catalogue.made_at(output):
            if not (result and result.removed and result.removed_sha256):
                continue
            is_beside_it = result.removed.parent == output.parent
            if result.output_sha256 == output_sha256 and is_beside_it:
                self._move(job, result.removed, moved_to, result.removed_sha256)

    def delete(self, job: Job, result: Result) -> None:
        """Along with a superseded result."""
        if not (result.removed and result.removed_sha256):
            return
        if result.removed.parts[0] != "superseded":
            return
        if self._store.holds(result.removed, result.removed_sha256):
            self._store.remove(result.removed)
        self._catalogue.note_removed(job, None)

    def _move(self, job: Job, source: Place, result: Place, sha256: str) -> None:
        """A name that is taken is numbered, unless it already holds this very file."""
        target = next(
            place
            for place in self._store.alternatives(result.with_name(removed_name(result.name)))
            if not self._store.exists(place) or self._store.holds(place, sha256)
        )
        if self._store.holds(source, sha256):
            if self._store.exists(target):
                self._store.remove(source)
            else:
                self._store.move(source, target)
        if self._store.exists(target):
            self._catalogue.note_removed(job, target)
