"""Which filesystem a path is on."""

from pathlib import Path
from typing import NamedTuple

import psutil

_NETWORK = ("nfs", "cifs", "smb", "afp", "9p", "ceph", "lustre", "fuse.sshfs", "fuse.glusterfs")


class Mount(NamedTuple):
    point: str
    filesystem: str


def mount_of(path: Path) -> Mount:
    """The mount nearest to `path`. Of two at one point, the later covers the earlier."""
    nearest = Mount("/", "")
    for mount in psutil.disk_partitions(all=True):
        if path.is_relative_to(mount.mountpoint) and len(mount.mountpoint) >= len(nearest.point):
            nearest = Mount(mount.mountpoint, mount.fstype)
    return nearest


def is_on_network(path: Path) -> bool:
    return mount_of(path).filesystem.startswith(_NETWORK)
