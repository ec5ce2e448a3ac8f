"""Opens an image by its content, and turns whatever a decoder raises into a cause and a remedy."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..config.errors import DenoisedError
from .library_logs import quiet_libraries
from .limits import check_limits
from .refusals import damaged, truncated
from .signatures import HEAD_SIZE, RAW_SUFFIXES, reader_for
from .source import Samples, Source

__all__ = ["RAW_SUFFIXES", "open_image", "read_page"]

# Space set aside for a copy is zeros. Coded pixels and directories never end with this many.
_UNWRITTEN_TAIL = 64


@contextmanager
def open_image(path: Path, max_megapixels: float) -> Iterator[Source]:
    """Raises `ImageError` for what is wrong with the file, and `OSError` for the disk or share."""
    with path.open("rb") as file:
        reader = reader_for(file.read(HEAD_SIZE), path.suffix)
        file.seek(0)
        with _explained(file):
            source = reader(file)
        check_limits(source.pages, file.seek(0, io.SEEK_END), max_megapixels)
        yield source


def read_page(source: Source, index: int) -> Samples:
    with _explained(source.file):
        return source.read(index)


@contextmanager
def _explained(file: IO[bytes]) -> Iterator[None]:
    """Decoders raise almost any type for bad data. Only the system's errors carry a number."""
    try:
        with quiet_libraries():
            yield
    except (DenoisedError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        detail = str(error).strip() or "its pixels cannot be decoded"
        if _ends_unwritten(file):
            raise truncated(f"its data breaks off, or is damaged ({detail})") from error
        raise damaged(detail) from error


def _ends_unwritten(file: IO[bytes]) -> bool:
    size = file.seek(0, io.SEEK_END)
    file.seek(max(0, size - _UNWRITTEN_TAIL))
    return not file.read().strip(b"\0")
