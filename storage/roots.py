"""Tells an unmounted share from an empty folder."""

import math
import os
from pathlib import Path

from ..config.errors import UnavailableError
from ..config.home import Home, Place
from ..db.catalogue import Catalogue
from . import disk

MARKER = ".denoised-root"


class Roots:
    """Each folder that we write to gets a marker, and the database remembers that it has."""

    def __init__(self, home: Home, catalogue: Catalogue) -> None:
        self._home = home
        self._catalogue = catalogue
        self._marked: set[str] = set()

    def mounted(self, place: Place) -> Place:
        """`place`, after checking that its root is not an unmounted share."""
        root = place.parts[0]
        marker = self._home.locate(Place(root, MARKER))
        if marker.exists():
            return place
        self._marked.discard(root)
        # A mount point that has lost its share is empty, not gone: a user deleted this folder.
        deleted = marker.parent == self._home.path / root and not marker.parent.exists()
        if not deleted and self._catalogue.knows_root(root):
            raise UnavailableError(
                f"{marker} is missing: mount the share, or create that file to go on"
            )
        return place

    def writable(self, place: Place) -> Place:
        """Like `mounted`, and makes and marks a root that is written to for the first time."""
        root = self.mounted(place).parts[0]
        if root not in self._marked:
            marker = self._home.locate(Place(root, MARKER))
            disk.make_folders(marker.parent, like=self._only_inbox_of(root))
            if not marker.exists():
                marker.touch()
            self._catalogue.add_root(root)
            self._marked.add(root)
        return place

    def explain_absence(self, place: Place, seen_ns: float = math.inf) -> None:
        """Raises `UnavailableError` if a file seems to be missing only because its share is.

        An inbox has no marker. But one that a user emptied has changed since the file was seen.
        """
        self.mounted(place)
        root = self._home.locate(Place(place.parts[0]))
        if root.is_dir():
            with os.scandir(root) as entries:
                if any(entries) or root.stat().st_mtime_ns >= seen_ns:
                    return
        raise UnavailableError(f"{root} is missing or empty: mount the share")

    def _only_inbox_of(self, root: str) -> Path | None:
        """An inbox's own output folder lists its files' names, so it is made as private."""
        _, _, name = root.partition(":")
        inbox = self._home.roots.get(f"inbox:{name}")
        if inbox and inbox.is_dir():
            return inbox
        return None
