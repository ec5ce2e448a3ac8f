"""What every file format is read as: pages of samples, and metadata."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .colour_space import ColourSpace
from .palette import Palette

Samples = NDArray[Any]

METRES_PER_INCH = 0.0254
CENTIMETRES_PER_INCH = 2.54
# PNG and BMP count the pixels in a metre with 31 bits.
_HIGHEST_DPI = (2**31 - 1) * METRES_PER_INCH


class Format(StrEnum):
    PNG = "png"
    TIFF = "tiff"
    JPEG = "jpeg"
    WEBP = "webp"
    BMP = "bmp"
    PNM = "pnm"
    JPEG2000 = "jpeg2000"
    AVIF = "avif"
    HEIC = "heic"


class Axis(StrEnum):
    TIME = "T"
    DEPTH = "Z"
    CHANNEL = "C"


@dataclass(frozen=True, kw_only=True)
class Position:
    """A page's place in its stack, counted from 0. One file may hold several stacks."""

    stack: int = 0
    time: int = 0
    depth: int = 0
    channel: int = 0


@dataclass(frozen=True)
class Page:
    """One plane of (height, width, channels), described without decoding it.

    Pages are equal when they should be treated alike, so `position` is not compared.
    """

    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    rgb: bool = False  # the first three channels
    alpha: tuple[int, ...] = ()
    cmyk: bool = False
    palette: Palette | None = None  # of a one-channel page
    channel: int = 0  # shared by the pages of one channel of one series
    no_data: float | None = None
    position: Position | None = field(default=None, compare=False)  # None outside any stack

    @classmethod
    def plain(cls, height: int, width: int, channels: int, dtype: Any) -> "Page":
        """Grey, grey and alpha, RGB or RGBA."""
        alpha = ()
        if channels in (2, 4):
            alpha = (channels - 1,)
        return cls((height, width, channels), np.dtype(dtype), rgb=channels >= 3, alpha=alpha)

    def as_float(self) -> "Page":
        return replace(self, dtype=np.dtype(np.float32))

    @property
    def is_plain(self) -> bool:
        """Whether it is grey, grey and alpha, RGB or RGBA."""
        plain = Page.plain(*self.shape, self.dtype)
        same_channels = self.rgb == plain.rgb and self.alpha == plain.alpha
        return same_channels and self.shape[2] <= 4


@dataclass(frozen=True)
class Metadata:
    """What can be carried from one format to another."""

    icc: bytes | None = None
    exif: bytes | None = None  # a TIFF header and directories
    xmp: bytes | None = None
    iptc: bytes | None = None
    dpi: tuple[float, float] | None = None
    text: dict[str, str] = field(default_factory=dict)
    colour_space: ColourSpace | None = None


@dataclass(frozen=True)
class Stamp:
    """How a result is labelled and encoded."""

    note: str  # what processed it
    strip: bool = False
    quality: int | None = None  # for lossy formats
    as_float: bool = False  # float32 in place of integers, in TIFF

    def page_for(self, page: Page) -> Page:
        """The result's page that takes the place of the input's."""
        return page.as_float() if self.as_float else page


class Source(ABC):
    """An open image file. Opening reads headers only, so limits are checked before decoding."""

    format: Format
    pages: Sequence[Page]
    axes: tuple[Axis, ...] = ()  # those along which it has several pages, the slowest first
    lossy: bool = False  # or for another reason not written again in its own format
    scientific: bool = False  # has axes, calibration or georeferencing that only TIFF can hold
    unportable: str | None = None  # what another format would show wrongly

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    @abstractmethod
    def read(self, index: int) -> Samples:
        """The samples of `pages[index]`, in its shape and type."""

    @abstractmethod
    def metadata(self) -> Metadata:
        """As much as is readable: odd metadata is no reason to refuse a picture."""

    def can_become_float(self) -> bool:
        """Whether a TIFF of the same numbers as floats would mean the same."""
        return all(
            page.dtype.kind in "iu"
            and not (page.palette or page.alpha or page.cmyk)
            and page.no_data is None
            for page in self.pages
        )

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        """Write `planes` in this file's own format, if that keeps more than `metadata` holds."""
        return False

    def _whole(self) -> bytes:
        self.file.seek(0)
        return self.file.read()


def white_of(samples: Samples) -> int:
    """The value that becomes 255 in an 8-bit format. It depends on the type, not the picture."""
    if samples.dtype == np.uint16:
        return 65535
    return 255


def usable_dpi(across: float, down: float) -> tuple[float, float] | None:
    """None for the zeros and huge numbers that programs write in place of a resolution."""
    if 0 < across <= _HIGHEST_DPI and 0 < down <= _HIGHEST_DPI:
        return across, down
    return None
