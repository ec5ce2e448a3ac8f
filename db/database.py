"""Connections and transactions, alike on SQLite and PostgreSQL, on an up-to-date schema."""

import fcntl
import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic import SecretStr
from sqlalchemy import event, exc
from sqlalchemy.dialects import postgresql, sqlite

from ..config.errors import UnavailableError, UsageError
from ..config.home import Home
from ..config.logs import without_passwords
from .tables import REVISION

EMBEDDED_NAME = "denoised.db"
_MIGRATION_LOCK = 0x64656E6F
# A server that has lost power says nothing, and TCP would wait a quarter of an hour for it.
_PATIENCE = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
log = logging.getLogger(__name__)


class Database:
    def __init__(self, home: Home, *, embedded: bool = False, migrate: bool = True) -> None:
        """`embedded` is the SQLite file in the state folder, whatever `database_url` says.

        Without `migrate`, it does not connect until it is used.
        """
        home.create()
        self._engine = _engine(home, None if embedded else home.settings.database_url)
        self._writer = self._engine.execution_options(synchronous="FULL")
        self._hasty_writer = self._engine.execution_options(synchronous="NORMAL")
        if not migrate:
            return
        # SQLite does not wait for another process while it switches a new file to WAL.
        with (home.state / "migration.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                self._migrate()
            except exc.DBAPIError as error:
                raise UsageError(f"the database cannot be used: {_cause(error)}") from None

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return _transaction(self._engine)

    def writing(self, *, durable: bool = True) -> AbstractContextManager[sa.Connection]:
        """Files move on the strength of a commit, so SQLite waits for the disk.

        Without `durable` it does not, and a power cut before the next durable commit may undo it.
        """
        return _transaction(self._writer if durable else self._hasty_writer)

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return (sqlite if self._engine.dialect.name == "sqlite" else postgresql).insert(table)

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        with self.reading() as connection:
            exists = sa.inspect(connection).has_table("alembic_version")
            found = (
                connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
                if exists
                else None
            )
        if found == REVISION:
            return
        if found and found > REVISION:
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
            if stop.wait(1):
                raise


@contextmanager
def _transaction(engine: sa.Engine) -> Iterator[sa.Connection]:
    try:
        with engine.begin() as connection:
            yield connection
    except exc.DBAPIError as error:
        if not (isinstance(error, exc.OperationalError) or error.connection_invalidated):
            raise
        raise UnavailableError(f"the database is not available: {_cause(error)}") from error


def _cause(error: exc.DBAPIError) -> str:
    return without_passwords(" ".join(str(error.orig).split()))


def _engine(home: Home, secret: SecretStr | None) -> sa.Engine:
    try:
        embedded = sa.URL.create("sqlite", database=str(home.state / EMBEDDED_NAME))
        url = sa.make_url(secret.get_secret_value()) if secret else embedded
    except (exc.ArgumentError, ValueError):
        raise UsageError("database_url is not a URL such as postgresql://user@host/name") from None
    if "@" in f"{url.host}{url.database}" and url.password:  # an error would show the rest of it
        raise UsageError("database_url: write an @ in the password as %40")
    if url.get_backend_name() == "sqlite":
        engine = sa.create_engine(url, connect_args={"timeout": 60, "isolation_level": None})
        event.listen(engine, "connect", _prepare_sqlite)
        event.listen(engine, "begin", _begin_sqlite)
        return engine
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise UsageError("database_url must start with postgresql:// or sqlite://")
    try:
        url = url.set(drivername="postgresql+psycopg")
        return sa.create_engine(url, pool_pre_ping=True, connect_args=_PATIENCE)
    except ImportError as error:
        raise UsageError("PostgreSQL needs the `postgres` extra of denoised") from error


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA foreign_keys=ON")


def _begin_sqlite(connection: sa.Connection) -> None:
    """A read that becomes a write fails at once with "locked"; a write from the start waits."""
    if level := connection.get_execution_options().get("synchronous"):
        connection.exec_driver_sql(f"PRAGMA synchronous={level}")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if level else "BEGIN")
