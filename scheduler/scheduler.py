"""The scheduler process: feeds the broker, runs the schedules, and recovers what crashes left."""

import logging
import threading
from collections.abc import Callable

from kombu.exceptions import KombuError
from redis import RedisError

from ..config.errors import DamagedDatabaseError, DenoisedError, UnavailableError
from ..config.home import Home
from ..db.catalogue import Catalogue
from ..db.database import await_database
from ..db.ledger import Ledger
from ..db.parts import PartKind
from ..db.presence import Presence, part_name
from ..db.timetable import Timetable
from ..storage.roots import Roots
from ..worker.broker import make_app
from ..worker.filing.superseding import Superseder
from .dispatcher import Dispatcher
from .metrics import serve_metrics
from .preflight import check_settings
from .rechecking import Rechecker
from .runs import Runs

_DISPATCH_SECONDS = 0.1  # the most that dispatching adds to a job's wait
_RETRY_SECONDS = 1  # while the broker or the database is away
_CHORE_SECONDS = 2
_PRUNE_SECONDS = 600  # `superseded_days` needs no more precision
log = logging.getLogger(__name__)


def run_scheduler(home: Home, stop: threading.Event) -> None:
    check_settings(home)
    app = make_app(home)
    serve_metrics(home)
    ledger = Ledger(await_database(home, stop))
    dispatcher = Dispatcher(app, ledger)
    ledger.dissolve_engine_queues(keep=home.engine_queues)
    chores = _start_chores(home, ledger, stop)
    with Presence(ledger.database, part_name(PartKind.SCHEDULER)) as presence:
        while all(chore.is_alive() for chore in chores) and not stop.wait(_DISPATCH_SECONDS):
            problem = _dispatch(dispatcher)
            presence.report(problem)
            if problem:
                stop.wait(_RETRY_SECONDS)
    if not stop.is_set():
        raise DenoisedError("the scheduler met an error that it cannot recover from")


def _dispatch(dispatcher: Dispatcher) -> str | None:
    """Returns what kept it from dispatching, if anything did."""
    try:
        dispatcher.dispatch()
    except UnavailableError as error:
        return str(error)
    except (KombuError, RedisError, OSError) as error:
        return f"the broker is not available: {error}"
    return None


def _start_chores(home: Home, ledger: Ledger, stop: threading.Event) -> list[threading.Thread]:
    """A thread each, since those that read files may take long, or hang with a share."""
    catalogue = Catalogue(ledger.database)
    superseder = Superseder(home, catalogue, Roots(home, catalogue))
    threads = [
        _start_chore(lambda: _recover(home, ledger), _CHORE_SECONDS, stop),
        _start_chore(Rechecker(home, catalogue).run, _CHORE_SECONDS, stop),
        _start_chore(superseder.prune, _PRUNE_SECONDS, stop),
    ]
    if home.settings.schedules:
        threads.append(_start_chore(Runs(home, ledger, stop).step, _CHORE_SECONDS, stop))
    return threads


def _start_chore(
    chore: Callable[[], None], seconds: float, stop: threading.Event
) -> threading.Thread:
    thread = threading.Thread(target=_repeat, args=(chore, seconds, stop), daemon=True)
    thread.start()
    return thread


def _repeat(chore: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    logged = None
    while not stop.is_set():
        try:
            chore()
            logged = None
        except (DamagedDatabaseError, OSError) as error:
            if str(error) != logged:
                log.warning("%s", error)
            logged = str(error)
        except UnavailableError:
            pass  # the dispatcher or a waiting job reports it
        stop.wait(seconds)


def _recover(home: Home, ledger: Ledger) -> None:
    if count := ledger.expire():
        log.warning("queued %d jobs again whose worker has gone", count)
    if home.settings.schedules and (count := Timetable(ledger.database).enforce_deadlines()):
        log.info("a scheduled run is out of time, and leaves %d files for the next", count)
