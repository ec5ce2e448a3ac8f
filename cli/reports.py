"""The commands that read the database."""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta

import click

from ..config.treatment import NOISES, NONE
from ..db.records import STATES
from . import options

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_TABLE_ROWS = 50


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        if text and (age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower())):
            return datetime.now() - timedelta(**{_UNITS[age[2]]: float(age[1])})
        return datetime.fromisoformat(text.strip()) if text else None
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "give an age such as 30m, 2h or 7d, or a date such as 2027-01-31"
        ) from None


@click.command()
@click.option(
    "--watch",
    is_flag=True,
    help="Keep it up to date until Ctrl-C. With --json, print a line each time.",
)
@options.as_json
def status(watch: bool, as_json: bool) -> None:
    """Show what is running, how far along the work is, and what needs attention.

    Example: dctl status --watch
    """
    from ..db.database import Database
    from ..db.summary import summarise
    from .views import status_lines

    home = options.load_home()
    database = Database(home)
    with suppress(KeyboardInterrupt):
        while True:
            summary = summarise(home, database)
            if as_json:
                options.print_json(summary, one_line=watch)
            else:
                if watch:
                    click.clear()
                click.echo("\n".join(status_lines(summary)))
            if not watch:
                return
            time.sleep(1)


@click.command()
@click.option(
    "--state", "states", type=click.Choice(STATES), multiple=True, help="May be repeated."
)
@click.option("--noise", type=click.Choice((*NOISES, NONE)), help="Dropped or treated as this.")
@click.option(
    "--since", callback=_moment, help="An age (2h, 7d) or a local date and time (2027-01-31T09:00)."
)
@click.option(
    "--limit",
    type=click.IntRange(0, 2**31 - 1),
    help=f"At most this many.  [default: {_TABLE_ROWS}; all with --json]",
)
@options.as_json
def jobs(
    states: tuple[str, ...],
    noise: str | None,
    since: datetime | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List jobs, newest first.

    Example: dctl jobs --state failed --since 2d
    """
    from ..db.database import Database
    from ..db.history import list_jobs
    from .views import job_lines

    home = options.load_home()
    most = _TABLE_ROWS if limit is None and not as_json else limit
    records = list_jobs(home, Database(home), states=states, noise=noise, since=since, limit=most)
    if as_json:
        options.print_json(records)
        return
    click.echo("\n".join(job_lines(records, str(home.path))))
    if limit is None and len(records) == _TABLE_ROWS:
        click.echo(f"These are the newest {_TABLE_ROWS}; --limit shows more.", err=True)


@click.command()
@click.argument("id_or_path")
@options.as_json
def show(id_or_path: str, as_json: bool) -> None:
    """Show one job, by its id or the path of its input, result or original.

    Example: dctl show outbox/awg/scan.png
    """
    from ..db.database import Database
    from ..db.history import show_job
    from .views import detail_lines

    home = options.load_home()
    record = show_job(home, Database(home), id_or_path)
    if as_json:
        options.print_json(record)
    else:
        click.echo("\n".join(detail_lines(record)))


COMMANDS = (status, jobs, show)
