"""Logging, and making users' text safe to show on a terminal."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_job: ContextVar[int | None] = ContextVar("job", default=None)
_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S+(?=@)|(password=)[^\s&]+")


def printable(text: object) -> str:
    """One line with no control characters: a file's name cannot forge a log entry."""
    line = str(text)
    if line.isprintable():
        return line
    return "".join(map(_escaped, line))


def _escaped(character: str) -> str:
    if character.isprintable():
        return character
    return character.encode("unicode_escape").decode()


def without_passwords(text: object) -> str:
    return _PASSWORD.sub(r"\1\2***", str(text))


@contextmanager
def about_job(job_id: int) -> Iterator[None]:
    """Everything that this thread logs meanwhile carries the job's id."""
    token = _job.set(job_id)
    try:
        yield
    finally:
        _job.reset(token)


class Formatter(logging.Formatter):
    """`style` is the setting `log_format`."""

    def __init__(self, part: str, style: str) -> None:
        super().__init__()
        self._part = part
        self._as_json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC)
        message = without_passwords(record.getMessage())
        traceback = ""
        if record.exc_info:
            traceback = without_passwords(self.formatException(record.exc_info))
        if self._as_json:
            return self._json(moment, record.levelname, message, traceback)
        return self._text(moment, message, traceback)

    def _json(self, moment: datetime, level: str, message: str, traceback: str) -> str:
        entry = {
            "time": moment.isoformat(timespec="milliseconds"),
            "level": level.lower(),
            "part": self._part,
            "job": _job.get(),
            "message": message,
        }
        if traceback:
            entry["traceback"] = traceback
        return json.dumps(entry)

    def _text(self, moment: datetime, message: str, traceback: str) -> str:
        source = self._part
        if job := _job.get():
            source += f": job {job}"
        first = f"{moment.astimezone():%Y-%m-%d %H:%M:%S} {source}: {message}"
        return "\n  ".join(map(printable, [first, *traceback.splitlines()]))


def log_to_stderr(part: str, style: str = "text") -> None:
    handler = logging.StreamHandler(sys.__stderr__)
    handler.setFormatter(Formatter(part, style))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("denoised").setLevel(logging.INFO)
