"""Checks of the settings that are too slow for every command, made before the daemon starts."""

import shutil

from ..config.errors import UsageError
from ..config.home import Home
from ..worker.upkeep.reprocess import check_scope
from .cron import parse_cron
from .runs import scope_of


def check_settings(home: Home) -> None:
    _check_schedules(home)
    _check_models(home)
    _check_after_job(home)


def _check_schedules(home: Home) -> None:
    for name, schedule in home.settings.schedules.items():
        parse_cron(name, schedule)
        try:
            check_scope(home, scope_of(home, schedule))
        except UsageError as error:
            raise UsageError(f"schedules.{name}: {error}") from None


def _check_models(home: Home) -> None:
    for inbox in home.inboxes.values():
        model = inbox.handling.model
        if model and not model.is_file():
            raise UsageError(f"model: there is no file {model}")


def _check_after_job(home: Home) -> None:
    if not home.settings.after_job:
        return
    program = home.settings.after_job[0]
    if "/" in program:  # it runs in the home folder
        program = str(home.path / program)
    if not shutil.which(program):
        raise UsageError(f"after_job: {program} is not a program that can be run")
