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


class Fingerprint(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int  # also moves when a copy with the old size and date replaces the file


def fingerprint(path: Path) -> Fingerprint | None:
    """None unless `path` is a regular file: never a link, a pipe or a device."""
    try:
        status = path.lstat()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            return None
        raise
    if not stat.S_ISREG(status.st_mode):
        return None
    return Fingerprint(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_clutter(name: str) -> bool:
    return _CLUTTER.fullmatch(name) is not None


def is_sidecar(name: str) -> bool:
    return name.lower().endswith(SIDECAR_SUFFIXES)


def is_work(name: str) -> bool:
    return not is_clutter(name) and not is_sidecar(name)


def walk(
    folder: Path, unreadable: list[OSError], wanted: Callable[[str], bool] = is_work
) -> Iterator[Path]:
    """By default, every name below `folder` that may be an image. No link is followed."""
    for parent, folders, names in os.walk(folder, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        yield from (Path(parent, name) for name in sorted(names) if wanted(name))
