"""Gives a new file or folder no more permissions than the one that it came from.

Who may use a source depends on its mode, its group, its POSIX access control list (ACL) and the
folders above it. The umask, or the default ACL of the target's folder, can only narrow that.
"""

import logging
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from . import acl
from .acl import EVERYTHING, READ, SEARCH, WRITE, Principal, Tag

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Access:
    """Who may do what. Rights are the three bits of a mode: read, write and search."""

    owner: int
    named: dict[Principal, int]  # the owner and the owning group are among them
    others: int
    has_acl: bool

    def rights(self, principal: Principal) -> int:
        return self.named.get(principal, self.others)

    def behind(self, folder: "Access") -> "Access":
        """What is left for those who have to pass through `folder` first."""
        if folder.others & SEARCH:
            return self
        named = {
            principal: self.rights(principal)
            for principal in (*self.named, *folder.named)
            if folder.rights(principal) & SEARCH
        }
        return Access(self.owner, named, 0, self.has_acl or folder.has_acl)

    def limited(self, group: int, others: int) -> "Access":
        named = {principal: rights & group for principal, rights in self.named.items()}
        return replace(self, named=named, others=self.others & others)


def access_to(source: Path, target: Path) -> Access:
    """Who can use `source`. A folder that is above `target` too guards both, and is left out."""
    source = source.resolve()
    shared = target.parent.resolve()
    access = _read_access(source)
    for folder in source.parents:
        if shared.is_relative_to(folder):
            break
        access = access.behind(_read_access(folder))
    return access


def create_file(path: Path, access: Access | None) -> None:
    """Make an empty file, which must not exist. It is at no moment more open than `access`."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    if access is None:
        os.close(os.open(path, flags, 0o666))
        return
    access = access.limited(READ | WRITE, READ | WRITE)
    # Whatever group the file is given, its members may do what everyone may.
    os.close(os.open(path, flags, _mode(READ | WRITE, access.others, access.others)))
    _grant(path, access, READ | WRITE)


def create_folder(path: Path, access: Access | None) -> None:
    """Make a folder, which must not exist. This process can always write in it."""
    if access is None:
        path.mkdir()
        return
    path.mkdir(_mode(EVERYTHING, access.others, access.others))
    parent = path.parent.stat()
    group = Principal(Tag.GROUP, parent.st_gid)
    is_shared = parent.st_mode & stat.S_ISGID and parent.st_mode & stat.S_IWGRP
    if is_shared and access.rights(group) & READ:
        # The group of a shared folder must be able to collect what is put below it.
        access = replace(access, named={**access.named, group: access.rights(group) | WRITE})
    _grant(path, access, EVERYTHING)


def narrow(path: Path, access: Access) -> None:
    """Close a file that was moved out of a private folder to those whom that folder kept out."""
    if access == _read_access(path):
        return
    _apply(path, access, stat.S_IMODE(path.stat().st_mode) >> 6 & EVERYTHING)


def _read_access(path: Path) -> Access:
    status = path.stat()
    entries = acl.read(path, acl.ACCESS)
    group = status.st_mode >> 3 & EVERYTHING  # with an ACL, these bits are its mask
    named = {
        principal: rights & group
        for principal, rights in entries.items()
        if principal.tag in (Tag.USER, Tag.GROUP)
    }
    owning_group = Principal(Tag.GROUP, status.st_gid)
    named[owning_group] = named.get(owning_group, 0) | entries.get(acl.OWNING_GROUP, group) & group
    # A mode such as 0604 shuts one group out. Only closing the file to all others is sure to.
    others = status.st_mode & EVERYTHING
    for rights in named.values():
        others &= rights
    named[Principal(Tag.USER, status.st_uid)] = status.st_mode >> 6 & EVERYTHING
    return Access(status.st_uid, named, others, has_acl=bool(entries))


def _grant(path: Path, access: Access, owner_rights: int) -> None:
    usual = _usual_mode(path.parent)
    _apply(path, access.limited(usual >> 3 & EVERYTHING, usual & EVERYTHING), owner_rights, access)


def _apply(path: Path, access: Access, owner_rights: int, source: Access | None = None) -> None:
    """`source` is `access` before the umask. If everyone may read it, so may any group or ACL."""
    source = source or access
    is_public = bool(source.others & READ)
    if not is_public:
        _hand_over(path, source)
    status = path.stat()
    group = Principal(Tag.GROUP, status.st_gid)
    group_rights = access.rights(group)
    if is_public and group not in access.named:
        group_rights = status.st_mode >> 3 & source.others
    mode = _mode(owner_rights, group_rights, access.others)
    # Many SMB shares and FAT disks refuse all of this. The file then keeps its first mode.
    with suppress(OSError):
        if not is_public:
            acl.remove(path, acl.ACCESS)  # inherited from the folder, and may name anyone
        if status.st_mode & 0o777 != mode:
            path.chmod(mode | status.st_mode & stat.S_ISGID)
        if access.has_acl and not is_public:
            owner = Principal(Tag.USER, status.st_uid)
            named = {
                who: rights for who, rights in access.named.items() if who not in (owner, group)
            }
            acl.write(path, mode, named)
    if not is_public and path.stat().st_mode & stat.S_IROTH:
        _warn_once(path.parent)


def _hand_over(path: Path, source: Access) -> None:
    """Give a private file to its source's owner and group, as far as this process may."""
    if os.geteuid() == 0:
        with suppress(OSError):
            os.chown(path, source.owner, -1)
    if source.rights(Principal(Tag.GROUP, path.stat().st_gid)) & READ:
        return
    for group in _reading_groups(source):
        with suppress(OSError):
            os.chown(path, -1, group)
            return


def _reading_groups(access: Access) -> Iterator[int]:
    for principal, rights in access.named.items():
        if principal.tag == Tag.GROUP and rights & READ:
            yield principal.id


def _usual_mode(folder: Path) -> int:
    """The most that a new file in `folder` would be allowed. A default ACL replaces the umask."""
    if entries := acl.read(folder, acl.DEFAULT):
        group = entries.get(acl.MASK, entries[acl.OWNING_GROUP])
        return _mode(EVERYTHING, group, entries[acl.OTHERS])
    return 0o777 & ~_umask()


def _umask() -> int:
    """Linux shows it. Elsewhere it can only be read by setting it, which other threads see."""
    with suppress(OSError):
        for line in Path("/proc/self/status").read_bytes().splitlines():
            if line.startswith(b"Umask:"):
                return int(line.removeprefix(b"Umask:"), 8)
    umask = os.umask(0o077)
    os.umask(umask)
    return umask


def _mode(owner: int, group: int, others: int) -> int:
    return owner << 6 | group << 3 | others


@cache
def _warn_once(folder: Path) -> None:
    log.warning("%s ignores permissions, so private files are as open as that share is", folder)
