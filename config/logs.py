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
    if (line := str(text)).isprintable():
        return line
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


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
        self._part, self._as_json = part, style == "json"

    def format(self, record: logging.LogRecord) -> str:
        moment, job = datetime.fromtimestamp(record.created, UTC), _job.get()
        message = without_passwords(record.getMessage())
        trace = record.exc_info and without_passwords(self.formatException(record.exc_info))
        if self._as_json:
            entry = {
                "time": moment.isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "part": self._part,
                "job": job,
                "message": message,
            }
            return json.dumps(entry | ({"traceback": trace} if trace else {}))
        about = f"{self._part}: job {job}" if job else self._part
        first = f"{moment.astimezone():%Y-%m-%d %H:%M:%S} {about}: {message}"
        return "\n  ".join(map(printable, [first, *(trace or "").splitlines()]))


def log_to_stderr(part: str, style: str = "text") -> None:
    handler = logging.StreamHandler(sys.__stderr__)
    handler.setFormatter(Formatter(part, style))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("denoised").setLevel(logging.INFO)
