import io
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from helpers import encoded, picture, put, spoil
from PIL import Image
from scenes import landscape

from denoised.config.errors import ModelError, UsageError
from denoised.config.model_files import DETECTOR, SHIPPED, model_label
from denoised.config.treatment import Treatment
from denoised.models import denoise
from denoised.models.arrays.quality import psnr
from denoised.models.denoiser import Denoiser
from denoised.models.detection.detector import CLASSES, Detector
from denoised.models.engines.mlp import Mlp, MlpShape
from denoised.models.engines.pyramid import Pyramid, PyramidShape
from denoised.models.noise import NOISE_TYPES
from denoised.models.runtime.model_file import Card, load_model
from denoised.models.simulation.catalogue import TRAINING_SIMULATORS
from denoised.models.simulation.dice import Dice
from denoised.models.simulation.jpeg import Encoder
from denoised.models.training.batches import Batch
from denoised.models.training.branching import folded_to_grey, with_matching
from denoised.models.training.checkpoints import restore_checkpoint, save_checkpoint
from denoised.models.training.corpus import CleanCorpus, PairedCorpus, paired_examples, to_tensor
from denoised.models.training.course import Course, install_if_better, pack, train_course
from denoised.models.training.detector import train_detector
from denoised.models.training.folders import load_folders, load_pairs
from denoised.models.training.muon import Muon
from denoised.models.training.objectives import LogSquaredError
from denoised.models.training.optimisers import MuonAndAdam
from denoised.models.training.recipes import RECIPES
from denoised.models.training.stepping import Stepper
from denoised.models.training.validation import LEVELS, beats

CPU = torch.device("cpu")
DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]


@pytest.fixture
def course(tmp_path):
    folder = tmp_path / "clean"
    for seed in range(2):
        put(folder / f"{seed}.png", encoded(picture(3, 96, seed)))
    return Course(
        names=["pyramid-awg-grey"],
        images=[folder],
        validation=None,
        folder=tmp_path / "runs",
        minutes=1e-4,
        device=CPU,
    )


def run(course):
    return list(train_course(course, lambda _: None))


def layer_sizes(path):
    """Without the error head, which a model may ship without."""
    weights = load_model(path).network.state_dict()
    return {name: each.shape for name, each in weights.items() if not name.startswith("judge")}


@pytest.mark.parametrize("device", DEVICES)
def test_one_course_makes_every_shipped_model_from_nothing(course, tmp_path, device, monkeypatch):
    for kind in (Pyramid, Mlp):
        monkeypatch.setattr(kind, "pixels", 96**2)  # one crop in a step
    reports = run(replace(course, names=[], from_scratch=True, device=torch.device(device)))
    assert [report.path.stem for report in reports] == list(RECIPES)
    for report in reports:
        assert load_model(report.path).card == report.card
        assert report.card.steps > 0
        assert layer_sizes(report.path) == layer_sizes(SHIPPED / report.path.name)
        parent = RECIPES[report.path.stem].parent
        assert report.card.parent == (parent and model_label(RECIPES[parent].path(course.folder)))
    assert not install_if_better(reports[0], tmp_path / "models")
    assert install_if_better(replace(reports[0], rival=None), tmp_path / "models")
    used = Denoiser("cpu", tmp_path / "models").library.network(Treatment(), "awg", 1)
    assert used.model.label == load_model(reports[0].path).label
    archives = pack([report.path for report in reports], tmp_path / "packed")
    assert all(archive.stat().st_size < 16 << 20 for archive in archives)
    assert sum(len(zipfile.ZipFile(archive).namelist()) for archive in archives) == len(RECIPES)


def test_a_run_starts_from_the_shipped_weights_and_resumes(course):
    (first,) = run(course)
    for level in LEVELS:
        assert first.card.scores[level] == pytest.approx(first.rival[level], abs=0.5)
    assert first.rival["psnr_faint"] > first.rival["psnr_severe"]
    (second,) = run(replace(course, minutes=first.card.minutes + 1e-4))
    assert second.card.steps > first.card.steps
    (kept,) = (course.folder / "earlier").iterdir()
    assert load_model(kept).card == first.card
    with pytest.raises(UsageError, match="other images or sizes"):
        run(replace(course, validation=course.images[0]))


def test_a_better_mean_does_not_make_up_for_a_worse_level():
    rival = dict.fromkeys(("psnr", *LEVELS), 30.0)
    assert beats(rival | {"psnr": 30.1, "psnr_severe": 30.4}, rival)
    assert not beats(rival | {"psnr": 31.0, "psnr_severe": 34.1, "psnr_faint": 29.9}, rival)
    assert not beats(rival, rival)


class Learner:
    """A small network, and seeded steps on it."""

    def __init__(self, device="cpu", replay=True):
        torch.manual_seed(0)
        self.device = torch.device(device)
        self.network = Pyramid(PyramidShape(2, 1)).place(self.device)
        self.optimiser = MuonAndAdam(self.network)
        self.stepper = Stepper(self.network, LogSquaredError(), self.optimiser, replay)

    def batch(self, seed):
        clean = to_tensor(picture(3, 32)[None], 1).expand(4, -1, -1, -1).to(self.device)
        example = TRAINING_SIMULATORS["awg"](clean, Dice(seed, 4, self.device))
        return Batch.of(example, self.network, NOISE_TYPES["awg"])

    def learn(self, seeds):
        for seed in seeds:
            self.stepper.step(self.batch(seed), pace=1)
        return torch.cat([weight.detach().flatten() for weight in self.network.parameters()])

    def loss(self):
        return LogSquaredError().loss(self.network, self.batch(seed=99)).item()


@pytest.mark.parametrize("device", DEVICES)
def test_steps_lower_the_loss_whether_replayed_or_not(device):
    replayed = Learner(device)
    plain = Learner(device, replay=False)
    before = replayed.loss()
    for learner in (replayed, plain):
        learner.learn(range(15))
    assert replayed.loss() < before - 0.15
    assert replayed.loss() == pytest.approx(plain.loss(), abs=0.05)


def test_a_resumed_run_takes_the_steps_of_an_unbroken_one(tmp_path):
    path = tmp_path / "model.safetensors"
    unbroken = Learner()
    unbroken.learn(range(3))
    save_checkpoint(path, unbroken.network, unbroken.optimiser, Card("awg", "", ""))
    resumed = Learner()
    assert restore_checkpoint(path, resumed.network, resumed.optimiser)
    assert torch.equal(resumed.learn(range(3, 6)), unbroken.learn(range(3, 6)))

    shutil.copy(SHIPPED / "pyramid-awg-grey.safetensors", path)
    assert not restore_checkpoint(path, resumed.network, resumed.optimiser)
    path.with_suffix(".state").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="remove it"):
        restore_checkpoint(path, resumed.network, resumed.optimiser)


def test_muon_fits_a_network():
    torch.manual_seed(0)
    network = Pyramid(PyramidShape(1, 1))
    inputs = torch.randn(2, 1, 16, 16)
    optimiser = Muon(weight for weight in network.parameters() if weight.ndim > 1)
    losses = []
    for _ in range(30):
        network.zero_grad()
        losses.append((network(inputs)[0] - inputs).square().mean())
        losses[-1].backward()
        optimiser.step(0.02, 0)
    assert losses[-1] < losses[0] / 10


@pytest.mark.parametrize("noise", TRAINING_SIMULATORS)
def test_simulation_is_seeded(noise):
    clean = torch.rand(4, 3, 32, 40, generator=torch.Generator().manual_seed(0))
    simulate = TRAINING_SIMULATORS[noise]
    first, again, other = (simulate(clean, Dice(seed, 4)).noisy for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("noise", NOISE_TYPES.values(), ids=NOISE_TYPES)
@pytest.mark.parametrize("shade", [0.0, 1.0])
def test_blank_crops_do_not_poison_the_weights(noise, shade):
    example = TRAINING_SIMULATORS[noise.name](torch.full((48, 1, 16, 16), shade), Dice(0, 48))
    network = Pyramid(PyramidShape(noise.input_planes(1), 1))
    LogSquaredError().loss(network, Batch.of(example, network, noise)).backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("quality", [10, 75])
def test_jpeg_in_tensors_does_what_libjpeg_does(channels, quality):
    clean = landscape(channels, 96)
    real = np.asarray(Image.open(io.BytesIO(encoded(clean, "JPEG", quality=quality))))
    image = torch.tensor(np.atleast_3d(clean)).permute(2, 0, 1)[None] / 255
    decoded = Encoder.standard(torch.full((1, 1, 1, 1), float(quality))).round_trip(image)
    ours = 255 * decoded[0].permute(1, 2, 0).squeeze().numpy()
    assert psnr(ours, real) > psnr(clean, real) + 8


def test_a_briefly_trained_detector_tells_impulses_from_a_clean_picture(tmp_path):
    torch.manual_seed(0)
    images = [picture(3, 96, seed) for seed in range(4)]
    scores = train_detector(tmp_path / DETECTOR, images, images, 1e-4, lambda _: None)
    assert tuple(scores) == CLASSES
    detector = Detector.load(tmp_path)

    def finds_impulses(pixels):
        noise, _ = detector.detect([to_tensor(pixels[None], 3)])
        return noise == "salt-pepper"

    unseen = [landscape(3, 96, seed) for seed in range(3)]
    assert all(finds_impulses(spoil(clean, "salt-pepper")) for clean in unseen)
    assert not any(finds_impulses(clean) for clean in unseen)


def test_sixteen_bit_colour_reaches_the_crops_at_full_depth(tmp_path):
    ramp = np.linspace(0, 65535, 96 * 96 * 3).reshape(96, 96, 3).astype(np.uint16)
    tifffile.imwrite(tmp_path / "ramp.tif", ramp, photometric="rgb")
    (image,) = load_folders([tmp_path])
    assert np.abs(image - ramp.astype(int)).max() <= 1
    corpus = CleanCorpus([image, picture(3, 96)], 0, CPU)
    targets = corpus.examples(NOISE_TYPES["awg"], 3, Dice(0, 16)).target
    assert (
        np.median([len(target.unique()) for target in targets if target.diff().std() < 0.01]) > 1e4
    )


def test_a_damaged_or_mismatched_model_is_refused(tmp_path):
    shipped = SHIPPED / "pyramid-awg-colour.safetensors"
    image = picture(3, 32)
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
    noisy = spoil(picture(1, 48))
    path = tmp_path / "mine.safetensors"
    for engine in ("mlp", "pyramid"):
        shutil.copy(SHIPPED / f"{engine}-awg-grey.safetensors", path)
        assert (denoise(noisy, model=path) == denoise(noisy, "awg", engine=engine)).all()


def test_pairs_stay_aligned_in_their_own_depth_and_train(course, tmp_path):
    for seed in range(2):
        clean = picture(1, 96, seed).astype(np.uint16) * 8
        put(tmp_path / "truth" / "a" / f"{seed}.png", encoded(clean))
        put(tmp_path / "noisy" / "a" / f"{seed}.tif", encoded(clean + 3, "TIFF"))
    noise = NOISE_TYPES["camera"]
    pairs = load_pairs(tmp_path / "noisy", tmp_path / "truth")
    corpus = PairedCorpus(paired_examples(pairs, noise, 1), course.device)
    noisy, target, _ = corpus.examples(noise, 1, Dice(0, 32))
    assert 0 < (noisy - target).min() < (noisy - target).max() < 1 / 255
    paired = replace(course, images=[tmp_path / "truth"], noisy=tmp_path / "noisy", validation=None)
    (report,) = run(replace(paired, names=["pyramid-camera-grey"]))
    assert report.card.data == "1 pairs in truth"
    (tmp_path / "truth" / "a" / "1.png").unlink()
    with pytest.raises(UsageError, match=r"1\.tif has no clean image"):
        run(paired)


def test_the_papers_rules_train_its_form_of_network(course):
    sizes = {"paper": True, "patch": 5, "output": 3, "layers": (31, 15)}
    paper = replace(course, names=["mlp-awg-grey"], sizes=sizes)
    (first,) = run(paper)
    last = first
    while last.card.steps < 20:
        (last,) = run(replace(paper, minutes=last.card.minutes + 5e-3))
    assert "SGD" in last.card.recipe
    assert last.card.scores["psnr"] > first.card.scores["psnr"] + 1
    assert psnr(denoise(spoil(picture()), model=last.path), picture()) > 15


def test_training_needs_five_libraries_and_no_installation(course, tmp_path):
    (tmp_path / "denoised").symlink_to(SHIPPED.parent.parent)
    put(tmp_path / "clean" / "deep.png", encoded(picture(1, 96).astype(np.uint16) * 200))
    absent = "alembic celery imagecodecs jinja2 numba pydantic rich scipy sqlalchemy tifffile"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); "
    code += "from denoised.cli.main import main; main()"
    options = "train clean -o runs --model pyramid-stripe-grey --minutes 0.0001"
    subprocess.run([sys.executable, "-c", code, *options.split()], cwd=tmp_path, check=True)
    assert load_model(tmp_path / "runs" / "pyramid-stripe-grey.safetensors").card.steps > 0


@pytest.mark.parametrize("name", ["deep.tif", "deep.png"])
def test_without_the_codecs_deep_colour_is_refused_and_not_cut(tmp_path, monkeypatch, name):
    imagecodecs.imwrite(tmp_path / name, picture(3, 96).astype(np.uint16) * 200)
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    with pytest.raises(UsageError, match="16-bit colour needs"):
        load_folders([tmp_path])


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
    parent = Mlp(MlpShape(1, 1, True, 5, 3, (8,))).eval()
    image = torch.rand(1, 1, 12, 12)
    assert torch.allclose(parent.branch(patch=9).eval()(image)[0], parent(image)[0], atol=1e-5)


def test_block_matching_starts_where_the_plain_perceptron_is():
    torch.manual_seed(0)
    plain = Mlp(MlpShape(2, 1, layers=(16, 16))).eval()
    planes = torch.rand(1, 2, 24, 24)
    matching = with_matching(plain, inputs=2).eval()
    assert torch.allclose(matching(planes)[0], plain(planes)[0], atol=1e-5)


def test_a_colour_network_folds_into_a_grey_one():
    torch.manual_seed(0)
    colour = Pyramid(PyramidShape(3, 3))
    grey = torch.rand(1, 1, 16, 16)
    expected = colour(grey.expand(-1, 3, -1, -1))[0].mean(1, keepdim=True)
    assert torch.allclose(folded_to_grey(colour)(grey)[0], expected, atol=1e-5)


def test_crops_shrink_to_the_smallest_image(course):
    put(course.images[0] / "small.png", encoded(picture(1, 96)[:75]))
    assert "crops of 72x72" in run(course)[0].card.recipe


def test_an_image_too_small_to_train_on_is_named(course):
    put(course.images[0] / "tiny.png", encoded(picture(1, 32)))
    with pytest.raises(UsageError, match=r"tiny\.png is too small"):
        run(course)
