"""Signs that a file which has stopped changing is still being copied."""

import errno
import fcntl
import signal
from pathlib import Path

from .mounts import is_on_network
from .sidecars import find_sidecars

_BLOCK = 4096


def why_unfinished(path: Path) -> str | None:
    for each in (path, *(sidecar.path for sidecar in find_sidecars(path))):
        if is_being_written(each):
            return f"a program still has {each.name} open for writing"
    return "the end of the file has not been written yet" if _ends_unwritten(path) else None


def _ends_unwritten(path: Path) -> bool:
    """Windows sets a copy's size first and fills it by blocks. Black pixels start anywhere."""
    with path.open("rb") as file:
        last = (path.stat().st_size - 1) // _BLOCK
        for index in range(last, -1, -1):
            file.seek(index * _BLOCK)
            if data := file.read(_BLOCK).rstrip(b"\0"):
                return index < last - 1 and len(data) > _BLOCK - 4
    return False


def is_being_written(path: Path) -> bool:
    """Whether a process on this host has `path` open for writing, as far as Linux will say.

    It refuses a read lease on such a file. Only the file's owner or root may ask.
    """
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    with path.open("rb") as file:
        try:
            # A writer's arrival while the lease is held sends SIGIO, which would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            # Network filesystems refuse leases for reasons of their own.
            return error.errno == errno.EAGAIN and not is_on_network(path)
    return False
