"""Files that belong to an image by their name: XMP and world files, which travel with it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..config.files import SIDECAR_SUFFIXES, fingerprint
from ..imaging.reading import RAW_SUFFIXES
from ..imaging.writing import IMAGE_SUFFIXES
from . import disk

ANY_IMAGE_SUFFIX = [each for s in (*IMAGE_SUFFIXES, *RAW_SUFFIXES) for each in (s, s.upper())]
_WORLD_SUFFIXES = {".png": ".pgw", ".tif": ".tfw", ".jpg": ".jgw"}


class Sidecar(NamedTuple):
    path: Path
    suffix: str
    by_stem: bool  # `a.xmp`, as opposed to `a.jpg.xmp`


def find_namesake(like: Path) -> Path | None:
    """The file of this name, or else of this stem with any image suffix."""
    if not like.parent.is_dir():
        return None
    suffixes = (spelling for suffix in IMAGE_SUFFIXES for spelling in (suffix, suffix.upper()))
    stem = f"{like.parent}/{like.stem}"
    return first_file((str(like), *(stem + suffix for suffix in suffixes)))


def find_sidecars(image: Path) -> list[Sidecar]:
    found, folder = [], str(image.parent)
    for base in dict.fromkeys((image.stem, image.name)):
        for suffix in SIDECAR_SUFFIXES:
            if path := first_file(f"{folder}/{base}{each}" for each in (suffix, suffix.upper())):
                found.append(Sidecar(path, path.name[len(base) :], base != image.name))
    return found


def first_file(names: Iterable[str]) -> Path | None:
    """Every job looks for hundreds of names. A path or an exception costs more than the look."""
    for name in names:
        if os.access(name, os.F_OK) and fingerprint(Path(name)):
            return Path(name)
    return None


def carry_sidecars(image: Path, new_image: Path, *, move: bool = False, renew: bool = True) -> None:
    """Give `new_image` the sidecars of `image`. One that another image shares is only copied.

    Without `renew`, one that `new_image` already has is left, since a user may have edited it.
    """
    for sidecar in find_sidecars(image):
        digest = disk.sha256(sidecar.path)
        target = _name_beside(
            new_image, sidecar, digest, new_format=image.suffix != new_image.suffix
        )
        if not renew and os.path.lexists(target):
            continue
        leaves = move and not (sidecar.by_stem and _has_twin(image))
        if not disk.holds(target, digest):
            if os.path.lexists(target):  # under a name that no image will take for its own
                disk.rename(target, disk.first_free(target.with_name(target.name + ".old")))
            (disk.move_or_copy if leaves else disk.copy)(sidecar.path, target)
        if leaves and disk.holds(sidecar.path, disk.sha256(target)):
            sidecar.path.unlink()


def _name_beside(image: Path, sidecar: Sidecar, digest: str, *, new_format: bool) -> Path:
    suffix = sidecar.suffix
    if new_format and suffix.lower().endswith("w"):
        suffix = _WORLD_SUFFIXES.get(image.suffix, ".wld")
    by_stem = image.with_name(image.stem + suffix)
    anothers = os.path.lexists(by_stem) and not disk.holds(by_stem, digest) and _has_twin(image)
    return by_stem if sidecar.by_stem and not anothers else image.with_name(image.name + suffix)


def _has_twin(image: Path) -> bool:
    """Whether another image beside this one has its stem."""
    return any(os.path.lexists(image.with_suffix(s)) for s in ANY_IMAGE_SUFFIX if s != image.suffix)
