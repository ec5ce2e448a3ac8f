"""Marks the results that `dctl denoise` writes among its inputs, so that no later run takes them.

A mark is an extended attribute, or a hidden file beside the result where the filesystem has no
such attributes. It holds the result's hash, and so does not apply to a later file of that name.
"""

import os
from contextlib import suppress
from pathlib import Path

from . import disk

_ATTRIBUTE = "user.denoised.result"


def mark_result(partial: Path, result: Path, sha256: str, input_name: str) -> None:
    """Called before `partial` is renamed to `result`, so that no crash leaves it unmarked."""
    mark = os.fsencode(f"{sha256}/{input_name}")
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.setxattr(partial, _ATTRIBUTE, mark)
            return
    with disk.writing(_mark_file(result), replace=True, like=partial) as file:
        file.write_bytes(mark)


def input_of(path: Path) -> str | None:
    """The name of the file that `path` was made from, if it is a marked result."""
    sha256, _, input_name = os.fsdecode(_read_mark(path)).partition("/")
    with suppress(OSError):  # one that cannot be read is reported when its turn comes
        if input_name and disk.holds(path, sha256):
            return input_name
    return None


def _read_mark(path: Path) -> bytes:
    if hasattr(os, "getxattr"):
        with suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE)
    with suppress(OSError):
        return _mark_file(path).read_bytes()
    return b""


def _mark_file(result: Path) -> Path:
    return result.with_name(f".{result.name}.result")
