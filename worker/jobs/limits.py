"""How long a job may take before it counts as hung, and the deadline that ends it."""

import faulthandler
import sys
import threading
import time
from typing import ClassVar, Self

from ...config.engines import ENGINES
from ...config.treatment import Treatment

# Thirty times what the default engine needs on two slow cores, so that only a hang can reach it.
_BASE_SECONDS = 120
_SECONDS_PER_SAMPLE = 30e-6
_SHORTEST_TIMER_SECONDS = 0.001  # faulthandler refuses zero
_STDERR = 2


def seconds_allowed(treatment: Treatment, samples: int) -> float:
    slowness = treatment.spec.slowness
    if treatment.model:  # only the file knows its engine
        slowness = max(spec.slowness for spec in ENGINES.values() if spec.trained)
    return slowness * (_BASE_SECONDS + _SECONDS_PER_SAMPLE * samples)


class Deadline:
    """One job's time limit. Missing it ends the process with a traceback, which counts as a crash.

    Only `faulthandler`'s timer fires while a C library holds the interpreter's lock, and a process
    has one. So it is always set to the earliest deadline of the jobs in flight.
    """

    _ends: ClassVar[dict["Deadline", float]] = {}
    _lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, seconds: float = _BASE_SECONDS) -> None:
        self._seconds = seconds

    def __enter__(self) -> Self:
        self.restart(self._seconds)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            del self._ends[self]
            self._set_timer()

    def restart(self, seconds: float) -> None:
        """Allow `seconds` from now, as when the job has found out how large its image is."""
        with self._lock:
            self._ends[self] = time.monotonic() + seconds
            self._set_timer()

    def _set_timer(self) -> None:
        if not self._ends:
            faulthandler.cancel_dump_traceback_later()
            return
        seconds = max(_SHORTEST_TIMER_SECONDS, min(self._ends.values()) - time.monotonic())
        faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or _STDERR)
