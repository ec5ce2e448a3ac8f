"""Blind quality on the standard test sets: python benchmarks/quality.py DATA [PART...]"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import common
import numpy as np
from common import Damage, Pixels, as_file, gaussian, jpeg, load, poisson, print_heading, print_row
from peers import biharmonic

from denoised.config.model_files import models_in_use
from denoised.config.noises import INPAINT, NONE
from denoised.config.treatment import Treatment
from denoised.models import denoise
from denoised.models.arrays.quality import psnr
from denoised.models.denoiser import Denoiser
from denoised.models.runtime.devices import tune_process
from denoised.models.runtime.model_file import load_model

SETS = {
    "Set12": "test/set12/*",
    "BSD68": "test/bsd68/*",
    "CBSD68": "test/cbsd68/*",
    "Classic5": "test/classic5/*",
    "Lena": "test/set12/*lena*",
    "Barbara": "test/set12/*barbara*",
    "House": "test/set12/*house*",
}
SIMULATED: list[tuple[str, str, str, Damage]] = [
    *(
        ("awg", name, f"sigma {s}", gaussian(s))
        for name in ("Set12", "BSD68")
        for s in (15, 25, 50)
    ),
    *(("awg", "Set12", f"sigma {s}, 8-bit files", as_file(gaussian(s))) for s in (25, 50)),
    *(("awg", "CBSD68", f"sigma {s}", gaussian(s)) for s in (25, 50)),
    *(("awg", "Lena", f"sigma {s}", gaussian(s)) for s in (10, 75, 170)),
    ("jpeg", "Lena", "quality 5", jpeg(5)),
    *(("jpeg", "Classic5", f"quality {q}", jpeg(q)) for q in (10, 30)),
    *(("jpeg", "CBSD68", f"quality {q}", jpeg(q)) for q in (10, 90)),
    ("stripe", "Lena", "short runs", common.short_stripes),
    ("stripe", "Set12", "columns", common.column_stripes),
    *(("salt-pepper", name, "20%", common.impulses) for name in ("Lena", "Set12")),
    *(("poisson", "Lena", f"peak {peak}", poisson(peak)) for peak in (1, 20)),
]
PAPERS: list[tuple[str, str, str, str, Damage]] = [
    *(
        (engine, "awg", name, "sigma 25", gaussian(25))
        for name in ("Set12", "Barbara", "House")
        for engine in ("mlp", "bm-mlp")
    ),
    ("mlp", "stripe", "Lena", "short runs", common.short_stripes),
    ("mlp", "salt-pepper", "Lena", "20%", common.impulses),
    ("mlp", "jpeg", "Lena", "quality 5", jpeg(5)),
    ("mlp", "poisson", "Lena", "peak 20", poisson(20)),
]
ESTIMATED = [
    *(("awg", f"sigma {sigma}", gaussian(sigma)) for sigma in (10, 25, 50)),
    ("awg", "sigma 25, 8-bit files", as_file(gaussian(25))),
]
DETECTED: dict[str, Sequence[Damage]] = {
    NONE: [lambda clean, _: clean],
    "awg": [as_file(gaussian(sigma)) for sigma in (10, 25, 50)],
    "jpeg": [jpeg(quality) for quality in (10, 30, 50)],
    "stripe": [as_file(common.short_stripes), as_file(common.column_stripes)],
    "salt-pepper": [common.impulses],
    "poisson": [as_file(lambda clean, rng: rng.poisson(clean / 8) * 8.0)],
}


def damaged(images: Sequence[Pixels], damage: Damage) -> list[Pixels]:
    return [damage(clean, np.random.default_rng(seed)) for seed, clean in enumerate(images)]


def scores(
    noisy: Sequence[Pixels], clean: Sequence[Pixels], noise: str, **options: object
) -> tuple[float, float]:
    restored = (denoise(image, noise, **options).clip(0, 255) for image in noisy)
    return fmean(map(psnr, noisy, clean)), fmean(map(psnr, restored, clean))


def real_pairs(data: Path) -> Iterator[tuple[str, str, list[Pixels], list[Pixels]]]:
    noisy, clean = (load(data, f"real/camera/{kind}/*") for kind in ("noisy", "clean"))
    yield "CC15", "real camera noise", noisy, clean
    yield "CC15", "the same as JPEG 75", damaged(noisy, jpeg(75)), clean
    for name in ("BPAE_G", "fish"):
        noisy, clean = (load(data, f"real/confocal/{kind}/{name}.*") for kind in ("noisy", "clean"))
        yield name, "real confocal noise", noisy, clean


def report_simulated(data: Path) -> None:
    print_heading("Route", "Images", "Noise", "dB in", "dB out")
    for noise, name, label, damage in SIMULATED:
        clean = load(data, SETS[name])
        print_row([noise, name, label, *scores(damaged(clean, damage), clean, noise)])
    clean = load(data, SETS["Set12"])
    told = scores(damaged(clean, gaussian(25)), clean, "awg", sigma=25)
    print_row(["awg", "Set12", "sigma 25, level given", *told])
    holed = damaged(
        clean, lambda image, rng: np.where(rng.random(image.shape) < 0.8, np.nan, image)
    )
    print_row([INPAINT, "Set12", "80% missing", "", scores(holed, clean, INPAINT)[1]])
    filled = fmean(map(psnr, map(biharmonic, holed), clean))
    print_row(["(scikit-image biharmonic)", "Set12", "80% missing", "", filled])


def report_real(data: Path) -> None:
    print_heading("Images", "Noise, through `auto`", "dB in", "dB out")
    for name, label, noisy, clean in real_pairs(data):
        print_row([name, label, *scores(noisy, clean, "auto")])


def report_papers(data: Path) -> None:
    print_heading("Engine", "Route", "Images", "Noise", "dB out")
    for engine, noise, name, label, damage in PAPERS:
        clean = load(data, SETS[name])
        _, after = scores(damaged(clean, damage), clean, noise, engine=engine)
        print_row([engine, noise, name, label, after])


def report_estimates(data: Path) -> None:
    images, denoiser = _mixed_set(data), Denoiser()
    print_heading("Route", "Noise", "Mean error, dB", "Worst", "Worst shift of the mean, %")
    for noise, label, damage in ESTIMATED:
        errors, shifts = [], []
        for noisy, clean in zip(damaged(images, damage), images, strict=True):
            plane = np.atleast_3d(noisy)
            result, facts = denoiser.apply(denoiser.plan([plane], Treatment(noise)), plane)
            measured = psnr(result.clip(0, 255), np.atleast_3d(clean))
            errors.append(abs(-10 * np.log10(facts.errors[1]) - measured))
            shifts.append(100 * abs(result.mean() / noisy.mean() - 1))
        shift = "" if "8-bit" in label else max(shifts)
        print_row([noise, label, fmean(errors), max(errors), shift])


def report_cards(_: Path) -> None:
    print_heading("Model", "Weights", "Data", "dB in", "dB out")
    for name, path in models_in_use(None).items():
        model = load_model(path)
        weights = sum(each.numel() for each in model.network.parameters())
        scores = model.card.scores
        print_row([name, weights, model.card.data, scores["psnr_input"], scores["psnr"]])


def report_spots(_: Path) -> None:
    """Gaussian spots of 1.3 pixels, 32 apart, on a ground of 400 photons."""
    rows, columns = np.mgrid[:512, :512] % 32 - 16
    spots = np.exp(-(rows**2 + columns**2) / (2 * 1.3**2))
    aperture = np.hypot(rows, columns) < 5
    print_heading("Peak, in deviations of the noise", "Light kept by `awg`, %", "By `poisson`")
    for height in (1, 2, 3, 5, 10, 100):
        noisy = np.random.default_rng(height).poisson(400 + 20 * height * spots).astype("f4")
        light = [(denoise(noisy, noise) - 400)[aperture].sum() for noise in ("awg", "poisson")]
        print_row(
            [height, *(f"{100 * each / (noisy - 400)[aperture].sum():.0f}" for each in light)]
        )


def _mixed_set(data: Path) -> list[Pixels]:
    return load(data, SETS["Set12"]) + load(data, SETS["CBSD68"])[::2]


def report_blindness(data: Path) -> None:
    images, denoiser = _mixed_set(data), Denoiser()
    print_heading("True type", "Images", "`auto` right, %")
    for noise, damages in DETECTED.items():
        planes = [np.atleast_3d(image) for each in damages for image in damaged(images, each)]
        right = [denoiser.plan([plane], Treatment()).noise == noise for plane in planes]
        print_row([noise, len(right), f"{100 * fmean(right):.1f}"])
    print_heading("Clean images through", "Median dB from the input", "Worst")
    for noise in [*list(DETECTED)[1:], "camera"]:
        distances = [psnr(denoise(clean, noise), clean) for clean in images]
        print_row([noise, float(np.median(distances)), min(distances)])


PARTS = {
    "simulated": report_simulated,
    "real": report_real,
    "papers": report_papers,
    "estimates": report_estimates,
    "blind": report_blindness,
    "spots": report_spots,
    "cards": report_cards,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    arguments = parser.parse_args()
    tune_process()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.data)


if __name__ == "__main__":
    main()
