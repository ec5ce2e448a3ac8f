"""The time that each stage of the pipeline takes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @property
    def total(self) -> float:
        return sum(self.seconds.values())

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Time spent in a stage inside this one counts for the inner stage only."""
        start = time.perf_counter()
        counted = self.total
        yield
        nested = self.total - counted
        self.seconds[stage] += time.perf_counter() - start - nested
