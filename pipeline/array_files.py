"""The files that `dctl bpfa` reads and writes. None is ever replaced."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..config.errors import ImageError, UsageError
from ..imaging.png import write_png
from ..imaging.reading import open_image, read_page
from ..imaging.source import Metadata, Page, Samples, Source, Stamp
from ..imaging.tiff_writing import write_tiff
from ..imaging.writing import IMAGE_SUFFIXES, SUFFIXES
from ..models.arrays.planes import split_missing
from ..models.arrays.transforms import LUMA
from ..storage import disk
from .batch import collect

STAMP = Stamp("denoised (bpfa)")


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Errors gain the file's name and their remedy, since no record will carry those."""
    try:
        yield
    except ImageError as error:
        if isinstance(error.__cause__, UsageError):  # here the options are at fault, not the file
            raise error.__cause__ from None
        raise ImageError(f"{path}: {error}. {error.remedy}", error.remedy) from error


@contextmanager
def open_named(path: Path, max_megapixels: float) -> Iterator[Source]:
    with naming_errors(path), open_image(path, max_megapixels) as source:
        yield source


def images_in(inputs: Sequence[Path]) -> list[Path]:
    """The files named, and those below the folders named that have an image's suffix."""
    found = (item.path for item in collect(inputs, Path(os.devnull), None))
    paths = [path for path in found if path in inputs or path.suffix.lower() in IMAGE_SUFFIXES]
    if not paths:
        raise UsageError(f"there are no images in {', '.join(map(str, inputs))}")
    return paths


def colour_channels(page: Page) -> list[int]:
    return [channel for channel in range(page.shape[2]) if channel not in page.alpha]


def colours(source: Source, index: int = 0, *, grey: bool = False) -> Samples:
    """A page without its alpha, as floats in its own units, with NaN for no data."""
    page = source.pages[index]
    samples, missing = split_missing(read_page(source, index), page.no_data)
    values = samples if missing is None else np.where(missing, np.nan, samples)
    values = values[..., colour_channels(page)].astype(np.float32)
    if grey:
        values = (values[..., :3] @ np.array(LUMA) if page.rgb else values.mean(2))[..., None]
    return values


def only_page(source: Source) -> Page:
    if len(source.pages) > 1:
        raise UsageError(
            f"{source.file.name} has {len(source.pages)} pages; give one, "
            "or for a whole stack use `dctl denoise --engine bpfa`"
        )
    return source.pages[0]


def array_format(wanted: Path, channels: int = 1, dtype: str = "uint8") -> str:
    """For `write_array`. Raises `UsageError` for a name whose format can't hold the samples."""
    chosen = named_format(wanted)
    if channels not in (1, 3) or dtype not in ("uint8", "uint16"):
        if chosen != "tiff":
            raise UsageError(f"{wanted} must end in .tif to hold these {dtype} samples")
    elif chosen is None:
        raise UsageError(f"{wanted} must end in .png or .tif")
    return chosen or "tiff"


def write_array(wanted: Path, samples: Samples, like: Path) -> str:
    """Write (height, width, channels) samples that have no metadata."""
    height, width, channels = samples.shape
    page = Page((height, width, channels), samples.dtype, rgb=channels == 3)
    write = write_png if array_format(wanted, channels, samples.dtype.name) == "png" else write_tiff
    return publish(wanted, lambda path: write(path, page, samples, Metadata(), STAMP), like)


def publish(wanted: Path, write: Callable[[Path], None], like: Path) -> str:
    """Write a file that is no more open than `like`. Returns `wanted`, numbered if taken."""
    path = disk.first_free(wanted)
    with disk.writing(path, like=like) as partial:
        write(partial)
    return str(path.absolute())


def named_format(path: Path) -> str | None:
    return next((name for name in ("png", "tiff") if path.suffix.lower() in SUFFIXES[name]), None)
