"""`dctl report`: one HTML file that needs no other, and no network."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from ...config.errors import UsageError
from ...config.home import Home
from ...config.logs import printable
from ...config.outcome import Outcome, PsnrKind, State
from ...db.database import Database
from ...db.digest import Group, digest_jobs
from ...db.history import JobRecord
from ...db.selection import Selection
from ..phrases import counted, psnr_change, short_path
from .access import write_privately
from .gallery import make_gallery
from .plots import pace_plot, psnr_plot


@dataclass(frozen=True)
class MeanGain:
    decibels: float
    jobs: int


@dataclass(frozen=True)
class Totals:
    """A row of the summary table."""

    jobs: dict[State, int]
    megapixels: float
    seconds: float
    gains: dict[PsnrKind, MeanGain]

    @classmethod
    def of(cls, groups: list[Group]) -> "Totals":
        jobs = dict.fromkeys(State, 0)
        for group in groups:
            jobs[group.state] += group.count
        done = [group for group in groups if group.state == State.DONE]
        gains = {}
        for kind in PsnrKind:
            alike = [group for group in done if group.psnr_kind == kind]
            if scored := sum(group.scored for group in alike):
                gains[kind] = MeanGain(sum(group.gain for group in alike) / scored, scored)
        megapixels = sum(group.megapixels for group in done)
        seconds = sum(group.seconds for group in done)
        return cls(jobs, megapixels, seconds, gains)


@dataclass(frozen=True)
class WrittenReport:
    output: str
    jobs: int
    pictures: int
    bytes: int


def write_report(
    home: Home, selection: Selection, pictures: int, path: Path, progress: Callable[[float], None]
) -> WrittenReport:
    if path.suffix.lower() not in (".html", ".htm"):  # a slip must not replace an image
        raise UsageError(f"the report is a web page; give {path} a name that ends in .html")
    path.parent.mkdir(parents=True, exist_ok=True)
    database = Database(home)
    digest = digest_jobs(home, database, selection)
    gallery = make_gallery(digest.done, pictures, home.settings.max_megapixels, progress)
    total = Totals.of(digest.groups)
    text = _template(home).render(
        home=home.path,
        made=datetime.now().astimezone(),
        filters=list(_filters(selection)),
        total=total,
        rows=_totals_per_noise(digest.groups),
        gallery=gallery,
        scatters={kind: psnr_plot(digest.scored[kind]) for kind in total.gains},
        pace=digest.pace and pace_plot(digest.pace),
        to_review=sum(group.to_review for group in digest.groups),
        doubtful=digest.doubtful,
        failures=_by_remedy(digest.failed),
        failures_listed=len(digest.failed),
    )
    page = text.encode()
    shown = [file for picture in gallery.pictures for file in picture.files]
    # The lock file has the history's permissions, and exists with PostgreSQL too.
    write_privately(path, page, [database.lock_file, *shown])
    return WrittenReport(
        output=str(path.absolute()),
        jobs=sum(total.jobs.values()),
        pictures=len(gallery.pictures),
        bytes=len(page),
    )


def _totals_per_noise(groups: list[Group]) -> dict[str, Totals]:
    by_noise = defaultdict(list)
    for group in groups:
        by_noise[group.noise].append(group)
    return {noise: Totals.of(by_noise[noise]) for noise in sorted(by_noise)}


def _template(home: Home) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_printable_unless_markup,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        short=partial(short_path, home=str(home.path)),
        counted=counted,
        psnr=_psnr,
        whole="{:,.0f}".format,
    )
    return environment.get_template("page.html")


def _printable_unless_markup(value: object) -> str:
    if isinstance(value, Markup):
        return value
    return printable(value)


def _psnr(outcome: Outcome) -> str | None:
    return psnr_change(outcome.psnr_input, outcome.psnr, outcome.psnr_kind)


def _filters(selection: Selection) -> Iterator[str]:
    if selection.states:
        yield " or ".join(selection.states)
    if selection.noise:
        yield f"noise {selection.noise}"
    if selection.review:
        yield "to review"
    if selection.since:
        yield f"since {selection.since:%Y-%m-%d %H:%M}"
    if selection.limit is not None:
        yield f"the newest {selection.limit:,}"


def _by_remedy(failed: list[JobRecord]) -> dict[str | None, list[JobRecord]]:
    """The remedy that mends the most comes first."""
    groups = defaultdict(list)
    for job in failed:
        groups[job.remedy].append(job)
    remedies = sorted(groups, key=lambda remedy: len(groups[remedy]), reverse=True)
    return {remedy: groups[remedy] for remedy in remedies}
