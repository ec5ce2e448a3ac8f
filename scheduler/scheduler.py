"""The scheduler process: feeds the broker, runs the schedules, and recovers what crashes left."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from kombu.exceptions import KombuError
from redis import RedisError

from ..config.errors import DenoisedError, UnavailableError
from ..config.home import Home
from ..db.catalogue import Catalogue
from ..db.database import await_database
from ..db.ledger import Ledger
from ..db.presence import Presence, part_name
from ..db.timetable import Timetable
from ..storage.roots import Roots
from ..worker.broker import make_app
from ..worker.filing.superseding import Superseder
from .beat import Runs
from .dispatcher import Dispatcher
from .metrics import serve_metrics
from .preflight import check_settings
from .rechecking import Rechecker

_DISPATCH_SECONDS = 0.1
_CHORE_SECONDS = 2
_PRUNE_SECONDS = 600
log = logging.getLogger(__name__)


def run_scheduler(home: Home, stop: threading.Event) -> None:
    check_settings(home)
    app = make_app(home)
    serve_metrics(home)
    ledger = Ledger(await_database(home, stop))
    dispatcher = Dispatcher(app, ledger)
    ledger.dissolve_engine_queues(keep=home.engine_queues)
    chores = _start_chores(home, ledger, stop)
    with Presence(ledger.database, part_name("scheduler")) as presence:
        while all(chore.is_alive() for chore in chores) and not stop.wait(_DISPATCH_SECONDS):
            presence.report(problem := _dispatch(dispatcher))
            if problem:
                stop.wait(1)
    if not stop.is_set():
        raise DenoisedError("the scheduler met an error that it cannot recover from")


def _dispatch(dispatcher: Dispatcher) -> str | None:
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
    chores = [
        (lambda: _recover(home, ledger), _CHORE_SECONDS),
        (Rechecker(home, catalogue).run, _CHORE_SECONDS),
        (Superseder(home, catalogue, Roots(home, catalogue)).prune, _PRUNE_SECONDS),
    ]
    if home.settings.schedules:
        chores.append((Runs(home, ledger, stop).step, _CHORE_SECONDS))
    threads = [threading.Thread(target=_repeat, args=(*each, stop), daemon=True) for each in chores]
    for thread in threads:
        thread.start()
    return threads


def _repeat(chore: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            with suppress(UnavailableError):  # the dispatcher or a waiting job reports it
                chore()
        except OSError as error:
            log.warning("%s", error)
        stop.wait(seconds)


def _recover(home: Home, ledger: Ledger) -> None:
    if count := ledger.expire():
        log.warning("queued %d jobs again whose worker has gone", count)
    if home.settings.schedules and (count := Timetable(ledger.database).enforce_deadlines()):
        log.info("a scheduled run is out of time, and leaves %d files for the next", count)
