"""Writes a report so that nobody can read it who cannot read the history and pictures in it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from ...storage.permissions import Access, access_to, create_file


def write_privately(path: Path, page: bytes, sources: Sequence[Path]) -> None:
    path = path.resolve()
    try:
        access = reduce(_common, [access_to(source, path) for source in sources])
    except FileNotFoundError:  # a result has just been collected, and its readers are unknown
        access = Access(os.geteuid(), named={}, others=0, has_acl=False)
    path.unlink(missing_ok=True)  # an earlier report's permissions must not carry over
    create_file(path, replace(access, owner=os.geteuid()))
    path.write_bytes(page)


def _common(first: Access, second: Access) -> Access:
    """What both allow."""
    named = {
        principal: first.rights(principal) & second.rights(principal)
        for principal in (*first.named, *second.named)
    }
    others = first.others & second.others
    return Access(first.owner, named, others, first.has_acl or second.has_acl)
