"""Finds an image's clean reference, and measures input and result against it page by page.

Without one, it adds up the errors that the models estimated.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..config.errors import ImageError
from ..config.files import fingerprint
from ..imaging.reading import open_image, read_page
from ..imaging.source import Page, Samples, Source
from ..imaging.writing import IMAGE_SUFFIXES
from ..models.denoiser import Plan
from ..models.quality import Error
from ..models.window import choose_window


def find_reference(like: Path) -> Path | None:
    """The file of this name, or else of this stem with any image suffix."""
    if not like.parent.is_dir():
        return None
    suffixes = (spelling for suffix in IMAGE_SUFFIXES for spelling in (suffix, suffix.upper()))
    return next(filter(fingerprint, (like, *map(like.with_suffix, suffixes))), None)


class Score(NamedTuple):
    before: float | None = None
    after: float | None = None
    kind: str | None = None
    peak: float | None = None


class Scorer:
    """A reference that cannot be used never fails a job: `problem` says what was wrong with it."""

    def __init__(
        self, stack: ExitStack, source: Source, path: Path | None, max_megapixels: float
    ) -> None:
        self._measured = Error(), Error()
        self._estimated: tuple[Error, Error] | None = Error(), Error()
        self._peak: float | None = None
        self.problem: str | None = None
        self._reference: Source | None = None
        if path is None:
            return
        try:
            self._reference = stack.enter_context(open_image(path, max_megapixels))
        except (ImageError, OSError) as error:
            self._give_up(str(error))
            return
        mine, theirs = source.pages, self._reference.pages
        if len(mine) != len(theirs) or not all(map(_comparable, mine, theirs)):
            self._give_up(f"it is {_size(self._reference)} and the image is {_size(source)}")

    @property
    def active(self) -> bool:
        return self._reference is not None

    def add(
        self, index: int, plans: list[tuple[slice, Plan]], noisy: Samples, restored: Samples
    ) -> None:
        if self._reference is None:
            return
        try:
            clean = read_page(self._reference, index)
        except ImageError as error:
            self._give_up(str(error))
            return
        grey = _colours(self._reference.pages[index]) == 1
        for channels, plan in plans:
            wanted = clean[..., :1] if grey else clean[..., channels]
            self._peak = peak = plan.window.peak
            if wanted.dtype != noisy.dtype:
                wanted = wanted * np.float32(peak / choose_window([np.nan_to_num(wanted)]).peak)
            for error, samples in zip(self._measured, (noisy, restored), strict=True):
                error.add(samples[..., channels], wanted, peak, plan.no_data)

    def add_estimate(self, errors: tuple[float, float] | None, plan: Plan, count: int) -> None:
        """One part without an estimate leaves the whole file without one."""
        if errors is None or self._estimated is None:
            self._estimated = None
            return
        self._peak = plan.window.peak
        for total, mean_square in zip(self._estimated, errors, strict=True):
            total.add_estimate(mean_square, count)

    def score(self) -> Score:
        errors = self._measured if self.active else self._estimated
        if errors is None or not errors[0].count:
            return Score()
        kind = "measured" if self.active else "estimated"
        return Score(errors[0].psnr, errors[1].psnr, kind, self._peak)

    def _give_up(self, why: str) -> None:
        self._reference, self.problem = None, f"the reference was not used: {why}"


def _colours(page: Page) -> int:
    return page.shape[2] - len(page.alpha)


def _comparable(page: Page, clean: Page) -> bool:
    grey_as_rgb = _colours(clean) == 1 and page.rgb
    return page.shape[:2] == clean.shape[:2] and (_colours(page) == _colours(clean) or grey_as_rgb)


def _size(source: Source) -> str:
    page, count = source.pages[0], len(source.pages)
    return f"{page.shape[1]}x{page.shape[0]}x{_colours(page)}" + f" in {count} pages" * (count > 1)
