"""The commands that read the database."""

import sys
from dataclasses import asdict, replace
from pathlib import Path

import click

from ..config.logs import printable
from ..db.selection import Selection
from . import options

_TABLE_ROWS = 50
_MOST_PICTURES = 200  # a page of about 100 MB, which a browser still opens

_only_review = click.option("--review", is_flag=True, help="Only results that need a look.")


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
    from ..db.summary import read_status
    from .status_view import status_lines, verdict

    if watch and check:
        raise click.UsageError("give --watch or --check, not both")
    home = options.load_home()
    if watch:
        from .watching import watch_status

        watch_status(home, as_json)
        return
    current = read_status(home, Database(home))
    if as_json:
        options.print_json(current.as_json())
    elif check:
        click.echo(printable("; ".join([verdict(current), *current.problems])))
    else:
        click.echo("\n".join(status_lines(current)))
    if check and current.problems:
        sys.exit(1)


@click.command()
@options.selection
@_only_review
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, safe to open in a spreadsheet.")
def jobs(selection: Selection, review: bool, as_json: bool, as_csv: bool) -> None:
    """List jobs, newest first. The table has 50; JSON and CSV have all.

    Example: dctl jobs --state failed --since 2d --csv > failed.csv
    """
    from ..db.database import Database
    from ..db.history import stream_jobs
    from .spreadsheet import write_csv
    from .views import job_lines

    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    selection = replace(selection, review=review)
    home = options.load_home()
    database = Database(home)
    if as_json or as_csv:
        records = (job.as_json() for job in stream_jobs(home, database, selection))
        if as_json:
            options.print_json_array(records)
        else:
            write_csv(records, sys.stdout.buffer)
        return
    rows = selection.limit
    if rows is None:
        rows = _TABLE_ROWS
        selection = replace(selection, limit=rows + 1)  # the extra one shows that there are more
    found = list(stream_jobs(home, database, selection))
    click.echo("\n".join(job_lines(found[:rows], str(home.path))))
    if len(found) > rows:
        click.echo(f"These are the newest {rows}; --limit shows more.", err=True)


@click.command()
@click.argument("id_or_path")
@options.as_json
def show(id_or_path: str, as_json: bool) -> None:
    """Show one job. Give its id, or the path of its input, result or original.

    Example: dctl show outbox/awg/scan.png
    """
    from ..db.database import Database
    from ..db.history import find_job
    from .views import detail_lines

    home = options.load_home()
    detail = find_job(home, Database(home), id_or_path)
    if as_json:
        options.print_json(detail.as_json())
    else:
        click.echo("\n".join(detail_lines(detail)))


@click.command()
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="The HTML file to write.",
)
@options.selection
@_only_review
@click.option(
    "--pictures",
    type=click.IntRange(0, _MOST_PICTURES),
    default=8,
    help="How many results to show before and after. Each adds up to 0.5 MB.",
)
@options.as_json
def report(output: Path, selection: Selection, review: bool, pictures: int, as_json: bool) -> None:
    """Write one web page with pictures, plots and failures.

    Example: dctl report -o week.html --since 7d
    """
    from ..web.phrases import counted
    from ..web.report.page import write_report
    from .progress import progress_bar

    selection = replace(selection, review=review)
    with progress_bar("Reporting", pictures) as advance:
        written = write_report(options.load_home(), selection, pictures, output, advance)
    if as_json:
        options.print_json(asdict(written))
    else:
        facts = f"{counted(written.jobs, 'job')}, {written.pictures} shown before and after"
        click.echo(printable(f"Wrote {written.output}: {facts}."))


COMMANDS = (status, jobs, show, report)
