import csv
import io
import json
import os

import pytest
from helpers import encoded, picture, put, spoil
from histories import invoke, queue_files, run_files

from denoised.cli.spreadsheet import COLUMNS, write_csv
from denoised.db import history

JUNK = b"these bytes are no image of any kind"


def rows(data, **dialect):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), **dialect))


def test_csv_has_one_row_a_job_whatever_its_name(home, ledger, denoiser):
    put(home.roots["references"] / "awg/Zoë, 1.png", encoded(picture()))
    odd = os.fsdecode(b'line\nbreak "\xff".png')
    run_files(home, ledger, denoiser, {"awg/Zoë, 1.png": encoded(spoil(picture())), odd: JUNK})
    data = invoke("jobs", "--csv").stdout_bytes
    head, *body = rows(data)
    failed, done = (dict(zip(head, row, strict=True)) for row in body)
    assert data.startswith(b"\xef\xbb\xbfid,") and data.count(b"\n") == 3
    assert done["output"] == str(home.roots["outbox"] / "awg/Zoë, 1.png")
    assert (done["psnr_kind"], failed["state"], failed["psnr"]) == ("measured", "failed", "")
    assert float(done["psnr"]) > float(done["psnr_input"]) + 5


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(1)", " =1", "\t=1", "a;=1+1", "a,=1", 'a;"=1', "a\r\n=1"]
)
def test_no_csv_cell_is_a_formula(text, separator):
    file = io.BytesIO()
    write_csv([{**dict.fromkeys(COLUMNS), "input": text, "error": text, "psnr": -1.5}], file)
    cells = [cell.strip() for row in rows(file.getvalue(), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@")) and cell != "-1.5"]
    assert b",-1.5," in file.getvalue()


def test_long_listings_are_whole_and_in_order(home, ledger, monkeypatch):
    monkeypatch.setattr(history, "_BATCH", 20)
    queue_files(home, ledger, {f"{'awg' if n % 2 else 'jpeg'}/{n}.png": JUNK for n in range(60)})

    def ids(*filters):
        return [record["id"] for record in json.loads(invoke("jobs", "--json", *filters).stdout)]

    assert ids() == ids("--limit", 10**30) == list(range(60, 0, -1))
    assert ids("--noise", "awg", "--limit", 25) == list(range(60, 10, -2))
    assert ids("--limit", 0) == ids("--state", "done") == []
    table = invoke("jobs")
    assert (len(table.stdout.splitlines()), "--limit shows more" in table.stderr) == (51, True)
