"""Levels, directions and chains, from the settings and options to the results."""

import json

import pytest
from helpers import encoded, put, spoil
from histories import invoke
from sites import CLEAN, A

from denoised.config.errors import UsageError
from denoised.config.treatment import Treatment
from denoised.db.history import list_jobs
from denoised.db.summary import summarise
from denoised.db.tables import results
from denoised.worker.upkeep import staleness

CHAIN = "[inboxes.lab]\npath = 'lab'\nnoise = 'salt-pepper, poisson'\n"


def stale(*arguments):
    return json.loads(invoke("reprocess", "--dry-run", "--json", *arguments).stdout)["stale"]


def test_a_setting_reaches_only_the_types_that_it_is_for(make_home):
    handling = make_home("gain = 2\noffset = 9\ndirection = 'rows'").inboxes["inbox"].handling
    for noise in ("jpeg", "awg", "inpaint"):
        assert handling.treatment(noise) == Treatment(noise)
    assert handling.treatment("stripe") == Treatment("stripe", direction="rows")
    assert handling.treatment("salt-pepper,poisson").given_levels == {"gain": 2, "offset": 9}
    assert handling.treatment("auto").noises == ("poisson",)


@pytest.mark.parametrize(
    ("own", "levels"),
    [
        ("", {"gain": 2}),
        ("level = 5", {"level": 5}),
        ("model = 'm'", {}),
        ("engine = 'bm-mlp'", {}),
    ],
)
def test_what_an_inbox_inherits_of_the_levels(make_home, own, levels):
    home = make_home(f"gain = 2\n[inboxes.a]\npath = 'a'\n{own}")
    assert home.inboxes["inbox:a"].handling.treatment("auto").given_levels == levels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("level = 1\ngain = 2", "give only one"),
        ("direction = 'up'", "unknown direction"),
        ("[inboxes.a]\npath = 'a'\nnoise = 'jpeg'\ngain = 2", "inboxes.a: gain is for poisson"),
    ],
)
def test_levels_that_cannot_apply_are_refused(make_home, text, message):
    with pytest.raises(UsageError, match=message):
        make_home(text)


def test_options_replace_the_settings_and_a_mask_still_works(make_home, tmp_path):
    make_home("gain = 2")
    path = put(tmp_path / "a.png", A)
    mask = put(tmp_path / "mask.png", encoded(CLEAN > 200))

    def denoise(*options):
        return invoke("denoise", path, "-o", tmp_path / "out", "--json", *options)

    (record,) = json.loads(denoise("--level", 20, "--format", "TIF").stdout)
    assert (record["noise"], record["level"]) == ("awg", pytest.approx(20))
    assert record["output"].endswith("a.tif")
    assert json.loads(denoise("--mask", mask).stdout)[0]["noise"] == "inpaint"
    assert json.loads(denoise("--sigma", 25).stdout)[0]["noise"] == "awg"
    assert denoise("--noise", "jpeg", "--gain", 3).exit_code == 2


def test_a_chain_is_queued_and_filed_by_its_first_type_and_redone_whole(make_site):
    site = make_site(CHAIN)
    database = site.ledger.database
    site.drop("lab/a.png", encoded(spoil(spoil(CLEAN, "poisson"), "salt-pepper")))
    assert list(summarise(site.home, database)["noises"]) == ["salt-pepper"]
    assert site.work(["salt-pepper"])["details"]["then"] == "poisson"
    found = [
        len(list_jobs(site.home, database, noise=n)) for n in ("salt-pepper", "poisson", "awg")
    ]
    assert found == [1, 1, 0]
    assert stale() == {}

    site = make_site(f"{CHAIN}gain = 8")
    assert stale() == {"settings changed": 1}
    invoke("reprocess")
    assert site.work(["salt-pepper"])["details"]["then"] == "poisson"
    for folder in ("outbox", "archive", "superseded"):
        assert site.files(folder) == ["salt-pepper/a.png"]


def test_a_chain_leaves_an_unused_engines_queue_for_that_of_its_first_type(make_site):
    site = make_site(f"{CHAIN}engine = 'bpfa'")
    site.drop("lab/a.png", A)
    assert site.job(1)["noise"] == "salt-pepper"
    site.ledger.dissolve_engine_queues(keep=[])
    assert [head.queue for head in site.ledger.heads()] == ["salt-pepper"]


def test_a_new_detector_makes_stale_only_what_auto_chose(make_site, monkeypatch):
    site = make_site("[inboxes.lab]\npath = 'lab'\nlevel = 25")
    site.drop("inbox/auto/noisy.png", A)
    site.drop("inbox/auto/clean.png", encoded(CLEAN))
    site.drop("inbox/awg/named.png", A)
    site.drop("lab/level.png", A)
    site.work()
    assert site.job(2)["noise"] == "none"
    assert stale() == {}
    monkeypatch.setattr(staleness, "detector_label", lambda: "another")
    assert stale() == stale("archive/auto") == {"model changed": 2}
    assert stale("archive/auto/level.png") == {}


def test_what_auto_chose_before_detectors_had_labels_is_stale(site):
    site.drop("inbox/auto/a.png", A)
    site.work()
    with site.ledger.database.writing() as connection:
        connection.execute(results.update().values(details={}))
    assert stale() == {"model changed": 1}
