"""Celery's process pool, for exactly one child that may be killed at any moment."""

from typing import Any

from billiard.pool import Pool
from celery.concurrency import prefork


class _RelockingPool(Pool):
    def _create_worker_process(self: Any, i: int) -> Any:
        """An idle child holds the lock of its task pipe, and one that is killed never frees it.

        Its successor would wait for ever, so each child gets new locks.
        """
        self._inqueue._rlock = self._ctx.Lock()
        self._outqueue._wlock = self._ctx.Lock()
        return Pool._create_worker_process(self, i)


class OneChildPool(prefork.TaskPool):
    # Celery uses this pool with the embedded broker. The one for Redis gives each child new pipes.
    BlockingPool = _RelockingPool
