"""The home folder, its inboxes, and where each dropped file's products go.

A *place* is a path that starts with the name of a root, such as `outbox/awg/a.png`. Only places
are stored, so a home folder can be moved and hosts can mount it where they like.
"""

import os
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePosixPath

from .errors import UnavailableError, UsageError
from .settings import Handling, load_settings
from .treatment import AUTO, NOISES

Place = PurePosixPath
_FOLDERS = ("inbox", "outbox", "archive", "superseded", "failed", "references")


@dataclass(frozen=True)
class Inbox:
    root: str
    path: Path
    handling: Handling
    noise: str | None = None  # None: the first subfolder names it
    keep: bool = False


@dataclass(frozen=True)
class Route:
    """What the place of a dropped file says about it."""

    inbox: Inbox
    noise: str
    relative: Place  # below `<noise>/` in the archive and in `failed`
    output: Place  # before its suffix and number are chosen
    reference: Place  # likewise, before its suffix

    def under(self, root: str) -> Place:
        return root / Place(self.noise) / self.relative


class Home:
    def __init__(self, path: Path | None = None) -> None:
        self.path = (
            (path or Path(os.environ.get("DENOISED_HOME") or "~/denoised")).expanduser().resolve()
        )
        self.settings = settings = load_settings(self.path)
        self.state = self._folder(settings.state_dir)
        self.models = self.path / "models"
        self.roots = {name: self._folder(Path(name)) for name in _FOLDERS}
        self.inboxes = {"inbox": Inbox("inbox", self.roots["inbox"], settings)}
        for name, own in settings.inboxes.items():
            handling = settings.overridden(
                own.model_dump(include=set(Handling.model_fields), exclude_unset=True)
            )
            root = f"inbox:{name}"
            self.roots[root] = self._folder(own.path)
            self.inboxes[root] = Inbox(root, self.roots[root], handling, own.noise, own.keep)
            if own.output:
                self.roots[f"outbox:{name}"] = self._folder(own.output)
        self._refuse_loops()

    def create(self) -> None:
        """Make what a user drops files into. Folders for products appear with the first one."""
        try:
            for folder in (
                self.state,
                *(self.roots[root] / noise for root in ("inbox", "references") for noise in NOISES),
            ):
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot set up the home folder {self.path}: {error}") from error

    def locate(self, place: Place) -> Path:
        root, *rest = place.parts
        if root not in self.roots:
            raise UnavailableError(f"the settings no longer have the folder {root}; add it again")
        return self.roots[root].joinpath(*rest)

    def describe(self, place: Place) -> str:
        """A place as a user knows it: its path, unless its root has left the settings."""
        return str(self.locate(place) if place.parts[0] in self.roots else place)

    def places(self, path: Path) -> list[Place]:
        """The places that name `path`."""
        inside = (
            (root, folder) for root, folder in self.roots.items() if path.is_relative_to(folder)
        )
        return [root / Place(path.relative_to(folder)) for root, folder in inside]

    def route(self, place: Place) -> Route:
        self.locate(place)
        root, *parts = place.parts
        inbox, name = self.inboxes[root], root.partition(":")[2]
        reference = Place("references", name, *parts)
        named = inbox.noise is None and len(parts) > 1 and parts[0] in NOISES
        noise, relative = inbox.noise or (parts[0] if named else AUTO), Place(*parts[named:])
        outbox = (
            Place(f"outbox:{name}") if f"outbox:{name}" in self.roots else Place("outbox", noise)
        )
        return Route(inbox, noise, relative, outbox / relative, reference)

    def _folder(self, path: Path) -> Path:
        return (self.path / path.expanduser()).resolve()

    def _refuse_loops(self) -> None:
        """Anything written below an inbox would be taken as a new image, again and again."""
        others = {**self.roots, "state": self.state, "the home folder": self.path}
        for inbox, (name, folder) in product(self.inboxes.values(), others.items()):
            feeds = name != "the home folder" and inbox.path.is_relative_to(folder)
            if name != inbox.root and (folder.is_relative_to(inbox.path) or feeds):
                raise UsageError(
                    f"{name} ({folder}) and {inbox.root} ({inbox.path}) overlap; move one of them"
                )
