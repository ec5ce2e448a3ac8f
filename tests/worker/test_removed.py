"""What was removed is written beside the result, by the daemon and by `dctl denoise`."""

import json
import stat

import numpy as np
import pytest
import tifffile
from helpers import encoded, files_in, picture, put, spoil
from histories import invoke
from PIL import Image
from sites import CLEAN, A, PowerCut, after, throw

from denoised.db.catalogue import Catalogue
from denoised.db.ledger import Ledger
from denoised.storage import disk
from denoised.storage.roots import Roots
from denoised.worker.filing.superseding import Superseder
from denoised.worker.jobs import attempt

ON = "removed = true\n"
BOTH = ["awg/a.png", "awg/a.removed.tif"]


def denoise(*arguments):
    return json.loads(invoke("denoise", *arguments, "--removed", "--json").stdout)


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image, np.float32)


def is_true_of(record, result="output"):
    difference = pixels(record["original"]) - pixels(record[result])
    return difference.any() and np.array_equal(tifffile.imread(record["removed"]), difference)


@pytest.mark.parametrize(
    ("noisy", "photometric"),
    [
        (np.stack([spoil(CLEAN, seed=seed) * np.uint16(9) for seed in range(5)]), "minisblack"),
        (np.dstack([spoil(picture(3, 64)), CLEAN]), "rgb"),
        (np.where(CLEAN > 200, np.nan, spoil(CLEAN) / 255).astype(np.float32), "minisblack"),
    ],
    ids=["stack", "alpha", "NaN"],
)
def test_it_is_the_input_less_the_result_and_as_private(tmp_path, noisy, photometric):
    tifffile.imwrite(path := tmp_path / "a.tif", noisy, photometric=photometric)
    path.chmod(0o600)
    (record,) = denoise(path, "-o", tmp_path / "out", "--noise", "awg")
    assert files_in(tmp_path / "out") == ["a.removed.tif", "a.tif"]
    removed = tifffile.imread(record["removed"])
    expected = noisy.astype(np.float32) - tifffile.imread(record["output"])
    assert removed.dtype == np.float32 and np.array_equal(removed, expected, equal_nan=True)
    assert stat.S_IMODE((tmp_path / "out/a.removed.tif").stat().st_mode) == 0o600


def test_among_its_inputs_it_is_never_taken_for_one(tmp_path):
    folder = put(tmp_path / "s/a.png", encoded(spoil(CLEAN), "JPEG")).parent
    for _ in range(2):
        assert len(denoise(folder, "-o", folder, "--noise", "awg")) == 1
    assert len(denoise(*folder.glob("a*"), "-o", folder, "--noise", "awg")) == 1
    assert sorted(path.name for path in folder.glob("a*")) == [
        "a-2.png",
        "a-2.removed.tif",
        "a.png",
    ]


def test_a_users_file_of_that_name_stays(make_site):
    site = make_site(ON)
    mine = put(site.path / "outbox/awg/a.removed.tif", b"mine")
    put(site.path / "inbox/awg/a.png", A).chmod(0o600)
    site.drop("inbox/awg/a.png")
    record = site.work()
    assert mine.read_bytes() == b"mine" and is_true_of(record)
    assert stat.S_IMODE((site.path / "outbox/awg/a.removed-2.tif").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("owner", "step"), [(attempt, "make_result"), (Ledger, "record"), (disk, "rename")]
)
def test_a_power_cut_leaves_both_files_and_no_partial(make_site, monkeypatch, owner, step):
    site = make_site(ON)
    site.drop("inbox/awg/a.png", A)
    after(monkeypatch, owner, step, throw(PowerCut))
    with pytest.raises(PowerCut):
        site.work()
    site.ledger.expire(worker="w")
    assert is_true_of(site.work())
    assert site.files("outbox") == BOTH


@pytest.mark.parametrize("cut", [None, (disk, "rename"), (Catalogue, "supersede")])
def test_it_follows_its_result_and_is_deleted_with_it(make_site, monkeypatch, cut):
    site = make_site(ON)
    site.drop("inbox/awg/a.png", A)
    site.work()
    site = make_site(f"{ON}strength = 0.5\nsuperseded_days = 0")
    invoke("reprocess")
    if cut:
        after(monkeypatch, *cut, throw(PowerCut))
        with pytest.raises(PowerCut):
            site.work()
        site.ledger.expire(worker="w")
    assert is_true_of(site.work()) and is_true_of(site.job(1), "superseded")
    assert site.files("outbox") == site.files("superseded") == BOTH
    Superseder(site.home, site.catalogue, Roots(site.home, site.catalogue)).prune()
    assert (site.files("outbox"), site.files("superseded")) == (BOTH, [])


def test_asking_for_it_makes_nothing_stale_and_force_adds_it(site, make_site):
    site.drop("inbox/awg/a.png", A)
    assert site.work()["removed"] is None
    site = make_site(ON)
    assert json.loads(invoke("reprocess", "--json").stdout)["queued"] == 0
    invoke("reprocess", "--force")
    assert is_true_of(site.work())
    assert site.files("outbox") == BOTH
