"""Records as lines of plain text. Users' text passes through `printable`."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..config.logs import printable
from ..web.phrases import psnr_change, short_path, two_decimals

if TYPE_CHECKING:
    from ..db.history import JobDetail, JobRecord
    from ..service.findings import Check, Finding

WIDTH = 80
_LARGEST_ROUNDED = 1000  # from here on, four significant digits would hide the decimals


def table(rows: Sequence[Sequence[object]], align: str) -> Iterator[str]:
    """`align` has `<` or `>` for each column. The first row is the heading."""
    texts = [list(map(_cell, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(align, widths, strict=True)]
    for row in texts:
        yield "  ".join(map(format, row, formats)).rstrip()


def job_lines(jobs: Sequence["JobRecord"], home: str) -> Iterator[str]:
    heading = ["Id", "State", "Noise", "PSNR", "Seconds", "Input"]
    return table([heading, *(_job_row(job, home) for job in jobs)], "><<>><")


def detail_lines(detail: "JobDetail") -> Iterator[str]:
    """The fields of the job's JSON that have a value, and then its attempts."""
    fields = detail.job.as_json()
    details = fields.pop("details") or {}
    rows = [(key, _plain(value)) for key, value in (fields | details).items() if _is_set(value)]
    for number, attempt in enumerate(detail.attempts, 1):
        started_at = attempt.as_json()["started_at"]
        outcome = attempt.outcome or "running"
        rows.append((f"attempt {number}", f"{started_at} {attempt.worker}: {outcome}"))
    return table(rows, "<<")


def finding_lines(check: "Check", finding: "Finding") -> Iterator[str]:
    """One of `dctl doctor`'s findings, with its remedy below it."""
    label = f"{finding.level:9}{check:10}"
    yield _paragraph(label, finding.text)
    if finding.remedy:
        yield _paragraph(" " * len(label), finding.remedy)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return printable(value)


def _job_row(job: "JobRecord", home: str) -> list[object]:
    psnr = None
    seconds = None
    if outcome := job.outcome:
        psnr = psnr_change(outcome.psnr_input, outcome.psnr, outcome.psnr_kind)
        seconds = two_decimals(outcome.seconds)
    file = short_path(job.input, home)
    if job.error:
        file += f": {job.error}"
    elif outcome and outcome.review:
        file += f": review: {'; '.join(outcome.review)}"
    return [job.id, job.state, job.noise, psnr, seconds, file]


def _paragraph(label: str, text: str) -> str:
    """A path stays whole, so that it can be copied."""
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _is_set(value: object) -> bool:
    """Zero is a value, though it equals False."""
    return value is not None and value is not False and value != []


def _plain(value: object) -> str:
    """What JSON would nest, in words."""
    if isinstance(value, dict):
        return ", ".join(f"{key} {_plain(each)}" for key, each in value.items())
    if isinstance(value, list):
        return "; ".join(map(_plain, value))
    if isinstance(value, float) and abs(value) < _LARGEST_ROUNDED:
        return f"{value:.4g}"
    return str(value)
