"""What is stale, and what becomes of the results that reprocessing replaces."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import encoded, files_in, put, spoil
from sites import CLEAN, A, B, PowerCut, after, throw

from denoised.config.errors import UnavailableError, UsageError
from denoised.config.model_files import SHIPPED
from denoised.config.output import Output
from denoised.config.treatment import Treatment, stored_form
from denoised.db.catalogue import Catalogue
from denoised.db.ledger import Ledger
from denoised.storage import disk
from denoised.storage.roots import Roots
from denoised.worker.filing.superseding import Superseder
from denoised.worker.upkeep.reprocess import Scope, Survey

WEAKER = "strength = 0.5\n"


def reprocess(site, folder="archive", most=None, **options):
    """Queues what is stale, and returns the reasons."""
    survey = Survey(site.home, site.ledger, Scope(site.path / folder, **options))
    found = [stale for batch in survey.batches(most) for stale in batch]
    site.ledger.enqueue([stale.redo for stale in found])
    return [stale.reason for stale in found]


@pytest.fixture
def first(site):
    """The bytes of the result of `a.png`, made under the default settings."""
    site.drop("inbox/awg/x/a.png", A)
    return Path(site.work()["output"]).read_bytes()


def test_only_a_change_makes_a_result_stale_and_the_old_one_is_kept(site, first, make_site):
    assert reprocess(site) == []
    site = make_site(WEAKER)
    assert (reprocess(site), reprocess(site)) == (["settings changed"], [])
    assert (site.path / "outbox/awg/x/a.png").read_bytes() == first
    assert Path(site.work()["output"]).read_bytes() != first
    assert site.files("outbox") == site.files("archive") == ["awg/x/a.png"]
    assert Path(site.job(1)["superseded"]).read_bytes() == first
    assert reprocess(site) == []


def test_new_weights_make_their_own_results_stale(site, first):
    site.drop("inbox/stripe/b.png", B)
    site.work()
    name = "pyramid-awg-grey.safetensors"
    weights = bytearray((SHIPPED / name).read_bytes())
    weights[-2] ^= 1
    put(site.home.models / name, weights)
    assert reprocess(site) == ["model changed"]


def test_a_collected_result_is_restored_at_its_old_path_only_when_asked(site, first):
    site.drop("inbox/awg/x/a.png", B)
    Path(site.work()["output"]).unlink()
    assert reprocess(site) == []
    assert reprocess(site, restore_missing=True) == ["result missing"]
    assert site.work()["output"].endswith("outbox/awg/x/a-2.png")
    assert site.files("superseded") == []


def test_an_edited_result_stays(first, make_site):
    site = make_site(WEAKER)
    edited = put(site.path / "outbox/awg/x/a.png", b"retouched")
    reprocess(site)
    assert site.work()["output"].endswith("a-2.png")
    assert (edited.read_bytes(), site.files("superseded")) == (b"retouched", [])


def test_an_edited_sidecar_stays_with_the_new_result(site, make_site):
    put(site.path / "inbox/awg/a.xmp", b"notes")
    site.drop("inbox/awg/a.png", A)
    site.work()
    edited = put(site.path / "outbox/awg/a.xmp", b"rated")
    site = make_site(WEAKER)
    reprocess(site)
    site.work()
    assert (edited.read_bytes(), site.files("outbox")) == (b"rated", ["awg/a.png", "awg/a.xmp"])


def test_a_result_that_its_reference_shows_to_be_better_stays(site, make_site):
    put(site.path / "references/awg/a.png", encoded(CLEAN))
    site.drop("inbox/awg/a.png", A)
    old = site.work()
    site = make_site(WEAKER)
    assert reprocess(site) == ["settings changed"]
    new = site.work()
    assert (new["psnr_kind"], new["psnr"] < old["psnr"]) == ("measured", True)
    assert Path(new["output"]) == site.path / "superseded/awg/a.png"
    assert disk.holds(Path(old["output"]), old["output_sha256"])
    assert reprocess(site, restore_missing=True) == []


def test_a_new_format_replaces_the_old_file(first, make_site):
    site = make_site("format = 'tiff'")
    reprocess(site)
    site.work()
    assert (site.files("outbox"), site.files("superseded")) == (["awg/x/a.tif"], ["awg/x/a.png"])


def test_an_original_keeps_the_handling_of_its_inbox(make_site):
    inbox = "[inboxes.lab]\npath = 'lab'\nnoise = 'awg'\noutput = 'clean'\nstrength = {}"
    site = make_site(inbox.format(0.9))
    site.drop("lab/a.png", A)
    site.work()
    assert reprocess(make_site(WEAKER + inbox.format(0.9))) == reprocess(make_site()) == []
    site = make_site(inbox.format(0.7))
    assert reprocess(site) == ["settings changed"]
    assert Path(site.work()["output"]) == site.path / "clean/a.png"


def test_a_decayed_original_never_replaces_a_good_result(first, make_site):
    site = make_site(WEAKER)
    put(site.path / "archive/awg/x/a.png", B)
    reprocess(site)
    assert "changed since it was archived" in site.work()["error"]
    assert (site.files("outbox"), site.files("archive")) == (["awg/x/a.png"], ["awg/x/a.png"])
    assert (site.path / "outbox/awg/x/a.png").read_bytes() == first


@pytest.mark.parametrize(
    ("owner", "step"), [(Ledger, "record"), (Catalogue, "supersede"), (Superseder, "retire")]
)
def test_a_power_cut_while_replacing_loses_neither_result(
    first, make_site, monkeypatch, owner, step
):
    site = make_site(WEAKER)
    reprocess(site)
    after(monkeypatch, owner, step, throw(PowerCut()))
    with pytest.raises(PowerCut):
        site.work()
    site.ledger.expire(worker="w")
    job = site.work()
    assert disk.holds(Path(job["output"]), job["output_sha256"])
    assert site.files("outbox") == site.files("superseded") == ["awg/x/a.png"]
    assert Path(site.job(1)["superseded"]).read_bytes() == first


def test_any_other_folder_is_only_read_and_done_a_part_at_a_time(make_site, tmp_path):
    site = make_site("truncated_grace_seconds = 0")
    old = tmp_path / "old"
    files = {"a.png": A, "broken.png": b"text", "notes.doc": b"text", "trip/b.png": B}
    for name, data in files.items():
        put(old / name, data)
    for expected in (2, 1, 0):
        assert reprocess(site, old, 2, noise="awg") == ["never processed"] * expected
        site.work()
    assert site.files("outbox") == ["awg/a.png", "awg/trip/b.png"]
    assert site.files("failed") == ["awg/broken.png.txt"]
    assert {name: (old / name).read_bytes() for name in files_in(old)} == files
    assert reprocess(site, old / "trip") == []
    put(old / "a.png", encoded(spoil(CLEAN[:32])))
    assert reprocess(site, old) == ["file changed"]


@pytest.mark.parametrize("folder", ["outbox", "inbox/awg", "superseded", "."])
def test_results_and_inboxes_are_refused(site, folder):
    with pytest.raises(UsageError, match="overlaps"):
        reprocess(site, folder)


def test_an_unmounted_outbox_is_not_taken_for_missing_results(site, first):
    shutil.rmtree(site.path / "outbox")
    (site.path / "outbox").mkdir()
    with pytest.raises(UnavailableError, match="mount the share"):
        reprocess(site, restore_missing=True)


def test_a_live_file_overtakes_reprocessing_that_is_already_in_the_broker(site, first):
    reprocess(site, force=True)
    site.drop("inbox/stripe/b.png", B)
    site.runner().run(2)
    assert (site.job(2)["state"], site.job(3)["state"]) == ("queued", "done")


def test_retention_deletes_only_old_results_that_nobody_edited(site, first, make_site):
    site.drop("inbox/awg/b.png", B)
    site.work()
    site = make_site(WEAKER)
    reprocess(site)
    site.work()
    put(site.path / "superseded/awg/b.png", b"retouched")
    for days, left in (("", 2), ("superseded_days = 1", 2), ("superseded_days = 0", 1)):
        site = make_site(days)
        Superseder(site.home, site.catalogue, Roots(site.home, site.catalogue)).prune()
        assert len(site.files("superseded")) == left
    assert site.files("superseded") == ["awg/b.png"]


def test_a_treatment_is_stored_by_name_and_without_its_defaults():
    assert stored_form(Treatment(), Output()) == {}
    treatment = Treatment("awg", strength=0.5, model=Path("/mnt/own.safetensors"))
    assert stored_form(treatment, Output("png")) == {
        "noise": "awg",
        "strength": 0.5,
        "model": "own.safetensors",
        "format": "png",
    }


def test_an_engine_that_does_not_treat_an_originals_noise_fails_that_job_alone(site, make_site):
    site.drop("inbox/camera/a.png", A)
    site.work()
    site = make_site("engine = 'mlp'")
    assert reprocess(site) == ["settings changed"]
    assert "mlp does not treat camera" in site.work()["error"]


def test_a_jobs_own_treatment_is_used_and_outlasts_reprocessing(site, first, make_site):
    survey = Survey(site.home, site.ledger, Scope(site.path / "archive", force=True))
    (stale,) = next(survey.batches())
    site.ledger.enqueue([replace(stale.redo, own_treatment={"strength": 0.25, "sigma": 10})])
    job = site.work()
    assert (job["details"]["strength"], job["sigma"]) == (0.25, pytest.approx(10))
    assert reprocess(site) == reprocess(make_site(WEAKER)) == []
    site = make_site("format = 'tiff'")
    assert reprocess(site) == ["settings changed"]
    job = site.work()
    assert (job["details"]["strength"], Path(job["output"]).suffix) == (0.25, ".tif")
