"""The checks of `dctl doctor` that concern folders, disks and watches."""

import difflib
import os
import shutil
from pathlib import Path

from ..config.errors import UnavailableError
from ..config.home import Home, Place
from ..config.noises import NOISES
from ..config.paths import nearest_existing
from ..db.catalogue import Catalogue
from ..storage.mounts import is_on_network, mount_of
from ..storage.roots import Roots
from .findings import Findings, ok, problem, warning
from .server_checks import open_database

_FULL_BYTES = 100e6  # one large scan
_LOW_BYTES = 2e9  # a morning's work
_TYPO_SIMILARITY = 0.85  # "salt_pepper" has 0.91 with its noise type, and "trip" 0.8 with "stripe"
_WATCH_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_WATCH_SHARE = 0.5  # of that limit, which the user's other programs count against too
_WATCH_HEADROOM = 4  # the limit that is advised, in multiples of today's folders


def check_folders(home: Home) -> Findings:
    home.create()
    yield ok(f"all can be used; drop images into {home.roots['inbox']}")
    for root, folder in home.roots.items():
        if root in home.inboxes:
            yield from _check_inbox(folder, keep=home.inboxes[root].keep)
        else:
            yield from _check_written_folder(folder)
    yield from _check_written_folder(home.state)
    yield from _check_markers(home)
    yield from _find_misspelt_folders(home.roots["inbox"])


def check_disks(home: Home) -> Findings:
    written = [path for root, path in home.roots.items() if root not in home.inboxes]
    existing = map(nearest_existing, [*written, home.state])
    one_per_disk = {folder.stat().st_dev: folder for folder in existing}
    remedy = "Make room: a lossless result can be ten times the size of its JPEG."
    for folder in one_per_disk.values():
        free = shutil.disk_usage(folder).free
        mount_point, _filesystem = mount_of(folder)
        text = f"{free / 1e9:,.1f} GB free on {mount_point}"
        if free >= _LOW_BYTES:
            yield ok(text)
        elif free >= _FULL_BYTES:
            yield warning(text, remedy)
        else:
            yield problem(text, remedy)


def check_watches(home: Home) -> Findings:
    watched = [inbox.path for inbox in home.inboxes.values() if not inbox.handling.poll]
    for folder in filter(is_on_network, watched):
        text = f"{folder} is on a network share, so other hosts' files wait for the next scan"
        yield warning(text, "Set poll = true for it.")
    needed = sum(1 for folder in watched for _ in os.walk(folder))
    text = f"{needed:,} folders to watch"
    if not _WATCH_LIMIT.exists():
        yield ok(text)
        return
    limit = int(_WATCH_LIMIT.read_text())
    text += f", of at most {limit:,}"
    if needed <= _WATCH_SHARE * limit:
        yield ok(text)
    else:
        command = f"sysctl fs.inotify.max_user_watches={_WATCH_HEADROOM * needed}"
        yield warning(text, f"Run `{command}`, or set poll = true.")


def _check_inbox(folder: Path, *, keep: bool) -> Findings:
    if not folder.exists():
        yield problem(f"{folder} does not exist", "Mount or create it.")
    elif not folder.is_dir():
        yield problem(f"{folder} is not a folder", "Move that file away.")
    elif not os.access(folder, os.R_OK | os.X_OK):
        yield problem(f"this user cannot read {folder}", "Give this user access.")
    elif not (keep or os.access(folder, os.W_OK)):
        remedy = "Give this user access, or set keep = true if it is read-only."
        yield problem(f"this user cannot read and write {folder}", remedy)


def _check_written_folder(folder: Path) -> Findings:
    """It may be missing, since it is made with the first file that goes into it."""
    existing = nearest_existing(folder)
    if not existing.is_dir():
        yield problem(f"{existing} is not a folder", "Move that file away.")
    elif not os.access(existing, os.R_OK | os.W_OK | os.X_OK):
        yield problem(f"this user cannot read and write {existing}", "Give this user access.")


def _check_markers(home: Home) -> Findings:
    with open_database(home) as database:
        if database is None:
            return
        roots = Roots(home, Catalogue(database))
        for root in home.roots:
            try:
                roots.mounted(Place(root))
            except UnavailableError as error:
                yield problem(str(error), "Jobs wait until then; none is lost.")


def _find_misspelt_folders(inbox: Path) -> Findings:
    for folder in filter(Path.is_dir, inbox.iterdir()):
        similar = difflib.get_close_matches(folder.name.lower(), NOISES, 1, _TYPO_SIMILARITY)
        if similar and folder.name not in NOISES:
            text = f"{folder} names no noise type, so its files are treated as auto"
            yield warning(text, f"Drop them into {similar[0]} if you meant that.")
