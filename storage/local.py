"""The `Store` of local disks and mounted shares."""

import errno
import fcntl
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from pathlib import PurePosixPath as Place

from ..config.files import Fingerprint, fingerprint, is_work, walk
from ..config.home import Home
from . import disk, naming
from .mounts import is_on_network
from .store import Store

_REMEMBERED_PLACES = 1024  # each is used many times in a row, and making its path is slow


def open_store(home: Home) -> Store:
    """The store of a home folder's files. Every part of the daemon gets it here."""
    return LocalStore(home.locate)


class LocalStore:
    """`locate` gives the path of a place. By default, places are paths themselves."""

    def __init__(self, locate: Callable[[Place], Path] = Path) -> None:
        self._locate = lru_cache(_REMEMBERED_PLACES)(locate)

    def list(
        self, folder: Place, unreadable: list[OSError], wanted: Callable[[str], bool] = is_work
    ) -> Iterator[Place]:
        top = self._locate(folder)
        depth = len(top.parts)
        for path in walk(top, unreadable, wanted):
            yield folder.joinpath(*path.parts[depth:])  # quicker than `relative_to`

    def find(self, folder: Place, names: Iterable[str]) -> Iterator[str]:
        top = self._locate(folder)
        for name in names:
            # Each job looks for hundreds of names. A `Path` or an exception costs more than this.
            if os.access(f"{top}/{name}", os.F_OK) and fingerprint(top / name):
                yield name

    def version(self, place: Place) -> Fingerprint | None:
        return fingerprint(self._locate(place))

    def exists(self, place: Place) -> bool:
        return os.path.lexists(self._locate(place))

    def is_folder(self, place: Place) -> bool:
        return self._locate(place).is_dir()

    def is_linked(self, folder: Place) -> bool:
        path = str(self._locate(folder))
        return os.path.realpath(path) != path

    def is_being_written(self, place: Place) -> bool:
        """Linux refuses a read lease on a file that a process on this host has open for writing.

        Only the file's owner, or a process with `CAP_LEASE`, may ask.
        """
        if not hasattr(fcntl, "F_SETLEASE"):
            return False
        path = self._locate(place)
        with path.open("rb") as file:
            try:
                # A writer that comes during the lease sends SIGIO, which would end this process.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except OSError as error:
                # Network filesystems refuse leases for reasons of their own.
                return error.errno == errno.EAGAIN and not is_on_network(path)
        return False

    def alternatives(self, wanted: Place, content: Place | None = None) -> Iterator[Place]:
        first = self._locate(wanted)
        for path in naming.alternatives(first, content and self._locate(content)):
            if path == first:
                yield wanted
            else:
                yield wanted.parent / path.relative_to(first.parent)

    @contextmanager
    def fetch(self, place: Place) -> Iterator[Path]:
        yield self._locate(place)

    def sha256(self, place: Place) -> str:
        return disk.sha256(self._locate(place))

    def holds(self, place: Place, sha256: str) -> bool:
        return disk.holds(self._locate(place), sha256)

    def put(self, place: Place, data: bytes, like: Place) -> None:
        with disk.writing(self._locate(place), like=self._locate(like), repeated=True) as partial:
            partial.write_bytes(data)

    @contextmanager
    def create(self, place: Place, like: Place) -> Iterator[Path]:
        path = self._locate(place)
        disk.create(path, self._locate(like))
        yield path

    def copy(self, source: Place, target: Place) -> None:
        disk.copy(self._locate(source), self._locate(target))

    def try_rename(self, source: Place, target: Place) -> bool:
        return disk.try_rename(self._locate(source), self._locate(target))

    def move_or_copy(self, source: Place, target: Place) -> bool:
        return disk.move_or_copy(self._locate(source), self._locate(target))

    def move(self, source: Place, target: Place) -> None:
        disk.move(self._locate(source), self._locate(target))

    def remove(self, place: Place) -> None:
        disk.remove(self._locate(place))
