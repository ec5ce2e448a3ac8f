"""The watcher process: turns settled files in the inboxes into job rows."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue

from ..config.errors import UnavailableError
from ..config.files import is_clutter, is_sidecar, walk
from ..config.home import Home, Inbox, Place
from ..db.catalogue import Catalogue
from ..db.database import await_database
from ..db.ledger import Ledger
from ..db.presence import Presence, part_name
from ..db.records import Arrival
from .events import Watch
from .settling import Settler
from .stragglers import Stragglers

_BATCH = 500
_MOST_PENDING = 20_000  # a scan pauses here, so that memory does not grow with a backlog
_POLL_SECONDS = 2
_HEALTH_SECONDS = 1


class Watcher:
    def __init__(self, home: Home, ledger: Ledger) -> None:
        self._home, self._ledger = home, ledger
        self._settler = Settler(home.settings.settle_seconds)
        self._sidecars = Settler(
            max(home.settings.sidecar_wait_seconds, home.settings.settle_seconds)
        )
        self._stragglers = Stragglers(home, Catalogue(ledger.database))
        self._hints: SimpleQueue[tuple[str, bool]] = SimpleQueue()
        self._watches = {
            root: Watch(box.path, self._hints)
            for root, box in home.inboxes.items()
            if not box.handling.poll
        }
        self._scans: dict[Path, Iterator[Path]] = {}
        self._scanned_at = dict.fromkeys(home.inboxes, -float("inf"))
        self._checked_at = -float("inf")
        self._problems: dict[object, str] = {}

    @property
    def problem(self) -> str | None:
        return "; ".join(self._problems.values()) or None

    def step(self) -> None:
        """Do a bounded amount of work, or wait up to a second for some."""
        if time.monotonic() - self._checked_at >= _HEALTH_SECONDS:
            self._checked_at = time.monotonic()
            for inbox in self._home.inboxes.values():
                self._look_after(inbox)
        self._follow_hints()
        self._scan()
        self._admit()
        self._reunite()

    def close(self) -> None:
        for watch in self._watches.values():
            watch.close()

    def _look_after(self, inbox: Inbox) -> None:
        try:
            if inbox.noise is None and not inbox.path.exists():
                self._home.create()
            inbox.path.stat()
            hinted = inbox.root in self._watches and self._watches[inbox.root].ensure()
        except OSError as error:
            self._problems[inbox.root] = f"cannot reach the inbox {inbox.path}: {error.strerror}"
            return
        self._problems.pop(inbox.root, None)
        rescan = self._home.settings.rescan_seconds
        if inbox.path in self._scans:
            self._scanned_at[inbox.root] = self._checked_at
        elif self._checked_at - self._scanned_at[inbox.root] >= (
            rescan if hinted else min(rescan, _POLL_SECONDS)
        ):
            self._scanned_at[inbox.root] = self._checked_at
            self._scans[inbox.path] = self._walk(inbox.path)

    def _follow_hints(self) -> None:
        now = time.monotonic()
        wake = min(self._checked_at + _HEALTH_SECONDS, self._settler.next_due() or float("inf"))
        scanning = self._scans and len(self._settler) < _MOST_PENDING
        hints = set()
        with suppress(Empty):
            hints.add(self._hints.get(timeout=0 if scanning else max(0.005, wake - now)))
            for _ in range(20 * _BATCH):
                hints.add(self._hints.get_nowait())
        for name, is_folder in sorted(hints):
            path = Path(name)
            place = self._place(path)
            if place is None or any(map(is_clutter, place.parts[1:])):
                continue
            if is_folder and not path.is_symlink():
                self._scans[path] = self._walk(path)
            else:
                self._notice(path)

    def _notice(self, path: Path) -> None:
        if not is_sidecar(path.name):
            self._settler.notice(path, time.monotonic())
        elif len(self._sidecars) < _MOST_PENDING:  # otherwise a later scan finds it
            self._sidecars.notice(path, time.monotonic())

    def _scan(self) -> None:
        if not self._scans or len(self._settler) >= _MOST_PENDING:
            return
        folder = next(iter(self._scans))
        scan = self._scans.pop(folder)
        found = list(islice(scan, _BATCH))
        for path in found:
            self._notice(path)
        if len(found) == _BATCH:
            self._scans[folder] = scan  # to the back, so that a new folder waits for no backlog

    def _walk(self, folder: Path) -> Iterator[Path]:
        errors: list[OSError] = []
        yield from walk(folder, errors, lambda name: not is_clutter(name))
        lasting = [error for error in errors if not isinstance(error, FileNotFoundError)]
        self._problems.pop(folder, None)
        if lasting and folder in self._home.roots.values():  # only those are scanned again
            self._problems[folder] = f"cannot read {lasting[0].filename}: {lasting[0].strerror}"

    def _admit(self) -> None:
        settled = self._settler.take(time.monotonic(), _BATCH)
        places = ((self._place(path), seen) for path, seen in settled)
        routes = ((place, self._home.route(place), seen) for place, seen in places if place)
        arrivals = [Arrival(place, to.noise, seen, to.queue) for place, to, seen in routes]
        if not arrivals:
            return
        try:
            later = self._ledger.admit(
                arrivals, lambda arrival: self._home.locate(arrival.place).exists()
            )
            self._problems.pop("database", None)
        except UnavailableError as error:
            self._problems["database"], later = str(error), arrivals
        for arrival in later:
            self._settler.notice(self._home.locate(arrival.place), time.monotonic())

    def _reunite(self) -> None:
        for path, seen in self._sidecars.take(time.monotonic(), _BATCH):
            place = self._place(path)
            if place and not self._home.route(place).inbox.keep:
                with suppress(OSError, UnavailableError):  # the next scan finds it again
                    self._stragglers.reunite(place, seen)

    def _place(self, path: Path) -> Place | None:
        for root, inbox in self._home.inboxes.items():
            with suppress(ValueError):
                return Place(root, path.relative_to(inbox.path))
        return None


def run_watcher(home: Home, stop: threading.Event) -> None:
    ledger = Ledger(await_database(home, stop))
    watcher = Watcher(home, ledger)
    with Presence(ledger.database, part_name("watcher")) as presence:
        while not stop.is_set():
            watcher.step()
            presence.report(watcher.problem)
    watcher.close()
