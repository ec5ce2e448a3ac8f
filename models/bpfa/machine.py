"""Where the work runs: compiled code on the CPU's threads, or torch on a GPU."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import torch

from ...config.errors import UsageError
from ..runtime.devices import choose_device
from . import sweep, sweep_torch
from .records import Codes, Local, Shared

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Machine:
    """Work is cut up by `batch` and never by `threads`, so results don't depend on the threads."""

    sweep: Callable[[Shared, Local, Codes, int], Codes] = sweep.sweep
    batch: int = 4096  # patches in one call: their residuals stay in the cache
    threads: int = 1
    pool: ThreadPoolExecutor | None = None

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, with only a few ahead of the caller."""
        if self.pool is None:
            yield from map(work, items)
            return
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self.pool.submit(work, item))
            if len(pending) > 2 * self.threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)

    def alone(self) -> "Machine":
        """For work that is already on one of the threads."""
        return Machine(self.sweep, self.batch)


def torch_machine(device: torch.device) -> Machine:
    return Machine(partial(sweep_torch.sweep, device), batch=1 << 17)


@contextmanager
def open_machine(device: str | torch.device, threads: int | None) -> Iterator[Machine]:
    """`threads` is torch's number by default."""
    if threads is not None and threads < 1:
        raise UsageError(f"threads must be 1 or more, not {threads}")
    chosen, threads = choose_device(str(device)), threads or torch.get_num_threads()
    if chosen.type != "cpu":
        yield torch_machine(chosen)
    elif threads == 1:
        yield Machine()
    else:
        with ThreadPoolExecutor(threads, "bpfa") as pool:
            yield Machine(threads=threads, pool=pool)
