import base64
import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
import tifffile
from helpers import encoded, picture, program, put, spoil
from histories import invoke, run_files
from PIL import Image
from playwright.sync_api import sync_playwright

from denoised.db.database import Database
from denoised.db.digest import digest_jobs
from denoised.db.ledger import Ledger
from denoised.db.selection import Selection
from denoised.db.tables import jobs, results
from denoised.web.report import gallery

CLEAN = picture()
NOISY = spoil(CLEAN)
PDF = b"%PDF-1.7 and then enough to be more than a header"


@pytest.fixture
def report(tmp_path):
    def write(*options):
        result = invoke("report", "-o", tmp_path / "report.html", "--json", *options)
        return Path(json.loads(result.stdout)["output"]).read_text("utf-8")

    return write


def shown(page, which):
    found = re.findall(rf'class="{which}" src="data:image/webp;base64,([^"]+)"', page)
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


def grey(image):
    return np.asarray(image.convert("L"), float)


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def test_in_a_browser_it_slides_fetches_nothing_and_names_stay_text(
    home, ledger, denoiser, report, tmp_path
):
    name = "<img src=x onerror=alert(1)>\"'{{7*7}}"
    put(home.roots["references"] / f"awg/{name}.png", encoded(CLEAN))
    files = {f"awg/{name}.png": encoded(NOISY), os.fsdecode(b"\xff\n<script>.pdf"): PDF}
    run_files(home, ledger, denoiser, files)
    report()
    url, seen = (tmp_path / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        for event in ("dialog", "pageerror", "console", "request"):
            page.on(event, lambda happened: seen.append(getattr(happened, "url", happened)))
        page.goto(url)
        assert page.inner_text("article h3") == f"inbox/awg/{name}.png"
        assert "<script>.pdf\tPDF is not supported" in page.inner_text("#failures")
        assert page.locator("#psnr-measured circle").count() == 1
        assert page.locator("#throughput rect").count() == 1
        result = grey(Image.open(home.roots["outbox"] / f"awg/{name}.png"))
        for key, expected in (("End", NOISY), ("Home", result)):
            page.press(".compare input", key)
            on_screen = grey(Image.open(io.BytesIO(page.locator(".compare").screenshot())))
            shifts = (on_screen[top : top + 120, 4:120] for top in (0, 1))  # it may start mid-pixel
            assert any(np.array_equal(part, expected[:120, 4:120]) for part in shifts)
        page.click(".compare input", position={"x": 96, "y": 10})
        assert abs(int(page.input_value(".compare input")) - 75) <= 1
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert [each for each in seen if not str(each).startswith("data:")] == [url]


def with_gap(samples):
    samples[:9, :9] = np.nan
    return samples


@pytest.mark.parametrize(
    ("data", "fact"),
    [
        (tiff(NOISY.astype("u2") * 3 + 900), "uint16"),
        (tiff(with_gap(NOISY.astype("f4") * 1e-7 - 1e-5)), "float32"),
        (tiff(np.stack([NOISY * 0, NOISY, NOISY * 0]), imagej=True), "page 2 of 3"),
        (tiff(np.dstack([NOISY] * 5), planarconfig="contig"), "channel 1 of 5"),
        (tiff(np.dstack([NOISY * 0] * 3 + [255 - NOISY]), photometric="separated"), "uint8"),
    ],
    ids=["faint", "float", "stack", "bands", "cmyk"],
)
def test_any_kind_of_image_shows_its_picture(home, ledger, denoiser, report, data, fact):
    run_files(home, ledger, denoiser, {"awg/a.tif": data})
    page = report()
    before, after, removed = (grey(shown(page, w)[0]) for w in ("before", "after", "removed"))

    def likeness(first, second):
        return np.corrcoef(first[9:].ravel(), second[9:].ravel())[0, 1]

    assert likeness(after, CLEAN) > likeness(before, CLEAN) > 0.7
    assert likeness(removed, NOISY - CLEAN.astype(float)) > 0.7
    assert after.std() > 30 and fact in page


def test_a_dark_frame_is_not_stretched_into_blotches(home, ledger, denoiser, report):
    dark = np.random.default_rng(0).normal(100, 8, (128, 128)).astype("u2")
    run_files(home, ledger, denoiser, {"awg/dark.tif": tiff(dark)})
    page = report()
    assert grey(shown(page, "after")[0]).std() < grey(shown(page, "before")[0]).std() / 4


def test_a_crop_is_upright_where_the_detail_is_and_carries_no_exif(home, ledger, denoiser, report):
    wide = np.full((128, 900), 128, np.uint8)
    wide[:, -128:] = NOISY
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "A. Photographer"})
    run_files(home, ledger, denoiser, {"awg/a.png": encoded(wide, exif=exif)})
    (before,) = shown(report(), "before")
    assert np.array_equal(grey(before), np.rot90(wide[:, -256:], -1))
    assert not before.getexif()


def test_results_that_are_gone_changed_or_slow_are_passed_over(
    home, ledger, denoiser, report, monkeypatch
):
    run_files(home, ledger, denoiser, {f"awg/{name}.png": encoded(NOISY) for name in "abcd"})
    (home.roots["outbox"] / "awg/d.png").unlink()
    put(home.roots["outbox"] / "awg/c.png", encoded(CLEAN))
    monkeypatch.setattr(gallery, "_MEGAPIXELS_A_PICTURE", 0.001)
    monkeypatch.setattr(gallery, "_QUICK_MEGAPIXELS", 0.001)
    page = report()
    assert len(shown(page, "after")) == 1 and "<bdi>inbox/awg/b.png" in page
    for why in ("whose files have been taken away", "whose files have changed", "of large images"):
        assert f"Passed over 1 result {why}" in page


def test_it_takes_the_filters_of_jobs(home, ledger, denoiser, report):
    assert "No jobs yet" in report()
    run_files(home, ledger, denoiser, {"awg/a.png": encoded(NOISY), "b.pdf": PDF})
    for filters in (("--state", "failed"), ("--limit", 1), ("--noise", "auto")):
        page = report(*filters)
        assert "b.pdf" in page and "a.png" not in page
    assert "No jobs match" in report("--since", "2999-01-01")


def test_it_never_replaces_an_image(tmp_path):
    path = put(tmp_path / "a.png", b"precious")
    assert (invoke("report", "-o", path).exit_code, path.read_bytes()) == (2, b"precious")


@pytest.mark.parametrize("server", [None, "postgres_url"])
def test_a_long_history_stays_small_and_keeps_kinds_of_psnr_apart(
    make_home, denoiser, report, request, server
):
    home = make_home(f'database_url = "{request.getfixturevalue(server)}"' if server else "")
    database = Database(home)
    run_files(home, Ledger(database), denoiser, {"awg/a.png": encoded(NOISY)})
    with database.writing() as connection:
        job, result = (connection.execute(sa.select(t)).one()._asdict() for t in (jobs, results))
        ids = range(2, 2002)
        ended = [{**job, "id": n, "finished_at": job["finished_at"] - 600 * n} for n in ids]
        connection.execute(jobs.insert(), ended)
        scores = [{"psnr_kind": "measured", "psnr": 30}, {"psnr_kind": "estimated", "psnr": 23}]
        scored = [{**result, **scores[n % 2], "job_id": n, "psnr_input": 20} for n in ids]
        connection.execute(results.update().values(psnr_kind=None, psnr=None))
        connection.execute(results.insert(), scored)
    page = report("--pictures", 0)
    assert "+10.0 dB</b> mean measured" in page and "+3.0 dB</b> mean estimated" in page
    assert len(page) < 200_000
    assert sum(digest_jobs(home, database, Selection()).pace.counts) == 2001
    database.close()


@pytest.mark.parametrize(
    ("state", "original", "expected"),
    [(0o700, 0o644, 0o600), (0o770, 0o600, 0o600), (0o770, 0o644, 0o640)],
    ids=oct,
)
def test_it_is_no_more_open_than_the_history_and_its_pictures(
    make_home, denoiser, report, tmp_path, state, original, expected
):
    home = make_home()
    home.state.mkdir()
    home.state.chmod(state)
    run_files(home, Ledger(Database(home)), denoiser, {"awg/a.png": encoded(NOISY)})
    (home.roots["archive"] / "awg/a.png").chmod(original)
    put(tmp_path / "report.html", b"an earlier report").chmod(0o644)
    umask = os.umask(0o022)
    try:
        assert len(shown(report(), "after")) == 1
    finally:
        os.umask(umask)
    assert (tmp_path / "report.html").stat().st_mode & 0o777 == expected
