"""What the daemon needs of wherever its files are kept. Files are named by their places."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from pathlib import PurePosixPath as Place
from typing import Protocol

from ..config.files import Fingerprint, is_work


class Store(Protocol):
    """Nothing here replaces a file: a place that is taken raises `FileExistsError`.

    A new file is never more open than `like` or `source`, the file that it comes from.
    """

    def list(
        self, folder: Place, unreadable: list[OSError], wanted: Callable[[str], bool] = is_work
    ) -> Iterator[Place]:
        """Everything below `folder` whose name is wanted. Errors are added to `unreadable`."""
        ...

    def find(self, folder: Place, names: Iterable[str]) -> Iterator[str]:
        """Those of `names` that are files in `folder`."""
        ...

    def version(self, place: Place) -> Fingerprint | None:
        """None unless there is a regular file."""
        ...

    def exists(self, place: Place) -> bool:
        """Whether anything has this name, be it a file, a folder or a broken link."""
        ...

    def is_folder(self, place: Place) -> bool: ...

    def is_linked(self, folder: Place) -> bool:
        """Whether the way to `folder` goes through a link, which could lead out of an inbox."""
        ...

    def is_being_written(self, place: Place) -> bool:
        """False also where that cannot be known."""
        ...

    def alternatives(self, wanted: Place, content: Place | None = None) -> Iterator[Place]:
        """`wanted`, and then numbered places without end, for the file that is at `content`."""
        ...

    def fetch(self, place: Place) -> AbstractContextManager[Path]:
        """A local file to read, for the length of the block."""
        ...

    def sha256(self, place: Place) -> str: ...

    def holds(self, place: Place, sha256: str) -> bool:
        """Whether there is a file, and it has this hash."""
        ...

    def put(self, place: Place, data: bytes, like: Place) -> None:
        """The file appears whole or not at all."""
        ...

    def create(self, place: Place, like: Place) -> AbstractContextManager[Path]:
        """An empty local file to fill and sync. `place` may show it unfinished meanwhile."""
        ...

    def copy(self, source: Place, target: Place) -> None: ...

    def try_rename(self, source: Place, target: Place) -> bool:
        """False, with the file untouched, where it would have to be copied."""
        ...

    def move_or_copy(self, source: Place, target: Place) -> bool:
        """True if `source` has gone. Otherwise it stays, for the caller to remove when safe."""
        ...

    def move(self, source: Place, target: Place) -> None: ...

    def remove(self, place: Place) -> None:
        """A file that is not there is no error."""
        ...


def first_free(store: Store, wanted: Place, content: Place | None = None) -> Place:
    return next(place for place in store.alternatives(wanted, content) if not store.exists(place))
