"""A dictionary from any number of images, a batch of patches at a time (section 2.3)."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch
from numpy.random import Generator
from numpy.typing import ArrayLike

from ...config.errors import UsageError
from . import starts
from .chain import Model
from .dictionary import Dictionary
from .fitting import Schedule, first_model, learn
from .machine import open_machine
from .options import DEFAULTS, Options, generator
from .patches import Picture, checked_image, checked_side
from .records import Patches

BATCH = 32768  # patches
_DETAIL = 0.03  # the share of an image's variance that atoms may leave unexplained
_FIRST = Schedule(rounds=(20, 20, 20, 20), warm_up=4, samples=1)
_LATER = Schedule(rounds=(10,), warm_up=6, samples=1)


def learn_dictionary(
    images: Iterable[ArrayLike],
    *,
    start: Dictionary | None = None,
    patch: int | None = None,
    per_image: int = 2048,
    batch: int = BATCH,
    seed: int = 0,
    device: str | torch.device = "cpu",
    options: Options = DEFAULTS,
    threads: int | None = None,
) -> Dictionary:
    """Each batch's posterior is the next one's prior, so memory holds one image and one batch.

    Args:
        images: (height, width) or (height, width, channels), all with the same channels, in any
            units. NaN is missing. Read once, as they are needed.
        start: A dictionary to go on from, as if its images had come first.
        patch: The side of a patch. By default that of `start`, or 8, or less for many channels.
        per_image: The most patches to take from one image.
        batch: Images are added to a batch until it has this many patches.
        seed, device, options, threads: As for `restore`.
    """
    if min(per_image, batch) < 1:
        raise UsageError(f"per_image and batch must be 1 or more, not {per_image} and {batch}")
    rng, dictionary = generator(seed), start
    options = replace(options, noise="channel") if options.noise == "auto" else options
    side = start.side if start and patch is None else patch
    with open_machine(device, threads) as machine:
        for patches, found_side in _batches(images, side, per_image, batch, rng):
            model = _model_after(dictionary, patches, found_side, options, rng)
            model.noise.least = _DETAIL
            learn(model, patches, (_LATER if dictionary else _FIRST).scaled(options), rng, machine)
            seen = len(patches) + (dictionary.patches if dictionary else 0)
            if dictionary:
                model.usage[:] += dictionary.patches / seen * (dictionary.usage - model.usage)
            dictionary = Dictionary.of(model, found_side, seen)
    if dictionary is None or dictionary is start:
        raise UsageError("there is nothing to learn from; give images that are not blank")
    return dictionary


def _model_after(
    dictionary: Dictionary | None, patches: Patches, side: int, options: Options, rng: Generator
) -> Model:
    if dictionary is None:
        return first_model(
            patches, starts.for_image(patches, side, options.atoms, rng), options, None
        )
    model = first_model(patches, dictionary.rows(side, len(patches.edges) - 1), options, None)
    model.atoms.remember(dictionary.precision.reshape(len(dictionary.atoms), -1))
    return model


def _batches(
    images: Iterable[ArrayLike], side: int | None, per_image: int, batch: int, rng: Generator
) -> Iterator[tuple[Patches, int]]:
    """Shuffled patches, and their side."""

    def shuffled() -> Patches:
        patches = Patches.joined(parts)
        parts.clear()
        return patches[rng.permutation(len(patches))]

    parts: list[Patches] = []
    channels = None
    for image in images:
        samples, missing = checked_image(image, None)
        channels, side = channels or samples.shape[2], checked_side(side, samples.shape)
        if samples.shape[2] != channels:
            raise UsageError(
                f"some images have {channels} channels and some {samples.shape[2]}; make all grey"
            )
        picture = Picture.standardised(samples, missing, side)[0]
        if (part := picture.patches(picture.shifted_sets(per_image, rng))).values.any():
            parts.append(part)
        if sum(map(len, parts)) >= batch:
            yield shuffled(), side
    if parts and side:
        yield shuffled(), side
