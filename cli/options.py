"""Options and helpers that several commands share."""

import functools
import json
import re
import sys
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from ..config.noises import NOISES, NONE
from ..config.outcome import State
from ..db.selection import Selection

if TYPE_CHECKING:
    from ..config.home import Home

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
device = click.option(
    "--device", help="auto, cpu, cuda or cuda:N.  [default: the device setting, auto]"
)


def selection(command: Callable[..., None]) -> Callable[..., None]:
    """The filters of `dctl jobs`, which reach the command as one argument, `selection`."""

    @click.option(
        "--state",
        "states",
        type=click.Choice([str(state) for state in State]),
        multiple=True,
        help="May be repeated.",
    )
    @click.option("--noise", type=click.Choice((*NOISES, NONE)), help="Dropped or treated as this.")
    @click.option(
        "--since",
        metavar="WHEN",
        callback=_moment,
        help="An age (2h, 7d) or a local date and time (2027-01-31T09:00).",
    )
    @click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the newest N jobs.")
    @functools.wraps(command)
    def filtered(
        states: tuple[str, ...],
        noise: str | None,
        since: datetime | None,
        limit: int | None,
        **others: Any,
    ) -> None:
        most = limit and min(limit, sys.maxsize)  # no database takes a larger number
        command(selection=Selection(states, noise, since, most), **others)

    return filtered


def load_home() -> "Home":
    from ..config.home import Home

    return Home(click.get_current_context().obj)


def print_json(value: object, *, one_line: bool = False) -> None:
    click.echo(json.dumps(value, indent=None if one_line else 2))


def print_json_array(records: Iterable[object]) -> None:
    """A record a line, as they come."""
    sys.stdout.write("[")
    for index, record in enumerate(records):
        sys.stdout.write((",\n" if index else "\n") + json.dumps(record))
    click.echo("\n]")


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    if not text:
        return None
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
            return datetime.now().astimezone() - timedelta(**{_UNITS[age[2]]: float(age[1])})
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "give an age such as 30m, 2h or 7d, or a date such as 2027-01-31"
        ) from None
