"""Chooses which results a report shows, from those whose files are still as the job left them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from ...config.errors import ImageError
from ...config.files import fingerprint
from ...config.noises import NONE
from ...db.history import Record
from ...imaging.reading import open_image
from ...storage.disk import sha256
from .crops import Crops, make_crops

# A whole page is decoded for each crop, so a few huge scans use up the time of a whole gallery.
_MEGAPIXELS_A_PICTURE = 25
_QUICK_MEGAPIXELS = 2
_LARGEST_HASHED = 64_000_000  # bytes


class _NotShownError(Exception):
    """Its text ends the sentence "Passed over 3 results ..."."""


@dataclass(frozen=True)
class Gallery:
    pictures: list[tuple[Record, Crops]]
    passed_over: Counter[str]


def make_gallery(
    done: list[Record], count: int, max_megapixels: float, progress: Callable[[float], None]
) -> Gallery:
    gallery = Gallery([], Counter())
    cropper = _Cropper(max_megapixels, budget=count * _MEGAPIXELS_A_PICTURE)
    for record in _varied(done):
        if len(gallery.pictures) == count:
            break
        try:
            gallery.pictures.append((record, cropper.crop(record)))
        except _NotShownError as why:
            gallery.passed_over[str(why)] += 1
        except (ImageError, OSError):
            gallery.passed_over["whose files could not be read"] += 1
        progress(len(gallery.pictures))
    return gallery


def _varied(done: list[Record]) -> Iterator[Record]:
    """The newest of each noise type in turn. Images found clean come last: nothing changed."""
    by_noise: defaultdict[str, dict[str, Record]] = defaultdict(dict)
    for record in done:
        if not record["superseded_at"]:
            by_noise[record["noise"]].setdefault(record["output"], record)
    clean = by_noise.pop(NONE, {})
    rounds = zip_longest(*(records.values() for records in by_noise.values()))
    return filter(None, chain(*rounds, clean.values()))


class _Cropper:
    def __init__(self, max_megapixels: float, budget: float) -> None:
        self._limit, self._budget = max_megapixels, budget

    def crop(self, record: Record) -> Crops:
        before = _unchanged(record["original"], record["input_sha256"])
        after = _unchanged(record["output"], record["output_sha256"])
        with open_image(before, self._limit) as original, open_image(after, self._limit) as result:
            sizes = [page.shape[:2] for page in original.pages]
            if sizes != [page.shape[:2] for page in result.pages]:
                raise _NotShownError("whose files have changed since")
            self._spend(max(height * width for height, width in sizes) / 1e6)
            return make_crops(original, result)

    def _spend(self, megapixels: float) -> None:
        if self._budget <= 0 and megapixels > _QUICK_MEGAPIXELS:
            raise _NotShownError("of large images, to save time")
        self._budget -= megapixels


def _unchanged(name: str | None, digest: str) -> Path:
    found = fingerprint(Path(name)) if name else None
    if not name or found is None:
        raise _NotShownError("whose files have been taken away")
    if found.size <= _LARGEST_HASHED and sha256(Path(name)) != digest:
        raise _NotShownError("whose files have changed since")
    return Path(name)
