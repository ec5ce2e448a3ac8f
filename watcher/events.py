"""Hints from the operating system that something in an inbox has changed.

Hints make the watcher quick. Its scans make it right, so a lost hint only delays a file.
"""

import logging
import os
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from ..config.home import Inbox, Place

# Not opens and reads, which our own workers cause.
_WANTED: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileClosedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]
log = logging.getLogger(__name__)


class Hint(NamedTuple):
    inbox: str
    path: str
    is_folder: bool

    def place(self, inbox: Inbox) -> Place | None:
        path = Path(self.path)
        if not path.is_relative_to(inbox.path):
            return None
        return Place(inbox.root, path.relative_to(inbox.path))


class Watch(events.FileSystemEventHandler):
    """Puts a hint on `hints` for each change in a local inbox."""

    def __init__(self, inbox: Inbox, hints: SimpleQueue[Hint]) -> None:
        self._root = inbox.root
        self._folder = inbox.path
        self._hints = hints
        self._observer: BaseObserver | None = None
        self._watched: os.stat_result | None = None
        self._refused = False

    def dispatch(self, event: events.FileSystemEvent) -> None:
        """Runs in watchdog's thread, which an exception would end silently: so it does no work."""
        if not isinstance(event, events.DirDeletedEvent):
            path = os.fsdecode(event.dest_path or event.src_path)
            self._hints.put(Hint(self._root, path, event.is_directory))

    def ensure(self) -> bool:
        """Whether events are arriving. Starts again if the folder was replaced or a thread died."""
        if self._refused:
            return False
        status = self._folder.stat()
        if self._watched and os.path.samestat(status, self._watched) and self._is_alive():
            return True
        self.close()
        self._watched = status
        self._start()
        self._hints.put(Hint(self._root, str(self._folder), is_folder=True))
        return not self._refused

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
        self._observer = None

    def _start(self) -> None:
        self._observer = Observer()
        try:
            self._observer.schedule(self, str(self._folder), recursive=True, event_filter=_WANTED)
            self._observer.start()
        except FileNotFoundError:
            raise
        except (OSError, RecursionError) as error:  # watchdog recurses into nested folders
            log.warning("cannot watch %s (%s), so it is polled instead", self._folder, error)
            self.close()
            self._refused = True

    def _is_alive(self) -> bool:
        if self._observer is None or not self._observer.emitters:
            return False
        return all(thread.is_alive() for thread in (self._observer, *self._observer.emitters))
