"""The commands that read the database."""

import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import click

from ..config.logs import printable
from ..db.selection import Selection
from . import options

_TABLE_ROWS = 50


@click.command()
@click.option(
    "--watch",
    is_flag=True,
    help="Keep it up to date until Ctrl-C. With --json, print a line each time.",
)
@click.option(
    "--check",
    is_flag=True,
    help="Print only the verdict and problems, and exit with 1 if there are any.",
)
@options.as_json
def status(watch: bool, check: bool, as_json: bool) -> None:
    """Show whether it works, how far along, and what needs you.

    Example: dctl status --watch
    """
    from ..db.database import Database
    from ..db.summary import summarise
    from .status_view import status_lines, verdict

    if watch and check:
        raise click.UsageError("give --watch or --check, not both")
    home = options.load_home()
    if watch:
        from .watching import watch_status

        watch_status(home, as_json)
        return
    summary = summarise(home, Database(home))
    if as_json:
        options.print_json(summary)
    elif check:
        click.echo(printable("; ".join([verdict(summary), *summary["problems"]])))
    else:
        click.echo("\n".join(status_lines(summary)))
    sys.exit(check and bool(summary["problems"]))


@click.command()
@options.selection
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, safe to open in a spreadsheet.")
def jobs(selection: Selection, as_json: bool, as_csv: bool) -> None:
    """List jobs, newest first. The table has 50; JSON and CSV have all.

    Example: dctl jobs --state failed --since 2d --csv > failed.csv
    """
    from ..db.database import Database
    from ..db.history import stream_jobs
    from .spreadsheet import write_csv
    from .views import job_lines

    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    capped = selection.limit is None and not (as_json or as_csv)
    home = options.load_home()
    wanted = replace(selection, limit=_TABLE_ROWS + 1) if capped else selection
    records = stream_jobs(home, Database(home), wanted)
    if as_json:
        options.print_json_array(records)
    elif as_csv:
        write_csv(records, sys.stdout.buffer)
    else:
        shown = list(islice(records, _TABLE_ROWS if capped else None))
        click.echo("\n".join(job_lines(shown, str(home.path))))
        if next(records, None):
            click.echo(f"These are the newest {_TABLE_ROWS}; --limit shows more.", err=True)


@click.command()
@click.argument("id_or_path")
@options.as_json
def show(id_or_path: str, as_json: bool) -> None:
    """Show one job. Give its id, or the path of its input, result or original.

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


@click.command()
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="The HTML file to write.",
)
@options.selection
@click.option(
    "--pictures",
    type=click.IntRange(0, 200),
    default=8,
    help="How many results to show before and after. Each adds up to 0.5 MB.",
)
@options.as_json
def report(output: Path, selection: Selection, pictures: int, as_json: bool) -> None:
    """Write one web page with pictures, plots and failures.

    Example: dctl report -o week.html --since 7d
    """
    from ..web.phrases import counted
    from ..web.report.page import write_report
    from .progress import progress_bar

    with progress_bar("Reporting", pictures) as advance:
        written = write_report(options.load_home(), selection, pictures, output, advance)
    if as_json:
        options.print_json(written)
    else:
        facts = f"{counted(written['jobs'], 'job')}, {written['pictures']} shown before and after"
        click.echo(printable(f"Wrote {written['output']}: {facts}."))


COMMANDS = (status, jobs, show, report)
