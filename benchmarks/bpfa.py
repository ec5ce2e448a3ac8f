"""The `bpfa` engine beside the paper's figures and scikit-learn, in one run.

Usage: python benchmarks/bpfa.py DATA [denoising] [inpainting] [sensing]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import Pixels, gaussian, load, print_heading, print_row
from numpy.random import default_rng
from PIL import Image
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d
from sklearn.linear_model import orthogonal_mp, orthogonal_mp_gram

from denoised.models import bpfa
from denoised.models.arrays.quality import psnr
from denoised.models.bpfa.options import PRIORS
from denoised.models.bpfa.starts import cosines, flat

HOUSE, BARBARA = "test/set12/02-house.png", "test/set12/09-barbara.png"
CASTLE = "test/cbsd68/102061.jpg"


def timed(work: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, seconds by the clock, and core-seconds."""
    clock, cores = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - clock, time.process_time() - cores


def score(image: Pixels, clean: Pixels) -> float:
    return psnr(image.clip(0, 255), clean)


def grey(pixels: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(pixels).convert("L"))


def scikit_learn(noisy: Pixels, sigma: float) -> Pixels:
    """256 atoms from one pass, then OMP on every patch to K-SVD's error. It is told the level."""
    patches = extract_patches_2d(noisy / 255, (8, 8)).reshape(-1, 64)
    means, sigma = patches.mean(1, keepdims=True), sigma / 255
    patches = patches - means
    one_pass: dict[str, Any] = {"max_iter": 1, "tol": 0, "max_no_improvement": None}
    one_pass["alpha"] = 4 * sigma
    learner = MiniBatchDictionaryLearning(256, random_state=0, **one_pass)
    atoms = learner.fit(patches).components_
    norms, enough = np.square(patches).sum(1), 64 * (1.15 * sigma) ** 2
    busy = norms > enough
    codes: Any = orthogonal_mp_gram(
        atoms @ atoms.T, atoms @ patches[busy].T, tol=enough, norms_squared=norms[busy]
    )
    patches[~busy], patches[busy] = 0, codes.T @ atoms
    return 255 * reconstruct_from_patches_2d((patches + means).reshape(-1, 8, 8), noisy.shape)


def denoising(data: Path) -> None:
    (clean,) = load(data, HOUSE)
    bpfa.restore(gaussian(25)(clean[:32, :32], default_rng(0)) / 255)  # compiles
    print_heading("House, sigma", "dB", "Paper", "Inferred sigma", "Atoms", "s", "Core-s")
    for sigma, paper in ((15, 34.44), (25, 32.17), (50, 28.08)):
        noisy = gaussian(sigma)(clean, default_rng(0))
        found, *seconds = timed(partial(bpfa.restore, noisy / 255))
        quality = score(found.image * 255, clean)
        print_row([sigma, quality, paper, found.sigma * 255, found.atoms, *seconds])
    noisy = gaussian(25)(clean, default_rng(0))
    ours = timed(lambda: bpfa.restore(noisy / 255).image * 255)
    peer = timed(lambda: scikit_learn(noisy, 25))
    print_heading("House, sigma 25", "dB", "s", "Core-s")
    for name, (image, *seconds) in (("bpfa", ours), ("scikit-learn", peer)):
        print_row([name, score(image, clean), *seconds])
    print_row(["Times as fast", "", peer[1] / ours[1], peer[2] / ours[2]])


def inpainting(data: Path) -> None:
    print_heading("80% of samples missing", "dB", "Published", "Atoms", "s", "Core-s")
    cases = ("House", HOUSE, 30.12), ("Barbara", BARBARA, 24.80), ("Castle", CASTLE, 29.31)
    for name, pattern, published in cases:
        (clean,) = load(data, pattern)
        holed = np.where(default_rng(0).random(clean.shape) < 0.8, np.nan, clean / 255)
        found, *seconds = timed(partial(bpfa.restore, holed))
        print_row([name, score(found.image * 255, clean), published, found.atoms, *seconds])


def matching_pursuit(measured: bpfa.Measurements, atoms: Pixels) -> list[Pixels]:
    """scikit-learn's OMP with 1 to 12 atoms a block, made to agree with the measurements."""
    blocks = np.zeros((12, len(measured.values), 64))
    for index, values in enumerate(measured.values):
        rows, values = measured.projections[~np.isnan(values)], values[~np.isnan(values)]
        seen = rows.astype(float) @ atoms.T
        level = seen[:, 0] / (seen[:, 0] @ seen[:, 0])  # the flat atom is always used
        rest = seen[:, 1:] - np.outer(seen[:, 0], level @ seen[:, 1:])
        norms, steps = np.linalg.norm(rest, axis=0), min(12, len(values) - 2)
        target = values - seen[:, 0] * (level @ values)
        path: Any = orthogonal_mp(rest / norms, target, n_nonzero_coefs=steps, return_path=True)
        path = path.reshape(len(norms), -1) if path.size else np.zeros((len(norms), 1))
        found = (path[:, np.arange(12).clip(max=path.shape[1] - 1)].T / norms) @ atoms[1:]
        found += np.outer((values - found @ rows.T) @ level, atoms[0])
        blocks[:, index] = found + (values - found @ rows.T) @ rows
    return [measured.assembled(each) for each in blocks]


def sensing(data: Path) -> None:
    clean = grey(load(data, CASTLE)[0])[:-1, :-1, None]
    training = (grey(np.asarray(Image.open(p))) for p in sorted(data.glob("train/*"))[::4])
    learned = bpfa.learn_dictionary(training, per_image=1024, options=bpfa.Options(prior="beta"))
    fixed = {"dct": cosines(8), "learned": np.concatenate([flat(8, 1), learned.rows(8, 1)])}

    def error(image: Pixels) -> str:
        return f"{np.linalg.norm(image - clean) / np.linalg.norm(clean):.4f}"

    print_heading("Measurements", "Dictionary", *PRIORS, "OMP at its best sparsity")
    for count in (30_000, 50_000, 75_000):
        measured = bpfa.measure(clean, count / clean.size)
        for name, dictionary in (("dct", "dct"), ("learned", learned), ("online", "online")):
            choices = (bpfa.Options(prior=prior, inference="variational") for prior in PRIORS)
            ours = [error(bpfa.recover(measured, dictionary, options=o).image) for o in choices]
            peer = min(map(error, matching_pursuit(measured, fixed[name]))) if name in fixed else ""
            print_row([count, name, *ours, peer])


def main() -> None:
    parts = {part.__name__: part for part in (denoising, inpainting, sensing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(parts)}; by default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(parts)}")
    for name in arguments.parts or parts:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
