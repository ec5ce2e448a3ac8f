"""Tells a file that was replaced from one that was only given a new mode or hard link."""

from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from ..config.home import Place
from ..db.records import Arrival, Lookalike
from ..storage.store import Store


class Comparisons(NamedTuple):
    same: list[Lookalike]
    replaced: list[Arrival]


class Comparer:
    """Hashes in a thread of its own, so that a chmod of a whole archive delays no new file."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._pending: OrderedDict[Place, tuple[Lookalike, Future[str | None]]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._pending)

    def add(self, lookalike: Lookalike) -> None:
        if lookalike.file.place not in self._pending:
            hashing = self._thread.submit(self._hash, lookalike.file)
            self._pending[lookalike.file.place] = (lookalike, hashing)

    def take(self) -> Comparisons:
        """Those that are finished."""
        found = Comparisons(same=[], replaced=[])
        while self._pending:
            lookalike, hashing = next(iter(self._pending.values()))
            if not hashing.done():
                break
            self._pending.popitem(last=False)
            if hashing.result() == lookalike.sha256:
                found.same.append(lookalike)
            elif hashing.result() is not None:
                found.replaced.append(lookalike.file)
        return found

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _hash(self, file: Arrival) -> str | None:
        """None if it cannot be read, or has changed again. The next scan finds it again."""
        with suppress(OSError):
            if self._store.version(file.place) != file.fingerprint:
                return None
            sha256 = self._store.sha256(file.place)
            if self._store.version(file.place) == file.fingerprint:
                return sha256
        return None
