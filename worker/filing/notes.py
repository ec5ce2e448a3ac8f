"""The `.txt` beside each file in `failed`, with the cause and the remedy."""

import os
from pathlib import Path

from ...config.errors import ImageError
from ...config.files import fingerprint
from ...config.home import Place, Route
from ...db.records import Job
from ...storage import disk
from ...storage.roots import Roots


def free_place(roots: Roots, job: Job, route: Route) -> Place:
    """A note of ours may be replaced once its file has been taken away. A user's text may not."""

    def is_free(place: Place) -> bool:
        path = roots.writable(place)
        note = _beside(path)
        return not os.path.lexists(path) and (not os.path.lexists(note) or _is_about(note, job))

    return next(filter(is_free, disk.numbered(route.under("failed"))))


def write(path: Path, job: Job, error: ImageError) -> None:
    text = f"{error}\nRemedy: {error.remedy}\n".encode(errors="surrogateescape")
    path.parent.mkdir(parents=True, exist_ok=True)
    _beside(path).write_bytes(_heading(job) + text)
    disk.flush(_beside(path))


def remove(path: Path, job: Job) -> None:
    if _is_about(_beside(path), job):
        _beside(path).unlink(missing_ok=True)


def _beside(path: Path) -> Path:
    return path.with_name(path.name + ".txt")


def _heading(job: Job) -> bytes:
    return os.fsencode(job.place.name) + b"\nCause: "


def _is_about(note: Path, job: Job) -> bool:
    """Also true of one that a crash or a full disk left empty, unless that is a failed file."""
    if (seen := fingerprint(note)) is None:
        return False
    if seen.size == 0:
        return not os.path.lexists(_beside(note))
    with note.open("rb") as file:
        return file.read(len(_heading(job))) == _heading(job)
