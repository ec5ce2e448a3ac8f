"""Signs that a file which has stopped changing is still being copied."""

import math
from pathlib import Path
from pathlib import PurePosixPath as Place

from .sidecars import Sidecars
from .store import Store

_BLOCK = 4096
_CHANCE_ZEROS = 3  # bytes at the end of a written block that may be zero as a part of its data


def why_unfinished(store: Store, place: Place) -> str | None:
    sidecars = [sidecar.place for sidecar in Sidecars(store).of(place)]
    for each in (place, *sidecars):
        if store.is_being_written(each):
            return f"a program still has {each.name} open for writing"
    with store.fetch(place) as path:
        if _ends_unwritten(path):
            return "the end of the file has not been written yet"
    return None


def _ends_unwritten(path: Path) -> bool:
    """Windows sets a copy's size first, and then fills it a block at a time.

    Unwritten space thus starts on a block boundary; black rows rarely do. One last block of
    zeros may be padding.
    """
    with path.open("rb") as file:
        blocks = math.ceil(path.stat().st_size / _BLOCK)
        for empty_blocks, index in enumerate(reversed(range(blocks))):
            file.seek(index * _BLOCK)
            data = file.read(_BLOCK).rstrip(b"\0")
            if data:
                return empty_blocks > 1 and len(data) >= _BLOCK - _CHANCE_ZEROS
    return False
