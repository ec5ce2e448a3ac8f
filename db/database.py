"""Connections and transactions, alike on SQLite and PostgreSQL, on an up-to-date schema."""

import fcntl
import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy import exc
from sqlalchemy.dialects import postgresql, sqlite

from ..config.errors import DamagedDatabaseError, UnavailableError, UsageError
from ..config.home import Home
from ..config.logs import without_passwords
from ..config.state import private_file
from .tables import REVISION

if TYPE_CHECKING:
    from .sqlite_file import SqliteFile

EMBEDDED_NAME = "denoised.db"
_MIGRATION_LOCK = int.from_bytes(b"deno")  # any number that other programs are unlikely to lock
_RETRY_SECONDS = 1
_POSTGRES_OPTIONS = {
    # A server that has lost power says nothing, and TCP would wait a quarter of an hour for it.
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "tcp_user_timeout": 20_000,  # ms
    # Without it, psycopg returns bytes in place of text from an SQL_ASCII database.
    "client_encoding": "utf8",
}
# These hold any file name. SQL_ASCII, the default in the C locale, stores the bytes that it gets.
_POSTGRES_ENCODINGS = ("UTF8", "SQL_ASCII")
log = logging.getLogger(__name__)


class Database:
    def __init__(self, home: Home, *, embedded: bool = False, migrate: bool = True) -> None:
        """`embedded` is the SQLite file in the state folder, whatever `database_url` says.

        Without `migrate`, it does not connect until it is used.
        """
        home.create()
        self.home = home
        self.lock_file = home.state / "migration.lock"
        url = _embedded_url(home) if embedded else _configured_url(home)
        self._file: SqliteFile | None = None
        if url.get_backend_name() == "sqlite":
            self._file = _sqlite_file(url)
            self._engine = self._file.make_engine(url)
        else:
            self._engine = _postgres_engine(url)
        self._durable_engine = self._engine.execution_options(synchronous="FULL")
        self._quick_engine = self._engine.execution_options(synchronous="NORMAL")
        if migrate:
            self._open()

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(self._engine)

    def writing(self, *, durable: bool = True) -> AbstractContextManager[sa.Connection]:
        """Files move on the strength of a commit, so SQLite waits for the disk.

        Without `durable` it does not, and a power cut before the next durable commit may undo it.
        """
        if durable:
            return self._transaction(self._durable_engine)
        return self._transaction(self._quick_engine)

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self._file:
            return sqlite.insert(table)
        return postgresql.insert(table)

    def check_present(self) -> None:
        """Raises `DamagedDatabaseError` if SQLite's file is no longer the one that was opened."""
        if self._file:
            self._file.check_present()

    def check_pages(self) -> None:
        """Read all of SQLite's file, and raise `DamagedDatabaseError` if any of it is corrupt."""
        if self._file:
            with self.reading() as connection:
                self._file.check_pages(connection)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, engine: sa.Engine) -> Iterator[sa.Connection]:
        self.check_present()
        try:
            with engine.begin() as connection:
                yield connection
        except exc.DBAPIError as error:
            if self._file and self._file.is_damage(error.orig):
                raise self._file.damaged(error.orig) from error
            if isinstance(error, exc.OperationalError) or error.connection_invalidated:
                raise UnavailableError(f"the database is not available: {_cause(error)}") from error
            raise

    def _open(self) -> None:
        # SQLite does not wait for another process while it switches a new file to WAL.
        with private_file(self.home.state, self.lock_file).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                if self._file:
                    self._file.create()
                else:
                    self._check_encoding()
                self._migrate()
            except DamagedDatabaseError as error:  # waiting would not help
                raise UsageError(str(error)) from None
            except exc.DBAPIError as error:
                raise UsageError(f"the database cannot be used: {_cause(error)}") from None

    def _check_encoding(self) -> None:
        with self.reading() as connection:
            encoding = connection.scalar(sa.text("SHOW server_encoding"))
        if encoding not in _POSTGRES_ENCODINGS:
            raise UsageError(
                f"the database cannot be used: its encoding, {encoding}, cannot hold every file "
                "name; make one with `createdb --encoding UTF8 --locale C --template template0`, "
                "and copy any history into it with pg_dump"
            )

    def _revision(self) -> str | None:
        with self.reading() as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            return connection.scalar(sa.text("SELECT version_num FROM alembic_version"))

    def _migrate(self) -> None:
        revision = self._revision()
        if revision == REVISION:
            return
        if revision and revision > REVISION:
            raise UsageError("the database was made by a newer release of denoised; upgrade")
        # Imported here because it would double the time that `dctl status` takes.
        from alembic import command, config

        with self.writing() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            alembic = config.Config(attributes={"connection": connection})
            folder = str(Path(__file__).parent / "migrations")
            alembic.set_main_option("script_location", folder.replace("%", "%%"))
            command.upgrade(alembic, "head")


def await_database(home: Home, stop: threading.Event) -> Database:
    """For a part that starts while its server is down."""
    warned = False
    while True:
        try:
            return Database(home)
        except UnavailableError as error:
            if not warned:
                log.warning("%s; waiting for it", error)
            warned = True
            if stop.wait(_RETRY_SECONDS):
                raise


def _cause(error: exc.DBAPIError) -> str:
    return without_passwords(" ".join(str(error.orig).split()))


def _embedded_url(home: Home) -> sa.URL:
    return sa.URL.create("sqlite", database=str(home.state / EMBEDDED_NAME))


def _configured_url(home: Home) -> sa.URL:
    if not home.settings.database_url:
        return _embedded_url(home)
    try:
        url = sa.make_url(home.settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        raise UsageError("database_url is not a URL such as postgresql://user@host/name") from None
    # The rest of such a password is taken for the host, and an error would show it.
    if url.password and "@" in f"{url.host}{url.database}":
        raise UsageError("database_url: write an @ in the password as %40")
    if url.get_backend_name() not in ("postgresql", "postgres", "sqlite"):
        raise UsageError("database_url must start with postgresql:// or sqlite://")
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise UsageError("database_url must name a file, as in sqlite:////data/denoised.db")
    return url


def _sqlite_file(url: sa.URL) -> "SqliteFile":
    try:
        from .sqlite_file import SqliteFile
    except ImportError as error:  # a Python can be built without SQLite, and still use PostgreSQL
        raise UsageError(
            f"this Python cannot load SQLite ({error}); install denoised in a Python from "
            "conda-forge, or set database_url to a PostgreSQL database"
        ) from error
    return SqliteFile(Path(url.database or "").absolute())


def _postgres_engine(url: sa.URL) -> sa.Engine:
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            connect_args=_POSTGRES_OPTIONS,
        )
    except ImportError as error:
        raise UsageError("PostgreSQL needs the `postgres` extra of denoised") from error
    except exc.ArgumentError as error:
        raise UsageError(f"database_url: {without_passwords(error)}") from None
