"""Compressive sensing (sections 3.2 and 5.3).

In an orthonormal basis that holds the projections, a block's measurements are some of its samples
and the rest are missing. So the core inpaints in that basis, and needs to know nothing more.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from ...config.errors import UsageError
from . import starts
from .chain import Chain
from .dictionary import Dictionary
from .fitting import Schedule, code, first_model, learn
from .machine import open_machine
from .measurements import Measurements
from .options import Options, Progress, generator, silent
from .records import Floats, Patches

DICTIONARIES = ("dct", "online")
VARIATIONAL = Options(inference="variational")
_LEARNED_FROM = 16384  # blocks
_DETAIL = 0.1  # the share of the blocks' variance that atoms may leave unexplained
_SCHEDULE = Schedule(rounds=(15, 25), warm_up=10, samples=6, temperature=0.7)
_RESTARTS = 16  # few measurements leave several explanations, and one chain finds only one
_LEAN = 4  # blocks are few, so clusters lean on each other more than usual
_TRUST = 300  # times the usual prior precision: there are few measurements to move an atom with


@dataclass(frozen=True)
class Recovery:
    image: NDArray[np.float32]  # (height, width, channels)
    dictionary: Dictionary


def recover(
    measurements: Measurements,
    dictionary: Dictionary | str = "online",
    *,
    noisy: bool = False,
    seed: int = 0,
    device: str | torch.device = "cpu",
    options: Options = VARIATIONAL,
    threads: int | None = None,
    progress: Progress = silent,
) -> Recovery:
    """The image that was measured.

    Args:
        dictionary: `dct`, a `Dictionary` learned beforehand, or `online` to learn one from the
            measurements themselves.
        noisy: Whether the measurements hold noise. If not, the result reproduces them exactly.
        seed, device, options, threads, progress: As for `restore`.
    """
    rng, schedule = generator(seed), _SCHEDULE.scaled(options)
    basis, values = measurements.in_basis()
    side, channels = measurements.side, measurements.shape[2]
    flat = starts.flat(side, channels) @ basis.T
    patches, background, scale = _as_patches(values, flat, measurements)
    atoms = _first_atoms(dictionary, patches, measurements, options, rng) @ basis.T
    sample = patches[rng.permutation(len(patches))[:_LEARNED_FROM]]
    model = first_model(sample, atoms, replace(options, noise="uniform"), None)
    model.noise.least, model.prior.lean = _DETAIL, _LEAN
    model.atoms.remember(_TRUST * model.atoms.precision)
    with open_machine(device, threads) as machine:
        fixed, halfway = dictionary != "online", lambda share: progress(share / 2)
        learn(model, sample, schedule, rng, machine, fixed_atoms=fixed, progress=halfway)
        shared, firsts = model.shared(), range(0, len(patches), machine.batch)

        def work(job: tuple[int, np.random.Generator]) -> Floats:
            part = patches[job[0] : job[0] + machine.batch]
            chains = (Chain(model, part, job[1], machine.alone()) for _ in range(_RESTARTS))
            mean = np.mean([code(chain, shared, schedule).mean for chain in chains], 0)
            return mean if noisy else np.where(part.observed, part.values, mean)

        parts = []
        for part in machine.map(work, zip(firsts, rng.spawn(len(firsts)), strict=True)):
            parts.append(part)
            progress(0.5 + len(parts) / len(firsts) / 2)
    model.atoms.mean = model.atoms.mean @ basis
    blocks = (np.concatenate(parts) * scale + background) @ basis
    return Recovery(measurements.assembled(blocks), Dictionary.of(model, side, len(sample)))


def _as_patches(
    values: Floats, flat: Floats, measurements: Measurements
) -> tuple[Patches, Floats, float]:
    """Blocks less the flat colour that fits each best, and scaled; that colour; and the scale."""
    observed, values = ~np.isnan(values), np.nan_to_num(values)
    gram = np.einsum("ij,aj,bj->iab", observed, flat, flat)
    means = np.einsum("iab,ib->ia", np.linalg.pinv(gram, hermitian=True), values @ flat.T)
    background = (means @ flat).astype(np.float32)
    values = (values - background) * observed
    scale = float(np.sqrt(np.square(values, dtype=float).sum() / observed.sum())) or 1.0
    counts = (observed.sum(1, keepdims=True) - len(flat)).clip(0).astype(np.float32)
    edges, corners = np.array([0, values.shape[1]]), measurements.corners()
    patches = Patches(values / scale, observed, edges, np.zeros_like(counts), counts, corners)
    return patches, background, scale


def _first_atoms(
    dictionary: Dictionary | str,
    patches: Patches,
    measurements: Measurements,
    options: Options,
    rng: np.random.Generator,
) -> Floats:
    side, channels = measurements.side, measurements.shape[2]
    if isinstance(dictionary, Dictionary):  # its atoms have no mean, and a block's is uncertain
        return np.concatenate([starts.flat(side, channels), dictionary.rows(side, channels)])
    if dictionary not in DICTIONARIES:
        raise UsageError(f"dictionary must be dct, online or a Dictionary, not {dictionary!r}")
    cosines = starts.cosines(side, channels)
    if dictionary == "dct":
        return cosines
    if not patches.observed.any(0).all():
        raise UsageError(
            "atoms cannot be learned in directions that no block measures; use projections that "
            "differ between blocks, or the dct or a learned dictionary"
        )
    cosines = cosines[: options.atoms]
    shares = np.arange(len(cosines)) / np.arange(1, len(cosines) + 1) ** 2  # mostly coarse
    blends = (rng.normal(size=(options.atoms - len(cosines), len(cosines))) * shares) @ cosines
    return np.concatenate([cosines, starts.from_rows(blends, len(blends), rng)])
