"""How long a job may take before it counts as hung."""

import faulthandler
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ...config.engines import ENGINES
from ...config.treatment import Treatment

# Thirty times what the default engine needs on two slow cores, so that only a hang can reach it.
_BASE_SECONDS, _SECONDS_PER_SAMPLE = 120, 30e-6


def seconds_allowed(treatment: Treatment, samples: int) -> float:
    slowness = treatment.spec.slowness
    if treatment.model:  # only the file knows its engine
        slowness = max(spec.slowness for spec in ENGINES.values() if spec.trained)
    return slowness * (_BASE_SECONDS + _SECONDS_PER_SAMPLE * samples)


@contextmanager
def time_limit(seconds: float = _BASE_SECONDS) -> Iterator[None]:
    """Ends this process with a traceback, even from inside a C library. That counts as a crash."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
