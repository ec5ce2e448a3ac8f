"""What the benchmarks share: reading a data folder, seeded damage, and printing tables."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[Any]
Damage = Callable[[Pixels, Generator], Pixels]


def load(data: Path, pattern: str) -> list[Pixels]:
    paths = sorted(data.glob(pattern))
    if not paths:
        raise SystemExit(f"{data} has no {pattern}; docs/benchmarks.md describes the folder")
    return [np.asarray(Image.open(path)) for path in paths]


def gaussian(sigma: float) -> Damage:
    return lambda clean, rng: rng.normal(clean, sigma)


def as_file(damage: Damage) -> Damage:
    return lambda clean, rng: damage(clean, rng).round().clip(0, 255).astype(np.uint8)


def jpeg(quality: int) -> Damage:
    def compress(clean: Pixels, _: Generator) -> Pixels:
        file = io.BytesIO()
        Image.fromarray(clean).save(file, "JPEG", quality=quality)
        return np.asarray(Image.open(file))

    return compress


def short_stripes(clean: Pixels, rng: Generator) -> Pixels:
    """Sigma 50, constant over 8 pixels of a row."""
    runs = rng.normal(0, 50, (len(clean), -(-clean.shape[1] // 8), *clean.shape[2:]))
    return clean + runs.repeat(8, axis=1)[:, : clean.shape[1]]


def column_stripes(clean: Pixels, rng: Generator) -> Pixels:
    return clean + rng.normal(0, 20, clean.shape[1:])


def impulses(clean: Pixels, rng: Generator) -> Pixels:
    hit = rng.random(clean.shape) < 0.2
    return np.where(hit, rng.choice((0, 255), clean.shape), clean).astype(np.uint8)


def poisson(peak: float) -> Damage:
    """Photon counts up to `peak`, plus Gaussian noise of a tenth of it."""
    return lambda clean, rng: rng.normal(rng.poisson(clean / 255 * peak), peak / 10) / peak * 255


def print_heading(*columns: str) -> None:
    print()
    print_row(columns)
    print("|" + "---|" * len(columns))


def print_row(cells: Sequence[object]) -> None:
    shown = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(shown) + " |", flush=True)
