"""The commands that put things right: retry, cancel, reprocess, verify and import-history."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..config.errors import DenoisedError, UsageError
from ..config.logs import printable
from ..config.outcome import State
from ..config.paths import absolute
from ..db.selection import Selection
from ..web.phrases import counted
from . import options
from .progress import progress_bar

if TYPE_CHECKING:
    from ..config.home import Home
    from ..db.ledger import Ledger
    from ..worker.upkeep.verifying import Check

_RETRYABLE = (State.FAILED, State.CANCELLED)
_CANCELLABLE = (State.QUEUED, State.RUNNING)


@dataclass(frozen=True)
class _Choice:
    """The jobs that a command line asks for."""

    named: Sequence[str]
    everything: bool
    selection: Selection


@dataclass(frozen=True)
class _Skipped:
    id: int
    reason: str


@dataclass(frozen=True)
class _StaleFile:
    input: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class _SurveyReport:
    """What `reprocess --json` prints."""

    dry_run: bool
    queued: int
    stale: dict[str, int]
    skipped: dict[str, int]
    unreadable: list[str]
    files: list[_StaleFile]


@dataclass(frozen=True, kw_only=True)
class _VerifyReport:
    """What `verify --json` prints."""

    intact: int
    collected: int
    differences: list["Check"]


def _choosing_jobs(command: Callable[..., None]) -> Callable[..., None]:
    everything = click.option("--all", "everything", is_flag=True, help="With no filter.")
    named = click.argument("named", nargs=-1, metavar="[ID_OR_PATH]...")
    return named(everything(options.selection(options.as_json(command))))


@click.command()
@_choosing_jobs
def retry(named: tuple[str, ...], everything: bool, selection: Selection, as_json: bool) -> None:
    """Queue failed jobs again. Their files go back from failed/ to the inbox.

    A filter takes cancelled jobs only with --state cancelled.

    \b
    Example: dctl retry 17
             dctl retry --noise inpaint --since 2d
    """
    from ..worker.upkeep.intervening import Intervention

    home, ledger = _open()
    choice = _Choice(named, everything, selection)
    ids = _chosen_ids(home, ledger, choice, usual=(State.FAILED,), allowed=_RETRYABLE)
    _intervene(Intervention(home, ledger).retry, ids, State.QUEUED, as_json, must=bool(named))


@click.command()
@_choosing_jobs
def cancel(named: tuple[str, ...], everything: bool, selection: Selection, as_json: bool) -> None:
    """Stop queued or running jobs. Dropped files go to failed/; originals stay where they are.

    \b
    Example: dctl cancel inbox/awg/scan.tif
             dctl cancel --state queued --noise jpeg
    """
    from ..worker.upkeep.intervening import Intervention

    home, ledger = _open()
    choice = _Choice(named, everything, selection)
    ids = _chosen_ids(home, ledger, choice, usual=_CANCELLABLE, allowed=_CANCELLABLE)
    _intervene(Intervention(home, ledger).cancel, ids, State.CANCELLED, as_json, must=bool(named))


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="List what would be queued, and why.")
@click.option("--force", is_flag=True, help="Also what is up to date, or failed before.")
@click.option(
    "--restore/--no-restore", default=True, help="Remake results that have left the outbox."
)
@click.option(
    "--noise", type=options.NOISE_OR_CHAIN, help="For a folder of your own.  [default: auto]"
)
@click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="Queue at most N files.")
@options.as_json
def reprocess(
    folder: Path | None,
    dry_run: bool,
    force: bool,
    restore: bool,
    noise: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Queue the stale originals in FOLDER, by default the archive, behind live work.

    Stale means never processed, or made with another model or other settings. FOLDER is only read.

    Example: dctl reprocess --dry-run
    """
    from ..worker.upkeep.reprocess import Scope, Survey

    home, ledger = _open()
    survey = Survey(home, ledger, Scope(_originals(home, folder), noise, restore, force))
    files = []
    queued = 0
    with progress_bar("Looking for stale files", math.inf):
        for batch in survey.batches(limit):
            if batch and not dry_run:
                queued += ledger.enqueue([stale.redo for stale in batch])
            for stale in batch:
                files.append(_StaleFile(home.describe(stale.redo.file.place), stale.reason))
    report = _SurveyReport(
        dry_run=dry_run,
        queued=queued,
        stale=dict(Counter(file.reason for file in files)),
        skipped={str(why): count for why, count in survey.findings.skipped.items()},
        unreadable=[str(error) for error in survey.findings.unreadable],
        files=files,
    )
    if as_json:
        options.print_json(asdict(report))
    else:
        _print_survey(report)
    if queued:
        _warn_of_problems(home, ledger)
    sys.exit(bool(report.unreadable))


@click.command()
@click.option("--strict", is_flag=True, help="Count results that have left the outbox as missing.")
@options.as_json
def verify(strict: bool, as_json: bool) -> None:
    """Check the archive and the outbox against the recorded hashes. Exits 1 on a difference.

    A result that has left the outbox counts as collected, which is no difference.

    Example: dctl verify
    """
    from ..db.catalogue import Catalogue
    from ..db.summary import summarise
    from ..worker.upkeep.verifying import Kind, Status, Verifier

    home, ledger = _open()
    total = summarise(home, ledger.database)["jobs"][State.DONE]
    intact = 0
    collected = 0
    differences = []
    with progress_bar("Verifying", total) as advance:
        for done, checks in enumerate(Verifier(home, Catalogue(ledger.database)).checks(), 1):
            for check in checks:
                if check.status == Status.INTACT:
                    intact += 1
                elif check.kind == Kind.RESULT and check.status == Status.MISSING and not strict:
                    collected += 1
                else:
                    differences.append(check)
            advance(done)
    report = _VerifyReport(intact=intact, collected=collected, differences=differences)
    if as_json:
        options.print_json(asdict(report))
    else:
        _print_checks(report)
    sys.exit(bool(differences))


@click.command("import-history")
def import_history() -> None:
    """Copy the history in state/ into the empty database of database_url.

    Stop the daemon first. The SQLite file is left as it is.

    Example: dctl import-history
    """
    from ..db.database import EMBEDDED_NAME, Database
    from ..db.transfer import copy_history, count_jobs
    from ..service.supervisor import only_daemon

    home = options.load_home()
    if not (home.settings.database_url and (home.state / EMBEDDED_NAME).exists()):
        raise UsageError(f"it needs both database_url and {home.state / EMBEDDED_NAME}")
    with only_daemon(home), progress_bar("Copying", 1) as advance:
        target = Database(home)
        copy_history(Database(home, embedded=True), target, advance)
    click.echo(f"Copied {counted(count_jobs(target), 'job')}.")


def _open() -> tuple["Home", "Ledger"]:
    from ..db.database import Database
    from ..db.ledger import Ledger

    home = options.load_home()
    return home, Ledger(Database(home))


def _chosen_ids(
    home: "Home",
    ledger: "Ledger",
    choice: _Choice,
    *,
    usual: tuple[State, ...],
    allowed: tuple[State, ...],
) -> list[int]:
    """A filter takes jobs in the `usual` states, unless it names some of the `allowed` ones."""
    from ..db.history import selected_ids, show_job

    selection = choice.selection
    has_filter = choice.everything or selection != Selection()
    if bool(choice.named) == has_filter:
        raise UsageError("give either ids or paths, or else a filter or --all")
    if choice.named:
        ids = (show_job(home, ledger.database, each)["id"] for each in choice.named)
        return list(dict.fromkeys(ids))
    if not set(selection.states) <= set(allowed):
        raise UsageError(f"--state must be {' or '.join(allowed)} here")
    query = selected_ids(replace(selection, states=selection.states or usual))
    with ledger.database.reading() as connection:
        return sorted(connection.scalars(query))


def _intervene(
    action: Callable[[int], None], ids: Sequence[int], state: State, as_json: bool, *, must: bool
) -> None:
    """Unless it `must` be done, a job that is in no state for it is skipped and no failure."""
    from ..worker.upkeep.intervening import DeclinedError

    changed = []
    skipped = []
    failed = False
    with progress_bar("Jobs", len(ids)) as advance:
        for done, job_id in enumerate(ids, 1):
            try:
                action(job_id)
                changed.append(job_id)
            except (DenoisedError, OSError) as error:
                skipped.append(_Skipped(job_id, str(error)))
                if must or not isinstance(error, DeclinedError):
                    failed = True
            advance(done)
    if as_json:
        options.print_json({state: changed, "skipped": [asdict(each) for each in skipped]})
    else:
        for each in skipped:
            click.echo(printable(f"Job {each.id} was skipped: {each.reason}"), err=True)
        click.echo(f"{state.capitalize()} {counted(len(changed), 'job')}.")
    sys.exit(failed)


def _originals(home: "Home", given: Path | None) -> Path:
    if given is None:
        return home.roots["archive"]
    for path in (absolute(given), home.resolve(given)):
        if path.exists():
            return path
    raise UsageError(f"there is no folder {given}")


def _print_survey(report: _SurveyReport) -> None:
    verb = "Queued"
    if report.dry_run:
        verb = "Would queue"
        for file in report.files:
            click.echo(printable(f"{file.reason}: {file.input}"))
    for error in report.unreadable:
        click.echo(printable(f"Cannot read: {error}"), err=True)
    click.echo(f"{verb} {_files_by_reason(report.stale)}.")
    click.echo(f"Skipped {_files_by_reason(report.skipped)}.")


def _files_by_reason(counts: dict[str, int]) -> str:
    total = counted(sum(counts.values()), "file")
    if not counts:
        return total
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
    return f"{total}: {reasons}"


def _print_checks(report: _VerifyReport) -> None:
    for check in report.differences:
        line = f"{check.status} {check.kind} of job {check.job}: {check.path}"
        if check.detail:
            line += f" ({check.detail})"
        click.echo(printable(line))
    click.echo(
        f"{counted(report.intact, 'file')} intact, "
        f"{counted(report.collected, 'result')} no longer in the outbox, "
        f"{counted(len(report.differences), 'difference')}."
    )


def _warn_of_problems(home: "Home", ledger: "Ledger") -> None:
    from ..db.summary import summarise

    for problem in summarise(home, ledger.database)["problems"]:
        click.echo(printable(f"Note: {problem}"), err=True)


COMMANDS = (retry, cancel, reprocess, verify, import_history)
