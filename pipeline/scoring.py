"""Measures input and result against a clean reference, page by page.

Without one, it adds up the errors that the models estimated.
"""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from ..config.errors import ImageError
from ..config.outcome import PsnrKind
from ..imaging.reading import open_image, read_page
from ..imaging.source import Page, Samples, Source
from ..models.arrays.quality import SquaredError
from ..models.arrays.window import choose_window
from ..models.channels import Group
from .decode import Input
from .restoring import RestoredPage


@dataclass(frozen=True, kw_only=True)
class Score:
    """PSNR in dB, before and after."""

    before: float | None = None
    after: float | None = None
    kind: PsnrKind | None = None
    peak: float | None = None
    warning: str | None = None  # why the reference was not used


class Scorer:
    """A reference that cannot be used never fails a job."""

    def __init__(self, files: ExitStack, image: Input) -> None:
        self._before = {kind: SquaredError() for kind in PsnrKind}
        self._after = {kind: SquaredError() for kind in PsnrKind}
        self._all_estimated = True
        self._peak: float | None = None
        self._warning: str | None = None
        self._reference: Source | None = None
        path = image.request.reference
        if path is None:
            return
        try:
            reference = files.enter_context(open_image(path, image.request.max_megapixels))
        except (ImageError, OSError) as error:
            self._give_up(str(error))
            return
        pages = image.source.pages
        if len(pages) == len(reference.pages) and all(map(_comparable, pages, reference.pages)):
            self._reference = reference
        else:
            self._give_up(f"it is {_size(reference)} and the image is {_size(image.source)}")

    @property
    def has_reference(self) -> bool:
        return self._reference is not None

    def measure(self, index: int, groups: list[Group], noisy: Samples, restored: Samples) -> None:
        if self._reference is None:
            return
        try:
            clean = read_page(self._reference, index)
        except ImageError as error:
            self._give_up(str(error))
            return
        is_grey = _colours(self._reference.pages[index]) == 1
        for channels, plan in groups:
            wanted = clean[..., :1] if is_grey else clean[..., channels]
            peak = plan.window.peak
            if wanted.dtype != noisy.dtype:
                wanted = wanted * _to_units_of(noisy[..., channels], peak, wanted)
            self._before[PsnrKind.MEASURED].add(noisy[..., channels], wanted, peak, plan.no_data)
            self._after[PsnrKind.MEASURED].add(restored[..., channels], wanted, peak, plan.no_data)
            self._peak = peak

    def add_estimates(self, page: RestoredPage) -> None:
        """One part without an estimate leaves the whole file without one."""
        for (channels, plan), facts in zip(page.groups, page.facts, strict=True):
            if facts.errors is None:
                self._all_estimated = False
                continue
            count = page.noisy[..., channels].size
            self._before[PsnrKind.ESTIMATED].add_estimate(facts.errors.before, count)
            self._after[PsnrKind.ESTIMATED].add_estimate(facts.errors.after, count)
            if not self.has_reference:
                self._peak = plan.window.peak

    def score(self) -> Score:
        kind = PsnrKind.MEASURED if self.has_reference else PsnrKind.ESTIMATED
        if self._before[kind].count == 0 or not (self.has_reference or self._all_estimated):
            return Score(warning=self._warning)
        return Score(
            before=self._before[kind].psnr,
            after=self._after[kind].psnr,
            kind=kind,
            peak=self._peak,
            warning=self._warning,
        )

    def _give_up(self, why: str) -> None:
        self._reference = None
        self._warning = f"the reference was not used: {why}"


def _to_units_of(noisy: Samples, peak: float, clean: Samples) -> np.float32:
    """A reference of another type is in the image's units, or scaled to its own type or range."""
    same_units = 1
    by_type = _white_of_type(noisy) / _white_of_type(clean)
    by_range = peak / choose_window([np.nan_to_num(clean)]).peak
    wanted = _mean_size(noisy)
    found = _mean_size(clean)
    factors = (same_units, by_type, by_range)
    return np.float32(min(factors, key=lambda factor: abs(factor * found - wanted)))


def _white_of_type(samples: Samples) -> int:
    if samples.dtype.kind in "iu":
        return np.iinfo(samples.dtype).max
    return 1


def _mean_size(samples: Samples) -> float:
    return float(np.abs(np.nan_to_num(samples[::3, ::3].astype(float))).mean())


def _colours(page: Page) -> int:
    return page.shape[2] - len(page.alpha)


def _comparable(page: Page, clean: Page) -> bool:
    grey_as_rgb = _colours(clean) == 1 and page.rgb
    return page.shape[:2] == clean.shape[:2] and (_colours(page) == _colours(clean) or grey_as_rgb)


def _size(source: Source) -> str:
    page = source.pages[0]
    size = f"{page.shape[1]}x{page.shape[0]}x{_colours(page)}"
    if len(source.pages) > 1:
        return f"{size} in {len(source.pages)} pages"
    return size
