"""Paths that a user has typed, in the settings or on the command line."""

import os
import re
from pathlib import Path

from .errors import UsageError

# Linux's NAME_MAX and PATH_MAX. The second counts the zero that ends a path.
_LONGEST_NAME_BYTES = 255
_PATH_LIMIT_BYTES = 4096
# D:\results, \\server\share or smb://server/share. Each would pass for a relative path.
_FOREIGN_START = re.compile(r"[a-z]:|\\|(smb|nfs|afp|file):/", re.IGNORECASE)
_SHOWN_CHARACTERS = 60


def check_path(path: Path) -> Path:
    """Returns `path`, or raises `UsageError` if it cannot name a file on this system."""
    text = str(path)
    if _FOREIGN_START.match(text) or _is_share_name(path):
        raise UsageError(
            f"{text} is a Windows or network path; mount that drive or share on this host, "
            "and give the folder where it is mounted, such as /mnt/results"
        )
    if "\0" in text:
        raise UsageError(f"the path {text!r} holds a zero byte")
    try:
        encoded = os.fsencode(text)
    except UnicodeEncodeError:
        raise UsageError(f"this locale cannot spell the path {text}; set PYTHONUTF8=1") from None
    if any(len(name) > _LONGEST_NAME_BYTES for name in encoded.split(b"/")):
        raise UsageError(
            f"the path {abbreviated(path)} is too long: "
            f"each name in it may have {_LONGEST_NAME_BYTES} bytes"
        )
    if len(encoded) >= _PATH_LIMIT_BYTES:
        raise UsageError(
            f"the path {abbreviated(path)} is too long: it may have {_PATH_LIMIT_BYTES - 1:,} bytes"
        )
    return path


def absolute(path: Path, start: Path = Path()) -> Path:
    """`path` with `~` and links resolved. A relative one begins at `start`."""
    check_path(path)
    try:
        expanded = path.expanduser()
    except RuntimeError:
        raise UsageError(
            f"{path} starts at the home folder of a user who is unknown here; give the whole path"
        ) from None
    return check_path(Path(os.path.realpath(start / expanded)))


def abbreviated(path: Path) -> str:
    """The start of a path that is too long to show."""
    return f"{str(path)[:_SHOWN_CHARACTERS]}..."


def nearest_existing(path: Path) -> Path:
    """`path` itself, or the folder above it in which it would be made."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def _is_share_name(path: Path) -> bool:
    """Linux reads //server/share as /server/share, which is meant only if /server exists."""
    if path.root != "//" or len(path.parts) == 1:
        return False
    return not os.path.lexists(f"/{path.parts[1]}")
