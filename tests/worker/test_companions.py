"""Masks and references, also when they come late."""

from pathlib import Path

import numpy as np
import pytest
from helpers import encoded, put, wait_until
from sites import CLEAN, A, B, age, change_later

from denoised.config.files import fingerprint
from denoised.config.model_files import SHIPPED
from denoised.worker.upkeep.intervening import Intervention

HOLES = np.random.default_rng(0).random(CLEAN.shape) < 0.5
HOLED = encoded(CLEAN * ~HOLES)
MASK = encoded(HOLES.astype(np.uint8) * 255)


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


def test_a_reference_nearer_in_time_to_the_next_image_of_its_name_is_for_that(site):
    site.drop("inbox/awg/a.png", A)
    site.work()
    age(site, 1, 3600)
    put(site.path / "references/awg/a.png", encoded(CLEAN))
    site.drop("inbox/awg/a.png", B)
    assert site.work()["psnr_kind"] == "measured"
    assert site.job(1)["reference"] is None


@pytest.mark.parametrize("first_has_one", [False, True])
def test_a_reference_nearer_to_the_last_image_is_for_that_unless_it_has_one(site, first_has_one):
    reference = site.path / "references/awg/a.png"
    if first_has_one:
        put(reference, encoded(CLEAN))
    image = site.drop("inbox/awg/a.png", A)
    first_came = fingerprint(image).changed_ns
    site.work()
    came = fingerprint(put(reference, encoded(CLEAN))).changed_ns
    change_later(image, lambda: put(image, B), came + (came - first_came))
    site.drop(image)
    assert (site.work()["psnr_kind"] == "measured") == first_has_one
    assert Path(site.job(1)["reference"]).is_file()
    assert site.files("references") == []
