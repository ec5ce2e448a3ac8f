"""Job records as CSV that a spreadsheet opens without running any of it."""

import codecs
import csv
import re
from collections.abc import Iterable, Mapping
from typing import IO, Any

from ..config.logs import printable

COLUMNS = (
    "id",
    "state",
    "noise",
    "input",
    "output",
    "original",
    "created_at",
    "finished_at",
    "seconds",
    "megapixels",
    "sigma",
    "psnr_input",
    "psnr",
    "psnr_kind",
    "peak",
    "engine",
    "model",
    "device",
    "error",
    "remedy",
    "superseded_at",
    "input_sha256",
    "output_sha256",
)
_USERS_TEXT = ("input", "output", "original", "model", "error", "remedy")
_FORMULA = re.compile(r"""[\s"]*[=+\-@]""")


def write_csv(records: Iterable[Mapping[str, Any]], file: IO[bytes]) -> None:
    """`records` are jobs in their JSON form.

    The file has a byte order mark, without which Excel garbles names that are not ASCII.
    """
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file))
    writer.writerow(COLUMNS)
    for record in records:
        cells = {column: record[column] for column in COLUMNS}
        for column in _USERS_TEXT:
            if cells[column]:
                cells[column] = _without_formulas(cells[column])
        writer.writerow(cells.values())
    file.flush()


def _without_formulas(text: str) -> str:
    """Where the list separator is a semicolon, as in much of Europe, each one starts a cell."""
    cells = printable(text).split(";")
    for index, cell in enumerate(cells):
        if _FORMULA.match(cell):
            cells[index] = f"'{cell}"
    return ";".join(cells)
