"""Masks, references and sidecars, also when they come late."""

from pathlib import Path

import numpy as np
import pytest
from helpers import encoded, picture, put, spoil, wait_until
from sites import CLEAN, A, B

from denoised.config.files import fingerprint
from denoised.config.model_files import SHIPPED
from denoised.watcher.watcher import Watcher
from denoised.worker.upkeep.intervening import Intervention

HOLES = np.random.default_rng(0).random(CLEAN.shape) < 0.5
HOLED, MASK = encoded(CLEAN * ~HOLES), encoded(HOLES.astype(np.uint8) * 255)


def put_later(path, data, than):
    """A file's times move in steps of a few milliseconds."""
    wait_until(lambda: fingerprint(put(path, data)).changed_ns > fingerprint(than).changed_ns)


def test_a_job_waits_for_its_whole_mask_which_is_archived_with_it(make_site):
    site = make_site("settle_seconds = 0")
    site.drop("inbox/inpaint/a.png", HOLED)
    assert site.work()["error"] == "its mask has not arrived"
    put(site.path / "masks/inpaint/a.png", MASK[: len(MASK) // 2])
    assert site.work()["state"] == "queued"
    put(site.path / "masks/inpaint/a.png", MASK)
    put(site.path / "references/inpaint/a.png", encoded(CLEAN))
    job = site.work()
    assert job["psnr"] > job["psnr_input"] + 10
    assert (Path(job["mask"]).read_bytes(), site.files("masks")) == (MASK, [])
    assert Path(job["mask"]) == site.path / "archive/masks/inpaint/a.png"


def test_an_inbox_takes_its_noise_type_and_engine_from_its_model(make_site):
    model = SHIPPED / "pyramid-inpaint-grey.safetensors"
    site = make_site(
        f"engine = 'mlp'\nsettle_seconds = 0\n[inboxes.own]\npath = 'own'\nmodel = '{model}'"
    )
    site.drop("own/a.png", HOLED)
    assert site.work()["error"] == "its mask has not arrived"
    put(site.path / "masks/own/a.png", MASK)
    job = site.work()
    assert (job["state"], job["noise"], site.files("masks")) == ("done", "inpaint", [])


def test_a_mask_newer_than_its_image_has_to_settle(make_site):
    site = make_site("settle_seconds = 600")
    put_later(site.path / "masks/inpaint/a.png", MASK, site.drop("inbox/inpaint/a.png", HOLED))
    assert site.work()["error"] == "its mask is still changing"


def test_with_no_mask_a_job_fails_and_says_where_to_put_one(make_site):
    site = make_site("mask_wait_seconds = 0\nsettle_seconds = 0")
    site.drop("inbox/inpaint/a.png", HOLED)
    assert "no mask" in site.work()["error"]
    wanted = site.path / "masks/inpaint/a.png"
    assert str(wanted) in (site.path / "failed/inpaint/a.png.txt").read_text()
    put(wanted, MASK)
    Intervention(site.home, site.ledger).retry(1)
    assert site.work()["state"] == "done"


def test_the_mask_of_a_cancelled_job_serves_only_that_job(site):
    put(site.path / "masks/inpaint/a.png", MASK)
    site.drop("inbox/inpaint/a.png", HOLED)
    Intervention(site.home, site.ledger).cancel(1)
    site.drop("inbox/inpaint/a.png", B)
    assert site.work()["error"] == "its mask has not arrived"
    Intervention(site.home, site.ledger).retry(1)
    site.work()
    assert (site.job(1)["state"], site.files("failed")) == ("done", [])


@pytest.mark.parametrize("is_late", [True, False])
def test_a_reference_between_two_images_of_one_name_goes_to_the_one_it_shows(site, is_late):
    other = picture(1, 64, seed=5)
    site.drop("inbox/awg/a.png", A)
    site.work()
    put(site.path / "references/awg/a.png", encoded(CLEAN if is_late else other))
    site.drop("inbox/awg/a.png", encoded(spoil(other)))
    assert (site.work()["psnr_kind"] == "measured") != is_late
    assert Path(site.job(1 if is_late else 2)["reference"]).is_file()
    assert site.files("references") == []


def test_a_late_sidecar_follows_its_image_and_one_with_no_image_waits(make_site):
    site = make_site("sidecar_wait_seconds = 0\nsettle_seconds = 0\npoll = true")
    site.drop("inbox/awg/a.png", A)
    site.work()
    for name in ("0.xmp", "a.xmp"):
        put(site.path / "inbox/awg" / name, b"notes")
    watcher = Watcher(site.home, site.ledger)
    wait_until(lambda: watcher.step() or site.files("inbox") == ["awg/0.xmp"])
    assert site.files("outbox") == site.files("archive") == ["awg/a.png", "awg/a.xmp"]
