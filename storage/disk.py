"""File operations that survive a power cut, replace no file, and keep private files private."""

import errno
import hashlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..config.files import fingerprint
from . import permissions
from .naming import alternatives

_COPY_BLOCK = 2**20


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def holds(path: Path, digest: str) -> bool:
    return path.is_file() and sha256(path) == digest


def flush(path: Path) -> None:
    """Put a file, and its name, on the disk."""
    _sync(path)
    _sync(path.parent)


def first_free(wanted: Path, content: Path | None = None) -> Path:
    """The first of `naming.alternatives` that nothing has."""
    return next(path for path in alternatives(wanted, content) if not os.path.lexists(path))


def make_folders(folder: Path, like: Path | None = None) -> None:
    """Make what is missing of `folder`, with each level no more open than that level of `like`."""
    missing = []
    like = like and like.absolute()
    while not os.path.lexists(folder):
        missing.append((folder, like))
        if like and like.name == folder.name:
            like = like.parent
        folder = folder.parent
    for new, source in reversed(missing):
        with suppress(FileExistsError):  # another worker was quicker
            permissions.create_folder(new, source and permissions.access_to(source, new))
        with suppress(PermissionError):  # a drop folder may be written to, but not opened
            _sync(new.parent)


def create(path: Path, like: Path | None = None) -> None:
    """Make an empty file and its folders, no more open than the file `like` and its folders."""
    make_folders(path.parent, like and like.parent)
    permissions.create_file(path, like and permissions.access_to(like, path))


def partial_beside(target: Path) -> Path:
    """A hidden name that no other process or host will choose."""
    return target.with_name(f".denoised-{secrets.token_hex(8)}.part")


@contextmanager
def writing(
    target: Path, *, replace: bool = False, like: Path | None = None, repeated: bool = False
) -> Iterator[Path]:
    """Yield an empty hidden file beside `target`. If the block succeeds, sync and rename it.

    `target` appears whole or not at all. Without `replace`, one that exists raises
    `FileExistsError`. The file is never more open than `like`, or else than the file it replaces.
    Write into the yielded file: one that is made anew under its name has the usual permissions.

    `repeated` is for a write that is made again after a crash, by one writer at a time. The
    hidden name then follows from the target's, so that the next try removes what the last left.
    """
    if like is None and replace and target.exists():
        like = target
    if repeated:
        digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()
        partial = target.with_name(f".denoised-{digest[:16]}.part")
        remove(partial)
    else:
        partial = partial_beside(target)
    try:
        create(partial, like)
        yield partial
        _sync(partial)
        if replace:
            partial.replace(target)
        else:
            rename(partial, target)
        _sync(target.parent)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    """A file that is not there is no error, even on a filesystem that is read-only."""
    if os.path.lexists(path):
        path.unlink(missing_ok=True)


def rename(source: Path, target: Path) -> None:
    """Raises `FileExistsError` where `os.rename` would replace a file."""
    make_folders(target.parent, source.parent)
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    source.rename(target)


def copy(source: Path, target: Path) -> None:
    """`target` appears as one whole version of `source`, or not at all."""
    version = fingerprint(source)
    with writing(target, like=source, repeated=True) as partial:
        with source.open("rb") as old, partial.open("r+b") as new:
            shutil.copyfileobj(old, new, _COPY_BLOCK)
        if fingerprint(source) != version:
            raise OSError(errno.EAGAIN, "It changed while it was copied", str(source))
        _copy_attributes(source, partial)


def try_rename(source: Path, target: Path) -> bool:
    """False, with the file untouched, if `target` is on another filesystem or open to more."""
    make_folders(target.parent, source.parent)
    if permissions.would_expose(source, target):
        return False
    try:
        rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    flush(target)
    return True


def move_or_copy(source: Path, target: Path) -> bool:
    """True if `source` has gone. Otherwise it was copied, for the caller to remove when safe.

    A file with several hard links is never renamed: a write through another would change it.
    """
    if source.lstat().st_nlink <= 1:
        if try_rename(source, target):
            return True
        copy(source, target)
        return False
    version = fingerprint(source)
    copy(source, target)
    if fingerprint(source) != version:
        return False
    source.unlink()  # whatever is still written to it stays under its other names
    return True


def move(source: Path, target: Path) -> None:
    if not move_or_copy(source, target):
        source.unlink()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some shares cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def _copy_attributes(source: Path, target: Path) -> None:
    """Dates, users' extended attributes and write protection, each of which a share may refuse."""
    status = source.stat()
    with suppress(OSError):
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            for name in os.listxattr(source):
                if name.startswith("user."):
                    os.setxattr(target, name, os.getxattr(source, name))
    if not status.st_mode & stat.S_IWUSR:
        with suppress(OSError):
            target.chmod(stat.S_IMODE(target.stat().st_mode) & ~stat.S_IWUSR)
