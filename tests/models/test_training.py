import shutil
from dataclasses import replace

import pytest
import torch
from helpers import encoded, picture, put

from denoised.config.errors import ModelError, UsageError
from denoised.models.denoiser import Denoiser
from denoised.models.detection import CLASSES, FILE_NAME, Detector
from denoised.models.engines.pyramid import Pyramid, Shape
from denoised.models.model_file import find_model, load_model
from denoised.models.noise import NOISE_TYPES
from denoised.models.noise.dice import Dice
from denoised.models.training.detector import train_detector
from denoised.models.training.muon import Muon
from denoised.models.training.recipes import Job, install_if_better, train_recipes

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
    assert len(reports) == 2 * len(NOISE_TYPES)
    for report in reports:
        assert load_model(report.path).card == report.card
        assert report.card.steps > 0
        assert (report.card.parent is None) == (report.card.noise == "awg")
    assert not install_if_better(reports[0], tmp_path / "models")
    assert install_if_better(replace(reports[0], shipped_psnr=0), tmp_path / "models")
    used = Denoiser("cpu", tmp_path / "models").network("awg", 1)
    assert used.label == load_model(reports[0].path).label


def test_a_run_starts_from_the_shipped_weights_and_resumes(job):
    (first,) = run(job)
    assert first.card.scores["psnr"] == pytest.approx(first.shipped_psnr, abs=0.5)
    (second,) = run(replace(job, minutes=first.card.minutes + 1e-4))
    assert second.card.steps > first.card.steps


def test_muon_fits_a_network():
    torch.manual_seed(0)
    network, inputs = Pyramid(Shape(1, 1)), torch.randn(2, 1, 16, 16)
    optimiser, losses = Muon(p for p in network.parameters() if p.ndim > 1), []
    for _ in range(30):
        network.zero_grad()
        losses.append((network(inputs) - inputs).square().mean())
        losses[-1].backward()
        optimiser.step(0.02, 0)
    assert losses[-1] < losses[0] / 10


@pytest.mark.parametrize("noise", NOISE_TYPES.values(), ids=NOISE_TYPES)
def test_simulation_is_seeded(noise):
    clean = torch.rand(4, 3, 32, 32)
    first, again, other = (noise.simulate(clean, Dice(seed, 4)).noisy for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_detector_trains_and_loads(tmp_path):
    images = [picture(3, 96, seed) for seed in range(2)]
    scores = train_detector(tmp_path / FILE_NAME, images, images, 1e-4, lambda _: None)
    assert tuple(scores) == CLASSES
    assert Detector.load(tmp_path).detect([torch.rand(1, 1, 32, 32)])[0] in CLASSES


def test_a_damaged_or_mismatched_model_is_refused(tmp_path):
    shipped = find_model("awg", 1, None)
    put(tmp_path / shipped.name, shipped.read_bytes()[:5000])
    shutil.copy(shipped, tmp_path / "pyramid-jpeg-grey.safetensors")
    denoiser = Denoiser("cpu", tmp_path)
    with pytest.raises(ModelError, match="not a usable denoised model"):
        denoiser.network("awg", 1)
    with pytest.raises(ModelError, match="other noise"):
        denoiser.network("jpeg", 1)


def test_an_image_too_small_to_train_on_is_named(job):
    put(job.images[0] / "tiny.png", encoded(picture(1, 32)))
    with pytest.raises(UsageError, match=r"tiny\.png is too small"):
        run(job)
