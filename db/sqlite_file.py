"""The database of a single machine: an SQLite file, which a user can damage or delete."""

import json
import os
import sqlite3
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import event

from ..config.errors import DamagedDatabaseError, UnavailableError, UsageError
from ..config.paths import abbreviated
from ..config.state import private_file, restrict

_OLDEST_VERSION = (3, 35)  # the first with RETURNING
_LONGEST_PATH_BYTES = 512 - len("-journal")  # MAX_PATHNAME in SQLite's os_unix.c
_BUSY_SECONDS = 60  # how long a writer waits for another, which may be migrating a long history
_SIDE_FILE_SUFFIXES = ("-wal", "-shm")
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_PRIMARY_CODE_MASK = 0xFF  # an extended result code has its primary code in the low byte
_JSON_DECODER = json.JSONDecoder()


class SqliteFile:
    def __init__(self, path: Path) -> None:
        _check_version()
        if len(os.fsencode(path)) > _LONGEST_PATH_BYTES:
            raise UsageError(
                f"the path of the database, {abbreviated(path)}, is too long for SQLite, which "
                f"takes {_LONGEST_PATH_BYTES} bytes; set state_dir to a shorter one"
            )
        self.path = path
        self._first_seen: os.stat_result | None = None

    def make_engine(self, url: sa.URL) -> sa.Engine:
        arguments = {"timeout": _BUSY_SECONDS, "isolation_level": None}
        engine = sa.create_engine(url, connect_args=arguments, json_deserializer=_parse_json)
        event.listen(engine, "connect", _prepare)
        event.listen(engine, "begin", _begin)
        return engine

    def create(self) -> None:
        """Make the file if it is missing, and keep it private. Its side files take its mode."""
        folder = self.path.parent
        is_new = not self.path.exists()
        try:
            for suffix in _SIDE_FILE_SUFFIXES:
                side_file = Path(f"{self.path}{suffix}")
                if is_new:
                    side_file.unlink(missing_ok=True)  # a deleted database may still be using it
                else:
                    restrict(folder, side_file)
            private_file(folder, self.path)
        except OSError as error:
            raise UnavailableError(f"the database is not available: {error}") from error

    def check_present(self) -> None:
        """SQLite would go on writing to a deleted file, and all of that would be lost."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            status = None
        except OSError as error:
            raise UnavailableError(f"the database is not available: {error}") from error
        self._first_seen = self._first_seen or status
        if not (status and self._first_seen and os.path.samestat(status, self._first_seen)):
            raise DamagedDatabaseError(
                f"the database {self.path} was deleted or replaced while it was in use; restore "
                "it from a backup with the daemon stopped, or start again with an empty history"
            )

    def check_pages(self, connection: sa.Connection) -> None:
        verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
        if verdict != "ok":
            raise self.damaged(" ".join(verdict.split()))

    @staticmethod
    def is_damage(error: BaseException | None) -> bool:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_OK)
        return (code & _PRIMARY_CODE_MASK) in _DAMAGE_CODES

    def damaged(self, cause: object) -> DamagedDatabaseError:
        return DamagedDatabaseError(
            f"the database cannot be used: {self.path} is damaged ({cause}); stop the daemon, and "
            "restore it from a backup, or move it away to start with an empty history"
        )


def _check_version() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_VERSION:
        oldest = ".".join(map(str, _OLDEST_VERSION))
        raise UsageError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and denoised needs {oldest} or "
            "later; install denoised in a Python from conda-forge, which brings its own SQLite, "
            "or set database_url to a PostgreSQL database"
        )


def _parse_json(text: str) -> object:
    """`json.loads` also skips white space at each end, which is slow over a long history."""
    value, _end = _JSON_DECODER.raw_decode(text)
    return value


def _prepare(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA foreign_keys=ON")


def _begin(connection: sa.Connection) -> None:
    """A read that becomes a write fails at once with "locked"; a write from the start waits."""
    synchronous = connection.get_execution_options().get("synchronous")
    if synchronous:
        connection.exec_driver_sql(f"PRAGMA synchronous={synchronous}")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql("BEGIN")
