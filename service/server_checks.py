"""The checks of `dctl doctor` that concern the database, the broker and a running daemon."""

from contextlib import AbstractContextManager, closing, nullcontext

from kombu.exceptions import KombuError
from redis import RedisError

from ..config.errors import DamagedDatabaseError, DenoisedError, UnavailableError, UsageError
from ..config.home import Home
from ..db.database import Database
from ..db.history import list_jobs
from ..db.summary import read_status
from ..scheduler.metrics import check_metrics
from ..storage.mounts import is_on_network
from ..storage.roots import MARKER
from ..worker.broker import make_app
from .findings import Findings, ok, problem, warning


def check_database(home: Home) -> Findings:
    if home.settings.database_url is None and is_on_network(home.state):
        text = f"{home.state} is on a network share, where SQLite can be corrupted"
        yield problem(text, "Set state_dir to a local disk, or use PostgreSQL.")
        return
    try:
        yield from _examine_database(home)
    except (UsageError, DamagedDatabaseError) as error:  # these give their own remedies
        yield problem(str(error), "No job can run until this is mended.")


def check_broker(home: Home) -> Findings:
    try:
        with make_app(home).connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except (KombuError, RedisError) as error:
        raise UnavailableError(f"the broker is not available: {error}") from error
    yield ok("Redis answers" if home.settings.broker_url else "embedded")


def check_daemon(home: Home) -> Findings:
    with open_database(home) as database:
        if database is None:
            return
        status = read_status(home, database)
    if not status.parts:
        check_metrics(home)
        yield ok("not running; `dctl up` starts it")
        return
    yield ok("running")
    for text in status.problems:
        yield warning(text, f"See the log in {home.logs}, or that part's own.")


def open_database(home: Home) -> AbstractContextManager[Database | None]:
    """None where it cannot be opened, which `check_database` explains."""
    try:
        return closing(Database(home))
    except (DenoisedError, OSError):
        return nullcontext()


def _examine_database(home: Home) -> Findings:
    with closing(Database(home)) as database:
        database.check_pages()
        with database.writing() as connection:
            version = ".".join(map(str, connection.dialect.server_version_info or ()))
            yield ok(f"{connection.dialect.name} {version}")
        has_jobs = bool(list_jobs(home, database, limit=1))
    if has_jobs or not (home.roots["archive"] / MARKER).exists():
        return
    text = "it has no jobs, but the archive has been used: reprocessing would redo all of it"
    if home.settings.database_url:
        yield warning(text, "Run `dctl import-history` before `dctl up`.")
    else:
        yield warning(text, "Check state_dir, or restore it from a backup.")
