"""A Celery worker: a light parent, and one child that holds the models and runs the jobs."""

import os
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from billiard.exceptions import WorkerLostError
from celery import current_app, shared_task, signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from celery.worker import state
from celery.worker.request import Request

from ...config.engines import ENGINE_QUEUES
from ...config.errors import UnavailableError
from ...config.home import Home
from ...config.logs import log_to_stderr
from ...db.database import Database, await_database
from ...db.ledger import Ledger
from ...db.presence import Presence, bury, bury_the_dead, part_name
from ..broker import TASK, make_app

if TYPE_CHECKING:
    from .runner import Runner

_LOG_FORMAT = "DENOISED_LOG_FORMAT"


def run_worker(home: Home, queues: Sequence[str], device: str) -> int:
    """Work until SIGINT or SIGTERM, then finish the job in hand. Returns the exit status."""
    check_device(device)
    app, name = make_app(home), part_name("worker")
    app.conf.update(
        include=[__name__],
        denoised={"home": str(home.path), "name": name, "queues": list(queues), "device": device},
    )
    app.set_default()
    os.environ[_LOG_FORMAT] = home.settings.log_format
    database = await_database(home, threading.Event())
    with suppress(UnavailableError):
        bury_the_dead(database)
        Presence(database, name, device="starting", queues=queues).beat()
    if set(queues) <= set(ENGINE_QUEUES):
        os.nice(10)  # its jobs take minutes, and quick ones on this host go first
    # Celery warns root about pickled messages, and this app accepts only JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # It also warns, when the broker is lost, about late acknowledgement, which is not used.
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
    # One child: a single job already uses every core, or the whole GPU.
    worker = app.Worker(
        hostname=name,
        queues=list(queues),
        concurrency=1,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        worker.start()
    finally:
        bury(database, name)
    return worker.exitcode or 0


def check_device(device: str) -> None:
    """Fail at the start, and not in a child. Only a named GPU needs torch to be imported for it."""
    if device not in ("auto", "cpu"):
        from ...models.runtime.devices import choose_device

        choose_device(device)


class _CountingCrashes(Request):
    def on_failure(
        self, exc_info: Any, send_failed_event: bool = True, return_ok: bool = False
    ) -> Any:
        """Runs in the parent, which outlives a child that an image has killed."""
        error = getattr(exc_info.exception, "exc", exc_info.exception)
        stopping = state.should_stop is not None or state.should_terminate is not None
        if isinstance(error, WorkerLostError) and not stopping:
            with suppress(UnavailableError):  # then its lease runs out instead
                _count_crash(str(error).partition(" Job:")[0])
        return super().on_failure(exc_info, send_failed_event, return_ok)


def _count_crash(cause: str) -> None:
    """Against the job that was in hand, which is not the message's if a live one overtook that."""
    name = _options()["name"]
    if held := [job_id for job_id, worker, _ in _ledger().running() if worker == name]:
        _ledger().crashed(held[0], name, cause)


@shared_task(name=TASK, Request=_CountingCrashes)
def denoise(job_id: int) -> None:
    _runner().run(job_id)


@signals.setup_logging.connect
def _log(**_: object) -> None:
    """In the child this comes before the app, and so before its options."""
    log_to_stderr("worker", os.environ[_LOG_FORMAT])


@signals.worker_process_init.connect
def _warm_up(**_: object) -> None:
    _runner()


def _options() -> dict[str, Any]:
    return cast(Any, current_app).conf["denoised"]


@cache
def _home() -> Home:
    return Home(Path(_options()["home"]))


@cache
def _ledger() -> Ledger:
    """It never waits for the database: Celery cannot stop a child that is still starting."""
    return Ledger(Database(_home(), migrate=False))


@cache
def _runner() -> "Runner":
    from ...models.denoiser import Denoiser
    from ...models.runtime.devices import tune_process
    from .runner import Runner

    home, ledger, name, queues = _home(), _ledger(), _options()["name"], _options()["queues"]
    tune_process(home.settings.threads)
    denoiser = Denoiser(_options()["device"], home.models)
    runner = Runner(home, ledger, denoiser, name, queues, abandon=lambda: os._exit(1))

    def on_beat() -> None:
        runner.keep_leases()
        presence.report(runner.stall())

    device = str(denoiser.device)
    presence = Presence(ledger.database, name, device=device, queues=queues, on_beat=on_beat)
    presence.start()
    return runner
