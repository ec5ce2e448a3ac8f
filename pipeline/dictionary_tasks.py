"""Learning, compressive sensing and classification with BPFA, from files to files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d

from ..config.errors import UsageError
from ..imaging.source import Samples
from ..models import bpfa
from ..models.arrays.window import Window
from ..models.bpfa.batches import BATCH
from ..models.bpfa.classifier import UNLABELLED
from ..models.bpfa.options import Progress
from ..models.bpfa.sensing import DICTIONARIES
from . import array_files as files

_LEAST_PATCHES_PER_IMAGE = 1024


@dataclass(frozen=True)
class Setup:
    """What every `dctl bpfa` command is given."""

    options: bpfa.Options
    seed: int
    device: str
    max_megapixels: float
    progress: Progress

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that the functions of `bpfa` share."""
        return {"options": self.options, "seed": self.seed, "device": self.device}

    def first_page(self, path: Path, grey: bool = False) -> Samples:
        with files.open_named(path, self.max_megapixels) as source:
            return files.colours(source, grey=grey)


@dataclass(frozen=True, kw_only=True)
class Learned:
    output: str
    images: int
    patches: int
    atoms: int
    picture: str | None


@dataclass(frozen=True, kw_only=True)
class Measured:
    output: str
    measurements: int
    samples: int


@dataclass(frozen=True, kw_only=True)
class Recovered:
    output: str
    atoms: int
    relative_error: float | None
    picture: str | None


@dataclass(frozen=True)
class Classified:
    path: Path
    name: str  # of the likeliest class
    probability: float


def learn(
    setup: Setup,
    inputs: Sequence[Path],
    output: Path,
    *,
    start: Path | None,
    grey: bool,
    patch: int | None,
    picture: Path | None,
) -> Learned:
    if picture:
        files.array_format(picture)
    paths = files.images_in(inputs)
    order = np.random.default_rng(0).permutation(len(paths))  # so that batches are alike
    dictionary = bpfa.learn_dictionary(
        _pages(setup, [paths[index] for index in order], grey),
        start=bpfa.Dictionary.load(start) if start else None,
        patch=patch,
        per_image=max(_LEAST_PATCHES_PER_IMAGE, ceil(BATCH / len(paths))),
        **setup.arguments,
    )
    return Learned(
        output=files.publish(output, dictionary.save, like=paths[0]),
        images=len(paths),
        patches=dictionary.patches,
        atoms=dictionary.size,
        picture=draw_atoms(dictionary, picture, like=paths[0]),
    )


def measure(setup: Setup, image: Path, output: Path, rate: float, patch: int | None) -> Measured:
    with files.open_named(image, setup.max_megapixels) as source:
        dtype = files.only_page(source).dtype
        samples = files.colours(source)
    measured = bpfa.measure(samples, rate, patch=patch, seed=setup.seed)
    written = files.publish(output, replace(measured, dtype=dtype.name).save, like=image)
    return Measured(output=written, measurements=measured.count, samples=samples.size)


def recover(
    setup: Setup,
    measurements: Path,
    output: Path,
    *,
    dictionary: str,
    noisy: bool,
    reference: Path | None,
    picture: Path | None,
) -> Recovered:
    measured = bpfa.Measurements.load(measurements)
    if picture:
        files.array_format(picture)
    files.array_format(output, measured.shape[2], measured.dtype)
    truth = setup.first_page(reference) if reference else None
    if truth is not None and truth.shape != measured.shape:
        raise UsageError(f"the reference is {truth.shape}; give one of {measured.shape}")
    atoms = dictionary if dictionary in DICTIONARIES else bpfa.Dictionary.load(dictionary)
    found = bpfa.recover(measured, atoms, noisy=noisy, progress=setup.progress, **setup.arguments)
    samples = Window(0, 1, np.inf).denormalise(found.image, np.zeros(1, measured.dtype))
    error = None
    if truth is not None:
        error = float(np.linalg.norm(samples - truth) / (np.linalg.norm(truth) or 1))
    return Recovered(
        output=files.write_array(output, samples, like=measurements),
        atoms=found.dictionary.size,
        relative_error=error,
        picture=draw_atoms(found.dictionary, picture, like=measurements),
    )


def classify(
    setup: Setup, examples: Path, inputs: Sequence[Path], size: int, grey: bool
) -> list[Classified]:
    """The images to classify also help to learn the dictionary, without labels."""
    classes = sorted(path for path in examples.glob("[!.]*") if path.is_dir())
    if len(classes) < 2:
        raise UsageError(f"{examples} needs a subfolder of images for each of 2 or more classes")
    unknown = files.images_in(inputs)
    groups = [*enumerate(files.images_in([each]) for each in classes), (UNLABELLED, unknown)]
    rows = [_shrunk(setup.first_page(path, grey), size) for _, paths in groups for path in paths]
    if len({len(row) for row in rows}) > 1:
        raise UsageError("the images differ in their number of channels; add --grey")
    labels = [label for label, paths in groups for _ in paths]
    classifier = bpfa.learn_classifier(rows, labels, progress=setup.progress, **setup.arguments)
    chances = classifier.probabilities(rows[-len(unknown) :], seed=setup.seed, device=setup.device)
    return [
        Classified(path, classes[row.argmax()].name, float(row.max()))
        for path, row in zip(unknown, chances, strict=True)
    ]


def draw_atoms(dictionary: bpfa.Dictionary | None, picture: Path | None, like: Path) -> str | None:
    if dictionary is None or picture is None:
        return None
    return files.write_array(picture, dictionary.picture(), like=like)


def _pages(setup: Setup, paths: Sequence[Path], grey: bool) -> Iterator[Samples]:
    for done, path in enumerate(paths):
        setup.progress(done / len(paths))
        with files.open_named(path, setup.max_megapixels) as source:
            for index in range(len(source.pages)):
                yield files.colours(source, index, grey=grey)


def _shrunk(samples: Samples, size: int) -> Samples:
    image = torch.from_numpy(samples).float().permute(2, 0, 1)
    return adaptive_avg_pool2d(image, (size, size)).numpy().ravel()
