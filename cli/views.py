"""Records as lines of plain text. Users' text passes through `printable`."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from ..config.logs import printable
from ..web.phrases import psnr_change, short_path, two_decimals

Record = dict[str, Any]

_WIDTH = 80


def table(rows: Sequence[Sequence[object]], align: str) -> Iterator[str]:
    """`align` has `<` or `>` for each column. The first row is the heading."""
    cells = [["-" if cell is None else printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, align, widths, strict=True)).rstrip()


def job_lines(records: Sequence[Record], home: str) -> Iterator[str]:
    rows = [
        [
            r["id"],
            r["state"],
            r["noise"],
            psnr_change(r["psnr_input"], r["psnr"], r["psnr_kind"]),
            two_decimals(r["seconds"]),
            short_path(r["input"], home) + (f": {r['error']}" if r["error"] else ""),
        ]
        for r in records
    ]
    return table([["Id", "State", "Noise", "PSNR", "Seconds", "Input"], *rows], "><<>><")


def detail_lines(record: Record) -> Iterator[str]:
    fields = {**record, **(record["details"] or {})}
    rows = [
        (key, _plain(value))
        for key, value in fields.items()
        if key not in ("details", "attempts") and value is not False and value not in (None, [])
    ]
    for number, attempt in enumerate(record["attempts"], 1):
        rows.append(
            (
                f"attempt {number}",
                f"{attempt['started_at']} {attempt['worker']}: {attempt['outcome'] or 'running'}",
            )
        )
    return table(rows, "<<")


def finding_lines(record: Record) -> Iterator[str]:
    """One of `dctl doctor`'s. A path stays whole, so that it can be copied."""
    start = f"{record['level']:9}{record['check']:10}"
    for text in filter(None, (record["text"], record["remedy"])):
        yield textwrap.fill(
            printable(text),
            _WIDTH,
            initial_indent=start,
            subsequent_indent=" " * len(start),
            break_long_words=False,
            break_on_hyphens=False,
        )
        start = " " * len(start)


def _plain(value: object) -> str:
    """What JSON would nest, in words."""
    if isinstance(value, dict):
        return ", ".join(f"{key} {_plain(each)}" for key, each in value.items())
    if isinstance(value, list):
        return "; ".join(map(_plain, value))
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else str(value)
