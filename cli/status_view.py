"""`dctl status` as one screen: is it working, how far along is it, and what needs attention."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from rich.cells import cell_len, set_cell_size

from ..config.logs import printable
from ..config.outcome import State
from ..web.phrases import counted, short_path
from .views import Record, table

_WIDTH, _HEIGHT = 80, 23  # the last of 24 lines is the prompt's
_MARGIN = 9
_ROOM = _WIDTH - _MARGIN
_GAINS = {"mean_psnr_gain": "PSNR gain", "mean_estimated_gain": "Estimated gain"}


def status_lines(summary: Record) -> list[str]:
    """Where it does not all fit, older failures go first, and then the rows per noise type."""
    head = [*_head(summary), ""]
    for listed, per_noise in ((3, True), (2, True), (1, True), (1, False)):
        troubles = list(_troubles(summary, listed))
        lines = [*head, *_counts(summary, per_noise), *[""] * bool(troubles), *troubles]
        if len(lines) <= _HEIGHT:
            return lines
    return [*lines[: _HEIGHT - 1], "There is more; `dctl status --json` has it all."]


def verdict(summary: Record) -> str:
    left = summary["jobs"][State.QUEUED] + summary["jobs"][State.RUNNING]
    work = f"{counted(left, 'job')} to do" if left else "nothing to do"
    if summary["reprocessing"]:
        work += f" ({summary['reprocessing']:,} reprocessing)"
    if not summary["parts"]:
        return f"Stopped: {work}"
    if summary["problems"]:
        return f"Needs attention: {work}"
    if summary["seconds_left"]:
        work += f", about {_duration(summary['seconds_left'])} left"
    return f"{'Working' if left else 'Idle'}: {work}"


def _head(summary: Record) -> Iterator[str]:
    yield from _wrapped("Status", verdict(summary))
    for problem in dict.fromkeys(summary["problems"]):  # many workers may have the same one
        yield from _wrapped("Problem", problem)
    yield _labelled("Home", _tail(summary["home"], _ROOM))
    if summary["parts"]:
        yield from _wrapped("Parts", ", ".join(_parts(summary["parts"])))
        yield from _wrapped("Pace", ", ".join(_pace(summary)))
    if run := summary["next_run"]:
        at = datetime.fromisoformat(run["at"]).astimezone()
        yield from _wrapped("Next", f"{run['name']}, {at:%a %Y-%m-%d %H:%M %Z}")


def _parts(parts: list[Record]) -> Iterator[str]:
    alike = Counter((part["kind"], part["device"]) for part in parts)
    for (kind, device), count in alike.items():
        where = {None: "", "starting": " (starting)"}.get(device, f" on {device}")
        yield (kind if count == 1 else counted(count, kind)) + where


def _pace(summary: Record) -> Iterator[str]:
    if rate := summary["jobs_per_minute"]:
        yield f"{rate:,.{0 if rate >= 10 else 1}f} jobs a minute"
    if summary["oldest_wait_seconds"] is not None:
        yield f"oldest wait {_duration(summary['oldest_wait_seconds'])}"


def _counts(summary: Record, per_noise: bool) -> Iterator[str]:
    states = [state for state in State if state != State.CANCELLED]
    gains = [key for key in _GAINS if summary[key] is not None]
    rows = {**(summary["noises"] if per_noise else {}), "all": summary | summary["jobs"]}
    body = [
        [name, *(f"{row[state]:,}" for state in states), *(_gain(row[key]) for key in gains)]
        for name, row in rows.items()
        if name == "all" or any(row[state] for state in states)
    ]
    heading = ["Noise", *map(str.title, states), *(_GAINS[key] for key in gains)]
    return table([heading, *body], "<" + ">" * (len(heading) - 1))


def _troubles(summary: Record, listed: int) -> Iterator[str]:
    for label, key in (("Waiting", "waiting"), ("Failed", "failures")):
        for job in summary[key][:listed]:
            cause = f": {printable(job['error'])}"
            room = max(24, _ROOM - len(f"{job['id']} ") - cell_len(cause))
            name = _tail(short_path(job["input"], summary["home"]), room)
            yield _labelled(label, f"{job['id']} {name}{cause}")
    if summary["jobs"][State.FAILED]:
        yield _labelled("", "`dctl show ID` has the remedy; `dctl jobs --state failed` lists all.")


def _labelled(label: str, text: str) -> str:
    fitted = text if cell_len(text) <= _ROOM else set_cell_size(text, _ROOM - 3) + "..."
    return f"{label:{_MARGIN}}{fitted}"


def _wrapped(label: str, text: str) -> Iterator[str]:
    for number, line in enumerate(textwrap.wrap(printable(text), _ROOM, break_on_hyphens=False)):
        yield _labelled("" if number else label, line)


def _tail(path: str, room: int) -> str:
    """The end of a path says the most."""
    text = printable(path)
    return text if cell_len(text) <= room else "..." + set_cell_size(text[::-1], room - 3)[::-1]


def _gain(value: float | None) -> str | None:
    return None if value is None else f"{value:+.2f} dB"


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(1, seconds):.0f} s"
