"""The log of `dctl up`: its own lines and its parts', on the terminal and in the state folder."""

import io
import logging
import sys
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO

from ..config.home import Home
from ..config.logs import Formatter
from ..config.state import private_file, private_folder

# With the file in use, these make the 20 MB that the manual promises.
_FILE_BYTES = 5_000_000
_OLD_FILES = 3
_JSON_ENTRY_START = '{"time": '


class _PrivateFiles(RotatingFileHandler):
    def __init__(self, home: Home) -> None:
        self._state = home.state
        path = private_folder(home.state, home.logs) / "denoised.log"
        super().__init__(path, maxBytes=_FILE_BYTES, backupCount=_OLD_FILES, encoding="utf-8")

    def _open(self) -> io.TextIOWrapper:
        private_file(self._state, Path(self.baseFilename))
        return super()._open()


class DaemonLog(logging.Handler):
    def __init__(self, home: Home) -> None:
        super().__init__()
        self._style = home.settings.log_format
        self._lines = logging.Logger("parts")
        self._lines.addHandler(logging.StreamHandler(sys.stderr))
        self._lines.addHandler(_PrivateFiles(home))

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.info("%s", Formatter("dctl", self._style).format(record))

    def relay(self, part: str, output: IO[bytes]) -> None:
        """Copy a part's output until it ends."""
        for raw in output:
            line = raw.decode(errors="replace").rstrip()
            if line:
                self._lines.info("%s", self._in_style(part, line))

    def _in_style(self, part: str, line: str) -> str:
        """What a part printed without logging it, such as a hang's traceback, becomes JSON too."""
        if self._style != "json" or line.startswith(_JSON_ENTRY_START):
            return line
        record = logging.makeLogRecord({"msg": line, "levelname": "WARNING"})
        return Formatter(part, self._style).format(record)
