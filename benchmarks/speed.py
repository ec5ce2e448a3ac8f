"""Speed beside FFDNet, in one process: python benchmarks/speed.py DATA"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch
from common import Pixels, as_file, gaussian, load, print_heading, print_row
from peers import FFDNet, bm3d
from PIL import Image

from denoised.config.output import Output
from denoised.config.treatment import Treatment
from denoised.models import denoise
from denoised.models.arrays.quality import psnr
from denoised.models.denoiser import Denoiser
from denoised.models.runtime.devices import choose_device, tune_process
from denoised.pipeline.batch import collect, denoise_files
from denoised.pipeline.decode import Request


def race(runners: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Median seconds of each, taking turns, so that a change in the machine's speed hits all."""
    seconds: list[list[float]] = [[] for _ in runners]
    for _ in range(rounds):
        for runner, taken in zip(runners, seconds, strict=True):
            start = time.perf_counter()
            runner()
            taken.append(time.perf_counter() - start)
    return [median(taken) for taken in seconds]


def compare(name: str, images: Sequence[Pixels], device: str, rounds: int) -> None:
    megapixels = sum(image.shape[0] * image.shape[1] for image in images) / 1e6
    peer = FFDNet(np.atleast_3d(images[0]).shape[2], choose_device(device))
    denoiser = Denoiser(device)
    request = Request(Path(), Treatment("awg"), Output(), max_megapixels=500)
    with tempfile.TemporaryDirectory() as folder:
        for index, image in enumerate(images):
            Image.fromarray(image).save(Path(folder, f"{index}.png"), compress_level=1)
        items = collect([Path(folder)], Path(folder, "out"), None)

        def files() -> None:
            with tempfile.TemporaryDirectory() as out:
                reports = list(denoise_files(denoiser, items, Path(out), request, lambda _: None))
            assert not any(report.error for report in reports)

        runners = [
            lambda: [peer(image) for image in images],
            lambda: [denoise(image, "awg", device=device) for image in images],
            lambda: [denoise(image, "auto", device=device) for image in images],
            files,
        ]
        if rounds > 1:  # warm up, where a run is short enough for that to show
            race(runners, 1)
        theirs, ours, auto, on_files = race(runners, rounds)
    ratios = (f"{theirs / seconds:.2f}x" for seconds in (ours, auto, on_files))
    print_row([name, theirs / megapixels, f"{ours / megapixels:.3f}", *ratios])


def compare_papers(image: Pixels, device: str) -> None:
    engines = "mlp", "bm-mlp"
    runners = [partial(denoise, image, "awg", engine=engine, device=device) for engine in engines]
    race(runners, 1)
    theirs, *ours = race([partial(bm3d, image, 25), *runners], 2)
    print_heading("Engine", "`bm3d` s/MP", "Ours s/MP", "Ratio")
    for engine, seconds in zip(engines, ours, strict=True):
        per_megapixel = (1e6 * taken / image.size for taken in (theirs, seconds))
        print_row([engine, *per_megapixel, f"{theirs / seconds:.1f}x"])


def mosaic(images: Sequence[Pixels], height: int, width: int) -> Pixels:
    tile = np.concatenate([image[:256, :256] for image in images[:12]], axis=1)
    padding = [(0, height), (0, width), (0, 0)][: tile.ndim]
    clean = np.pad(tile, padding, "symmetric")[:height, :width]
    return as_file(gaussian(25))(clean, np.random.default_rng(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--largest", type=float, default=24, help="in megapixels")
    arguments = parser.parse_args()
    tune_process()
    grey, colour = load(arguments.data, "test/set12/*"), load(arguments.data, "test/cbsd68/*")
    noisy = [gaussian(25)(clean, np.random.default_rng(seed)) for seed, clean in enumerate(grey)]
    restored = (denoise(image, "awg", device=arguments.device).clip(0, 255) for image in noisy)
    print(f"Set12, sigma 25, level unknown: {fmean(map(psnr, restored, grey)):.2f} dB")
    print(f"Device {choose_device(arguments.device)}, {torch.get_num_threads()} threads")
    print_heading("Images", "FFDNet s/MP", "Ours s/MP", "Array", "Array, `auto`", "File to file")
    files = [image.round().clip(0, 255).astype(np.uint8) for image in noisy]
    compare("Set12", files, arguments.device, 5)
    for name, images in (("grey", grey), ("colour", colour)):
        for height, width, rounds in ((512, 512, 9), (1500, 2000, 2), (4000, 6000, 1)):
            if height * width <= arguments.largest * 1e6:
                image = mosaic(images, height, width)
                compare(f"{width}x{height} {name}", [image], arguments.device, rounds)
    compare_papers(mosaic(grey, 512, 512), arguments.device)


if __name__ == "__main__":
    main()
