"""Feeds the broker from the ledger."""

import time

from celery import Celery

from ..db.ledger import Ledger
from ..db.records import Head
from ..worker.broker import TASK

_RESEND_SECONDS = 2  # an idle worker claims a job in far less


class Dispatcher:
    """Keeps the front of each queue in the broker, so a backlog of any size costs the same."""

    def __init__(self, app: Celery, ledger: Ledger) -> None:
        self._app = app
        self._ledger = ledger
        self._sent_at: dict[Head, float] = {}

    def dispatch(self) -> None:
        heads = self._ledger.heads()
        now = time.monotonic()
        self._sent_at = {head: self._sent_at[head] for head in heads if head in self._sent_at}
        lost = self._lost(now)
        for head in heads:
            if head not in self._sent_at or head in lost:
                self._app.send_task(TASK, (head.job_id,), queue=head.queue)
                self._sent_at[head] = now

    def _lost(self, now: float) -> set[Head]:
        """Long unclaimed, with an empty queue: the message died with the broker or a worker."""
        overdue = [head for head, sent in self._sent_at.items() if now - sent > _RESEND_SECONDS]
        empty = set(filter(self._is_empty, {head.queue for head in overdue}))
        for head in overdue:
            self._sent_at[head] = now  # so that the broker is not asked at every dispatch
        return {head for head in overdue if head.queue in empty}

    def _is_empty(self, queue: str) -> bool:
        with self._app.pool.acquire(block=True) as connection:
            return connection.default_channel.queue_declare(queue).message_count == 0
