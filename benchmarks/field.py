"""`auto` on real files: python benchmarks/field.py FOLDER INDEX.csv RESULTS

The index has a row for each file, with its `name` and what it is `expected` to need: `noisy`,
`stripes`, `impulses`, `jpeg`, `clean`, or `either` where its noise is too faint to matter. A file
of the same stem in FOLDER/truth is its reference. The counts say only whether the right kind of
thing was done, so look at the results too.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from common import print_heading, print_row
from scipy.ndimage import gaussian_filter

from denoised.config.outcome import Outcome
from denoised.config.output import Output
from denoised.config.treatment import Treatment
from denoised.imaging.reading import open_image, read_page
from denoised.models.arrays.quality import psnr
from denoised.models.denoiser import Denoiser
from denoised.models.runtime.devices import tune_process
from denoised.pipeline.batch import collect, denoise_files
from denoised.pipeline.decode import Request

RANDOM = {"awg", "poisson", "camera"}
# A result is right if it removed one of these types.
WANTED = {
    "noisy": RANDOM,
    "stripes": {"stripe", "streak"},
    "impulses": {"salt-pepper"},
    "jpeg": {"jpeg", "camera"},
    "clean": {"none"},
}
BLURS = (0.6, 0.8, 1, 1.3, 1.7, 2.2, 3, 4)
MEGAPIXELS = 500


def removed_types(outcome: Outcome) -> list[str]:
    later = outcome.details["then"]
    return [outcome.noise, *(later.split(",") if later else [])]


def first_page(path: Path) -> np.ndarray:
    with open_image(path, MEGAPIXELS) as source:
        return read_page(source, 0).astype(float)


def gains(noisy_path: Path, result_path: Path, truth_path: Path) -> tuple[float, float]:
    """Of the result, and of the best blur. The reference is fitted to the image's gain."""
    noisy = first_page(noisy_path)
    truth = first_page(truth_path)
    truth = np.polyval(np.polyfit(truth.ravel(), noisy.ravel(), 1), truth)
    blurred = max(psnr(gaussian_filter(noisy, (width, width, 0)), truth) for width in BLURS)
    before = psnr(noisy, truth)
    return psnr(first_page(result_path), truth) - before, blurred - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("folder", "index", "results"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    tune_process()
    with arguments.index.open(newline="") as file:
        expected = {row["name"]: row["expected"] for row in csv.DictReader(file)}
    paths = sorted(path for path in arguments.folder.iterdir() if path.name in expected)
    items = collect(paths, arguments.results, None)
    request = Request(Path(), Treatment(), Output(), MEGAPIXELS)
    verdicts = []
    print_heading("File", "Expected", "Removed", "Right", "Flagged", "Gain, dB", "Best blur")
    for report in denoise_files(Denoiser(), items, arguments.results, request, lambda _: None):
        if report.outcome is None or report.output is None:
            raise SystemExit(f"{report.input}: {report.error}")
        label = expected[report.input.name]
        types = removed_types(report.outcome)
        is_right = label not in WANTED or bool(WANTED[label] & set(types))
        is_flagged = bool(report.outcome.review)
        verdicts.append((is_right, is_flagged))
        truth = next((arguments.folder / "truth").glob(f"{report.input.stem}.*"), None)
        scores = gains(report.input, report.output, truth) if truth else ("", "")
        print_row([report.input.name, label, ",".join(types), is_right, is_flagged, *scores])
    print_heading("Files", "Wrong, not flagged", "Wrong, flagged", "Right, flagged")
    kinds = ((False, False), (False, True), (True, True))
    print_row([len(verdicts), *map(verdicts.count, kinds)])


if __name__ == "__main__":
    main()
