"""The line that `dctl denoise` prints for each file."""

import math
from collections.abc import Iterator

from ..config.logs import printable
from ..config.outcome import Outcome
from ..pipeline.batch import Report
from ..web.phrases import psnr_change


def result_line(report: Report) -> str:
    if report.outcome is None:
        return printable(f"{report.input}: failed: {report.error}. {report.remedy or ''}".rstrip())
    return printable(f"{report.input} -> {report.output} ({', '.join(_facts(report.outcome))})")


def _facts(outcome: Outcome) -> Iterator[str]:
    yield outcome.noise
    if outcome.sigma is not None:
        yield f"sigma {outcome.sigma:.1f}"
    # In deep samples, sigma is a share of a range that one bright pixel may set.
    if outcome.level is not None and not math.isclose(outcome.level, outcome.sigma or 0):
        yield f"level {outcome.level:.3g}"
    if change := psnr_change(outcome.psnr_input, outcome.psnr, outcome.psnr_kind):
        yield change
    yield f"{outcome.seconds:.2f} s"
    if warning := outcome.details.get("warning"):
        yield warning
    if outcome.review:
        yield f"review: {'; '.join(outcome.review)}"
