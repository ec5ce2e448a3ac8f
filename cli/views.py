"""Records as lines of plain text. Users' text passes through `printable`."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from ..config.logs import printable
from ..db.records import CANCELLED, STATES

Record = dict[str, Any]

_WIDTH = 80


def table(rows: Sequence[Sequence[object]], align: str) -> Iterator[str]:
    """`align` has `<` or `>` for each column. The first row is the heading."""
    cells = [["-" if cell is None else printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, align, widths, strict=True)).rstrip()


def status_lines(summary: Record) -> Iterator[str]:
    yield printable(f"Home     {summary['home']}")
    running = (
        part["kind"] + (f" on {part['device']}" if part["device"] else "")
        for part in summary["parts"]
    )
    yield from _wrapped("Running", ", ".join(running) or "nothing")
    for problem in summary["problems"]:
        yield from _wrapped("Problem", problem)
    states = [state for state in STATES if state != CANCELLED or summary["jobs"][state]]
    rows = {
        **summary["noises"],
        "all": {**summary["jobs"], "mean_psnr_gain": summary["mean_psnr_gain"]},
    }
    body = [
        [name, *(row[s] for s in states), _gain(row["mean_psnr_gain"])]
        for name, row in rows.items()
    ]
    yield ""
    yield from table(
        [["Noise", *map(str.title, states), "PSNR gain"], *body], "<" + ">" * (len(states) + 1)
    )
    if summary["jobs"]["done"] and summary["mean_psnr_gain"] is None:
        yield "PSNR is measured for images that have a clean copy in references/."
    yield ""
    if pace := ", ".join(_pace(summary)):
        yield from _wrapped("Pace", pace)
    for label, key in (("Waiting", "waiting"), ("Failed", "failures")):
        for job in summary[key]:
            yield from _wrapped(
                label, f"{job['id']} {short_path(job['input'], summary['home'])}: {job['error']}"
            )


def job_lines(records: Sequence[Record], home: str) -> Iterator[str]:
    rows = [
        [
            r["id"],
            r["state"],
            r["noise"],
            psnr_change(r),
            _number(r["seconds"]),
            short_path(r["input"], home) + (f": {r['error']}" if r["error"] else ""),
        ]
        for r in records
    ]
    return table([["Id", "State", "Noise", "PSNR", "Seconds", "Input"], *rows], "><<>><")


def detail_lines(record: Record) -> Iterator[str]:
    fields = {**record, **(record["details"] or {})}
    shown = {
        key: value
        for key, value in fields.items()
        if key not in ("details", "attempts") and value not in (None, [])
    }
    rows: list[tuple[str, object]] = [
        (key, _number(v) if isinstance(v, float) else v) for key, v in shown.items()
    ]
    for number, attempt in enumerate(record["attempts"], 1):
        rows.append(
            (
                f"attempt {number}",
                f"{attempt['started_at']} {attempt['worker']}: {attempt['outcome'] or 'running'}",
            )
        )
    return table(rows, "<<")


def result_line(record: Record) -> str:
    if record["error"]:
        return printable(
            f"{record['input']}: failed: {record['error']}. {record.get('remedy', '')}".rstrip()
        )
    level = None if record["sigma"] is None else f"sigma {record['sigma']:.1f}"
    facts = (
        record["noise"],
        level,
        psnr_change(record),
        f"{record['seconds']:.2f} s",
        record["details"]["warning"],
    )
    return printable(f"{record['input']} -> {record['output']} ({', '.join(filter(None, facts))})")


def _pace(summary: Record) -> Iterator[str]:
    if summary["jobs_per_minute"]:
        yield f"{summary['jobs_per_minute']:.0f} jobs a minute"
    if summary["seconds_left"] is not None:
        yield f"{timedelta(seconds=round(summary['seconds_left']))} left"
    if summary["oldest_wait_seconds"] is not None:
        yield f"oldest wait {timedelta(seconds=round(summary['oldest_wait_seconds']))}"


def _wrapped(label: str, text: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=f"{label:9}",
        subsequent_indent=" " * 9,
        break_on_hyphens=False,
    )


def psnr_change(record: Record) -> str | None:
    if record["psnr_kind"] is None:
        return None
    before, after = (_number(record[key]) or "exact" for key in ("psnr_input", "psnr"))
    return f"{before} -> {after} dB {record['psnr_kind']}"


def _gain(value: float | None) -> str | None:
    return None if value is None else f"{value:+.2f} dB"


def _number(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}"


def short_path(path: str, home: str) -> str:
    return path.removeprefix(home + "/")
