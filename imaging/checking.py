"""Opens a result again before anyone else can, and compares its headers with its input's."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..config.errors import ImageError
from .reading import open_image
from .source import Format, Page

_EIGHT_BIT_FORMATS = (Format.JPEG, Format.WEBP)
_REMEDY = "The original is unharmed. Try another format, and report this as a bug."


def check_result(path: Path, chosen: str, pages: Sequence[Page]) -> None:
    """Raises `ImageError` unless `path` opens as the format `chosen`, with pages like these."""
    try:
        with open_image(path, math.inf) as result:
            found_format = result.format
            found_pages = result.pages
    except ImageError as error:
        raise _faulty(f"it does not open ({error})") from error
    if found_format != chosen:
        raise _faulty(f"it is {found_format}, not {chosen}")
    if len(found_pages) != len(pages):
        raise _faulty(f"it has {len(found_pages)} pages, not {len(pages)}")
    for page, found in zip(pages, found_pages, strict=True):
        if not _holds(found, page, chosen):
            raise _faulty(f"a page is {found.shape} {found.dtype}, not {page.shape} {page.dtype}")


def _holds(found: Page, page: Page, chosen: str) -> bool:
    if page.palette:  # which JPEG and WebP lack, and which may be read back as colours
        return found.shape[:2] == page.shape[:2]
    if chosen not in _EIGHT_BIT_FORMATS:
        return found.shape == page.shape and found.dtype == page.dtype
    if found.shape[:2] != page.shape[:2] or found.dtype != np.uint8:
        return False
    # WebP is always RGB and leaves out opaque alpha.
    return chosen == Format.WEBP or found.shape == page.shape


def _faulty(detail: str) -> ImageError:
    return ImageError(f"the result failed its check: {detail}", _REMEDY)
