"""Files that belong to an image by their name: XMP and world files, which travel with it."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from pathlib import PurePosixPath as Place

from ..config.files import SIDECAR_SUFFIXES
from ..imaging.reading import RAW_SUFFIXES
from ..imaging.writing import IMAGE_SUFFIXES
from .local import LocalStore
from .store import Store, first_free

_WORLD_SUFFIXES = {".png": ".pgw", ".tif": ".tfw", ".jpg": ".jgw"}
_ANY_WORLD_SUFFIX = ".wld"


@dataclass(frozen=True)
class Sidecar:
    image: Place
    place: Place
    suffix: str
    by_stem: bool  # `a.xmp`, as opposed to `a.jpg.xmp`


class Sidecars:
    def __init__(self, store: Store) -> None:
        self._store = store

    def of(self, image: Place) -> list[Sidecar]:
        """Each once, also on a filesystem that ignores the case of names."""
        bases = dict.fromkeys((image.stem, image.name))
        names = {
            base + suffix: (base, suffix)
            for base, suffix in product(bases, _in_both_cases(SIDECAR_SUFFIXES))
        }
        found: dict[str, Sidecar] = {}
        for name in self._store.find(image.parent, names):
            base, suffix = names[name]
            sidecar = Sidecar(image, image.with_name(name), suffix, by_stem=base != image.name)
            found.setdefault(name.lower(), sidecar)
        return list(found.values())

    def copy_all(self, image: Place, new_image: Place, *, renew: bool = True) -> None:
        for sidecar in self.of(image):
            self.copy(sidecar, new_image, renew=renew)

    def move_all(self, image: Place, new_image: Place) -> None:
        for sidecar in self.of(image):
            self.move(sidecar, new_image)

    def copy(self, sidecar: Sidecar, new_image: Place, *, renew: bool = True) -> None:
        """Without `renew`, one that `new_image` has already stays: a user may have edited it."""
        digest = self._store.sha256(sidecar.place)
        target = self._place_beside(new_image, sidecar, digest)
        if self._store.holds(target, digest) or (not renew and self._store.exists(target)):
            return
        self._vacate(target)
        self._store.copy(sidecar.place, target)

    def move(self, sidecar: Sidecar, new_image: Place) -> None:
        """One that another image shares is only copied."""
        if sidecar.by_stem and self._has_twin(sidecar.image):
            self.copy(sidecar, new_image)
            return
        digest = self._store.sha256(sidecar.place)
        target = self._place_beside(new_image, sidecar, digest)
        if not self._store.holds(target, digest):
            self._vacate(target)
            self._store.move_or_copy(sidecar.place, target)
        if self._store.holds(sidecar.place, self._store.sha256(target)):
            self._store.remove(sidecar.place)

    def _vacate(self, place: Place) -> None:
        """Keep an earlier sidecar, under a name that no image will take for its own."""
        if self._store.exists(place):
            self._store.move(place, first_free(self._store, place.with_name(place.name + ".old")))

    def _place_beside(self, image: Place, sidecar: Sidecar, digest: str) -> Place:
        suffix = sidecar.suffix
        is_world_file = suffix.lower().endswith("w")
        if is_world_file and image.suffix != sidecar.image.suffix:
            suffix = _WORLD_SUFFIXES.get(image.suffix, _ANY_WORLD_SUFFIX)
        by_stem = image.with_name(image.stem + suffix)
        is_taken = self._store.exists(by_stem) and not self._store.holds(by_stem, digest)
        if not sidecar.by_stem or (is_taken and self._has_twin(image)):
            return image.with_name(image.name + suffix)
        return by_stem

    def _has_twin(self, image: Place) -> bool:
        """Whether another image beside this one has its stem."""
        others = (name for name in _with_image_suffixes(image.stem) if name != image.name)
        return any(self._store.find(image.parent, others))


def carry_sidecars(image: Path, new_image: Path) -> None:
    """Copy the sidecars of a local file to another. Not for results with stripped metadata."""
    Sidecars(LocalStore()).copy_all(Place(image), Place(new_image))


def image_names(sidecar: Place) -> list[str]:
    """`a.jpg.xmp` belongs to `a.jpg`, and `a.xmp` to `a` with any image's suffix."""
    suffix = next(each for each in SIDECAR_SUFFIXES if sidecar.name.lower().endswith(each))
    base = sidecar.name[: -len(suffix)]
    return [base, *_with_image_suffixes(base)]


def find_namesake(store: Store, like: Place) -> Place | None:
    """The file of this name, or else of this stem with any image suffix."""
    if not store.is_folder(like.parent):
        return None
    names = [like.name, *(like.stem + suffix for suffix in _in_both_cases(IMAGE_SUFFIXES))]
    for name in store.find(like.parent, names):
        return like.with_name(name)
    return None


def _with_image_suffixes(stem: str) -> list[str]:
    return [stem + suffix for suffix in _in_both_cases((*IMAGE_SUFFIXES, *RAW_SUFFIXES))]


def _in_both_cases(suffixes: tuple[str, ...]) -> list[str]:
    return [spelling for suffix in suffixes for spelling in (suffix, suffix.upper())]
