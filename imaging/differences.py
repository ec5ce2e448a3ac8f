"""Writes the difference between an image and its result, a page at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from .checking import check_result
from .directories import Dialect
from .exif import Exif, orientation_only
from .source import Format, Page, Samples, Source, Stamp
from .tiff_writing import Layout, is_large, page_writer

DifferenceWriter = Callable[[int, Samples, Samples], None]  # a page's index, input and result


@contextmanager
def difference_writer(path: Path, source: Source, note: str) -> Iterator[DifferenceWriter]:
    """A float32 TIFF with the pages and channels of `source`, and of its metadata the orientation.

    Alpha is an ordinary channel here, or its zeros would hide the others.
    """
    pages = [Page(page.shape, np.dtype(np.float32), rgb=page.rgb) for page in source.pages]
    exif = Exif.from_block(orientation_only(source.metadata().exif))
    layouts = [Layout(page=page, exif=exif) for page in pages]
    with page_writer(path, layouts, Stamp(note), Dialect(big=is_large(pages))) as write:
        yield lambda index, noisy, result: write(index, _difference(noisy, result))
    check_result(path, Format.TIFF, pages)


def _difference(noisy: Samples, result: Samples) -> Samples:
    exact = np.result_type(noisy.dtype, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):  # the image may hold infinities
        return np.subtract(noisy, result, dtype=exact).astype(np.float32, copy=False)
