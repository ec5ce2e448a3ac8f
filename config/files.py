"""Which files are work, and how to tell that one has changed."""

import errno
import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

SIDECAR_SUFFIXES = (
    ".xmp",
    ".aux.xml",
    ".prj",
    ".wld",
    ".tfw",
    ".tifw",
    ".jgw",
    ".jpgw",
    ".pgw",
    ".pngw",
    ".bpw",
    ".j2w",
)
# Hidden files, operating systems' clutter, and the names that unfinished copies have.
_CLUTTER = re.compile(
    r"[.~].*|thumbs\.db|desktop\.ini|@eadir|#recycle|\$recycle\.bin|__macosx|lost\+found|icon\r"
    r"|.*(\.(part|partial|filepart|crdownload|download|tmp|temp|!sync|!qb)|~|:zone\.identifier)",
    re.IGNORECASE | re.DOTALL,
)
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
# The database's integers have 64 bits, which in nanoseconds reach from the year 1677 to 2262.
_INTEGER_LIMIT = 2**63


class Fingerprint(NamedTuple):
    """One version of a file."""

    size: int
    modified_ns: int
    # Moves with every write, even one that keeps the size and date; also with chmod and ln.
    changed_ns: int

    @property
    def changed_at(self) -> float:
        return self.changed_ns / 1e9

    def has_size_and_date_of(self, other: "Fingerprint") -> bool:
        return self.size == other.size and self.modified_ns == other.modified_ns


def fingerprint(path: Path) -> Fingerprint | None:
    """None unless `path` is a regular file: never a link, a pipe or a device."""
    try:
        status = path.lstat()
    except OSError as error:
        if error.errno in _NO_SUCH_FILE:
            return None
        raise
    if not stat.S_ISREG(status.st_mode):
        return None
    return Fingerprint(status.st_size, _storable(status.st_mtime_ns), _storable(status.st_ctime_ns))


def _storable(nanoseconds: int) -> int:
    """A date that is out of range wraps around, so that two such dates still differ."""
    return (nanoseconds + _INTEGER_LIMIT) % (2 * _INTEGER_LIMIT) - _INTEGER_LIMIT


def is_clutter(name: str) -> bool:
    return _CLUTTER.fullmatch(name) is not None


def is_sidecar(name: str) -> bool:
    return name.lower().endswith(SIDECAR_SUFFIXES)


def is_work(name: str) -> bool:
    return not is_clutter(name) and not is_sidecar(name)


def walk(
    folder: Path, unreadable: list[OSError], wanted: Callable[[str], bool] = is_work
) -> Iterator[Path]:
    """By default, every name below `folder` that may be an image. No link is followed.

    `os.walk` is recursive in Python 3.11, so a thousand nested folders would end it.
    """
    pending = [folder]
    while pending:
        parent = pending.pop()
        try:
            folders, files = _read_folder(parent)
        except OSError as error:
            unreadable.append(error)
            continue
        for name in sorted(filter(wanted, files)):
            yield parent / name
        for name in sorted(folders, reverse=True):
            if not is_clutter(name):
                pending.append(parent / name)


def _read_folder(folder: Path) -> tuple[list[str], list[str]]:
    """The names of its real subfolders, and of everything else."""
    folders = []
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.name)
            else:
                files.append(entry.name)
    return folders, files
