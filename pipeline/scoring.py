"""Measures input and result against a clean reference, page by page.

Without one, it adds up the errors that the models estimated.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..config.errors import ImageError
from ..config.outcome import PsnrKind
from ..imaging.reading import open_image, read_page
from ..imaging.source import Page, Samples, Source
from ..models.arrays.quality import Error
from ..models.arrays.window import choose_window
from ..models.plan import Plan


class Score(NamedTuple):
    before: float | None = None
    after: float | None = None
    kind: PsnrKind | None = None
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
                wanted = wanted * _to_units_of(noisy[..., channels], peak, wanted)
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
        kind = PsnrKind.MEASURED if self.active else PsnrKind.ESTIMATED
        return Score(errors[0].psnr, errors[1].psnr, kind, self._peak)

    def _give_up(self, why: str) -> None:
        self._reference, self.problem = None, f"the reference was not used: {why}"


def _to_units_of(noisy: Samples, peak: float, clean: Samples) -> np.float32:
    """A reference of another type is in the image's units, or scaled to its own type or range."""
    whites = [np.iinfo(s.dtype).max if s.dtype.kind in "iu" else 1 for s in (noisy, clean)]
    factors = 1, whites[0] / whites[1], peak / choose_window([np.nan_to_num(clean)]).peak
    mine, theirs = (np.abs(np.nan_to_num(s[::3, ::3].astype(float))).mean() for s in (noisy, clean))
    return np.float32(min(factors, key=lambda factor: abs(factor * theirs - mine)))


def _colours(page: Page) -> int:
    return page.shape[2] - len(page.alpha)


def _comparable(page: Page, clean: Page) -> bool:
    grey_as_rgb = _colours(clean) == 1 and page.rgb
    return page.shape[:2] == clean.shape[:2] and (_colours(page) == _colours(clean) or grey_as_rgb)


def _size(source: Source) -> str:
    page, count = source.pages[0], len(source.pages)
    return f"{page.shape[1]}x{page.shape[0]}x{_colours(page)}" + f" in {count} pages" * (count > 1)
