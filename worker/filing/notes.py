"""The `.txt` beside each file in `failed`, with the cause and the remedy."""

import os

from ...config.errors import ImageError
from ...config.home import Place, Route
from ...db.records import Job
from ...storage.roots import Roots
from ...storage.store import Store


class Notes:
    """The methods take the place of the failed file, not of its note."""

    def __init__(self, store: Store, roots: Roots) -> None:
        self._store = store
        self._roots = roots

    def free_place(self, job: Job, route: Route) -> Place:
        """Where in `failed` the job's file can go, with room for its note."""
        wanted = self._roots.writable(route.under("failed"))
        places = self._store.alternatives(wanted, job.place)
        return next(place for place in places if self._is_free(place, job))

    def write(self, place: Place, job: Job, error: ImageError) -> None:
        text = f"{error}\nRemedy: {error.remedy}\n".encode(errors="surrogateescape")
        self.remove(place, job)
        self._store.put(_note_of(place), _heading(job) + text, like=job.place)

    def remove(self, place: Place, job: Job) -> None:
        if self._is_about(_note_of(place), job):
            self._store.remove(_note_of(place))

    def _is_free(self, place: Place, job: Job) -> bool:
        """A note of ours may be replaced once its file has been taken away. A user's may not."""
        if self._store.exists(place):
            return False
        note = _note_of(place)
        return not self._store.exists(note) or self._is_about(note, job)

    def _is_about(self, note: Place, job: Job) -> bool:
        if self._store.version(note) is None:
            return False
        heading = _heading(job)
        with self._store.fetch(note) as path, path.open("rb") as file:
            return file.read(len(heading)) == heading


def _note_of(place: Place) -> Place:
    return place.with_name(place.name + ".txt")


def _heading(job: Job) -> bytes:
    return os.fsencode(job.place.name) + b"\nCause: "
