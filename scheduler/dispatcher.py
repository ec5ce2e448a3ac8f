"""Feeds the broker from the ledger."""

import time

from celery import Celery

from ..db.ledger import Ledger
from ..worker.broker import TASK

_RESEND_SECONDS = 2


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
