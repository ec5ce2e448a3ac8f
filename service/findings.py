"""What `dctl doctor` reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum


class Check(StrEnum):
    SETTINGS = "settings"
    FOLDERS = "folders"
    DISK = "disk"
    DATABASE = "database"
    BROKER = "broker"
    MODELS = "models"
    DEVICE = "device"
    WATCHES = "watches"
    DAEMON = "daemon"


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"  # work goes on, but perhaps not as meant
    PROBLEM = "problem"  # some work stops


@dataclass(frozen=True)
class Finding:
    level: Level
    text: str
    remedy: str | None = None


Findings = Iterator[Finding]


def ok(text: str) -> Finding:
    return Finding(Level.OK, text)


def warning(text: str, remedy: str) -> Finding:
    return Finding(Level.WARNING, text, remedy)


def problem(text: str, remedy: str) -> Finding:
    return Finding(Level.PROBLEM, text, remedy)
