"""The shipped models, and the one procedure that trains any of them."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...config.engines import DEFAULT_ENGINE, ENGINES
from ...config.errors import UsageError
from ...config.model_files import SHIPPED, SUFFIX, keep_copy, model_label, model_name
from ...config.noises import INPAINT
from ..engines import NETWORKS, Network
from ..noise import NOISE_TYPES
from ..runtime.model_file import Card, install_model, load_model
from .corpus import CleanCorpus, PairedCorpus, whole_examples
from .folders import Pixels, hold_out, load_folders, load_pairs, middle
from .trainer import Run, train, validate

_VALIDATION_SIDE = 512
_JUDGE_WIDTH = 48
_ARCHIVE_BYTES = 15 << 20
# The others prepare the whole image before their network sees it, which a crop cannot repeat.
_FROM_PAIRS = ("awg", "jpeg", "poisson", "camera")


@dataclass(frozen=True)
class Recipe:
    engine: str
    noise: str
    channels: int
    share: float  # of a time budget, relative to the other recipes

    @property
    def name(self) -> str:
        return model_name(self.engine, self.noise, self.channels)

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}{SUFFIX}"


# Gaussian noise trains the backbones. The others branch from them, and need far less time.
_SHARES = {"awg": 4, "jpeg": 1.5, "camera": 1.5, "poisson": 1, "salt-pepper": 1, INPAINT: 0.5}
# Where a recipe departs from its engine's sizes: these noises need to be seen from farther off.
_SIZES = {
    (DEFAULT_ENGINE, "jpeg"): {"down": (2, 2, 4)},
    (DEFAULT_ENGINE, "poisson"): {"down": (2, 2, 4)},
    ("mlp", "poisson"): {"patch": 25},
    ("mlp", "stripe"): {"patch": 25},
    ("bm-mlp", "awg"): {"surround": 17},
}
RECIPES = {
    recipe.name: recipe
    for engine in NETWORKS
    for noise in ENGINES[engine].noises
    for channels, scale in ({1: 1, 3: 1} if engine == DEFAULT_ENGINE else {1: 0.4}).items()
    for recipe in [Recipe(engine, noise, channels, scale * _SHARES.get(noise, 0.7))]
}


@dataclass(frozen=True)
class Report:
    name: str
    path: Path
    card: Card
    rival_psnr: float | None  # of the model in use, on the same validation images and noise


@dataclass(frozen=True)
class Job:
    names: Sequence[str]
    images: Sequence[Path]
    validation: Path | None
    folder: Path
    minutes: float
    device: torch.device
    from_scratch: bool = False
    noisy: Path | None = None  # real noise to learn, in place of the simulated
    sizes: Mapping[str, Any] = field(default_factory=dict)  # of an `mlp`; these start from nothing
    install: Path | None = None  # its models are the ones to beat


def train_recipes(job: Job, progress: Callable[[float], None]) -> Iterator[Report]:
    """Share the time between recipes. A model already in `job.folder` resumes its share."""
    recipes = _chosen(job)
    images, held_out, data = _load(job)
    clean = None if job.noisy else CleanCorpus(images, 0, job.device)
    spent = 0.0
    for recipe in recipes:
        minutes = job.minutes * recipe.share / sum(each.share for each in recipes)
        noise, run = NOISE_TYPES[recipe.noise], _start(recipe, job, data, minutes)
        corpus = clean or PairedCorpus(whole_examples(images, noise, recipe.channels), job.device)
        validation = whole_examples(held_out, noise, recipe.channels)
        card = train(run, corpus, validation, job.device, lambda m, s=spent: progress(s + m))
        spent += minutes
        rival = _first(recipe.path(folder) for folder in (job.install, SHIPPED) if folder)
        scores = rival and validate(load_model(rival).network, noise, validation, job.device)
        yield Report(recipe.name, run.path, card, scores["psnr"] if scores else None)


def install_if_better(report: Report, folder: Path) -> bool:
    better = report.rival_psnr is None or report.card.scores["psnr"] > report.rival_psnr
    if better:
        install_model(report.path, folder)
    return better


def pack(paths: Sequence[Path], folder: Path) -> list[Path]:
    """Zip files of under 16 MiB, to carry off a rented machine. A larger model has its own."""
    groups: list[list[Path]] = []
    for path in paths:
        if not groups or sum(p.stat().st_size for p in (*groups[-1], path)) > _ARCHIVE_BYTES:
            groups.append([])
        groups[-1].append(path)
    folder.mkdir(parents=True, exist_ok=True)
    archives = [folder / f"{model_label(group[0])}.zip" for group in groups]
    for archive, group in zip(archives, groups, strict=True):
        with zipfile.ZipFile(archive, "w") as file:
            for path in group:
                file.write(path, path.name)
    return archives


def _chosen(job: Job) -> list[Recipe]:
    if unknown := [name for name in job.names if name not in RECIPES]:
        raise UsageError(f"unknown model {unknown[0]!r}; use {', '.join(RECIPES)}")
    recipes = [recipe for recipe in RECIPES.values() if recipe.name in job.names or not job.names]
    if job.noisy and any(recipe.noise not in _FROM_PAIRS for recipe in recipes):
        raise UsageError(
            f"pairs train only {', '.join(_FROM_PAIRS)} models; "
            "name one, such as --model pyramid-camera-colour"
        )
    if job.sizes and any(recipe.engine != "mlp" for recipe in recipes):
        raise UsageError("layer sizes are for mlp models; name one, such as --model mlp-awg-grey")
    return recipes


def _load(job: Job) -> tuple[list[Pixels], list[Pixels], str]:
    """Images to train on, images to validate on, and what the card says of them."""
    if job.noisy and (len(job.images) > 1 or job.validation):
        raise UsageError("--noisy takes one folder of clean images, and holds out its own pairs")
    images = load_pairs(job.noisy, job.images[0]) if job.noisy else load_folders(job.images)
    images, held_out = (
        (images, load_folders([job.validation])) if job.validation else hold_out(images)
    )
    sources = ", ".join(folder.resolve().name for folder in job.images)
    data = f"pairs in {sources}" if job.noisy else f"images in {sources}; generated content"
    return images, [middle(image, _VALIDATION_SIDE) for image in held_out], f"{len(images)} {data}"


def _start(recipe: Recipe, job: Job, data: str, minutes: float) -> Run:
    """From a checkpoint; else the shipped model; else the Gaussian backbone; else from nothing."""
    path = recipe.path(job.folder)
    if path.exists():
        model = load_model(path)
        if model.card.data != data or not _has_sizes(model.network, job.sizes):
            raise UsageError(f"{path} is from a run on other images or sizes; use another folder")
        if model.card.scores:
            keep_copy(path)
        return Run(model.network, replace(model.card, scores={}), minutes, path)
    torch.manual_seed(0)
    backbone = replace(recipe, noise="awg").path(job.folder)
    found = _first(
        [backbone] if job.from_scratch or job.sizes else [recipe.path(SHIPPED), backbone]
    )
    parent = load_model(found) if found else None
    parent = parent if parent and _has_sizes(parent.network, job.sizes) else None
    network = _network(recipe, job.sizes, parent.network if parent else None)
    card = Card(recipe.noise, data, _hardware(job.device), parent and parent.label)
    return Run(network, replace(card, engine=recipe.engine), minutes, path)


def _has_sizes(network: Network, sizes: Mapping[str, Any]) -> bool:
    return all(np.array_equal(getattr(network.shape, key), size) for key, size in sizes.items())


def _network(recipe: Recipe, sizes: Mapping[str, Any], parent: Network | None) -> Network:
    noise, kind = NOISE_TYPES[recipe.noise], NETWORKS[recipe.engine]
    paper = parent.shape.paper if parent else sizes.get("paper")
    form = {"inputs": recipe.channels if paper else noise.input_planes(recipe.channels)}
    if recipe.engine == DEFAULT_ENGINE:
        form |= {"judge": _JUDGE_WIDTH * noise.estimates_psnr, "local_doubt": True}
    sizes = sizes or _SIZES.get((recipe.engine, recipe.noise), {})
    if parent is None:
        return kind(kind.Layout(outputs=recipe.channels, **form, **sizes))
    usual = _has_sizes(parent, {key: getattr(kind.Layout, key) for key in sizes})
    return parent.branch(**form, **(sizes if usual else {}))


def _hardware(device: torch.device) -> str:
    on_gpu = device.type == "cuda"
    return (
        torch.cuda.get_device_name(device) if on_gpu else f"{torch.get_num_threads()} CPU threads"
    )


def _first(paths: Iterable[Path]) -> Path | None:
    return next(filter(Path.exists, paths), None)
