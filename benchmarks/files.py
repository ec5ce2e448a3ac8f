"""Peak memory on large files, and each format's time to encode: python benchmarks/files.py

Each case runs `dctl denoise` in a process of its own, on a generated picture.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
from common import (
    Damage,
    Pixels,
    as_file,
    column_stripes,
    gaussian,
    impulses,
    print_heading,
    print_row,
    short_stripes,
)
from PIL import Image

from denoised.models.synthetic import leaves

FORMATS = {
    "png": {"compress_level": 1},
    "tif": {"compression": "tiff_lzw"},
    "webp": {"lossless": True, "method": 0},
    "bmp": {},
    "ppm": {},
    "jp2": {},
}


def picture(height: int, width: int, damage: Damage, *, grey: bool = False) -> Pixels:
    rng = np.random.default_rng(0)
    clean = leaves(rng, 500)[..., 1] if grey else leaves(rng, 500)
    noisy = as_file(damage)(clean, rng)
    return np.tile(noisy, (height // 500, width // 500, 1)[: noisy.ndim])


def run(path: Path, noise: str) -> tuple[dict[str, float], float]:
    """The stages' seconds, and the peak resident memory in GB."""
    command = [sys.executable, "-m", "denoised.cli", "denoise", str(path), "--json"]
    command += ["--noise", noise, "-o", str(path.parent / "out")]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert process.stdout
    (record,) = json.load(process.stdout)
    assert record["error"] is None, record["error"]
    return record["timings"], os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9


def write_colour(damage: Damage) -> Callable[[Path], object]:
    return lambda path: Image.fromarray(picture(4000, 6000, damage)).save(
        path, "PNG", compress_level=0
    )


def write_scan(path: Path) -> None:
    tifffile.imwrite(path, picture(12000, 20000, gaussian(25), grey=True) * np.uint16(257))


def write_stack(path: Path) -> None:
    plane = picture(2000, 2000, gaussian(25), grey=True) / np.float32(255)
    tifffile.imwrite(
        path, iter([plane] * 125), shape=(125, *plane.shape), dtype=plane.dtype, imagej=True
    )


def both_stripes(clean: Pixels, rng: np.random.Generator) -> Pixels:
    return column_stripes(short_stripes(clean, rng), rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="only the cases with it; `encode`")
    word = parser.parse_args().word
    cases = [
        ("24 MP colour PNG", "auto", write_colour(gaussian(25))),
        ("24 MP colour PNG", "salt-pepper", write_colour(impulses)),
        ("24 MP colour PNG", "stripe", write_colour(both_stripes)),
        ("240 MP 16-bit grey TIFF", "awg", write_scan),
        ("2 GB stack of 4 MP float planes", "awg", write_stack),
    ]
    print_heading("File", "Route", "Peak GB")
    for name, noise, write in cases:
        if word in f"{name} {noise}":
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder, "image"))
                _, peak = run(Path(folder, "image"), noise)
            print_row([name, noise, peak])
    print_heading("3 MP colour", "Read, s", "Denoise, s", "Write, s")
    for suffix, options in FORMATS.items() if word in "encode" else ():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"image.{suffix}")
            Image.fromarray(picture(1500, 2000, gaussian(25))).save(path, **options)
            timings, _ = run(path, "awg")
        print_row([suffix, *(timings[stage] for stage in ("read", "denoise", "write"))])


if __name__ == "__main__":
    main()
