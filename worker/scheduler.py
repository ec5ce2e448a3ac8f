"""The scheduler process: feeds the broker from the ledger, and recovers what crashes left."""

import logging
import threading
import time

from celery import Celery
from kombu.exceptions import KombuError
from redis import RedisError

from ..config.errors import UnavailableError
from ..config.home import Home
from ..db.database import Database
from ..db.ledger import Ledger
from ..db.presence import Presence, part_name
from .broker import TASK, make_app
from .filing import Filer

_DISPATCH_SECONDS = 0.1
_RECOVER_SECONDS = 2
_RESEND_SECONDS = 5
log = logging.getLogger(__name__)


class Dispatcher:
    """Keeps the front of each queue in the broker, so a backlog of any size costs the same."""

    def __init__(self, app: Celery, ledger: Ledger) -> None:
        self._app, self._ledger = app, ledger
        self._sent: dict[tuple[int, int, str], float] = {}

    def dispatch(self) -> None:
        heads, now = self._ledger.heads(), time.monotonic()
        self._sent = {head: self._sent[head] for head in heads if head in self._sent}
        # Long unclaimed, with nothing in the broker: the message may have died with it or a worker.
        overdue = [head for head, sent in self._sent.items() if now - sent > _RESEND_SECONDS]
        emptied = {queue for queue in {queue for *_, queue in overdue} if self._is_empty(queue)}
        for head in overdue:
            self._sent[head] = now
        for head in heads:
            job_id, _, queue = head
            if head not in self._sent or (queue in emptied and head in overdue):
                self._app.send_task(TASK, (job_id,), queue=queue)
                self._sent[head] = now

    def _is_empty(self, queue: str) -> bool:
        with self._app.pool.acquire(block=True) as connection:
            return connection.default_channel.queue_declare(queue).message_count == 0


def run_scheduler(home: Home, stop: threading.Event) -> None:
    ledger = Ledger(Database(home))
    dispatcher = Dispatcher(make_app(home), ledger)
    # Apart from dispatch, since checking an original on another filesystem reads all of it.
    recovery = threading.Thread(
        target=_recover, args=(ledger, Filer(home, ledger), stop), daemon=True
    )
    recovery.start()
    with Presence(ledger.database, part_name("scheduler")) as presence:
        while recovery.is_alive() and not stop.wait(_DISPATCH_SECONDS):
            try:
                dispatcher.dispatch()
            except UnavailableError as error:
                presence.report(str(error))
            except (KombuError, RedisError, OSError) as error:
                presence.report(f"the broker is not available: {error}")
            else:
                presence.report(None)
                continue
            stop.wait(1)


def _recover(ledger: Ledger, filer: Filer, stop: threading.Event) -> None:
    while not stop.wait(_RECOVER_SECONDS):
        try:
            if count := ledger.expire():
                log.warning("queued %d jobs again whose worker has gone", count)
            filer.recheck()
        except UnavailableError:
            continue  # the dispatcher reports it
