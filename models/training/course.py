"""What `dctl train` does: trains some recipes in turn, and compares each with the model in use."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import torch

from ...config.errors import UsageError
from ...config.model_files import SHIPPED, model_label
from ...config.noises import AWG, CAMERA, JPEG, POISSON
from ..engines import Network
from ..noise import NOISE_TYPES
from ..runtime.model_file import Card, Model, install_model, keep_copy, load_model
from .corpus import CleanCorpus, PairedCorpus, paired_examples
from .folders import Pixels, hold_out, load_folders, load_pairs, middle
from .recipes import RECIPES, Recipe, Sizes, has_sizes
from .trainer import Run, train
from .validation import beats, simulated_examples, validate

_VALIDATION_SIDE = 512
_ARCHIVE_BYTES = 15 << 20  # leaves room for the zip's own records, under 16 MiB
# The others prepare the whole image before their network sees it, which a crop cannot repeat.
_FROM_PAIRS = (AWG, JPEG, POISSON, CAMERA)


@dataclass(frozen=True, kw_only=True)
class Course:
    names: Sequence[str]  # of recipes; none means all
    images: Sequence[Path]
    validation: Path | None
    folder: Path
    minutes: float
    device: torch.device
    from_scratch: bool = False
    noisy: Path | None = None  # real noise to learn, in place of the simulated
    sizes: Sizes = field(default_factory=dict)  # of an `mlp`; these start from nothing
    install: Path | None = None  # its models are the ones to beat
    rate: float = 1  # as a share of the usual learning rate
    replay: bool = True  # steps as a CUDA graph, on a GPU


@dataclass(frozen=True, kw_only=True)
class Report:
    path: Path
    card: Card
    rival: dict[str, float] | None  # the scores of the model in use, on the same examples

    @property
    def is_better(self) -> bool:
        return self.rival is None or beats(self.card.scores, self.rival)


class _Data(NamedTuple):
    training: list[Pixels]
    held_out: list[Pixels]
    description: str  # for the cards


def train_course(course: Course, progress: Callable[[float], None]) -> Iterator[Report]:
    """Share the time between recipes. A model already in `course.folder` resumes its share."""
    recipes = _chosen(course)
    data = _load(course)
    clean = None
    if not course.noisy:
        clean = CleanCorpus(data.training, 0, course.device)
    shares = sum(recipe.share for recipe in recipes)
    spent = 0.0
    for recipe in recipes:
        noise = NOISE_TYPES[recipe.noise]
        network, card = _start(recipe, course, data.description)
        run = Run(
            network=network,
            card=card,
            minutes=course.minutes * recipe.share / shares,
            path=recipe.path(course.folder),
            device=course.device,
            rate=course.rate,
            negligible=recipe.negligible,
            replay=course.replay,
        )
        if clean:
            corpus = clean
            examples = simulated_examples(data.held_out, noise, recipe.channels)
        else:
            pairs = paired_examples(data.training, noise, recipe.channels)
            corpus = PairedCorpus(pairs, course.device)
            examples = paired_examples(data.held_out, noise, recipe.channels)
        card = train(run, corpus, examples, lambda minutes, done=spent: progress(done + minutes))
        spent += run.minutes
        rival = _first_model(recipe.path(each) for each in (course.install, SHIPPED) if each)
        scores = None
        if rival:
            scores = validate(rival.network, noise, examples, course.device)
        yield Report(path=run.path, card=card, rival=scores)


def install_if_better(report: Report, folder: Path) -> bool:
    if report.is_better:
        install_model(report.path, folder)
    return report.is_better


def pack(paths: Sequence[Path], folder: Path) -> list[Path]:
    """Zip files of under 16 MiB, to carry off a rented machine. A larger model has its own."""
    groups: list[list[Path]] = []
    room = 0
    for path in paths:
        size = path.stat().st_size
        if size > room:
            groups.append([])
            room = _ARCHIVE_BYTES
        groups[-1].append(path)
        room -= size
    folder.mkdir(parents=True, exist_ok=True)
    archives = []
    for group in groups:
        archive = folder / f"{model_label(group[0])}.zip"
        with zipfile.ZipFile(archive, "w") as file:
            for path in group:
                file.write(path, path.name)
        archives.append(archive)
    return archives


def _chosen(course: Course) -> list[Recipe]:
    for name in course.names:
        if name not in RECIPES:
            raise UsageError(f"unknown model {name!r}; use {', '.join(RECIPES)}")
    wanted = course.names or RECIPES
    recipes = [recipe for name, recipe in RECIPES.items() if name in wanted]
    if course.noisy and any(recipe.noise not in _FROM_PAIRS for recipe in recipes):
        raise UsageError(
            f"pairs train only {', '.join(_FROM_PAIRS)} models; "
            "name one, such as --model pyramid-camera-colour"
        )
    if course.sizes and any(recipe.engine != "mlp" for recipe in recipes):
        raise UsageError("layer sizes are for mlp models; name one, such as --model mlp-awg-grey")
    return recipes


def _load(course: Course) -> _Data:
    sources = ", ".join(folder.resolve().name for folder in course.images)
    if course.noisy:
        if len(course.images) > 1 or course.validation:
            raise UsageError(
                "--noisy takes one folder of clean images, and holds out its own pairs"
            )
        images = load_pairs(course.noisy, course.images[0])
        kind = f"pairs in {sources}"
    else:
        images = load_folders(course.images)
        kind = f"images in {sources}; generated content"
    if course.validation:
        held_out = load_folders([course.validation])
    else:
        images, held_out = hold_out(images)
    held_out = [middle(image, _VALIDATION_SIDE) for image in held_out]
    return _Data(images, held_out, f"{len(images)} {kind}")


def _start(recipe: Recipe, course: Course, data: str) -> tuple[Network, Card]:
    """From a checkpoint; else the shipped model; else an ancestor; else from nothing."""
    path = recipe.path(course.folder)
    if path.exists():
        model = load_model(path)
        if model.card.data != data or not has_sizes(model.network, course.sizes):
            raise UsageError(f"{path} is from a run on other images or sizes; use another folder")
        if model.card.scores:
            keep_copy(path)
        return model.network, replace(model.card, scores={})
    torch.manual_seed(0)
    card = Card(recipe.noise, data, _hardware(course.device), engine=recipe.engine)
    parent = _first_model(_possible_parents(recipe, course))
    if parent is None or not _can_start(recipe, parent.network, course.sizes):
        return recipe.network(None, course.sizes), card
    return recipe.network(parent.network, course.sizes), replace(card, parent=parent.label)


def _possible_parents(recipe: Recipe, course: Course) -> list[Path]:
    trained_here = [ancestor.path(course.folder) for ancestor in recipe.ancestors()]
    if course.from_scratch or course.sizes:
        return trained_here
    shipped = [ancestor.path(SHIPPED) for ancestor in recipe.ancestors()]
    return [recipe.path(SHIPPED), *trained_here, *shipped]


def _can_start(recipe: Recipe, parent: Network, sizes: Sizes) -> bool:
    """The paper's form of perceptron has no counterpart with matching."""
    if parent.name != recipe.engine and parent.shape.paper:
        return False
    return has_sizes(parent, sizes)


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.get_num_threads()} CPU threads"


def _first_model(paths: Iterable[Path]) -> Model | None:
    for path in paths:
        if path.exists():
            return load_model(path)
    return None
