"""The commands that run the daemon or one of its parts."""

import os
import sys

import click

from ..config.errors import UsageError
from ..config.logs import log_to_stderr
from ..config.treatment import NOISES
from ..worker.signals import die_with_supervisor, stop_event
from . import options


@click.command()
@options.device
def up(device: str | None) -> None:
    """Run the watcher, scheduler and a worker until Ctrl-C.

    Example: dctl --home /data/denoised up
    """
    stop = stop_event()
    from ..worker.supervisor import run_daemon

    if device:
        os.environ["DENOISED_DEVICE"] = device
    log_to_stderr("dctl")
    home = options.load_home()
    dctl = [sys.executable, "-P", "-m", __package__ or "", "--home", str(home.path)]
    run_daemon(home, {part: [*dctl, part] for part in ("worker", "watcher", "scheduler")}, stop)


@click.command()
def watcher() -> None:
    """Run only the watcher, which turns dropped files into jobs.

    Example: dctl --home /mnt/share watcher
    """
    die_with_supervisor()
    from ..watcher.watcher import run_watcher

    log_to_stderr("watcher")
    run_watcher(options.load_home(), stop_event())


@click.command()
def scheduler() -> None:
    """Run only the scheduler, which feeds the queues.

    Example: dctl --home /mnt/share scheduler
    """
    die_with_supervisor()
    from ..worker.scheduler import run_scheduler

    log_to_stderr("scheduler")
    run_scheduler(options.load_home(), stop_event())


@click.command()
@click.option(
    "--queues", default=",".join(NOISES), help="The noise types to take, with commas between."
)
@options.device
def worker(queues: str, device: str | None) -> None:
    """Run only a worker.

    Example: dctl worker --queues awg,poisson --device cuda:1
    """
    die_with_supervisor()
    from ..worker.tasks import run_worker

    names = [name.strip() for name in queues.split(",")]
    if unknown := [name for name in names if name not in NOISES]:
        raise UsageError(f"unknown queue {unknown[0]!r}; use {', '.join(NOISES)}")
    home = options.load_home()
    sys.exit(run_worker(home, names, device or home.settings.device))


COMMANDS = (up, watcher, scheduler, worker)
