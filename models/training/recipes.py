"""The shipped models, and the one procedure that trains any of them."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ...config.errors import UsageError
from ..engines.pyramid import Pyramid, Shape
from ..model_file import SHIPPED, Card, load_model, model_name, model_path
from ..noise import NOISE_TYPES
from .corpus import load_folders
from .trainer import Run, train, validate


@dataclass(frozen=True)
class Recipe:
    noise: str
    channels: int
    share: float  # of a time budget, relative to the other recipes

    @property
    def name(self) -> str:
        return model_name(self.noise, self.channels)


# Gaussian noise trains the backbones. The others branch from them, and need far less time.
_SHARES = {"awg": 4, "jpeg": 1.5, "stripe": 0.7, "salt-pepper": 0.7, "poisson": 1, "camera": 1.5}
RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe(noise, channels, share) for noise, share in _SHARES.items() for channels in (1, 3)
    )
}


@dataclass(frozen=True)
class Report:
    name: str
    path: Path
    card: Card
    shipped_psnr: float | None  # on the same validation images and noise


@dataclass(frozen=True)
class Job:
    names: Sequence[str]
    images: Sequence[Path]
    validation: Path
    folder: Path
    minutes: float
    device: torch.device
    from_scratch: bool = False


def train_recipes(job: Job, progress: Callable[[float], None]) -> Iterator[Report]:
    """Share the time between recipes. A model already in `job.folder` resumes its share."""
    if unknown := [name for name in job.names if name not in RECIPES]:
        raise UsageError(f"unknown model {unknown[0]!r}; use {', '.join(RECIPES)}")
    recipes = [recipe for recipe in RECIPES.values() if recipe.name in job.names or not job.names]
    photographs = load_folders(job.images)
    validation = load_folders([job.validation])
    sources = ", ".join(folder.resolve().name for folder in job.images)
    data = f"{len(photographs)} images in {sources}; generated content"
    job.folder.mkdir(parents=True, exist_ok=True)
    spent = 0.0
    for recipe in recipes:
        minutes = job.minutes * recipe.share / sum(each.share for each in recipes)
        run = _start(recipe, job, data, minutes)
        card = train(
            run,
            photographs,
            validation,
            job.device,
            lambda done, before=spent: progress(before + done),
        )
        spent += minutes
        shipped, score = model_path(SHIPPED, recipe.noise, recipe.channels), None
        if shipped.exists():
            network = load_model(shipped).network.place(job.device)
            score = validate(network, NOISE_TYPES[recipe.noise], validation, job.device)["psnr"]
        yield Report(recipe.name, run.path, card, score)


def install_if_better(report: Report, folder: Path) -> bool:
    if report.shipped_psnr is not None and report.card.scores["psnr"] <= report.shipped_psnr:
        return False
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{report.path.name}"
    shutil.copyfile(report.path, partial)
    partial.replace(folder / report.path.name)
    return True


def _start(recipe: Recipe, job: Job, data: str, minutes: float) -> Run:
    """From a checkpoint; else the shipped model; else the Gaussian backbone; else from nothing."""
    path = model_path(job.folder, recipe.noise, recipe.channels)
    if path.exists():
        model = load_model(path)
        return Run(model.network, replace(model.card, scores={}), minutes, path)
    on_gpu = job.device.type == "cuda"
    hardware = (
        torch.cuda.get_device_name(job.device)
        if on_gpu
        else f"{torch.get_num_threads()} CPU threads"
    )
    torch.manual_seed(0)
    inputs = NOISE_TYPES[recipe.noise].inputs(recipe.channels)
    shipped = [] if job.from_scratch else [model_path(SHIPPED, recipe.noise, recipe.channels)]
    found = next(
        filter(Path.exists, [*shipped, model_path(job.folder, "awg", recipe.channels)]), None
    )
    parent = load_model(found) if found else None
    network = parent.network.branch(inputs) if parent else Pyramid(Shape(inputs, recipe.channels))
    return Run(network, Card(recipe.noise, data, hardware, parent and parent.label), minutes, path)
