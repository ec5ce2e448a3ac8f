"""Speed beside FFDNet, in one process: python benchmarks/speed.py DATA"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch
from common import Pixels, as_file, gaussian, load, print_heading, print_row
from PIL import Image
from torch import nn
from torch.nn import functional as F

from denoised.config.output import Output
from denoised.config.treatment import Treatment
from denoised.models import denoise
from denoised.models.denoiser import Denoiser
from denoised.models.devices import choose_device, tune_process
from denoised.models.quality import psnr
from denoised.worker.batch import collect, denoise_files
from denoised.worker.pipeline import Request

_BAND = 1024  # FFDNet takes large images in bands that do not overlap, which flatters it


class FFDNet:
    """The network of Zhang, Zuo and Zhang (2018), with random weights: only its time is used."""

    def __init__(self, channels: int, device: torch.device) -> None:
        depth, width = (15, 64) if channels == 1 else (12, 96)
        sizes = [4 * channels + 1, *[width] * (depth - 1), 4 * channels]
        layers: list[nn.Module] = []
        for index in range(depth):
            convolution = nn.Conv2d(sizes[index], sizes[index + 1], 3, padding=1)
            nn.init.kaiming_normal_(convolution.weight)  # so that no value fades to a denormal
            layers += [convolution, nn.ReLU(inplace=True)]
        self._device = device
        self._dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._network = nn.Sequential(*layers[:-1]).to(device, self._dtype)
        self._network.to(memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]

    @torch.no_grad()
    def __call__(self, image: Pixels) -> None:
        whole = torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)[None]
        for band in whole.split(_BAND, dim=2):
            x = F.pixel_unshuffle(band.to(self._device, self._dtype) / 255, 2)
            x = torch.cat([x, torch.full_like(x[:, :1], 0.1)], dim=1)
            F.pixel_shuffle(self._network(x.contiguous(memory_format=torch.channels_last)), 2).cpu()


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
                records = list(denoise_files(denoiser, items, Path(out), request, lambda _: None))
            assert not any(record["error"] for record in records)

        runners = [
            lambda: [peer(image) for image in images],
            lambda: [denoise(image, "awg", device=device) for image in images],
            lambda: [denoise(image, "auto", device=device) for image in images],
            files,
        ]
        race(runners, int(rounds > 1))  # warms up, where a run is short enough for that to show
        theirs, ours, auto, on_files = race(runners, rounds)
    ratios = (f"{theirs / seconds:.2f}x" for seconds in (ours, auto, on_files))
    print_row([name, theirs / megapixels, f"{ours / megapixels:.3f}", *ratios])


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


if __name__ == "__main__":
    main()
