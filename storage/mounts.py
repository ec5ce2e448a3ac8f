"""Which filesystem a path is on."""

from pathlib import Path

import psutil

_NETWORK = ("nfs", "cifs", "smb", "afp", "9p", "ceph", "lustre", "fuse.sshfs", "fuse.glusterfs")


def mount_of(path: Path) -> tuple[str, str]:
    """Its mount point and type. Of two at one point, the later covers the earlier."""
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return (nearest.mountpoint, nearest.fstype) if nearest else ("/", "")


def is_on_network(path: Path) -> bool:
    return mount_of(path)[1].startswith(_NETWORK)
