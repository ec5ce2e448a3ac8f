"""POSIX access control lists, in the form that Linux keeps in extended attributes.

The layout is that of `linux/posix_acl_xattr.h`: a version, then a tag, rights and an id for each
entry. Other systems, and filesystems without ACLs, seem to have none.
"""

import errno
import os
import struct
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

ACCESS = "system.posix_acl_access"
DEFAULT = "system.posix_acl_default"  # of a folder: what new files in it inherit

READ = 4
WRITE = 2
SEARCH = 1
EVERYTHING = READ | WRITE | SEARCH

_HEADER = struct.pack("<I", 2)
_ENTRY = struct.Struct("<HHI")
_NO_ID = 0xFFFFFFFF
# The file has none; or its filesystem has none, which drivers say in several ways.
_NO_ACL = (errno.ENODATA, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL)


class Tag(IntEnum):
    OWNER = 0x01
    USER = 0x02
    OWNING_GROUP = 0x04
    GROUP = 0x08
    MASK = 0x10
    OTHERS = 0x20


class Principal(NamedTuple):
    tag: Tag
    id: int = _NO_ID


class Mode(NamedTuple):
    """The rights in a file's mode."""

    owner: int
    group: int
    others: int

    @classmethod
    def of(cls, bits: int) -> "Mode":
        return cls((bits >> 6) & EVERYTHING, (bits >> 3) & EVERYTHING, bits & EVERYTHING)

    @property
    def bits(self) -> int:
        return (self.owner << 6) | (self.group << 3) | self.others


OWNER = Principal(Tag.OWNER)
OWNING_GROUP = Principal(Tag.OWNING_GROUP)
MASK = Principal(Tag.MASK)
OTHERS = Principal(Tag.OTHERS)


def read(path: Path, kind: str) -> dict[Principal, int]:
    """The rights in each entry. Empty where the mode says it all."""
    if not hasattr(os, "getxattr"):
        return {}
    try:
        data = os.getxattr(path, kind)
    except OSError as error:
        if error.errno in _NO_ACL:
            return {}
        raise
    entries = _ENTRY.iter_unpack(data.removeprefix(_HEADER))
    return {Principal(Tag(tag), number): rights for tag, rights, number in entries}


def named(entries: dict[Principal, int]) -> dict[Principal, int]:
    """The entries for single users and groups, beyond those of the mode."""
    return {who: rights for who, rights in entries.items() if who.tag in (Tag.USER, Tag.GROUP)}


def write(path: Path, mode: Mode, further: dict[Principal, int], kind: str = ACCESS) -> None:
    """Grant `mode`, and further rights to the users and groups in `further`."""
    mask = mode.group
    for rights in further.values():
        mask |= rights
    entries = {
        OWNER: mode.owner,
        OWNING_GROUP: mode.group,
        MASK: mask,
        OTHERS: mode.others,
        **further,
    }
    packed = [_ENTRY.pack(who.tag, rights, who.id) for who, rights in sorted(entries.items())]
    os.setxattr(path, kind, _HEADER + b"".join(packed))


def remove(path: Path, kind: str) -> None:
    if read(path, kind):
        os.removexattr(path, kind)
