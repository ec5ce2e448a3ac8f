"""Logging, and making users' text safe to show on a terminal."""

import logging
import sys


def printable(text: object) -> str:
    """One line with no control characters: a file's name cannot forge a log entry."""
    if (line := str(text)).isprintable():
        return line
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def log_to_stderr(part: str) -> None:
    handler = logging.StreamHandler(sys.__stderr__)
    handler.setFormatter(_Formatter(f"%(asctime)s {part}: %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("denoised").setLevel(logging.INFO)
