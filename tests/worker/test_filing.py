"""Each image is delivered once and under its own name, and its original stays as it came."""

import errno
import io
import os
import shutil
from functools import cache
from pathlib import Path

import pytest
import tifffile
from helpers import encoded, put, spoil
from sites import CLEAN, A, B, PowerCut, after, change_later, throw

from denoised.config.files import fingerprint
from denoised.db.ledger import Ledger
from denoised.storage import disk
from denoised.worker.upkeep.intervening import Intervention
from denoised.worker.upkeep.reprocess import Scope, Survey

NO_QUIET = "truncated_grace_seconds = 0\n"


@cache
def ome_tiff(seed):
    """Cached, as each has a random UUID."""
    file = io.BytesIO()
    tifffile.imwrite(file, spoil(CLEAN, seed=seed), ome=True)
    return file.getvalue()


def reprocess(site):
    for batch in Survey(site.home, site.ledger, Scope(site.path / "archive")).batches():
        site.ledger.enqueue([stale.redo for stale in batch])
    return site.work()


@pytest.fixture
def block_inbox(monkeypatch):
    """Makes the inbox read-only, also for root. The function that it returns ends that."""
    rename = disk.rename

    def refuse(source, target):
        if "inbox" in source.parts:
            raise PermissionError(errno.EACCES, "Permission denied")
        rename(source, target)

    monkeypatch.setattr(disk, "rename", refuse)
    return lambda: monkeypatch.setattr(disk, "rename", rename)


@pytest.mark.parametrize("meanwhile", ["nothing", "chmod", "its name is taken"])
def test_a_blocked_job_delivers_once(site, block_inbox, meanwhile):
    put(site.path / "inbox/awg/dvd/a.xmp", b"notes")
    path = site.drop("inbox/awg/dvd/a.png", A)
    assert "Permission denied" in site.work()["error"]
    assert site.files("outbox") == ["awg/dvd/a.png", "awg/dvd/a.xmp"]
    shutil.rmtree(site.path / "outbox/awg/dvd")
    assert site.work()["state"] == "queued"
    if meanwhile == "chmod":
        change_later(path, lambda: path.chmod(0o664), fingerprint(path).changed_ns)
        site.drop(path)
    elif meanwhile == "its name is taken":
        put(site.path / "archive/awg/dvd/a.png", b"theirs")
    block_inbox()
    job = site.work()
    assert (job["id"], job["state"]) == (1, "done")
    assert Path(job["original"]).read_bytes() == A
    assert site.files("outbox") == site.files("inbox") == []


@pytest.mark.parametrize("data", [A, b"no image"], ids=["archive", "failed"])
def test_nothing_that_is_put_away_shares_its_bytes_with_a_file_outside(make_site, tmp_path, data):
    site = make_site("settle_seconds = 0")
    dropped = {
        "inbox/awg/a.png": data,
        "inbox/awg/a.xmp": b"notes",
        "references/awg/a.png": encoded(CLEAN),
    }
    for name, content in dropped.items():
        os.link(put(tmp_path / "outside" / name, content), site.path / name)
    site.drop("inbox/awg/a.png")
    job = site.work()
    for name in dropped:
        (tmp_path / "outside" / name).write_bytes(b"edited")
    original = Path(job["original"])
    kept = [original, original.with_suffix(".xmp"), Path(job["reference"])]
    assert [path.read_bytes() for path in kept] == list(dropped.values())
    assert site.files("inbox") == site.files("references") == []


@pytest.mark.parametrize("waiting_at_backup", [False, True])
def test_a_restored_history_files_no_image_under_anothers_name(
    make_site, tmp_path, waiting_at_backup
):
    site = make_site(NO_QUIET)
    site.drop("inbox/awg/cat.png", A)
    site.work()
    if waiting_at_backup:
        site.drop("inbox/awg/cat.png", A)
    site.ledger.database.close()
    shutil.copytree(site.home.state, tmp_path / "backup")
    site.drop("inbox/awg/cat.png", A)
    assert site.work()["id"] == 2
    site.ledger.database.close()
    shutil.rmtree(site.home.state)
    shutil.copytree(tmp_path / "backup", site.home.state)

    site = make_site(NO_QUIET)
    site.drop("inbox/awg/cat.png" if waiting_at_backup else "inbox/awg/dog.png", B)
    job = site.work()
    site.recheck()
    assert job["id"] == 2
    assert Path(job["original"]).read_bytes() == B
    assert site.files("inbox") == []


def test_a_partial_file_is_named_by_a_tag_that_no_restored_history_repeats(site, monkeypatch):
    site.drop("inbox/awg/a.png", A)
    after(monkeypatch, Ledger, "record", throw(PowerCut()))
    with pytest.raises(PowerCut):
        site.work()
    (partial,) = site.files("outbox")
    assert site.ledger.job(1).tag in partial


@pytest.mark.parametrize("name", ["scan.ome.tif", "scan.tif"])
def test_an_ome_tiff_keeps_its_name_in_a_numbered_folder(make_site, name):
    site = make_site()
    for seed in (1, 2):
        put(site.path / f"inbox/awg/{name}.xmp", b"notes")
        site.drop(f"inbox/awg/{name}", ome_tiff(seed))
        job = site.work()
    expected = [f"awg/scan-2/{name}", f"awg/scan-2/{name}.xmp", f"awg/{name}", f"awg/{name}.xmp"]
    assert site.files("outbox") == site.files("archive") == expected
    assert Path(job["original"]).read_bytes() == ome_tiff(2)
    for strength in (0.7, 0.5):
        reprocess(make_site(f"strength = {strength}"))
    assert site.files("outbox") == expected
    assert [Path(each).name for each in site.files("superseded")] == [name] * 4


def test_an_ome_tiff_keeps_its_name_in_failed_and_on_its_way_back(site):
    intervention = Intervention(site.home, site.ledger)
    put(site.path / "failed/awg/scan-2", b"a file where the first folder would be")
    for number in (1, 2):
        site.drop("inbox/awg/scan.tif", ome_tiff(number))
        intervention.cancel(number)
    assert (site.path / "failed/awg/scan-3/scan.tif").read_bytes() == ome_tiff(2)
    for number in (1, 2):
        intervention.retry(number)
    assert site.files("inbox") == ["awg/scan-2/scan.tif", "awg/scan.tif"]


def test_stripping_keeps_every_sidecar_out_of_the_outbox(make_site):
    site = make_site("strip_metadata = true")
    sidecars = ["awg/a.pgw", "awg/a.png.aux.xml", "awg/a.prj", "awg/a.xmp"]
    for name in sidecars:
        put(site.path / "inbox" / name, b"51,30.0N")
    site.drop("inbox/awg/a.png", A)
    site.work()
    assert site.files("outbox") == ["awg/a.png"]
    assert reprocess(make_site())["state"] == "done"
    assert site.files("outbox") == site.files("archive") == sorted(["awg/a.png", *sidecars])
    put(site.path / "outbox/awg/a.prj", b"edited")
    assert reprocess(make_site("strip_metadata = true"))["state"] == "done"
    assert site.files("outbox") == ["awg/a.png", "awg/a.prj"]
    assert site.files("archive") == sorted(["awg/a.png", *sidecars])
