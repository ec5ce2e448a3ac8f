"""What every file format is read as: pages of samples, and metadata."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..config.errors import ImageError, IncompleteImageError
from .palette import Palette

Samples = NDArray[Any]


@dataclass(frozen=True)
class Page:
    """One plane of (height, width, channels), described without decoding it."""

    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    rgb: bool = False  # the first three channels
    alpha: tuple[int, ...] = ()
    cmyk: bool = False
    palette: Palette | None = None  # of a one-channel page
    channel: int = 0  # its place along a stack's channel axis
    no_data: float | None = None

    @classmethod
    def plain(cls, height: int, width: int, channels: int, dtype: Any) -> "Page":
        """Grey, grey and alpha, RGB or RGBA."""
        alpha = (channels - 1,) if channels in (2, 4) else ()
        return cls((height, width, channels), np.dtype(dtype), channels >= 3, alpha)


@dataclass(frozen=True)
class Metadata:
    """What can be carried from one format to another."""

    icc: bytes | None = None
    exif: bytes | None = None  # a TIFF header and directories
    xmp: bytes | None = None
    iptc: bytes | None = None
    dpi: tuple[float, float] | None = None
    text: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stamp:
    """How a result is labelled and encoded."""

    note: str  # what processed it
    strip: bool = False
    quality: int | None = None  # for lossy formats


class Source(ABC):
    """An open image file. Opening reads headers only, so limits are checked before decoding."""

    format: str
    pages: Sequence[Page]
    lossy: bool = False
    scientific: bool = False  # has axes, calibration or georeferencing that only TIFF can hold
    unportable: str | None = None  # what another format would show wrongly

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    @abstractmethod
    def read(self, index: int) -> Samples:
        """The samples of `pages[index]`, in its shape and type."""

    @abstractmethod
    def metadata(self) -> Metadata: ...

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        """Write `planes` in this file's own format, if that keeps more than `metadata` holds."""
        return False

    def _whole(self) -> bytes:
        self.file.seek(0)
        return self.file.read()


def white_of(samples: Samples) -> int:
    """Of 8- or 16-bit samples. Cameras put 10 to 14 bits in the low end of 16."""
    bits = max(8, int(samples.max()).bit_length())
    return 2**bits - 1 if bits <= 14 else 65535


def truncated(detail: str) -> IncompleteImageError:
    return IncompleteImageError(f"the file is truncated: {detail}", "Copy the whole file again.")


def damaged(detail: object) -> ImageError:
    return ImageError(f"the file is damaged: {detail}", "Restore it from another copy.")


def unsupported(what: str, remedy: str = "Export it as TIFF or PNG.") -> ImageError:
    return ImageError(f"{what} is not supported", remedy)


def animation() -> ImageError:
    return unsupported("animation", "Export its frames as a multi-page TIFF or as separate files.")
