"""Checks of the settings that are too slow for every command, made before the daemon starts."""

import shutil

from ..config.errors import UsageError
from ..config.home import Home
from ..worker.upkeep.reprocess import check_scope
from .beat import parse_cron, scope_of


def check_settings(home: Home) -> None:
    for name, schedule in home.settings.schedules.items():
        parse_cron(name, schedule)
        try:
            check_scope(home, scope_of(home, schedule))
        except UsageError as error:
            raise UsageError(f"schedules.{name}: {error}") from None
    for inbox in home.inboxes.values():
        if (model := inbox.handling.model) and not model.is_file():
            raise UsageError(f"model: there is no file {model}")
    if command := home.settings.after_job:
        program = home.path / command[0] if "/" in command[0] else command[0]
        if not shutil.which(program):
            raise UsageError(f"after_job: {program} is not a program that can be run")
