"""Keeps the state folder's contents private, since the database and the logs name users' files.

They are for their owner, and for the state folder's group if that may write to the folder.
"""

import stat
from contextlib import suppress
from pathlib import Path

_READ_WRITE = 0o666
_READ_WRITE_ENTER = 0o777


def make_state_folder(state: Path) -> None:
    """One that exists is left as it is: `state_dir` may name a folder with other uses."""
    if state.is_dir():
        return
    state.mkdir(stat.S_IRWXU | stat.S_IRWXG, parents=True, exist_ok=True)
    restrict(state, state)


def _sharing_group(state: Path) -> int | None:
    """The id of the group whose members may use `dctl` on this state folder, if there is one."""
    status = state.stat()
    if status.st_mode & stat.S_IWGRP:
        return status.st_gid
    return None


def private_file(state: Path, path: Path) -> Path:
    """Make the file `path` if it is missing, and otherwise restrict it."""
    try:
        # An existing file must not be opened: closing it would drop SQLite's locks on it.
        path.touch(stat.S_IRUSR | stat.S_IWUSR, exist_ok=False)
    except FileExistsError:
        restrict(state, path)
    else:
        _set_mode(state, path, _READ_WRITE)
    return path


def private_folder(state: Path, path: Path) -> Path:
    """Make the folder `path` if it is missing, and otherwise restrict it."""
    try:
        path.mkdir(stat.S_IRWXU)
    except FileExistsError:
        restrict(state, path)
    else:
        _set_mode(state, path, path.stat().st_mode | _READ_WRITE_ENTER)
    return path


def restrict(state: Path, path: Path) -> None:
    """Close `path`, if it exists, to those who do not share the state folder."""
    with suppress(FileNotFoundError):
        _set_mode(state, path, path.stat().st_mode)


def _set_mode(state: Path, path: Path, widest: int) -> None:
    status = path.stat()
    mode = stat.S_IMODE(widest) & ~stat.S_IRWXO
    if status.st_gid != _sharing_group(state):
        mode &= ~stat.S_IRWXG
    if mode != stat.S_IMODE(status.st_mode):
        with suppress(OSError):  # only its owner may, and SMB shares and FAT disks have no modes
            path.chmod(mode)
