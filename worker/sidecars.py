"""XMP and world files, which travel with their image."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..config.files import SIDECAR_SUFFIXES, fingerprint
from ..imaging.writing import IMAGE_SUFFIXES
from .disk import copy, first_free, holds, sha256

_WORLD_SUFFIXES = {".png": ".pgw", ".tif": ".tfw", ".jpg": ".jgw"}


def copy_sidecars(image: Path, new_image: Path) -> None:
    """Give `new_image` the sidecars of `image`, under names that go with its own."""
    for sidecar, suffix, by_stem in _sidecars(image):
        if suffix.lower().endswith("w") and new_image.suffix != image.suffix:
            suffix = _WORLD_SUFFIXES.get(new_image.suffix, ".wld")
        target = new_image.with_name((new_image.stem if by_stem else new_image.name) + suffix)
        if not holds(target, sha256(sidecar)):
            copy(sidecar, first_free(target))


def move_sidecars(image: Path, new_image: Path) -> None:
    """One named by stem alone stays behind too, while another image of that stem needs it."""
    copy_sidecars(image, new_image)
    for sidecar, _, by_stem in list(_sidecars(image)):
        twins = (
            image.with_suffix(each)
            for suffix in IMAGE_SUFFIXES
            for each in (suffix, suffix.upper())
        )
        if not (by_stem and any(twin != image and os.path.lexists(twin) for twin in twins)):
            sidecar.unlink(missing_ok=True)


def _sidecars(image: Path) -> Iterator[tuple[Path, str, bool]]:
    """Each of `a.xmp` and `a.jpg.xmp`, with its suffix and whether the stem alone names it."""
    for base in dict.fromkeys((image.stem, image.name)):
        for suffix in SIDECAR_SUFFIXES:
            for spelling in (suffix, suffix.upper()):
                # As text, since making paths costs more than looking for these files does.
                name = f"{image.parent}/{base}{spelling}"
                if os.path.lexists(name) and fingerprint(Path(name)):
                    yield Path(name), spelling, base != image.name
                    break
