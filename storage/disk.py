"""File operations that survive a power cut and never replace a file."""

import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePath
from typing import TypeVar

from . import permissions

P = TypeVar("P", bound=PurePath)

_LONGEST_NAME = 255 - len(".aux.xml")  # bytes, with room for a sidecar's or a note's suffix
_DOUBLE_SUFFIXES = (".ome.tif", ".ome.tiff", ".ome.btf")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def flush(path: Path) -> None:
    """Put a file, and its name, on the disk."""
    for each in (path, path.parent):
        descriptor = os.open(each, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some shares cannot sync a folder
                raise
        finally:
            os.close(descriptor)


def numbered(path: P) -> Iterator[P]:
    """`a.png`, `a-2.png`, `a-3.png`, ..., each short enough to be a file's name."""
    double = next((s for s in _DOUBLE_SUFFIXES if path.name.lower().endswith(s)), "")
    suffix = path.name[-len(double) :] if double else path.suffix if len(path.suffix) < 16 else ""
    for number in count(1):
        stem, tail = path.name.removesuffix(suffix), suffix if number == 1 else f"-{number}{suffix}"
        while len(os.fsencode(stem + tail)) > _LONGEST_NAME:
            stem = stem[:-1]
        yield path.with_name(stem + tail)


def first_free(path: Path) -> Path:
    return next(each for each in numbered(path) if not os.path.lexists(each))


def holds(path: Path, digest: str) -> bool:
    return path.is_file() and sha256(path) == digest


def rename(source: Path, target: Path) -> None:
    """Raises `FileExistsError` where `os.rename` would replace a file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    source.rename(target)


@contextmanager
def writing(target: Path, *, replace: bool = False, like: Path | None = None) -> Iterator[Path]:
    """Yield an empty hidden file beside `target`. If the block succeeds, sync and rename it.

    `target` appears whole or not at all. Without `replace`, one that exists raises
    `FileExistsError`. The file is never more open than `like`, or else than the file it replaces.
    Write into the yielded file: one that is made anew under its name has the usual permissions.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    if like is None and replace and target.exists():
        like = target
    partial = target.with_name(f".denoised-{secrets.token_hex(8)}.part")
    try:
        permissions.create_file(partial, like and permissions.access_to(like, target))
        yield partial
        flush(partial)
        if replace:
            partial.replace(target)
        else:
            rename(partial, target)
        flush(target)
    finally:
        partial.unlink(missing_ok=True)


def copy(source: Path, target: Path) -> None:
    """`target` appears whole or not at all."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(
        f".denoised-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}.part"
    )
    try:
        shutil.copyfile(source, partial)
        with suppress(OSError):  # many SMB shares and FAT disks refuse to set a date or a mode
            shutil.copystat(source, partial)
        flush(partial)
        rename(partial, target)
        flush(target)
    finally:
        partial.unlink(missing_ok=True)


def move_within_filesystem(source: Path, target: Path) -> bool:
    """False, with nothing done, if `target` is on another filesystem."""
    try:
        rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    flush(target)
    return True


def move_or_copy(source: Path, target: Path) -> bool:
    """True if moved. Across filesystems the source stays, for the caller to remove when safe."""
    moved = move_within_filesystem(source, target)
    if not moved:
        copy(source, target)
    return moved


def move(source: Path, target: Path) -> None:
    if not move_or_copy(source, target):
        source.unlink()
