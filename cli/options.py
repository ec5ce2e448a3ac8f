"""Options and helpers that several commands share."""

import json
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ..config.home import Home

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
device = click.option(
    "--device", help="auto, cpu, cuda or cuda:N.  [default: the device setting, auto]"
)


def load_home() -> "Home":
    from ..config.home import Home

    return Home(click.get_current_context().obj)


def print_json(value: object, *, one_line: bool = False) -> None:
    click.echo(json.dumps(value, indent=None if one_line else 2))
