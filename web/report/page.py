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
from ...config.outcome import State
from ...db.database import Database
from ...db.digest import Group, digest_jobs
from ...db.history import Record
from ...db.selection import Selection
from ..phrases import counted, psnr_change, short_path
from .gallery import make_gallery
from .plots import pace_plot, psnr_plot

_PSNR_KINDS = ("measured", "estimated")


@dataclass(frozen=True)
class Totals:
    """A row of the summary table."""

    jobs: dict[str, int]
    megapixels: float
    seconds: float
    gains: dict[str, tuple[float, int]]  # by kind of PSNR: the mean, and over how many

    @classmethod
    def of(cls, groups: list[Group]) -> "Totals":
        done = [group for group in groups if group.state == State.DONE]
        gains = {}
        for kind in _PSNR_KINDS:
            alike = [group for group in done if group.psnr_kind == kind]
            if scored := sum(group.scored for group in alike):
                gains[kind] = sum(group.gain or 0 for group in alike) / scored, scored
        return cls(
            {state: sum(g.count for g in groups if g.state == state) for state in State},
            sum(group.megapixels or 0 for group in done),
            sum(group.seconds or 0 for group in done),
            gains,
        )


def write_report(
    home: Home, selection: Selection, pictures: int, path: Path, progress: Callable[[float], None]
) -> Record:
    """Returns what was written."""
    if path.suffix.lower() not in (".html", ".htm"):  # a slip must not replace an image
        raise UsageError(f"the report is a web page; give {path} a name that ends in .html")
    path.parent.mkdir(parents=True, exist_ok=True)
    digest = digest_jobs(home, Database(home), selection)
    gallery = make_gallery(digest.done, pictures, home.settings.max_megapixels, progress)
    noises = sorted({group.noise for group in digest.groups})
    total = Totals.of(digest.groups)
    page = _template(home).render(
        home=home.path,
        made=datetime.now().astimezone(),
        filters=list(_filters(selection)),
        total=total,
        rows={name: Totals.of([g for g in digest.groups if g.noise == name]) for name in noises},
        gallery=gallery,
        scatters={kind: psnr_plot(digest.scored[kind]) for kind in total.gains},
        pace=digest.pace and pace_plot(digest.pace),
        failures=_by_remedy(digest.failed),
        failures_listed=len(digest.failed),
    )
    size = path.write_bytes(page.encode())
    counts = {"jobs": sum(total.jobs.values()), "pictures": len(gallery.pictures), "bytes": size}
    return {"output": str(path.absolute()), **counts}


def _template(home: Home) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        short=partial(short_path, home=str(home.path)),
        counted=counted,
        psnr=lambda job: psnr_change(job["psnr_input"], job["psnr"], job["psnr_kind"]),
        whole="{:,.0f}".format,
    )
    return environment.get_template("page.html")


def _filters(selection: Selection) -> Iterator[str]:
    if selection.states:
        yield " or ".join(selection.states)
    if selection.noise:
        yield f"noise {selection.noise}"
    if selection.since:
        yield f"since {selection.since:%Y-%m-%d %H:%M}"
    if selection.limit is not None:
        yield f"the newest {selection.limit:,}"


def _by_remedy(failed: list[Record]) -> dict[str | None, list[Record]]:
    """The remedy that mends the most comes first."""
    groups = defaultdict(list)
    for record in failed:
        groups[record["remedy"]].append(record)
    return dict(sorted(groups.items(), key=lambda item: -len(item[1])))
