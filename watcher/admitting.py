"""Gives settled files to the ledger."""

from collections.abc import Sequence
from typing import NamedTuple

from ..config.errors import UnavailableError
from ..config.home import Home, Place
from ..db.catalogue import Catalogue
from ..db.ledger import Ledger
from ..db.records import Arrival
from ..storage.store import Store
from .comparing import Comparer
from .settling import Settled


class _Rejection(NamedTuple):
    """A file that the database would not take."""

    place: Place
    cause: str


class Admitter:
    def __init__(self, home: Home, ledger: Ledger, store: Store, most_pending: int) -> None:
        self._home = home
        self._ledger = ledger
        self._store = store
        self._most_pending = most_pending
        self._catalogue = Catalogue(ledger.database)
        self._comparer = Comparer(store)
        self._outage: str | None = None
        self._rejected: _Rejection | None = None  # the latest

    @property
    def problem(self) -> str | None:
        if self._rejected and not self._store.exists(self._rejected.place):
            self._rejected = None
        if self._outage or self._rejected is None:
            return self._outage
        place, cause = self._rejected
        return f"cannot queue {self._home.describe(place)}: {cause}"

    def admit(self, settled: Sequence[Settled]) -> list[Place]:
        """Returns the files to offer again later."""
        if not settled:
            return []
        arrivals = [self._arrival(file) for file in settled]
        try:
            unadmitted = self._ledger.admit(arrivals, self._is_there)
        except UnavailableError as error:
            self._outage = str(error)
            return [file.place for file in settled]
        except Exception as error:  # noqa: BLE001
            return self._admit_singly(settled, error)
        self._outage = None
        for lookalike in unadmitted.lookalikes:
            if len(self._comparer) < self._most_pending:  # otherwise a later scan finds it
                self._comparer.add(lookalike)
        return [arrival.place for arrival in unadmitted.busy]

    def admit_compared(self) -> None:
        """Whatever cannot be stored now is found again by a later scan."""
        same, replaced = self._comparer.take()
        try:
            if same:
                self._catalogue.confirm(same)
            if replaced:
                self._ledger.admit(replaced, self._is_there, compared=True)
        except UnavailableError as error:
            self._outage = str(error)

    def close(self) -> None:
        self._comparer.close()

    def _admit_singly(self, settled: Sequence[Settled], error: Exception) -> list[Place]:
        """Whatever is wrong with one file, it must not stop the watcher or hold up the others."""
        if len(settled) > 1:
            return [place for file in settled for place in self.admit([file])]
        self._rejected = _Rejection(settled[0].place, str(error).partition("\n")[0])
        return []

    def _arrival(self, file: Settled) -> Arrival:
        route = self._home.route(file.place)
        return Arrival(file.place, route.noise, file.version, route.queue)

    def _is_there(self, arrival: Arrival) -> bool:
        return self._store.exists(arrival.place)
