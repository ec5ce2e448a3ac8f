import json

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from helpers import as_bytes, encoded, picture, put, spoil
from PIL import Image

from denoised.cli.main import dctl
from denoised.models.arrays.quality import psnr

QUICK = "--atoms 64 --effort 0.4 --json"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(dctl, ["bpfa", *line.split()], catch_exceptions=False)


def test_restore_keeps_depth_and_metadata_and_replaces_nothing(run, tmp_path):
    clean = picture(size=64)
    data = encoded(spoil(clean).astype(np.uint16) * 257, dpi=(300, 300))
    path = put(tmp_path / "a.png", data)
    result = run(f"restore a.png -o a.png --uncertainty u.tif --picture p.png {QUICK}")
    record, restored = json.loads(result.stdout), Image.open("a-2.png")
    assert (path.read_bytes(), record["output"]) == (data, str(tmp_path / "a-2.png"))
    assert (restored.mode, round(restored.info["dpi"][0])) == ("I;16", 300)
    assert psnr(np.asarray(restored) / 257, clean) > psnr(spoil(clean), clean) + 3
    assert record["sigma"] == pytest.approx(25, rel=0.15)
    assert 2 < tifffile.imread("u.tif").mean() / 257 < 25
    assert Image.open("p.png").size == (8 * 38, 8 * 38)


def test_restore_fills_a_mask_and_leaves_the_rest_and_alpha(run, tmp_path):
    clean = np.dstack([picture(3, 32), picture(1, 32, seed=1)])
    holed, missing = clean.copy(), np.random.default_rng(0).random((32, 32)) < 0.2
    holed[missing, :3] = 0
    put(tmp_path / "a.png", encoded(holed))
    put(tmp_path / "m.png", encoded(missing))
    assert run(f"restore a.png --mask m.png --sigma 0 -o b.png {QUICK}").exit_code == 0
    found = np.asarray(Image.open("b.png"))
    assert (found == clean)[~missing].all() and (found == clean)[..., 3].all()
    assert psnr(found, clean) > 27


def test_a_dictionary_from_a_folder_recovers_and_restores(run, tmp_path):
    for seed in (1, 2):
        put(tmp_path / f"in/{seed}.png", encoded(picture(3, 48, seed)))
    put(tmp_path / "in/notes.txt", b"no image")
    put(tmp_path / "a.png", encoded(picture(size=64)))
    assert json.loads(run(f"learn in --grey -o d {QUICK}").stdout)["images"] == 2
    assert "measurements: 2048" in run("measure a.png --rate 0.5 -o m").stdout
    result = run(f"recover m --dictionary d --reference a.png -o b.png {QUICK}")
    assert json.loads(result.stdout)["relative_error"] < 0.15
    assert Image.open("b.png").mode == "L"
    assert run(f"restore a.png --dictionary d -o c.tif {QUICK}").exit_code == 0
    assert Image.open("c.tif").format == "TIFF"


def test_classify_names_the_folder_of_the_likeliest_class(run, tmp_path):
    rng, bars = np.random.default_rng(0), np.tile([60, 190], (8, 4))
    for name, pattern in (("upright", bars), ("level", bars.T)):
        for path in (f"new/{name}.png", *(f"known/{name}/{index}.png" for index in range(10))):
            put(tmp_path / path, encoded(as_bytes(rng.normal(pattern, 30))))
    records = json.loads(run(f"classify known new --size 8 {QUICK}").stdout)
    assert sorted((r["input"], r["class"]) for r in records) == [
        ("new/level.png", "level"),
        ("new/upright.png", "upright"),
    ]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("restore a.png -o b.png --prior flat", 2, "beta, dirichlet, probit"),
        ("restore a.png -o b.png --uncertainty u.png", 2, "must end in .tif"),
        ("restore a.png -o b.png --dictionary a.png", 2, "not a usable dictionary"),
        ("restore a.png -o b.png --mask small.png", 1, "the mask is 4x4"),
        ("restore a.png -o b.png --patch 999", 2, "patch"),
        ("measure a.png -o b.png --rate 2", 2, "rate must be"),
        ("recover a.png -o b.png", 2, "no usable measurements"),
        ("classify . a.png", 2, "needs a subfolder"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(run, tmp_path, line, status, message):
    put(tmp_path / "a.png", encoded(picture()))
    put(tmp_path / "small.png", encoded(spoil(picture()[:4, :4])))
    result = run(line)
    assert (result.exit_code, message in result.stderr) == (status, True)
    assert not (tmp_path / "b.png").exists()
