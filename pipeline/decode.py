"""The first stage: open an image and its mask, and refuse what cannot be done as asked."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..config.errors import ImageError, MaskMissingError, UsageError
from ..config.noises import INPAINT
from ..config.output import Output
from ..config.treatment import Treatment
from ..imaging.facts import file_facts
from ..imaging.masks import Masks
from ..imaging.reading import open_image, read_page
from ..imaging.source import Page, Samples, Source
from ..imaging.writing import choose_format
from ..models.arrays.planes import Mask
from ..models.channels import Layout
from ..models.denoiser import Denoiser
from .stopwatch import Stopwatch


@dataclass(frozen=True)
class Request:
    """One file, and what is to be done with it."""

    path: Path
    treatment: Treatment
    output: Output
    max_megapixels: float
    reference: Path | None = None
    mask: Path | None = None  # for `inpaint`; white is missing
    removed: bool = False  # whether to write what was removed too


class PageReader:
    """Decodes pages on demand, and the page of a single picture only once."""

    def __init__(self, source: Source, stopwatch: Stopwatch) -> None:
        self._source = source
        self._stopwatch = stopwatch
        self._only_page: Samples | None = None

    def __call__(self, index: int) -> Samples:
        if self._only_page is not None:
            return self._only_page
        with self._stopwatch.timing("read"):
            samples = read_page(self._source, index)
        if len(self._source.pages) == 1:
            self._only_page = samples
        return samples


@dataclass(frozen=True, kw_only=True)
class Input:
    """An open image, which the later stages read."""

    request: Request
    treatment: Treatment  # the request's, with the engine and noise type of its model file
    source: Source
    read: PageReader
    masks: Masks | None
    facts: dict[str, int]
    result_format: str
    stopwatch: Stopwatch

    @property
    def samples(self) -> int:
        return sum(math.prod(page.shape) for page in self.source.pages)

    def layout(self, page: Page) -> Layout:
        in_stack = len(self.source.pages) > 1
        return Layout(rgb=page.rgb, alpha=page.alpha, no_data=page.no_data, in_stack=in_stack)

    def mask(self, index: int) -> Mask | None:
        """Which samples of a page the mask marks as missing."""
        return self.masks.of_page(index) if self.masks else None


@contextmanager
def open_input(denoiser: Denoiser, request: Request) -> Iterator[Input]:
    """Raises `ImageError`, also where a later stage finds the treatment unfit for this image."""
    with ExitStack() as files:
        try:
            yield _open(files, denoiser, request)
        except UsageError as error:
            raise ImageError(str(error), "Change the noise type, engine, model or mask.") from error


def _open(files: ExitStack, denoiser: Denoiser, request: Request) -> Input:
    treatment = denoiser.library.resolve_treatment(request.treatment)
    stopwatch = Stopwatch()
    with stopwatch.timing("read"):
        source = files.enter_context(open_image(request.path, request.max_megapixels))
        facts = file_facts(source)
    read = PageReader(source, stopwatch)
    masks = None
    if treatment.noise == INPAINT and request.mask:
        masks = Masks(_open_mask(files, request.mask, request.max_megapixels), source)
    elif treatment.noise == INPAINT and not _has_nan(source, read):
        raise MaskMissingError(
            "it has no mask and no NaN, so nothing says what to inpaint",
            "Supply a mask of the same name and size, white where the image is missing.",
        )
    return Input(
        request=request,
        treatment=treatment,
        source=source,
        read=read,
        masks=masks,
        facts=facts,
        result_format=choose_format(source, request.output),
        stopwatch=stopwatch,
    )


def _open_mask(files: ExitStack, path: Path, max_megapixels: float) -> Source:
    try:
        return files.enter_context(open_image(path, max_megapixels))
    except ImageError as error:
        raise type(error)(f"its mask cannot be used: {error}", error.remedy) from error


def _has_nan(source: Source, read: PageReader) -> bool:
    floats = (index for index, page in enumerate(source.pages) if page.dtype.kind == "f")
    return any(np.isnan(read(index)).any() for index in floats)
