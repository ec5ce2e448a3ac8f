"""Chooses which results a report shows, from those whose files are still as the job left them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from ...config.errors import ImageError
from ...config.files import fingerprint
from ...config.noises import NONE
from ...db.history import JobRecord
from ...imaging.reading import open_image
from ...storage.disk import sha256
from .crops import Crops, make_crops

# A whole page is decoded for each crop, so a few huge scans use up the time of a whole gallery.
_MEGAPIXELS_A_PICTURE = 25
_QUICK_MEGAPIXELS = 2  # an image this small is shown even when that time is used up
_LARGEST_HASHED_BYTES = 64_000_000  # hashing a whole stack takes longer than decoding one page


class _NotShownError(Exception):
    """Its text ends the sentence "Passed over 3 results ..."."""


@dataclass(frozen=True)
class Picture:
    job: JobRecord
    crops: Crops
    files: tuple[Path, Path]  # the original and the result


@dataclass(frozen=True)
class Gallery:
    pictures: list[Picture]
    passed_over: Counter[str]


def make_gallery(
    done: list[JobRecord], count: int, max_megapixels: float, progress: Callable[[float], None]
) -> Gallery:
    pictures: list[Picture] = []
    passed_over: Counter[str] = Counter()
    cropper = _Cropper(max_megapixels, budget=count * _MEGAPIXELS_A_PICTURE)
    for job in _in_turn(done):
        if len(pictures) == count:
            break
        try:
            pictures.append(cropper.crop(job))
        except _NotShownError as reason:
            passed_over[str(reason)] += 1
        except (ImageError, OSError):
            passed_over["whose files could not be read"] += 1
        progress(len(pictures))
    return Gallery(pictures, passed_over)


def _in_turn(done: list[JobRecord]) -> Iterator[JobRecord]:
    """The newest of each noise type in turn. Images found clean come last: nothing changed."""
    by_noise: defaultdict[str, dict[str | None, JobRecord]] = defaultdict(dict)
    for job in done:
        if not job.superseded_at:
            by_noise[job.noise].setdefault(job.output, job)
    clean = by_noise.pop(NONE, {})
    for turn in zip_longest(*(jobs.values() for jobs in by_noise.values())):
        yield from filter(None, turn)
    yield from clean.values()


class _Cropper:
    def __init__(self, max_megapixels: float, budget: float) -> None:
        self._limit = max_megapixels
        self._budget = budget

    def crop(self, job: JobRecord) -> Picture:
        if not (job.outcome and job.original and job.output):
            raise _NotShownError("whose files have been taken away")
        before = _unchanged(Path(job.original), job.outcome.input_sha256)
        after = _unchanged(Path(job.output), job.outcome.output_sha256)
        with open_image(before, self._limit) as original, open_image(after, self._limit) as result:
            sizes = [page.shape[:2] for page in original.pages]
            if sizes != [page.shape[:2] for page in result.pages]:
                raise _NotShownError("whose files have changed since")
            self._spend(max(height * width for height, width in sizes) / 1e6)
            return Picture(job, make_crops(original, result), (before, after))

    def _spend(self, megapixels: float) -> None:
        if self._budget <= 0 and megapixels > _QUICK_MEGAPIXELS:
            raise _NotShownError("of large images, to save time")
        self._budget -= megapixels


def _unchanged(path: Path, digest: str) -> Path:
    found = fingerprint(path)
    if found is None:
        raise _NotShownError("whose files have been taken away")
    if found.size <= _LARGEST_HASHED_BYTES and sha256(path) != digest:
        raise _NotShownError("whose files have changed since")
    return path
