"""Hints from the operating system that something in an inbox has changed.

Hints make the watcher quick. Its scans make it right, so a lost hint only delays a file.
"""

import logging
import os
from pathlib import Path
from queue import SimpleQueue

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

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


class Watch(events.FileSystemEventHandler):
    """Puts each changed path below `folder` on `hints`, with whether it is a folder to scan."""

    def __init__(self, folder: Path, hints: SimpleQueue[tuple[str, bool]]) -> None:
        self._folder, self._hints = folder, hints
        self._observer: BaseObserver | None = None
        self._watched: tuple[int, int] | None = None
        self._refused = False

    def dispatch(self, event: events.FileSystemEvent) -> None:
        """Runs in watchdog's thread, which an exception would end silently: so it does no work."""
        if not isinstance(event, events.DirDeletedEvent):
            self._hints.put((os.fsdecode(event.dest_path or event.src_path), event.is_directory))

    def ensure(self) -> bool:
        """Whether events are arriving. Starts again if the folder was replaced or a thread died."""
        status = self._folder.stat()
        identity = status.st_dev, status.st_ino
        if self._refused or (identity == self._watched and self._is_alive()):
            return not self._refused
        self.close()
        self._observer, self._watched = Observer(), identity
        try:
            self._observer.schedule(self, str(self._folder), recursive=True, event_filter=_WANTED)
            self._observer.start()
        except FileNotFoundError:
            raise
        except OSError as error:
            log.warning("cannot watch %s (%s), so it is polled instead", self._folder, error)
            self.close()
            self._refused = True
        self._hints.put((str(self._folder), True))
        return not self._refused

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
        self._observer = None

    def _is_alive(self) -> bool:
        observer = self._observer
        threads = [observer, *observer.emitters] if observer else []
        return len(threads) > 1 and all(thread.is_alive() for thread in threads)
