"""Denoising and inpainting (sections 3.1, 5.1 and 5.2)."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from ...config.errors import UsageError
from . import starts
from .chain import Model
from .cleaning import Cleaner
from .dictionary import Dictionary
from .fitting import Schedule, first_model, learn
from .gaps import is_noisy
from .machine import Machine, open_machine
from .options import DEFAULTS, Options, Progress, generator, silent
from .overlap import estimate
from .patches import Picture, checked_image, checked_side
from .records import Floats, Mask, Patches

_MOST_BANDS = 12  # that one dictionary covers
_SIDE = 9  # at most; the paper's 8 keeps more noise in flat areas
_LEARNED_FROM = 65536  # patches, whatever the image's size
_MOSTLY, _FEW = 0.7, 0.35  # shares of the samples that are observed
_DENOISING = Schedule(rounds=(10, 10, 8, 6, 2), warm_up=4, samples=8, temperature=0.85)
_INPAINTING = Schedule(rounds=(30, 30, 24, 20, 16), warm_up=12, samples=16, pooled=False)


@dataclass(frozen=True)
class Restoration:
    """Deviations are in the image's units."""

    image: NDArray[np.float32]
    channel_sigmas: tuple[float, ...]  # 0 where the observed samples were kept
    noise: str  # the noise model that was used, or `known`, or `none`
    dictionaries: tuple[Dictionary, ...]  # one for each group of up to 12 channels that vary
    uncertainty: NDArray[np.float32] | None  # each sample's posterior deviation, if asked for

    @property
    def sigma(self) -> float:
        """The noise's typical deviation: the root of its mean variance."""
        return math.sqrt(np.mean(np.square(self.channel_sigmas)))

    @property
    def atoms(self) -> int:
        """The inferred dictionary size: the atoms that 0.1% of patches use."""
        return max((dictionary.size for dictionary in self.dictionaries), default=0)


def restore(
    image: ArrayLike,
    missing: ArrayLike | None = None,
    *,
    sigma: float | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    options: Options = DEFAULTS,
    patch: int | None = None,
    dictionary: Dictionary | None = None,
    uncertainty: bool = False,
    threads: int | None = None,
    progress: Progress = silent,
) -> Restoration:
    """Denoise and inpaint an image with a dictionary learned from the image itself.

    Args:
        image: (height, width) or (height, width, channels), nominally from 0 to 1.
        missing: True where a sample is missing: the image's shape, or (height, width) for whole
            pixels. NaN and infinite samples are missing too.
        sigma: The noise's deviation in the image's units. Inferred by default. With 0, or where
            samples are missing and the rest show no noise, observed samples are kept exactly.
        seed: The same seed gives the same result on one machine, with any number of threads.
        device: `cpu`, `cuda`, `cuda:N` or `auto`.
        patch: The side of a patch. By default 9 for one channel, and less for more.
        dictionary: Atoms to start from.
        uncertainty: Whether to fill in `Restoration.uncertainty`.
        threads: On the CPU. By default, torch's number.
        progress: Called with the share of the work that is done.

    Raises:
        UsageError: A `ValueError` that says which argument to change.
    """
    samples, gaps = checked_image(image, missing)
    if sigma is not None and not 0 <= sigma < math.inf:
        raise UsageError(f"sigma must be 0 or more, not {sigma}")
    result, sigmas = samples.copy(), np.zeros(samples.shape[2])
    spread = np.zeros_like(result) if uncertainty else None
    varied = _fill_constant_channels(result, gaps)
    if dictionary and varied:
        varied = list(range(samples.shape[2]))
    count = 0 if sigma == 0 and not gaps.any() else -(-len(varied) // _MOST_BANDS)
    parts: list[Restoration] = []
    with open_machine(device, threads) as machine:
        job = _Job(sigma, options, patch, dictionary, uncertainty, machine)
        for index, rng in enumerate(generator(seed).spawn(count)):
            group = np.array_split(varied, count)[index]
            part = job.run(
                samples.take(group, 2),
                gaps.take(group, 2),
                rng,
                lambda share, index=index: progress((index + share) / count),
            )
            result[..., group], sigmas[group] = part.image, part.channel_sigmas
            if spread is not None:
                spread[..., group] = part.uncertainty
            parts.append(replace(part, image=result, uncertainty=None))
    return Restoration(
        result.reshape(np.shape(image)),
        tuple(sigmas.tolist()),
        parts[0].noise if parts else "none",
        tuple(part.dictionaries[0] for part in parts),
        None if spread is None else spread.reshape(np.shape(image)),
    )


def _fill_constant_channels(samples: NDArray[np.float32], missing: Mask) -> list[int]:
    """Returns the other channels."""
    varied = []
    for channel in range(samples.shape[2]):
        seen = samples[..., channel][~missing[..., channel]]
        if seen.min() == seen.max():
            samples[..., channel] = seen[0]
        else:
            varied.append(channel)
    return varied


@dataclass(frozen=True)
class _Job:
    """What is the same for every group of channels."""

    sigma: float | None
    options: Options
    patch: int | None
    dictionary: Dictionary | None
    uncertainty: bool
    machine: Machine

    def run(
        self, samples: NDArray[np.float32], missing: Mask, rng: Generator, progress: Progress
    ) -> Restoration:
        wanted = self.dictionary.side if self.dictionary and self.patch is None else self.patch
        side = checked_side(wanted, samples.shape, _SIDE)
        picture, centre, scale = Picture.standardised(samples, missing, side)
        patches = picture.patches(picture.shifted_sets(_LEARNED_FROM, rng))
        exact = self.sigma == 0
        if self.sigma is None and missing.any():
            exact = not is_noisy(patches, side, scale)
        # Without noise, the model's noise stands for the detail that its atoms leave out.
        options = replace(self.options, noise="channel") if exact else self.options
        atoms = self._first_atoms(picture, patches, rng)
        model = first_model(patches, atoms, options, self.sigma / scale if self.sigma else None)
        learning = 1 / (1 + math.prod(picture.places) / len(patches) / 2)  # its share of the time
        schedule = self._learn(model, picture, patches, rng, lambda s: progress(s * learning))
        found = estimate(
            picture,
            model,
            schedule,
            rng,
            self.machine,
            variance=self.uncertainty,
            progress=lambda share: progress(learning + share * (1 - learning)),
        )
        image = (found.mean * np.float32(scale) + centre).astype(np.float32, copy=False)
        spread = None if found.variance is None else np.sqrt(found.variance) * np.float32(scale)
        if exact:
            np.copyto(image, samples, where=~missing)
            spread = None if spread is None else spread * missing
        return Restoration(
            image,
            tuple(np.sqrt(found.noise_variance) * scale * (not exact)),
            "none" if exact else model.noise.kind,
            (Dictionary.of(model, side, len(patches)),),
            spread,
        )

    def _first_atoms(self, picture: Picture, patches: Patches, rng: Generator) -> Floats:
        if self.dictionary:
            return self.dictionary.rows(picture.side, picture.samples.shape[2])
        whole = picture.whole().patches(patches.corners[: starts.CANDIDATES])
        return starts.for_image(whole, picture.side, self.options.atoms, rng)

    def _learn(
        self, model: Model, picture: Picture, patches: Patches, rng: Generator, progress: Progress
    ) -> Schedule:
        """Returns the schedule to code with. Few samples need more sweeps, and more cleaning."""
        observed = 1 - float(picture.missing.mean())
        cleaner = Cleaner(picture.side, picture.samples.shape[2], observed)
        schedule = (_INPAINTING if observed < _MOSTLY else _DENOISING).scaled(self.options)
        often = cleaner.clean if observed < _FEW else None
        cleaner.clean(
            learn(
                model, patches, schedule, rng, self.machine, before_sweep=often, progress=progress
            )
        )
        return schedule
