"""Keeps the decoders' remarks out of the log, only while they work for us.

What they say of a file is raised as an error by our readers, or does not matter.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LIBRARIES = ("tifffile", "imagecodecs", "netpbmfile")
_quiet = ContextVar("quiet", default=False)


@contextmanager
def quiet_libraries() -> Iterator[None]:
    for name in _LIBRARIES:
        logging.getLogger(name).addFilter(_is_wanted)  # does nothing a second time
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def _is_wanted(record: logging.LogRecord) -> bool:
    return not _quiet.get()
