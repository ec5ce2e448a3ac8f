"""`dctl status --watch`, which outlasts a database that is away for a while."""

import time
from collections.abc import Iterator
from contextlib import suppress

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from ..config.errors import UnavailableError
from ..config.home import Home
from ..config.logs import printable
from ..db.history import JsonObject
from ..db.monitor import Monitor
from ..db.status import Status
from . import options
from .status_view import status_lines

Reading = Status | UnavailableError

_REFRESH_SECONDS = 1


def watch_status(home: Home, as_json: bool) -> None:
    """Until Ctrl-C. A terminal has one screen redrawn; a pipe gets one after another."""
    console = Console()
    with suppress(KeyboardInterrupt):
        if as_json:
            for reading in _readings(home):
                options.print_json(_json(reading), one_line=True)
        elif console.is_interactive:
            with Live(console=console, auto_refresh=False) as live:
                for reading in _readings(home):
                    live.update(Text(_screen(reading)), refresh=True)
        else:
            for reading in _readings(home):
                click.echo(_screen(reading) + "\n")


def _readings(home: Home) -> Iterator[Reading]:
    monitor = Monitor(home)
    while True:
        try:
            yield monitor.read()
        except UnavailableError as error:
            yield error
        time.sleep(_REFRESH_SECONDS)


def _json(reading: Reading) -> JsonObject:
    if isinstance(reading, Status):
        return reading.as_json()
    return {"error": str(reading)}


def _screen(reading: Reading) -> str:
    if isinstance(reading, Status):
        return "\n".join(status_lines(reading))
    return printable(f"Trying again, since {reading}")
