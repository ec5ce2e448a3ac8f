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
from ..db.database import Database
from ..db.summary import summarise
from . import options
from .status_view import status_lines
from .views import Record

_REFRESH_SECONDS = 1


def watch_status(home: Home, as_json: bool) -> None:
    """Until Ctrl-C. A terminal has one screen redrawn; a pipe gets one after another."""
    console = Console()
    with suppress(KeyboardInterrupt):
        if as_json:
            for summary in _summaries(home):
                options.print_json(summary, one_line=True)
        elif console.is_interactive:
            with Live(console=console, auto_refresh=False) as live:
                for summary in _summaries(home):
                    live.update(Text(_screen(summary)), refresh=True)
        else:
            for summary in _summaries(home):
                click.echo(_screen(summary) + "\n")


def _summaries(home: Home) -> Iterator[Record]:
    database = None
    while True:
        try:
            database = database or Database(home)
            yield summarise(home, database)
        except UnavailableError as error:
            yield {"error": str(error)}
        time.sleep(_REFRESH_SECONDS)


def _screen(summary: Record) -> str:
    if "error" in summary:
        return printable(f"Trying again, since {summary['error']}")
    return "\n".join(status_lines(summary))
