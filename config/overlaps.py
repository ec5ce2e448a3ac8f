"""Refuses folders of the daemon that lie in one another where that would do harm."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import permutations
from pathlib import Path

from .errors import UsageError
from .noises import NOISES
from .paths import nearest_existing

_MOUNT_TABLE = Path("/proc/self/mountinfo")


class Role(Enum):
    INBOX = auto()
    RESULTS = auto()
    ORIGINALS = auto()
    SUPERSEDED = auto()
    COMPANIONS = auto()
    MODELS = auto()
    STATE = auto()
    BROKER = auto()
    HOME = auto()


# What may lie inside a folder of each role. Nothing may lie inside any other: an inbox would take
# it as new images, reprocessing as originals, a job as its reference, and the broker deletes it.
_MAY_HOLD = {
    # People empty these folders, so they must not hold an original or the history.
    Role.RESULTS: {Role.RESULTS, Role.SUPERSEDED, Role.COMPANIONS},
    Role.STATE: set(Role) - {Role.INBOX},
    Role.HOME: set(Role),
}
# These are written to through a subfolder for each noise type, which may be a link.
_SORTED_BY_NOISE = (Role.RESULTS, Role.ORIGINALS, Role.SUPERSEDED, Role.COMPANIONS)


@dataclass(frozen=True)
class Folder:
    name: str
    role: Role
    path: Path


@dataclass(frozen=True)
class _Mount:
    device: bytes
    source: Path  # the folder of the device's filesystem that is mounted
    point: Path


def refuse_overlaps(folders: Sequence[Folder]) -> None:
    mounts = _read_mounts()
    paths = {folder: set(_paths_into(folder, mounts)) for folder in folders}
    enclosing = {folder: _with_parents(paths[folder]) for folder in folders}
    for outer, inner in permutations(folders, 2):
        if inner.role in _MAY_HOLD.get(outer.role, ()):
            continue
        if paths[outer] & enclosing[inner]:
            raise UsageError(
                f"{inner.name} ({inner.path}) and {outer.name} ({outer.path}) overlap; "
                "move one of them"
            )


def _with_parents(paths: set[Path]) -> set[Path]:
    return paths.union(*(path.parents for path in paths))


def _paths_into(folder: Folder, mounts: Sequence[_Mount]) -> Iterator[Path]:
    """Every path that leads to `folder`, or to a part of it that is stored elsewhere."""
    parts = [folder.path]
    if folder.role in _SORTED_BY_NOISE:
        subfolders = (folder.path / noise for noise in NOISES)
        parts += [Path(os.path.realpath(each)) for each in filter(os.path.islink, subfolders)]
    if folder.role not in (
        Role.HOME,
        Role.STATE,
    ):  # the daemon's other folders may be mounted there
        parts += [mount.point for mount in mounts if mount.point.is_relative_to(folder.path)]
    for part in parts:
        yield part
        yield from _other_mounts_of(part, mounts)


def _other_mounts_of(path: Path, mounts: Sequence[_Mount]) -> Iterator[Path]:
    """Where else `path` appears, through a bind mount or a share that is mounted twice."""
    existing = nearest_existing(path)
    missing = path.relative_to(existing)
    for own in mounts:
        if not existing.is_relative_to(own.point):
            continue
        on_device = own.source / existing.relative_to(own.point)
        for other in mounts:
            if other.device == own.device and on_device.is_relative_to(other.source):
                twin = other.point / on_device.relative_to(other.source)
                # NFS gives every export the source /, and a mount may be covered by another.
                if twin != existing and _is_same_folder(twin, existing):
                    yield twin / missing


def _is_same_folder(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return False


def _read_mounts() -> list[_Mount]:
    """See proc_pid_mountinfo(5). Systems other than Linux have no such table."""
    if not _MOUNT_TABLE.exists():
        return []
    rows = [line.split(b" ") for line in _MOUNT_TABLE.read_bytes().splitlines()]
    return [
        _Mount(device, _unescaped(source), _unescaped(point))
        for _id, _parent, device, source, point, *_options in rows
    ]


def _unescaped(field: bytes) -> Path:
    """The table writes white space and backslashes in octal."""
    raw = re.sub(rb"\\([0-7]{3})", lambda digits: bytes([int(digits[1], 8)]), field)
    return Path(os.fsdecode(raw))
