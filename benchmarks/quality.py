"""Blind quality on the standard test sets: python benchmarks/quality.py DATA [WORD]"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import common
import numpy as np
from common import Damage, Pixels, as_file, gaussian, jpeg, load, poisson, print_heading, print_row

from denoised.config.treatment import NOISES, NONE, Treatment
from denoised.models import denoise
from denoised.models.denoiser import Denoiser
from denoised.models.devices import tune_process
from denoised.models.quality import psnr

SETS = {
    "Set12": "test/set12/*",
    "BSD68": "test/bsd68/*",
    "CBSD68": "test/cbsd68/*",
    "Classic5": "test/classic5/*",
    "Lena": "test/set12/*lena*",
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


def scores(noisy: Sequence[Pixels], clean: Sequence[Pixels], noise: str) -> tuple[float, float]:
    restored = (denoise(image, noise).clip(0, 255) for image in noisy)
    return fmean(map(psnr, noisy, clean)), fmean(map(psnr, restored, clean))


def real_pairs(data: Path) -> Iterator[tuple[str, str, list[Pixels], list[Pixels]]]:
    noisy, clean = (load(data, f"real/camera/{kind}/*") for kind in ("noisy", "clean"))
    yield "CC15", "real camera noise", noisy, clean
    yield "CC15", "the same as JPEG 75", damaged(noisy, jpeg(75)), clean
    for name in ("BPAE_G", "fish"):
        noisy, clean = (load(data, f"real/confocal/{kind}/{name}.*") for kind in ("noisy", "clean"))
        yield name, "real confocal noise", noisy, clean


def report_quality(data: Path, word: str) -> None:
    print_heading("Route", "Images", "Noise", "dB in", "dB out")
    for noise, name, label, damage in SIMULATED:
        if word in f"{noise} {name} {label}":
            clean = load(data, SETS[name])
            print_row([noise, name, label, *scores(damaged(clean, damage), clean, noise)])
    for name, label, noisy, clean in real_pairs(data) if word in "real" else ():
        print_row(["auto", name, label, *scores(noisy, clean, "auto")])


def report_blindness(data: Path) -> None:
    images = load(data, SETS["Set12"]) + load(data, SETS["CBSD68"])[::2]
    denoiser = Denoiser()
    print_heading("True type", "Images", "`auto` right, %")
    for noise, damages in DETECTED.items():
        planes = [np.atleast_3d(image) for each in damages for image in damaged(images, each)]
        right = [denoiser.plan([plane], Treatment()).noise == noise for plane in planes]
        print_row([noise, len(right), f"{100 * fmean(right):.1f}"])
    print_heading("Clean images through", "Median dB from the input", "Worst")
    for noise in NOISES[:-1]:
        distances = [psnr(denoise(clean, noise), clean) for clean in images]
        print_row([noise, float(np.median(distances)), min(distances)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("word", nargs="?", default="", help="only rows with it; `real`; `blind`")
    arguments = parser.parse_args()
    tune_process()
    if arguments.word != "blind":
        report_quality(arguments.data, arguments.word)
    if arguments.word in ("", "blind"):
        report_blindness(arguments.data)


if __name__ == "__main__":
    main()
