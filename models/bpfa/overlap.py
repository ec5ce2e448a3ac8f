"""Codes every patch of an image, a tile at a time, and averages them where they overlap."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .chain import Chain, Model
from .fitting import Posterior, Schedule, code
from .gaps import fill_plane
from .machine import Machine
from .options import Progress
from .patches import Picture, add_patches, grid
from .records import Floats, Patches

_OFFSET, _POWER = 2.0, 0.75  # of a patch's weight, which falls with the atoms that it uses


@dataclass(frozen=True)
class Estimate:
    mean: Floats  # (height, width, channels)
    variance: Floats | None  # the same shape
    noise_variance: Floats  # (channels,) the mean over the image


def estimate(
    picture: Picture,
    model: Model,
    schedule: Schedule,
    rng: Generator,
    machine: Machine,
    *,
    variance: bool,
    progress: Progress,
) -> Estimate:
    shared, tiles = model.shared(), list(picture.tiles(machine.batch))

    def work(job: tuple[tuple[range, range], Generator]) -> tuple[Floats, Floats]:
        chain = Chain(model, picture.patches(grid(*job[0])), job[1], machine.alone())
        posterior = code(chain, shared, schedule, variance=variance)
        return _sums(chain.patches, posterior, picture.side), posterior.noise_variance.sum(0)

    height, width, channels = picture.samples.shape
    sums, noise = np.zeros((2 + variance, channels, height, width), np.float32), np.zeros(channels)
    results = machine.map(work, zip(tiles, rng.spawn(len(tiles)), strict=True))
    for done, ((rows, columns), (part, noise_sum)) in enumerate(zip(tiles, results, strict=True)):
        sums[..., rows[0] :, columns[0] :][..., : part.shape[2], : part.shape[3]] += part
        noise += noise_sum
        progress((done + 1) / len(tiles))
    mean, spread = _averaged(sums, picture)
    return Estimate(mean, spread, noise / np.prod(picture.places))


def _sums(patches: Patches, posterior: Posterior, side: int) -> Floats:
    """Weights, weighted values and, if asked for, weighted squares: (2 or 3, C, height, width).

    A patch that needs few atoms has kept little noise, so it counts for more.
    """
    corners = patches.corners - patches.corners[0]
    weights = patches.counts * ((_OFFSET + posterior.atoms_used) ** -_POWER)[:, None]
    values = posterior.mean + np.repeat(patches.means, side**2, 1)
    layers = [np.ones_like(values), values]
    if posterior.variance is not None:
        of_means = np.repeat(posterior.noise_variance / (patches.counts + 1), side**2, 1)
        layers.append(posterior.variance + of_means + values**2)
    sums = np.zeros((len(layers), weights.shape[1], *(corners[-1] + side)), np.float32)
    for canvas, layer in zip(sums, layers, strict=True):
        add_patches(canvas, corners, side, layer, weights)
    return sums


def _averaged(sums: Floats, picture: Picture) -> tuple[Floats, Floats | None]:
    """Where no patch reaches, the variance is the whole image's, which is 1."""
    reached = sums[0] > 0
    np.divide(sums[1:], sums[0], out=sums[1:], where=reached)
    for channel, plane in enumerate(sums[1]):
        if len(sums) > 2:
            sums[2, channel] = np.where(reached[channel], (sums[2, channel] - plane**2).clip(0), 1)
        lone = ~reached[channel] & ~picture.missing[..., channel]
        np.copyto(plane, picture.samples[..., channel], where=lone)
        plane[:] = fill_plane(plane, reached[channel] | lone)
    return np.moveaxis(sums[1], 0, 2), np.moveaxis(sums[2], 0, 2) if len(sums) > 2 else None
