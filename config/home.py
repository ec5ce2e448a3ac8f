"""The home folder, its inboxes, and where each dropped file's products go.

A *place* is a path that starts with the name of a root, such as `outbox/awg/a.png`. Only places
are stored, so a home folder can be moved and hosts can mount it where they like.
"""

import os
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

from .engines import ENGINE_QUEUES, ENGINES
from .errors import UnavailableError, UsageError
from .noises import AUTO, INPAINT, NOISES
from .settings import Handling, InboxHandling, InboxSettings, load_settings

Place = PurePosixPath
_FOLDERS = ("inbox", "outbox", "archive", "superseded", "failed", "references", "masks")
COMPANIONS = REFERENCE, MASK = "reference", "mask"


@dataclass(frozen=True)
class Inbox:
    root: str
    path: Path
    handling: InboxHandling
    noise: str | None = None  # None: the first subfolder names it
    keep: bool = False

    def queue(self, noise: str) -> str:
        return ENGINES[self.handling.engine].queue or noise


@dataclass(frozen=True)
class Route:
    """What the place of a dropped file says about it."""

    inbox: Inbox
    noise: str
    relative: Place  # below `<noise>/` in the archive and in `failed`
    output: Place  # before its suffix and number are chosen
    companions: dict[str, Place]  # where its reference and mask may be, before their suffixes

    @property
    def queue(self) -> str:
        return self.inbox.queue(self.noise)

    def under(self, root: str) -> Place:
        return root / Place(self.noise) / self.relative


class Home:
    def __init__(self, path: Path | None = None) -> None:
        self.path = (
            (path or Path(os.environ.get("DENOISED_HOME") or "~/denoised")).expanduser().resolve()
        )
        self.settings = settings = load_settings(self.path)
        self.state = self.resolve(settings.state_dir)
        self.models = self.path / "models"
        self.roots = {name: self.resolve(Path(name)) for name in _FOLDERS}
        self.inboxes = {"inbox": Inbox("inbox", self.roots["inbox"], self._handling({}))}
        for name, own in settings.inboxes.items():
            self._add_inbox(name, own)
        self._refuse_loops()
        # Folders to reprocess can be anywhere, so these two hold whatever no other root does.
        self._all_roots = {**self.roots, "home": self.path, "host": Path("/")}

    @property
    def engine_queues(self) -> list[str]:
        """The queues of the engines that have their own, where an inbox uses that engine."""
        used = {ENGINES[inbox.handling.engine].queue for inbox in self.inboxes.values()}
        return [queue for queue in ENGINE_QUEUES if queue in used]

    def create(self) -> None:
        """Make what a user drops files into. Folders for products appear with the first one."""
        try:
            for folder in (
                self.state,
                self.roots["masks"] / INPAINT,
                *(self.roots[root] / noise for root in ("inbox", "references") for noise in NOISES),
            ):
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot set up the home folder {self.path}: {error}") from error

    def resolve(self, path: Path) -> Path:
        """A path from the settings, where relative ones start at the home folder."""
        return (self.path / path.expanduser()).resolve()

    def locate(self, place: Place) -> Path:
        root, *rest = place.parts
        if root not in self._all_roots:
            raise UnavailableError(f"the settings no longer have the folder {root}; add it again")
        return self._all_roots[root].joinpath(*rest)

    def describe(self, place: Place) -> str:
        """A place as a user knows it: its path, unless its root has left the settings."""
        return str(self.locate(place) if place.parts[0] in self._all_roots else place)

    def places(self, path: Path) -> list[Place]:
        """The places that name the absolute `path`: more than one only where roots are nested."""
        inside = [root for root, folder in self.roots.items() if path.is_relative_to(folder)]
        inside = inside or ["home" if path.is_relative_to(self.path) else "host"]
        return [root / Place(path.relative_to(self._all_roots[root])) for root in inside]

    def route(self, place: Place) -> Route:
        self.locate(place)
        root, *parts = place.parts
        inbox, name = self.inboxes[root], root.partition(":")[2]
        named = inbox.noise is None and len(parts) > 1 and parts[0] in NOISES
        noise, relative = inbox.noise or (parts[0] if named else AUTO), Place(*parts[named:])
        outbox = (
            Place(f"outbox:{name}") if f"outbox:{name}" in self.roots else Place("outbox", noise)
        )
        may_inpaint = noise == INPAINT or (noise == AUTO and inbox.handling.model)
        kinds = COMPANIONS if may_inpaint else (REFERENCE,)
        companions = {kind: Place(f"{kind}s", name, *parts) for kind in kinds}
        return Route(inbox, noise, relative, outbox / relative, companions)

    def _add_inbox(self, name: str, own: InboxSettings) -> None:
        root = f"inbox:{name}"
        changes = own.model_dump(include=set(InboxHandling.model_fields), exclude_unset=True)
        handling = self._handling(changes)
        try:
            handling.treatment(own.noise)
        except UsageError as error:
            raise UsageError(f"wrong settings: inboxes.{name}: {error}") from None
        self.roots[root] = self.resolve(own.path)
        self.inboxes[root] = Inbox(root, self.roots[root], handling, own.noise, own.keep)
        if own.output:
            self.roots[f"outbox:{name}"] = self.resolve(own.output)

    def _handling(self, changes: dict[str, Any]) -> InboxHandling:
        model = changes.get("model") and self.resolve(changes["model"])
        inherited = set(Handling.model_fields) - ({"engine"} if model else set())  # it has its own
        defaults = InboxHandling(**self.settings.model_dump(include=inherited))
        return defaults.overridden({**changes, "model": model})

    def _refuse_loops(self) -> None:
        """Anything written below an inbox would be taken as a new image, again and again."""
        others = {**self.roots, "state": self.state, "the home folder": self.path}
        for inbox, (name, folder) in product(self.inboxes.values(), others.items()):
            feeds = name != "the home folder" and inbox.path.is_relative_to(folder)
            if name != inbox.root and (folder.is_relative_to(inbox.path) or feeds):
                raise UsageError(
                    f"{name} ({folder}) and {inbox.root} ({inbox.path}) overlap; move one of them"
                )
