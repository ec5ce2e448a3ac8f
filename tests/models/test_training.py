import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import encoded, picture, put, spoil

from denoised.config.errors import ModelError, UsageError
from denoised.config.model_files import SHIPPED
from denoised.config.treatment import Treatment
from denoised.models import denoise
from denoised.models.arrays.quality import psnr
from denoised.models.denoiser import Denoiser
from denoised.models.detection.detector import CLASSES, FILE_NAME, Detector
from denoised.models.engines.mlp import Mlp, MlpShape
from denoised.models.engines.pyramid import Pyramid, PyramidShape
from denoised.models.noise import NOISE_TYPES
from denoised.models.runtime.model_file import load_model
from denoised.models.simulation.dice import Dice
from denoised.models.simulation.noises import SIMULATORS
from denoised.models.training.corpus import PairedCorpus, whole_examples
from denoised.models.training.detector import train_detector
from denoised.models.training.folders import load_pairs
from denoised.models.training.muon import Muon
from denoised.models.training.optimisers import Optimiser
from denoised.models.training.recipes import RECIPES, Job, install_if_better, pack, train_recipes

DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]


@pytest.fixture
def job(tmp_path):
    for seed in range(2):
        put(tmp_path / "clean" / f"{seed}.png", encoded(picture(3, 96, seed)))
    folder = tmp_path / "clean"
    return Job(["pyramid-awg-grey"], [folder], folder, tmp_path / "runs", 1e-4, torch.device("cpu"))


def run(job):
    return list(train_recipes(job, lambda _: None))


@pytest.mark.parametrize("device", DEVICES)
def test_every_recipe_trains_from_nothing_and_none_replaces_better_weights(job, tmp_path, device):
    reports = run(replace(job, names=[], from_scratch=True, device=torch.device(device)))
    assert len(reports) == len(RECIPES)
    for report in reports:
        assert load_model(report.path).card == report.card
        assert report.card.steps > 0
        assert (report.card.parent is None) == (report.card.noise == "awg")
    assert not install_if_better(reports[0], tmp_path / "models")
    assert install_if_better(replace(reports[0], rival_psnr=0), tmp_path / "models")
    used = Denoiser("cpu", tmp_path / "models").library.network(Treatment(), "awg", 1)
    assert used.model.label == load_model(reports[0].path).label
    archives = pack([report.path for report in reports], tmp_path / "packed")
    assert all(archive.stat().st_size < 16 << 20 for archive in archives)
    assert sum(len(zipfile.ZipFile(archive).namelist()) for archive in archives) == len(RECIPES)


def test_a_run_starts_from_the_shipped_weights_and_resumes(job):
    (first,) = run(job)
    assert first.card.scores["psnr"] == pytest.approx(first.rival_psnr, abs=0.5)
    (second,) = run(replace(job, minutes=first.card.minutes + 1e-4))
    assert second.card.steps > first.card.steps
    (kept,) = (job.folder / "earlier").iterdir()
    assert load_model(kept).card == first.card
    with pytest.raises(UsageError, match="other images or sizes"):
        run(replace(job, validation=None))


def test_muon_fits_a_network():
    torch.manual_seed(0)
    network, inputs = Pyramid(PyramidShape(1, 1)), torch.randn(2, 1, 16, 16)
    optimiser, losses = Muon(p for p in network.parameters() if p.ndim > 1), []
    for _ in range(30):
        network.zero_grad()
        losses.append((network(inputs)[0] - inputs).square().mean())
        losses[-1].backward()
        optimiser.step(0.02, 0)
    assert losses[-1] < losses[0] / 10


@pytest.mark.parametrize("noise", NOISE_TYPES.values(), ids=NOISE_TYPES)
def test_simulation_is_seeded(noise):
    clean = torch.rand(4, 3, 32, 32)
    first, again, other = (SIMULATORS[noise.name](clean, Dice(seed, 4)).noisy for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("noise", NOISE_TYPES.values(), ids=NOISE_TYPES)
@pytest.mark.parametrize("shade", [0.0, 1.0])
def test_blank_crops_do_not_poison_the_weights(noise, shade):
    noisy, target, level = SIMULATORS[noise.name](torch.full((48, 1, 16, 16), shade), Dice(0, 48))
    network = Pyramid(PyramidShape(noise.input_planes(1), 1))
    Optimiser(network, tuning=False).loss(network.solve(noise, noisy, level), target).backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


def test_the_detector_trains_and_loads(tmp_path):
    images = [picture(3, 96, seed) for seed in range(2)]
    scores = train_detector(tmp_path / FILE_NAME, images, images, 1e-4, lambda _: None)
    assert tuple(scores) == CLASSES
    assert Detector.load(tmp_path).detect([torch.rand(1, 1, 32, 32)])[0] in CLASSES


def test_a_damaged_or_mismatched_model_is_refused(tmp_path):
    shipped, image = SHIPPED / "pyramid-awg-colour.safetensors", picture(3, 32)
    cut = put(tmp_path / "cut.safetensors", shipped.read_bytes()[:5000])
    shutil.copy(shipped, tmp_path / "pyramid-jpeg-colour.safetensors")
    with pytest.raises(ModelError, match="not a usable denoised model"):
        denoise(image, model=cut)
    with pytest.raises(ModelError, match="model for awg, not a pyramid one for jpeg"):
        denoise(image, "jpeg", model=shipped)
    with pytest.raises(UsageError, match="is a colour model"):
        denoise(image[..., 0], model=shipped)
    with pytest.raises(ModelError, match="holds pyramid-awg-colour"):
        Denoiser("cpu", tmp_path).library.network(Treatment(), "jpeg", 3)


def test_a_model_file_decides_noise_and_engine_and_is_read_again_when_it_changes(tmp_path):
    noisy, path = spoil(picture(1, 48)), tmp_path / "mine.safetensors"
    for engine in ("mlp", "pyramid"):
        shutil.copy(SHIPPED / f"{engine}-awg-grey.safetensors", path)
        assert (denoise(noisy, model=path) == denoise(noisy, "awg", engine=engine)).all()


def test_pairs_stay_aligned_in_their_own_depth_and_train(job, tmp_path):
    for seed in range(2):
        clean = picture(1, 96, seed).astype(np.uint16) * 8
        put(tmp_path / "truth" / "a" / f"{seed}.png", encoded(clean))
        put(tmp_path / "noisy" / "a" / f"{seed}.tif", encoded(clean + 3, "TIFF"))
    noise, pairs = NOISE_TYPES["camera"], load_pairs(tmp_path / "noisy", tmp_path / "truth")
    corpus = PairedCorpus(whole_examples(pairs, noise, 1), job.device)
    noisy, target, _ = corpus.examples(noise, 1, Dice(0, 32))
    assert 0 < (noisy - target).min() < (noisy - target).max() < 1 / 255
    paired = replace(job, images=[tmp_path / "truth"], noisy=tmp_path / "noisy", validation=None)
    (report,) = run(replace(paired, names=["pyramid-camera-grey"]))
    assert report.card.data == "1 pairs in truth"
    (tmp_path / "truth" / "a" / "1.png").unlink()
    with pytest.raises(UsageError, match=r"1\.tif has no clean image"):
        run(paired)


def test_the_papers_rules_train_its_form_of_network(job):
    sizes = {"paper": True, "patch": 5, "output": 3, "layers": (31, 15)}
    paper = replace(job, names=["mlp-awg-grey"], sizes=sizes)
    (first,) = run(paper)
    while (last := run(replace(paper, minutes=paper.minutes + 1e-3))[0]).card.steps < 20:
        paper = replace(paper, minutes=last.card.minutes)
    assert "SGD" in last.card.recipe
    assert last.card.scores["psnr"] > first.card.scores["psnr"] + 1
    assert psnr(denoise(spoil(picture()), model=last.path), picture()) > 15


def test_training_needs_five_libraries_and_no_installation(job, tmp_path):
    (tmp_path / "denoised").symlink_to(SHIPPED.parent.parent)
    absent = "alembic celery imagecodecs jinja2 numba pydantic rich scipy sqlalchemy tifffile"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); "
    code += "from denoised.cli.main import main; main()"
    options = "train clean -o runs --model pyramid-stripe-grey --minutes 0.0001"
    subprocess.run([sys.executable, "-c", code, *options.split()], cwd=tmp_path, check=True)
    assert load_model(tmp_path / "runs" / "pyramid-stripe-grey.safetensors").card.steps > 0


@pytest.mark.parametrize(
    ("engine", "released"),
    [
        ("pyramid", [0.9372, -0.8701, 0.7256]),
        ("mlp", [0.2993, 0.0524, -0.166]),
        ("bm-mlp", [-0.1706, 0.332, -0.0933]),
    ],
)
def test_a_model_file_of_the_first_release_computes_what_it_did_then(engine, released):
    network = load_model(Path(__file__).parent / "format1" / f"{engine}.safetensors").network
    planes = torch.arange(2 * 32 * 32.0).square().remainder(97).view(1, 2, 32, 32) / 50
    residual, _ = network.eval()(planes)
    assert residual[0, 0, 13, 10:13].tolist() == pytest.approx(released, abs=2e-4)


def test_a_branch_with_a_wider_patch_starts_where_its_parent_is():
    parent, image = Mlp(MlpShape(1, 1, True, 5, 3, (8,))).eval(), torch.rand(1, 1, 12, 12)
    assert torch.allclose(parent.branch(patch=9).eval()(image)[0], parent(image)[0], atol=1e-5)


def test_crops_shrink_to_the_smallest_image(job):
    put(job.images[0] / "small.png", encoded(picture(1, 96)[:75]))
    assert "crops of 72x72" in run(job)[0].card.recipe


def test_an_image_too_small_to_train_on_is_named(job):
    put(job.images[0] / "tiny.png", encoded(picture(1, 32)))
    with pytest.raises(UsageError, match=r"tiny\.png is too small"):
        run(job)
