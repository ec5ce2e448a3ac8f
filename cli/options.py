"""Options and helpers that several commands share."""

import functools
import json
import re
import sys
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from ..config.errors import UsageError
from ..config.noises import NOISES, NONE
from ..config.outcome import State
from ..config.output import FORMATS, format_name
from ..config.treatment import Treatment
from ..db.selection import Selection

if TYPE_CHECKING:
    from ..config.home import Home

_AGE = re.compile(r"(?P<count>\d+(?:\.\d+)?) ?(?P<unit>[smhdw])")
_UNITS = {
    "s": timedelta(seconds=1),
    "m": timedelta(minutes=1),
    "h": timedelta(hours=1),
    "d": timedelta(days=1),
    "w": timedelta(weeks=1),
}

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
device = click.option(
    "--device", help="auto, cpu, cuda or cuda:N.  [default: the device setting, auto]"
)


class _Parsed(click.ParamType):
    """Completes like a choice, but takes whatever `parse` does."""

    def __init__(self, name: str, usual: Iterable[str], parse: Callable[[str], str]) -> None:
        self.name = name
        self._usual = usual
        self._parse = parse

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return self._parse(value)
        except UsageError as error:
            self.fail(str(error), param, ctx)

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return [CompletionItem(name) for name in self._usual if name.startswith(incomplete)]


NOISE_OR_CHAIN = _Parsed("type", NOISES, lambda text: Treatment(text).noise)
FORMAT = _Parsed("format", FORMATS, format_name)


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
        callback=_parse_since,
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
        if limit is not None:
            limit = min(limit, sys.maxsize)  # no database takes a larger number
        chosen = Selection(tuple(map(State, states)), noise, since, limit)
        command(selection=chosen, **others)

    return filtered


def load_home(device: str | None = None) -> "Home":
    from ..config.home import Home

    return Home(click.get_current_context().obj, device)


def print_json(value: object, *, one_line: bool = False) -> None:
    click.echo(json.dumps(value, indent=None if one_line else 2))


def print_json_array(records: Iterable[object]) -> None:
    """A record a line, as they come."""
    sys.stdout.write("[")
    encoder = json.JSONEncoder(check_circular=False)  # that check slows a long listing
    separator = "\n"
    for record in records:
        sys.stdout.write(separator + encoder.encode(record))
        separator = ",\n"
    click.echo("\n]")


def _parse_since(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    if not text:
        return None
    try:
        if age := _AGE.fullmatch(text.strip().lower()):
            return datetime.now().astimezone() - float(age["count"]) * _UNITS[age["unit"]]
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "give an age such as 30m, 2h or 7d, or a date such as 2027-01-31"
        ) from None
