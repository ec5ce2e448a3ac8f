"""Measures `streak` and `dust` on real pictures, with marks that no model was trained on.

    python benchmarks/marks.py streak MICROGRAPH...
    python benchmarks/marks.py dust OUTLINES SCAN...

`streak` needs pystripe and algotom. OUTLINES is the folder `scans` of the repository
daniela997/FilmDamageSimulator, whose JSON files trace real dust and hairs on blank film.
"""

import argparse
import json
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path

import numpy as np
from common import Pixels, print_heading, print_row
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy import ndimage

from denoised.imaging.reading import open_image, read_page
from denoised.models import denoise
from denoised.models.arrays.quality import psnr

_SIDE = 384  # of the middle of a micrograph
_KNIFE_TILT = 4  # degrees
_MARKS_PER_MEGAPIXEL = 150
_CEILING = 60  # dB, at which a scan that came back unchanged counts in a mean

Filter = Callable[[Pixels], Pixels]


def read(path: Path) -> Pixels:
    with open_image(path, math.inf) as source:
        samples = read_page(source, len(source.pages) // 2)
        if source.pages[0].rgb:
            return samples[..., :3]
        return samples[..., 0]


def micrograph(path: Path) -> Pixels:
    """Its middle in grey, with its own noise, and with white at 255."""
    grey = np.atleast_3d(read(path)).mean(2)
    top = max(0, grey.shape[0] - _SIDE) // 2
    left = max(0, grey.shape[1] - _SIDE) // 2
    grey = grey[top : top + _SIDE, left : left + _SIDE]
    return grey * (255 / np.percentile(grey, 99.9))


def rays(
    shape: Sequence[int],
    rng: Generator,
    count: int,
    widths: tuple[float, float],
    lengths: tuple[float, float],
    tilt: float = 0,
) -> Pixels:
    """The sum of straight rays of random strength, which start anywhere, spread and fade."""
    rows, columns = np.indices(shape, np.float32)
    across = rows - columns * math.tan(math.radians(tilt))
    total = np.zeros(shape, np.float32)
    for _ in range(count):
        width = math.exp(rng.uniform(*np.log(widths)))
        length = rng.uniform(*lengths)
        behind = (columns[0] - rng.uniform(-0.5, 0.9) * shape[1]).astype(np.float32)
        along = (behind / (2 * width)).clip(0, 1) * np.exp(-behind.clip(0) / length)
        spread = width * (1 + 0.3 * behind.clip(0) / length)
        distance = (across - rng.uniform(across.min(), across.max())) / spread
        total += rng.exponential() * along * np.exp(-0.5 * np.minimum(distance**2, 50))
    return total


def curtains(clean: Pixels, rng: Generator) -> Pixels:
    ridges, grooves = (rays(clean.shape, rng, 120, (0.5, 2), (80, 600)) for _ in range(2))
    return clean + 12 * (ridges - grooves)


def shadows(clean: Pixels, rng: Generator) -> Pixels:
    return clean * np.exp(-0.25 * rays(clean.shape, rng, 90, (0.8, 5), (200, 1500)))


def wide_shadows(clean: Pixels, rng: Generator) -> Pixels:
    return clean * np.exp(-0.3 * rays(clean.shape, rng, 25, (4, 14), (400, 2000)))


def knife_marks(clean: Pixels, rng: Generator) -> Pixels:
    scores = rays(clean.shape, rng, 120, (0.6, 2.5), (1000, 4000), _KNIFE_TILT)
    return clean * np.exp(-0.15 * scores)


STREAKS = {
    "Curtains": curtains,
    "Shadows": shadows,
    "Wide shadows": wide_shadows,
    "Tilted knife marks": knife_marks,
}


def fitted_psnr(result: Pixels, clean: Pixels) -> float:
    """After the best gain and offset, since no method can know how much light was lost in all."""
    gain, offset = np.polyfit(result.ravel().astype(float), clean.ravel(), 1)
    return psnr(gain * result + offset, clean)


def pystripe_filters() -> Iterator[Filter]:
    filter_streaks = import_module("pystripe.core").filter_streaks

    def run(image: Pixels, sigma: float, level: int, pedestal: float) -> Pixels:
        # It takes the logarithm of 16-bit counts. A pedestal suits that to additive streaks.
        offset = pedestal - min(0, image.min())
        counts = 64 * (image + offset)
        return filter_streaks(counts, [sigma, sigma], level, threshold=0) / 64 - offset

    for sigma, level, pedestal in product((1, 2, 4, 8, 16, 32), (2, 3, 4, 6), (5, 300)):
        yield partial(run, sigma=sigma, level=level, pedestal=pedestal)


def algotom_filters() -> Iterator[Filter]:
    removal = import_module("algotom.prep.removal")

    def run(image: Pixels, method: str, **options: float) -> Pixels:
        remove = getattr(removal, f"remove_stripe_based_{method}")
        return remove(image.T.astype(np.float32), **options).T  # it treats columns

    for level, size in product((2, 3, 4, 5, 6), (0.5, 1, 2, 4)):
        yield partial(run, method="wavelet_fft", level=level, size=size)
    for cutoff, rows in product((5, 10, 20, 40), (1, 2, 4)):
        yield partial(run, method="fft", u=cutoff, v=rows)
    for size in (7, 21, 61):
        yield partial(run, method="sorting", size=size)
    for sigma, chunks in product((3, 8, 25), (1, 2, 4)):
        yield partial(run, method="normalization", sigma=sigma, num_chunk=chunks)


def tuned(filters: Iterator[Filter], streaked: Pixels, clean: Pixels, tilt: float) -> float:
    """The best of a peer's settings for this very picture. It is told the tilt."""
    turn = partial(ndimage.rotate, reshape=False, mode="reflect")
    level = turn(streaked, tilt) if tilt else streaked
    scores = []
    for remove in filters:
        correction = remove(level) - level
        if tilt:
            correction = turn(correction, -tilt)
        scores.append(fitted_psnr(streaked + correction, clean))
    return max(scores)


def compare_streaks(paths: Sequence[Path]) -> None:
    pictures = [micrograph(path) for path in paths]
    print_heading("Streaks", "Input", "pystripe", "algotom", "`streak`", "Ahead of both on")
    for name, damage in STREAKS.items():
        tilt = _KNIFE_TILT if damage is knife_marks else 0
        scores = []
        wins = 0
        for seed, clean in enumerate(pictures):
            streaked = damage(clean, np.random.default_rng(seed))
            peers = [
                tuned(filters(), streaked, clean, tilt)
                for filters in (pystripe_filters, algotom_filters)
            ]
            ours = fitted_psnr(denoise(streaked, "streak"), clean)
            scores.append([fitted_psnr(streaked, clean), *peers, ours])
            wins += ours > max(peers)
        print_row([name, *np.mean(scores, axis=0), f"{wins} of {len(pictures)}"])
    unharmed = [psnr(denoise(clean, "streak"), clean) for clean in pictures]
    print(f"\nWith no streaks, dB from the input: {np.mean(unharmed):.1f}")
    print(f"At worst: {min(unharmed):.1f}")


def load_outlines(folder: Path) -> list[Pixels]:
    """Each mark's corners, about its own middle."""
    outlines = []
    for path in sorted(folder.glob("*.json")):
        for mark in json.loads(path.read_text()).values():
            corners = np.array([(point["x"], point["y"]) for point in mark["points"]], float)
            if len(corners) >= 3:
                outlines.append(corners - corners.mean(0))
    return outlines


def with_dust(clean: Pixels, outlines: Sequence[Pixels], rng: Generator, shade: float) -> Pixels:
    """Real outlines at half their traced size, nearly opaque, through a scanner's lens."""
    height, width = clean.shape[:2]
    layer = Image.new("L", (2 * width, 2 * height))
    draw = ImageDraw.Draw(layer)
    for _ in range(round(_MARKS_PER_MEGAPIXEL * height * width / 1e6)):
        corners = outlines[int(rng.integers(len(outlines)))] + rng.uniform(0, layer.size)
        draw.polygon(corners.ravel().tolist(), fill=int(rng.uniform(0.6, 1) * 255))
    cover = ndimage.gaussian_filter(np.asarray(layer.reduce(2)) / 255, 0.6)
    if clean.ndim == 3:
        cover = cover[..., None]
    return (clean + cover * (shade - clean.astype(float))).round().astype(np.uint8)


def measure_dust(folder: Path, paths: Sequence[Path]) -> None:
    outlines = load_outlines(folder)
    print_heading("Scan", "Gain, light dust", "Gain, dark dust", "Clean, from its input", "% kept")
    rows = []
    for seed, path in enumerate(paths):
        clean = read(path)
        row = []
        for shade in (250, 10):
            dusty = with_dust(clean, outlines, np.random.default_rng(seed), shade)
            row.append(psnr(denoise(dusty, "dust"), clean) - psnr(dusty, clean))
        result = denoise(clean, "dust")
        row.append(float(min(_CEILING, psnr(result, clean))))
        row.append(100 * np.mean(result == clean))
        print_row([path.name, *row])
        rows.append(row)
    print_row(["Mean", *np.mean(rows, axis=0)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("noise", choices=("streak", "dust"))
    parser.add_argument("paths", nargs="+", type=Path)
    arguments = parser.parse_args()
    if arguments.noise == "streak":
        compare_streaks(arguments.paths)
    else:
        outlines, *scans = arguments.paths
        measure_dust(outlines, scans)


if __name__ == "__main__":
    main()
