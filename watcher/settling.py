"""Holds each file back until it has stopped changing."""

from collections import OrderedDict
from typing import NamedTuple

from ..config.files import Fingerprint
from ..config.home import Place
from ..storage.store import Store


class Settled(NamedTuple):
    place: Place
    version: Fingerprint


class _Wait(NamedTuple):
    version: Fingerprint
    due: float


class Settler:
    """Judges by this process's clock, since a share's clock or a copied date may say anything."""

    def __init__(self, store: Store, seconds: float) -> None:
        self._store = store
        self._seconds = seconds
        # Soonest first. The keys are places as text, which takes a fraction of the memory.
        self._pending: OrderedDict[str, _Wait] = OrderedDict()

    def __len__(self) -> int:
        return len(self._pending)

    def notice(self, place: Place, now: float) -> None:
        """Start or restart the wait for a file, unless it is as it was last seen."""
        version = self._version(place)
        known = self._pending.get(str(place))
        if known and known.version == version:
            return
        self._pending.pop(str(place), None)
        if version:
            self._pending[str(place)] = _Wait(version, now + self._seconds)

    def next_due(self) -> float:
        """Infinite while nothing waits."""
        return next((wait.due for wait in self._pending.values()), float("inf"))

    def take(self, now: float, most: int) -> list[Settled]:
        """Up to `most` files that have been unchanged for the whole wait."""
        settled = []
        for _ in range(min(most, len(self._pending))):
            if self.next_due() > now:
                break
            name, wait = self._pending.popitem(last=False)
            place = Place(name)
            if self._version(place) == wait.version:
                settled.append(Settled(place, wait.version))
            else:
                self.notice(place, now)
        return settled

    def _version(self, place: Place) -> Fingerprint | None:
        try:
            return self._store.version(place)
        except OSError:
            return None  # a busy or forbidden share: the next scan finds the file again
