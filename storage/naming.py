"""The names to try for a file whose own name may be taken."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from . import ome

_LONGEST_NAME = 255 - len(".aux.xml")  # bytes, with room for a sidecar's or a note's suffix
_LONGEST_SUFFIX = 15  # characters; more after the last dot is part of the name
_REMOVED = ".removed.tif"


def alternatives(wanted: Path, content: Path | None = None) -> Iterator[Path]:
    """`a.png`, `a-2.png`, `a-3.png`, ..., each short enough to be a file's name.

    An OME-TIFF keeps its name, in a numbered folder: `a.ome.tif`, `a-2/a.ome.tif`, ... It is
    known by its suffix, or by `content`, the file that is to be named.
    """
    suffix = _suffix_of(wanted)
    stem = wanted.name.removesuffix(suffix)
    name = _shortened(stem, suffix)
    yield wanted.with_name(name)
    keeps_name = suffix.lower() in ome.SUFFIXES or (content and ome.read_xml(content))
    for number in count(2):
        if not keeps_name:
            yield wanted.with_name(_shortened(stem, f"-{number}{suffix}"))
            continue
        folder = wanted.with_name(_shortened(stem, f"-{number}"))
        if not os.path.lexists(folder) or (folder.is_dir() and not folder.is_symlink()):
            yield folder / name


def removed_name(result_name: str) -> str:
    """The name for what was removed from the result of this name."""
    return _shortened(Path(result_name).stem, _REMOVED)


def _suffix_of(path: Path) -> str:
    if path.name.lower().endswith(ome.SUFFIXES):
        return Path(path.stem).suffix + path.suffix
    if len(path.suffix) > _LONGEST_SUFFIX:
        return ""
    return path.suffix


def _shortened(stem: str, ending: str) -> str:
    while len(os.fsencode(stem + ending)) > _LONGEST_NAME:
        stem = stem[:-1]
    return stem + ending
