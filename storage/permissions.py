"""Gives a new file or folder no more permissions than the one that it came from.

Who may use a source depends on its mode, its group, its POSIX access control list (ACL) and the
folders above it. The umask, or the default ACL of the target's folder, can narrow that further.
"""

import logging
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import acl
from .acl import EVERYTHING, READ, SEARCH, WRITE, Mode, Principal, Tag

_UNCHANGED = -1  # for chown
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Access:
    """Who may do what. Rights are the three bits of a mode: read, write and search."""

    owner: int
    named: dict[Principal, int]  # the owning group comes first; the owner is among them too
    others: int
    has_acl: bool

    @property
    def is_public(self) -> bool:
        return bool(self.others & READ)

    def rights(self, principal: Principal) -> int:
        return self.named.get(principal, self.others)

    def group_rights(self, group: int) -> int:
        return self.rights(Principal(Tag.GROUP, group))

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


def access_to(source: Path, target: Path) -> Access:
    """Who can use `source`. A folder that is above `target` too guards both, and is left out."""
    source = Path(os.path.realpath(source))
    return _behind(_read_access(source), _folders_only_above(source, _resolve_folder(target)))


def would_expose(source: Path, target: Path) -> bool:
    """Whether a rename would take a file out of a private folder, to where more can read it."""
    if source.parent == target.parent:
        return False
    source = _resolve_folder(source)
    target = _resolve_folder(target)
    own = _read_access(source)
    before = _behind(own, _folders_only_above(source, target))
    if before == own:
        return False
    after = _behind(own, _folders_only_above(target, source))
    if after.is_public and not before.is_public:
        return True
    trusted = [Principal(Tag.USER, user) for user in (own.owner, os.geteuid())]
    return any(
        rights & READ and not before.rights(principal) & READ
        for principal, rights in after.named.items()
        if principal not in trusted
    )


def create_file(path: Path, source: Access | None) -> None:
    """Make an empty file, which must not exist. It is at no moment more open than `source`."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    if source is None:
        os.close(os.open(path, flags, 0o666))
        return
    os.close(os.open(path, flags, _first_mode(path, source, READ | WRITE).bits))
    _grant(path, source, READ | WRITE)


def create_folder(path: Path, source: Access | None) -> None:
    """Make a folder, which must not exist. This process can always write in it."""
    if source is None:
        path.mkdir()
        return
    source = _with_collectors(source, path.parent)
    path.mkdir(_first_mode(path, source, EVERYTHING).bits)
    _grant(path, source, EVERYTHING)


def _resolve_folder(path: Path) -> Path:
    return Path(os.path.realpath(path.parent), path.name)


def _folders_only_above(path: Path, other: Path) -> Iterator[Path]:
    """The folders above `path` that are not above `other` too, from the nearest."""
    folder = path.parent
    while folder.parts != other.parent.parts[: len(folder.parts)]:
        yield folder
        folder = folder.parent


def _behind(access: Access, folders: Iterable[Path]) -> Access:
    for folder in folders:
        access = access.behind(_read_access(folder))
    return access


def _read_access(path: Path) -> Access:
    status = path.stat()
    mode = Mode.of(status.st_mode)
    entries = acl.read(path, acl.ACCESS)
    # Where there is an ACL, the group's bits of the mode are a mask on all of its entries.
    owning_group = Principal(Tag.GROUP, status.st_gid)
    named = {owning_group: entries.get(acl.OWNING_GROUP, EVERYTHING) & mode.group}
    for principal, rights in acl.named(entries).items():
        named[principal] = named.get(principal, 0) | (rights & mode.group)
    # A mode such as 0604 shuts one group out. Only closing the file to all others is sure to.
    others = mode.others
    for rights in named.values():
        others &= rights
    named[Principal(Tag.USER, status.st_uid)] = mode.owner
    return Access(status.st_uid, named, others, has_acl=bool(entries))


def _with_collectors(source: Access, parent: Path) -> Access:
    """Those who share `parent`, and may read the source, must be able to take results away."""
    status = parent.stat()
    sharing = acl.named(acl.read(parent, acl.DEFAULT))
    if status.st_mode & stat.S_ISGID:
        sharing[Principal(Tag.GROUP, status.st_gid)] = Mode.of(status.st_mode).group
    named = dict(source.named)
    for principal, rights in sharing.items():
        if source.rights(principal) & READ:
            named[principal] = source.rights(principal) | (rights & WRITE)
    return Access(source.owner, named, source.others, source.has_acl)


def _first_mode(path: Path, source: Access, most: int) -> Mode:
    """Safe for whatever group and ACL a new file inherits, and final where chmod is refused."""
    parent = path.parent.stat()
    group = source.group_rights(parent.st_gid)
    if not parent.st_mode & stat.S_ISGID:  # Linux then gives it our group, and BSD the folder's
        group &= source.group_rights(os.getegid())
    for principal in acl.named(acl.read(path.parent, acl.DEFAULT)):
        group &= source.rights(principal)
    return Mode(most, group & most, source.others & most)


def _grant(path: Path, source: Access, most: int) -> None:
    """Many SMB shares and FAT disks refuse each step, and the file then keeps its first mode."""
    _choose_group(path, source)
    status = path.stat()
    inherited = acl.read(path.parent, acl.DEFAULT)
    usual = _usual_mode(inherited)
    mode = Mode(
        owner=most,
        group=source.group_rights(status.st_gid) & usual.group & most,
        others=source.others & usual.others & most,
    )
    named = {who: source.rights(who) & rights for who, rights in acl.named(inherited).items()}
    if source.has_acl:
        named |= source.named
    named.pop(Principal(Tag.USER, status.st_uid), None)
    named.pop(Principal(Tag.GROUP, status.st_gid), None)
    named = {who: rights & usual.group & most for who, rights in named.items()}
    with suppress(OSError):
        _set_mode(path, status, mode, {who: rights for who, rights in named.items() if rights})
    if not source.is_public:
        _give_to_owner(path, source.owner)
        if path.stat().st_mode & stat.S_IROTH:
            _warn_once(path.parent)


def _set_mode(path: Path, status: os.stat_result, mode: Mode, named: dict[Principal, int]) -> None:
    acl.remove(path, acl.ACCESS)
    if Mode.of(status.st_mode) != mode:
        path.chmod(mode.bits | (status.st_mode & stat.S_ISGID))
    if named:
        acl.write(path, mode, named)


def _choose_group(path: Path, source: Access) -> None:
    """That of a setgid folder if it may read the source, or else one of the source's own."""
    present = path.stat().st_gid
    if source.group_rights(present) & READ and path.parent.stat().st_mode & stat.S_ISGID:
        return
    for principal, rights in source.named.items():
        if principal.tag == Tag.GROUP and rights & READ:
            with suppress(OSError):  # only a member of a group may give a file to it
                if principal.id != present:
                    os.chown(path, _UNCHANGED, principal.id)
                return


def _give_to_owner(path: Path, owner: int) -> None:
    """Otherwise a daemon that runs as root would shut users out of their own private results."""
    if os.geteuid() != 0 or owner == 0:
        return
    with suppress(OSError):
        os.chown(path, owner, _UNCHANGED)
        if not os.access(path, os.W_OK):  # a container may have taken that power from root
            os.chown(path, 0, _UNCHANGED)


def _usual_mode(default_acl: dict[Principal, int]) -> Mode:
    """The most that any new file would be allowed. A folder's default ACL replaces the umask."""
    if not default_acl:
        return Mode.of(~_umask())
    group = default_acl.get(acl.MASK, default_acl[acl.OWNING_GROUP])
    return Mode(default_acl[acl.OWNER], group, default_acl[acl.OTHERS])


def _umask() -> int:
    """Linux shows it. Elsewhere it can only be read by setting it, which other threads see."""
    with suppress(OSError):
        for line in Path("/proc/self/status").read_bytes().splitlines():
            if line.startswith(b"Umask:"):
                return int(line.removeprefix(b"Umask:"), 8)
    umask = os.umask(0o077)
    os.umask(umask)
    return umask


@cache
def _warn_once(folder: Path) -> None:
    log.warning("%s ignores permissions, so private files are as open as that share is", folder)
