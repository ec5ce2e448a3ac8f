"""A Celery worker: a light parent, and one child that holds the models and runs the jobs."""

import multiprocessing
import os
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from billiard.exceptions import WorkerLostError
from celery import current_app, signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from celery.loaders.app import AppLoader
from celery.worker import state
from celery.worker.request import Request

from ...config.engines import ENGINE_QUEUES
from ...config.errors import UnavailableError
from ...config.home import Home
from ...config.logs import log_to_stderr
from ...db.database import Database, await_database
from ...db.ledger import Ledger
from ...db.parts import STARTING, PartKind
from ...db.presence import Presence, part_name, release_dead_parts, release_part
from ..broker import TASK, make_app
from .pool import OneChildPool

if TYPE_CHECKING:
    from .runner import Runner

# For a worker of slow engines only: its jobs take minutes, and quick ones on this host go first.
_SLOW_WORKER_NICENESS = 10


@dataclass(frozen=True)
class _Setup:
    """Celery sends this to each new child through a pipe, so none reads the settings again."""

    home: Home
    name: str
    queues: list[str]


def run_worker(home: Home, queues: Sequence[str]) -> int:
    """Work until SIGINT or SIGTERM, then finish the job in hand. Returns the exit status."""
    check_device(home.settings.device)
    name = part_name(PartKind.WORKER)
    app = make_app(home, _Loader)
    app.conf.update(denoised=_Setup(home, name, list(queues)))
    app.set_default()
    database = await_database(home, threading.Event())
    with suppress(UnavailableError):
        release_dead_parts(database)
        Presence(database, name, device=STARTING, queues=queues).beat()
    if set(queues) <= set(ENGINE_QUEUES):
        os.nice(_SLOW_WORKER_NICENESS)
    # Celery warns root about pickled messages, and this app accepts only JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # It also warns, when the broker is lost, about late acknowledgement, which is not used.
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
    # One child: a single job already uses every core, or the whole GPU.
    worker = app.Worker(
        hostname=name,
        queues=list(queues),
        pool_cls=OneChildPool,
        concurrency=1,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        worker.start()
    finally:
        release_part(database, name)
    return worker.exitcode or 0


def check_device(device: str) -> None:
    """Refuse a named GPU that does not work at the start, and not in each new child.

    Another process tries it, since one that has used a GPU holds memory there until it ends.
    """
    if device in ("auto", "cpu"):
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_try_device, device).result()


def _try_device(device: str) -> None:
    from ...models.runtime.devices import choose_device

    choose_device(device)


class _Loader(AppLoader):
    def on_worker_init(self) -> None:
        """Celery calls this first, in the parent and in each child."""
        log_to_stderr(PartKind.WORKER, self.app.conf["denoised"].home.settings.log_format)
        signals.setup_logging.connect(_keep_logging)
        signals.worker_process_init.connect(_load_models)
        self.app.task(_denoise, name=TASK, Request=_CrashCountingRequest, shared=False, lazy=False)


class _CrashCountingRequest(Request):
    def on_failure(
        self, exc_info: Any, send_failed_event: bool = True, return_ok: bool = False
    ) -> Any:
        """Runs in the parent, which outlives a child that an image has killed."""
        error = getattr(exc_info.exception, "exc", exc_info.exception)
        stopping = state.should_stop is not None or state.should_terminate is not None
        if isinstance(error, WorkerLostError) and not stopping:
            cause, _, _celerys_job = str(error).partition(" Job:")
            with suppress(UnavailableError):  # then its lease runs out instead
                _count_crash(cause)
        return super().on_failure(exc_info, send_failed_event, return_ok)


def _count_crash(cause: str) -> None:
    """Against the job that was in hand, which is not the message's if a live one overtook that."""
    for job_id, worker, _started_at in _ledger().running():
        if worker == _setup().name:
            _ledger().crashed(job_id, worker, cause)
            return


def _denoise(job_id: int) -> None:
    _runner().run(job_id)


def _keep_logging(**_: object) -> None:
    """Celery leaves logging as it is if its signal `setup_logging` has a receiver."""


def _load_models(**_: object) -> None:
    _runner()


def _setup() -> _Setup:
    return cast(Any, current_app).conf["denoised"]


@cache
def _ledger() -> Ledger:
    """It never waits for the database: Celery cannot stop a child that is still starting."""
    return Ledger(Database(_setup().home, migrate=False))


@cache
def _runner() -> "Runner":
    from ...models.denoiser import Denoiser
    from ...models.runtime.devices import tune_process
    from .runner import Runner

    setup = _setup()
    home = setup.home
    tune_process(home.settings.threads)
    denoiser = Denoiser(home.settings.device, home.models)
    runner = Runner(
        home, _ledger(), denoiser, setup.name, setup.queues, abandon=lambda: os._exit(1)
    )

    def on_beat() -> None:
        runner.keep_leases()
        presence.report(runner.stall())

    presence = Presence(
        _ledger().database,
        setup.name,
        device=str(denoiser.device),
        queues=setup.queues,
        on_beat=on_beat,
    )
    presence.start()
    return runner
