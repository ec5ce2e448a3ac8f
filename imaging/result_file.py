"""The file that every writer writes to."""

import io
from pathlib import Path


class ResultFile(io.BufferedRandom):
    """Empties `path` or creates it. A file that is already there keeps its permissions.

    Given a descriptor, NumPy and Pillow write to it themselves, and report a full disk with no
    error number or not at all. So this file has none, and they fall back on `write`.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "w+"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")
