"""`dctl status` as one screen: is it working, how far along is it, and what needs attention."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from rich.cells import cell_len, set_cell_size

from ..config.logs import printable
from ..config.outcome import State
from ..db.parts import STARTING
from ..db.status import Counts, Part, Status, TroubledJob
from ..web.phrases import counted, short_path
from .views import WIDTH, table

_HEIGHT = 23  # the last of 24 lines is the prompt's
_LABEL_WIDTH = 9
_TEXT_WIDTH = WIDTH - _LABEL_WIDTH
_NARROWEST_NAME = 24  # a long cause is cut before a file's name gets shorter than this
_ELLIPSIS = "..."
_SHOWN_STATES = (State.QUEUED, State.RUNNING, State.DONE, State.FAILED)
# From the fullest screen to the shortest: how many jobs of each kind of trouble are listed, and
# whether each noise type has a row.
_LAYOUTS = ((3, True), (2, True), (1, True), (1, False))


def status_lines(status: Status) -> list[str]:
    """The fullest layout that fits."""
    lines: list[str] = []
    for listed, per_noise in _LAYOUTS:
        lines = [*_head(status), "", *_count_table(status, per_noise)]
        if troubles := list(_troubles(status, listed)):
            lines += ["", *troubles]
        if len(lines) <= _HEIGHT:
            return lines
    return [*lines[: _HEIGHT - 1], "There is more; `dctl status --json` has it all."]


def verdict(status: Status) -> str:
    work = "nothing to do"
    if status.jobs_left:
        work = f"{counted(status.jobs_left, 'job')} to do"
    if status.reprocessing:
        work += f" ({status.reprocessing:,} reprocessing)"
    if not status.parts:
        return f"Stopped: {work}"
    if status.problems:
        return f"Needs attention: {work}"
    if not status.jobs_left:
        return f"Idle: {work}"
    if status.seconds_left:
        work += f", about {_duration(status.seconds_left)} left"
    return f"Working: {work}"


def _head(status: Status) -> Iterator[str]:
    yield from _wrapped("Status", verdict(status))
    for problem in dict.fromkeys(status.problems):  # many workers may have the same one
        yield from _wrapped("Problem", problem)
    yield _labelled("Home", _path_end(status.home, _TEXT_WIDTH))
    if status.parts:
        yield from _wrapped("Parts", ", ".join(_parts(status.parts)))
        yield from _wrapped("Pace", ", ".join(_pace(status)))
    if run := status.next_run:
        at = datetime.fromtimestamp(run.at).astimezone()
        yield from _wrapped("Next", f"{run.name}, {at:%a %Y-%m-%d %H:%M %Z}")


def _parts(parts: list[Part]) -> Iterator[str]:
    alike = Counter((part.kind, part.device) for part in parts)
    for (kind, device), count in alike.items():
        name = kind if count == 1 else counted(count, kind)
        if device is None:
            yield name
        elif device == STARTING:
            yield f"{name} (starting)"
        else:
            yield f"{name} on {device}"


def _pace(status: Status) -> Iterator[str]:
    if rate := status.jobs_per_minute:
        decimals = 0 if rate >= 10 else 1
        yield f"{rate:,.{decimals}f} jobs a minute"
    if status.oldest_wait_seconds is not None:
        yield f"oldest wait {_duration(status.oldest_wait_seconds)}"


def _count_table(status: Status, per_noise: bool) -> Iterator[str]:
    """A kind of gain has a column only if some job has it."""
    gain_titles = [title for title, gain in _gains(status.total).items() if gain is not None]

    def row(name: str, counts: Counts) -> list[str | None]:
        jobs = [f"{counts.jobs[state]:,}" for state in _SHOWN_STATES]
        gains = [_decibels(_gains(counts)[title]) for title in gain_titles]
        return [name, *jobs, *gains]

    heading = ["Noise", *map(str.title, _SHOWN_STATES), *gain_titles]
    rows = []
    if per_noise:
        for noise, counts in status.noises.items():
            if any(counts.jobs[state] for state in _SHOWN_STATES):
                rows.append(row(noise, counts))
    rows.append(row("all", status.total))
    return table([heading, *rows], "<".ljust(len(heading), ">"))


def _gains(counts: Counts) -> dict[str, float | None]:
    return {
        "PSNR gain": counts.gains.mean_psnr_gain,
        "Estimated gain": counts.gains.mean_estimated_gain,
    }


def _troubles(status: Status, listed: int) -> Iterator[str]:
    for job in status.waiting[:listed]:
        yield _labelled("Waiting", _trouble(job, status.home))
    for job in status.failures[:listed]:
        yield _labelled("Failed", _trouble(job, status.home))
    if status.total.jobs[State.FAILED]:
        yield _labelled("", "`dctl show ID` has the remedy; `dctl jobs --state failed` lists all.")
    if status.to_review:
        yield from _reviews(status, listed)


def _reviews(status: Status, listed: int) -> Iterator[str]:
    """A reason is a sentence, which needs a line of its own."""
    count = counted(status.to_review, "result")
    yield _labelled("Review", f"{count} to look at; `dctl jobs --review` lists all.")
    for result in status.review[:listed]:
        number = f"{result.id} "
        path = _path_end(short_path(result.output, status.home), _TEXT_WIDTH - len(number))
        yield _labelled("", number + path)
        yield _labelled("", f"  {printable('; '.join(result.reasons))}")


def _trouble(job: TroubledJob, home: str) -> str:
    number = f"{job.id} "
    cause = f": {printable(job.error)}"
    room = max(_NARROWEST_NAME, _TEXT_WIDTH - len(number) - cell_len(cause))
    return number + _path_end(short_path(job.input, home), room) + cause


def _labelled(label: str, text: str) -> str:
    if cell_len(text) > _TEXT_WIDTH:
        text = set_cell_size(text, _TEXT_WIDTH - len(_ELLIPSIS)) + _ELLIPSIS
    return f"{label:{_LABEL_WIDTH}}{text}"


def _wrapped(label: str, text: str) -> Iterator[str]:
    for line in textwrap.wrap(printable(text), _TEXT_WIDTH, break_on_hyphens=False):
        yield _labelled(label, line)
        label = ""


def _path_end(path: str, room: int) -> str:
    """As much of the end of `path` as fits `room` columns, since the end says the most."""
    text = printable(path)
    if cell_len(text) <= room:
        return text
    while cell_len(_ELLIPSIS + text) > room:
        text = text[1:]
    return _ELLIPSIS + text


def _decibels(gain: float | None) -> str | None:
    if gain is None:
        return None
    return f"{gain:+.2f} dB"


def _duration(seconds: float) -> str:
    """In the largest unit of which it has two."""
    for unit, size in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(1, seconds):.0f} s"
