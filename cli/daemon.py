"""The commands that run the daemon or one of its parts."""

import os
import sys
from typing import TYPE_CHECKING

import click

from ..config.engines import QUEUES
from ..config.errors import UsageError
from ..config.logs import log_to_stderr
from ..config.noises import NOISES
from ..service.signals import die_with_supervisor, stop_event
from . import options

if TYPE_CHECKING:
    from ..config.home import Home


@click.command()
@options.device
def up(device: str | None) -> None:
    """Run the watcher, scheduler and a worker until Ctrl-C.

    Example: dctl --home /data/denoised up
    """
    stop = stop_event()
    from ..service.supervisor import run_daemon

    if device:
        os.environ["DENOISED_DEVICE"] = device
    home = _start("dctl")
    dctl = [sys.executable, "-P", "-m", __package__ or "", "--home", str(home.path)]
    run_daemon(home, dctl, stop)


@click.command()
def watcher() -> None:
    """Run only the watcher, which turns dropped files into jobs.

    Example: dctl --home /mnt/share watcher
    """
    die_with_supervisor()
    from ..watcher.watcher import run_watcher

    run_watcher(_start("watcher"), stop_event())


@click.command()
def scheduler() -> None:
    """Run only the scheduler, which feeds the queues and runs the schedules.

    Example: dctl --home /mnt/share scheduler
    """
    die_with_supervisor()
    from ..scheduler.scheduler import run_scheduler

    run_scheduler(_start("scheduler"), stop_event())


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
    die_with_supervisor()
    from ..worker.jobs.tasks import run_worker

    names = [name.strip() for name in queues.split(",")]
    if unknown := [name for name in names if name not in QUEUES]:
        raise UsageError(f"unknown queue {unknown[0]!r}; use {', '.join(QUEUES)}")
    home = _start("worker")
    sys.exit(run_worker(home, names, device or home.settings.device))


def _start(part: str) -> "Home":
    home = options.load_home()
    log_to_stderr(part, home.settings.log_format)
    return home


COMMANDS = (up, watcher, scheduler, worker)
