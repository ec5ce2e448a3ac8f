"""Tells an unmounted share from an empty folder."""

import math
import os
from pathlib import Path

from ..config.errors import UnavailableError
from ..config.home import Home, Place
from ..db.catalogue import Catalogue

MARKER = ".denoised-root"


class Roots:
    """Each folder that we write to gets a marker, and the database remembers that it has."""

    def __init__(self, home: Home, catalogue: Catalogue) -> None:
        self._home, self._catalogue = home, catalogue
        self._marked: set[str] = set()

    def mounted(self, place: Place) -> Path:
        """The path of `place`, after checking that its root is not an unmounted share."""
        root = place.parts[0]
        marker = self._home.locate(Place(root, MARKER))
        if not marker.exists():
            self._marked.discard(root)
            # A mount point that has lost its share is empty, not gone: a user deleted this folder.
            deleted = marker.parent == self._home.path / root and not marker.parent.exists()
            if not deleted and self._catalogue.knows_root(root):
                raise UnavailableError(
                    f"{marker} is missing: mount the share, or create that file to go on"
                )
        return self._home.locate(place)

    def writable(self, place: Place) -> Path:
        """Like `mounted`, and marks a root that is written to for the first time."""
        path, root = self.mounted(place), place.parts[0]
        if root not in self._marked:
            marker = self._home.locate(Place(root, MARKER))
            marker.parent.mkdir(parents=True, exist_ok=True)
            if not marker.exists():
                marker.touch()
            self._catalogue.add_root(root)
            self._marked.add(root)
        return path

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
