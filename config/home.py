"""The home folder, its inboxes, and where each dropped file's products go.

A *place* is a path that starts with the name of a root, such as `outbox/awg/a.png`. Only places
are stored, so a home folder can be moved and hosts can mount it where they like.
"""

import os
import time
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from .engines import ENGINE_QUEUES, ENGINES
from .errors import UnavailableError, UsageError
from .noises import AUTO, INPAINT, NOISES
from .overlaps import Folder, Role, refuse_overlaps
from .paths import absolute
from .settings import Handling, InboxHandling, InboxSettings, load_settings
from .state import make_state_folder
from .treatment import first_type

Place = PurePosixPath
REFERENCE = "reference"
MASK = "mask"
COMPANIONS = (REFERENCE, MASK)

_DEFAULT_HOME = "~/denoised"
# The roots that every home has. The settings add `inbox:<name>` and `outbox:<name>`.
_ROOTS = {
    "inbox": Role.INBOX,
    "outbox": Role.RESULTS,
    "archive": Role.ORIGINALS,
    "superseded": Role.SUPERSEDED,
    "failed": Role.ORIGINALS,
    "references": Role.COMPANIONS,
    "masks": Role.COMPANIONS,
}


@dataclass(frozen=True)
class Inbox:
    root: str
    path: Path
    handling: InboxHandling
    noise: str | None = None  # None: the first subfolder names it
    keep: bool = False

    def queue(self, noise: str) -> str:
        return ENGINES[self.handling.engine].queue or first_type(noise)


@dataclass(frozen=True)
class Route:
    """What the place of a dropped file says about it."""

    inbox: Inbox
    noise: str  # one type, or a chain
    relative: Place  # below `<noise>/` in the archive and in `failed`
    output: Place  # before its suffix and number are chosen
    companions: dict[str, Place]  # where its reference and mask may be, before their suffixes

    @property
    def queue(self) -> str:
        return self.inbox.queue(self.noise)

    def under(self, root: str) -> Place:
        return root / Place(first_type(self.noise)) / self.relative


class Home:
    """The settings and the folders as they were when it was made. `device` overrides that key."""

    def __init__(self, path: Path | None = None, device: str | None = None) -> None:
        self.path = absolute(path or Path(os.environ.get("DENOISED_HOME") or _DEFAULT_HOME))
        self.loaded_at = time.time()
        self.settings = load_settings(self.path)
        if device:
            self.settings = self.settings.overridden({"device": device})
        self.state = self.resolve(self.settings.state_dir)
        self.broker = self.state / "broker"
        self.logs = self.state / "logs"
        self.models = self.path / "models"
        self.roots = {name: self.resolve(Path(name)) for name in _ROOTS}
        self.inboxes = {"inbox": Inbox("inbox", self.roots["inbox"], self._handling({}))}
        for name, inbox in self.settings.inboxes.items():
            self._add_inbox(name, inbox)
        refuse_overlaps(self._folders())
        # Folders to reprocess can be anywhere, so these two hold whatever no other root does.
        self._all_roots = {**self.roots, "home": self.path, "host": Path("/")}

    @property
    def engine_queues(self) -> list[str]:
        """The queues of the engines that have their own, where an inbox uses that engine."""
        used = {ENGINES[inbox.handling.engine].queue for inbox in self.inboxes.values()}
        return [queue for queue in ENGINE_QUEUES if queue in used]

    def create(self) -> None:
        """Make what a user drops files into. Folders for products appear with the first one."""
        folders = [self.roots["masks"] / INPAINT]
        for noise in NOISES:
            folders.append(self.roots["inbox"] / noise)
            folders.append(self.roots["references"] / noise)
        try:
            make_state_folder(self.state)
            for folder in folders:
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot set up the home folder {self.path}: {error}") from error

    def resolve(self, path: Path) -> Path:
        """A path from the settings, where relative ones start at the home folder."""
        return absolute(path, self.path)

    def locate(self, place: Place) -> Path:
        root, *rest = place.parts
        if root not in self._all_roots:
            raise UnavailableError(f"the settings no longer have the folder {root}; add it again")
        return self._all_roots[root].joinpath(*rest)

    def describe(self, place: Place) -> str:
        """A place as a user knows it: its path, unless its root has left the settings."""
        if place.parts[0] in self._all_roots:
            return str(self.locate(place))
        return str(place)

    def places(self, path: Path) -> list[Place]:
        """The places that name the absolute `path`: more than one only where roots are nested."""
        roots = [root for root, folder in self.roots.items() if path.is_relative_to(folder)]
        if not roots:
            roots = ["home" if path.is_relative_to(self.path) else "host"]
        return [Place(root, path.relative_to(self._all_roots[root])) for root in roots]

    def route(self, place: Place) -> Route:
        self.locate(place)  # raises if the inbox has left the settings
        root, *below = place.parts
        inbox = self.inboxes[root]
        name = root.partition(":")[2]
        noise = inbox.noise or AUTO
        relative = Place(*below)
        if inbox.noise is None and len(below) > 1 and below[0] in NOISES:
            noise = below[0]
            relative = relative.relative_to(noise)
        outbox = Place("outbox", first_type(noise))
        if f"outbox:{name}" in self.roots:
            outbox = Place(f"outbox:{name}")
        companions = {REFERENCE: Place("references", name, *below)}
        # A model file may be one that inpaints, which only a worker can find out.
        if noise == INPAINT or (noise == AUTO and inbox.handling.model):
            companions[MASK] = Place("masks", name, *below)
        return Route(inbox, noise, relative, outbox / relative, companions)

    def _add_inbox(self, name: str, settings: InboxSettings) -> None:
        root = f"inbox:{name}"
        changes = settings.model_dump(include=set(InboxHandling.model_fields), exclude_unset=True)
        try:
            handling = self._handling(changes)
            noise = handling.treatment(settings.noise).noise
            self.roots[root] = self.resolve(settings.path)
            if settings.output:
                self.roots[f"outbox:{name}"] = self.resolve(settings.output)
        except UsageError as error:
            raise UsageError(f"wrong settings: inboxes.{name}: {error}") from None
        self.inboxes[root] = Inbox(root, self.roots[root], handling, noise, settings.keep)

    def _handling(self, changes: dict[str, Any]) -> InboxHandling:
        """The top-level settings with an inbox's `changes`."""
        inherited = set(Handling.model_fields)
        if model := changes.get("model"):
            changes = {**changes, "model": self.resolve(model)}
            inherited.remove("engine")  # the model file names its own
        defaults = InboxHandling(**self.settings.model_dump(include=inherited))
        return defaults.overridden(changes)

    def _folders(self) -> list[Folder]:
        roots = [
            Folder(root, _ROOTS[root.partition(":")[0]], path) for root, path in self.roots.items()
        ]
        return [
            *roots,
            Folder("state", Role.STATE, self.state),
            Folder("the broker's folder", Role.BROKER, self.broker),
            Folder("models", Role.MODELS, self.resolve(self.models)),
            Folder("the home folder", Role.HOME, self.path),
        ]
