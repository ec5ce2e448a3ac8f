"""The watcher process: finds the files in the inboxes, by events and by scans."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from queue import Empty, SimpleQueue

from ..config.errors import UnavailableError
from ..config.files import is_clutter, is_sidecar
from ..config.home import Home, Inbox, Place
from ..db.catalogue import Catalogue
from ..db.database import await_database
from ..db.ledger import Ledger
from ..db.presence import Presence, part_name
from ..db.tables import LONGEST_PLACE_BYTES, is_indexable
from ..storage.local import open_store
from .admitting import Admitter
from .events import Hint, Watch
from .settling import Settler
from .stragglers import Stragglers

_BATCH = 500  # files in one step, so that a backlog delays a new file by only a moment
_MOST_HINTS = 10_000  # in one step; writing a file gives dozens
_MOST_PENDING = 20_000  # a scan pauses here, so that memory does not grow with a backlog
_POLL_SECONDS = 2  # between scans of an inbox that sends no events
_HEALTH_SECONDS = 1  # between checks that each inbox is there and watched
_SHORTEST_SLEEP_SECONDS = 0.005  # files that settle one after another are admitted together
_SHOWN_CHARACTERS = 80  # of a path that is too long
log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, home: Home, ledger: Ledger) -> None:
        settings = home.settings
        self._home = home
        self._store = open_store(home)
        self._images = Settler(self._store, settings.settle_seconds)
        self._sidecars = Settler(
            self._store, max(settings.sidecar_wait_seconds, settings.settle_seconds)
        )
        self._admitter = Admitter(home, ledger, self._store, _MOST_PENDING)
        self._stragglers = Stragglers(home, Catalogue(ledger.database))
        self._hints: SimpleQueue[Hint] = SimpleQueue()
        self._watches = {
            root: Watch(inbox, self._hints)
            for root, inbox in home.inboxes.items()
            if not inbox.handling.poll
        }
        self._scans: dict[Place, Iterator[Place]] = {}
        self._scanned_at = dict.fromkeys(home.inboxes, -math.inf)
        self._checked_at = -math.inf
        # Problems, by inbox.
        self._unreachable: dict[str, str] = {}
        self._unreadable: dict[str, str] = {}
        self._too_long: dict[str, str] = {}

    @property
    def problem(self) -> str | None:
        problems = [
            *self._unreachable.values(),
            *self._unreadable.values(),
            *self._too_long.values(),
            self._admitter.problem,
        ]
        return "; ".join(filter(None, problems)) or None

    def step(self) -> None:
        """Do a bounded amount of work, or wait up to a second for some."""
        if time.monotonic() - self._checked_at >= _HEALTH_SECONDS:
            self._checked_at = time.monotonic()
            for inbox in self._home.inboxes.values():
                self._look_after(inbox)
        self._follow_hints()
        self._advance_scan()
        self._admit()
        self._reunite()

    def close(self) -> None:
        self._admitter.close()
        for watch in self._watches.values():
            watch.close()

    def _look_after(self, inbox: Inbox) -> None:
        """Check that the inbox is there and watched, and start a scan if one is due."""
        try:
            if inbox.noise is None and not inbox.path.exists():
                self._home.create()
            inbox.path.stat()
            has_events = inbox.root in self._watches and self._watches[inbox.root].ensure()
        except OSError as error:
            self._unreachable[inbox.root] = f"cannot reach the inbox {inbox.path}: {error.strerror}"
            return
        self._unreachable.pop(inbox.root, None)
        interval = self._home.settings.rescan_seconds
        if not has_events:
            interval = min(interval, _POLL_SECONDS)
        top = Place(inbox.root)
        if top in self._scans:
            self._scanned_at[inbox.root] = self._checked_at
        elif self._checked_at - self._scanned_at[inbox.root] >= interval:
            self._scanned_at[inbox.root] = self._checked_at
            self._scans[top] = self._scan(top)

    def _follow_hints(self) -> None:
        for hint in sorted(self._await_hints()):
            place = hint.place(self._home.inboxes[hint.inbox])
            if place is None or any(map(is_clutter, place.parts[1:])):
                continue
            if not hint.is_folder:
                self._notice(place)
            elif not self._store.is_linked(place):
                self._scans[place] = self._scan(place)

    def _await_hints(self) -> set[Hint]:
        """Sleeps until there is a hint, or other work to do."""
        if self._can_scan():
            timeout = 0.0
        else:
            wake_at = min(self._checked_at + _HEALTH_SECONDS, self._images.next_due())
            timeout = max(_SHORTEST_SLEEP_SECONDS, wake_at - time.monotonic())
        hints = set()
        with suppress(Empty):
            hints.add(self._hints.get(timeout=timeout))
            for _ in range(_MOST_HINTS):
                hints.add(self._hints.get_nowait())
        return hints

    def _notice(self, place: Place) -> None:
        if not is_indexable(place):
            self._too_long[place.parts[0]] = self._explain_length(place)
        elif not is_sidecar(place.name):
            self._images.notice(place, time.monotonic())
        elif len(self._sidecars) < _MOST_PENDING:  # otherwise a later scan finds it
            self._sidecars.notice(place, time.monotonic())

    def _explain_length(self, place: Place) -> str:
        start = self._home.describe(place)[:_SHOWN_CHARACTERS]
        return (
            f"a path of more than {LONGEST_PLACE_BYTES:,} bytes is too long, so its file is left "
            f"in the inbox: {start}.../{place.name}; shorten its folders' names"
        )

    def _can_scan(self) -> bool:
        return bool(self._scans) and len(self._images) < _MOST_PENDING

    def _advance_scan(self) -> None:
        if not self._can_scan():
            return
        folder = next(iter(self._scans))
        scan = self._scans.pop(folder)
        found = list(islice(scan, _BATCH))
        for place in found:
            self._notice(place)
        if len(found) == _BATCH:
            self._scans[folder] = scan  # to the back, so that a new folder waits for no backlog

    def _scan(self, folder: Place) -> Iterator[Place]:
        """Images and sidecars. A scan of a whole inbox also renews what is wrong with it."""
        errors: list[OSError] = []
        all_indexable = True
        for place in self._store.list(folder, errors, lambda name: not is_clutter(name)):
            all_indexable = all_indexable and is_indexable(place)
            yield place
        root = str(folder)
        if root not in self._home.inboxes:
            return
        if all_indexable:
            self._too_long.pop(root, None)
        self._unreadable.pop(root, None)
        for error in errors:
            if not isinstance(error, FileNotFoundError):
                self._unreadable[root] = f"cannot read {error.filename}: {error.strerror}"
                break

    def _admit(self) -> None:
        for place in self._admitter.admit(self._images.take(time.monotonic(), _BATCH)):
            self._images.notice(place, time.monotonic())
        self._admitter.admit_compared()

    def _reunite(self) -> None:
        for place, version in self._sidecars.take(time.monotonic(), _BATCH):
            if self._home.route(place).inbox.keep:
                continue
            try:
                is_undecided = self._stragglers.reunite(place, version)
            except (OSError, UnavailableError) as error:
                log.debug("%s waits for the next scan: %s", place, error)
                continue
            except Exception:  # one file must not stop the watcher
                log.exception("cannot file the sidecar %s", place)
                continue
            if is_undecided:
                self._sidecars.notice(place, time.monotonic())


def run_watcher(home: Home, stop: threading.Event) -> None:
    ledger = Ledger(await_database(home, stop))
    with (
        closing(Watcher(home, ledger)) as watcher,
        Presence(ledger.database, part_name("watcher")) as presence,
    ):
        while not stop.is_set():
            watcher.step()
            presence.report(watcher.problem)
