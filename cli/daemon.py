"""The commands that run the daemon or one of its parts."""

import sys
from typing import TYPE_CHECKING

import click

from ..config.engines import QUEUES
from ..config.errors import UsageError
from ..config.logs import log_to_stderr
from ..config.noises import NOISES
from ..service.signals import stop_event
from ..service.supervised import join_supervisor
from . import options

if TYPE_CHECKING:
    from ..config.home import Home


@click.command()
@options.device
def up(device: str | None) -> None:
    """Run the watcher, scheduler and a worker until Ctrl-C.

    Example: dctl --home /data/denoised up
    """
    stop = stop_event()  # before the slow imports, during which Ctrl-C may come
    from ..service.supervisor import run_daemon

    home = _start("dctl", device)
    # -P keeps Python files in the current folder from being imported in place of ours.
    dctl = [sys.executable, "-P", "-m", str(__package__), "--home", str(home.path)]
    run_daemon(home, dctl, stop)


@click.command()
def watcher() -> None:
    """Run only the watcher, which turns dropped files into jobs.

    Example: dctl --home /mnt/share watcher
    """
    home = _start("watcher")
    from ..watcher.watcher import run_watcher

    run_watcher(home, stop_event())


@click.command()
def scheduler() -> None:
    """Run only the scheduler, which feeds the queues and runs the schedules.

    Example: dctl --home /mnt/share scheduler
    """
    home = _start("scheduler")
    from ..scheduler.scheduler import run_scheduler

    run_scheduler(home, stop_event())


@click.command()
@click.option(
    "--queues",
    default=",".join(NOISES),
    help="The queues to take, with commas between: noise types, or bpfa.",
)
@options.device
def worker(queues: str, device: str | None) -> None:
    """Run only a worker.

    Example: dctl worker --queues awg,poisson --device cuda:1
    """
    names = [name.strip() for name in queues.split(",")]
    for name in names:
        if name not in QUEUES:
            raise UsageError(f"unknown queue {name!r}; use {', '.join(QUEUES)}")
    home = _start("worker", device)
    from ..worker.jobs.tasks import run_worker

    sys.exit(run_worker(home, names))


def _start(part: str, device: str | None = None) -> "Home":
    home = join_supervisor() or options.load_home(device)
    log_to_stderr(part, home.settings.log_format)
    return home


WHOLE = (up,)
PARTS = (watcher, scheduler, worker)
