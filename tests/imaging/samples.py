"""Pictures and files for the imaging tests, which must run without torch and the models."""

import io
import json
import os
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from denoised.config.output import Output
from denoised.imaging.reading import open_image, read_page
from denoised.imaging.source import Stamp
from denoised.imaging.writing import choose_format, result_name, write_result

NOTE = "denoised 0 (test)"


def picture(height=40, width=56, channels=3, white=255, seed=0):
    """Waves with some noise, in (height, width, channels)."""
    rng = np.random.default_rng(seed)
    rows, columns, bands = np.indices((height, width, channels))
    waves = 0.5 + 0.4 * np.sin(rows / 7 + bands) * np.cos(columns / 9)
    noisy = rng.normal(waves, 0.03).clip(0, 1)
    return (noisy * white).round().astype(np.min_scalar_type(white))


RGB = picture()
GREY = picture(channels=1)[..., 0]


def encoded(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def tiff(data, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, data, **options)
    return file.getvalue()


def plain_tiff(strip, width, height, tags=None, order="<"):
    """One strip, with whatever SHORT tags are given, including those that no library writes."""
    defaults = {256: width, 257: height, 258: 8, 259: 1, 262: 1, 273: 8, 277: 1, 279: len(strip)}
    values = {code: value for code, value in (defaults | (tags or {})).items() if value is not None}
    body = strip + bytes(len(strip) % 2)
    entries = b""
    for code, value in sorted(values.items()):
        numbers = np.array(value, order + "u2", ndmin=1)
        field = numbers.tobytes()
        if len(field) > 4:
            field = struct.pack(order + "I", 8 + len(body))
            body += numbers.tobytes()
        entries += struct.pack(order + "HHI4s", code, 3, len(numbers), field)
    header = {"<": b"II", ">": b"MM"}[order] + struct.pack(order + "HI", 42, 8 + len(body))
    return header + body + struct.pack(order + "H", len(values)) + entries + bytes(4)


def packed(samples, bits):
    """Rows of samples with the highest bit first, each filled up to a whole byte."""
    rows = samples.reshape(len(samples), -1, 1).astype(np.uint32)
    digits = (rows >> np.arange(bits - 1, -1, -1)) & 1
    return np.packbits(digits.reshape(len(rows), -1).astype(bool), axis=1).tobytes()


def with_tag(data, code, value):
    """A TIFF file with one tag of its first page changed."""
    file = io.BytesIO(data)
    with tifffile.TiffFile(file) as opened:
        opened.pages.first.tags[code].overwrite(value)
    return file.getvalue()


def png_chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def jpeg_segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def box(kind, body):
    return struct.pack(">I", len(body) + 8) + kind + body


def bit_field_bmp(samples, masks, bits):
    height, width, _ = samples.shape
    shifts = [(mask & -mask).bit_length() - 1 for mask in masks]
    pixels = (samples.astype(np.uint32) << shifts).sum(2).astype(f"<u{bits // 8}")
    rows = b"".join(row.tobytes() + bytes(-row.nbytes % 4) for row in np.flipud(pixels))
    header = struct.pack("<IiiHHI20x", 108, width, height, 1, bits, 3)
    header = (header + np.array(masks, "<u4").tobytes()).ljust(108, b"\0")
    return b"BM" + struct.pack("<I4xI", 122 + len(rows), 122) + header + rows


class Files:
    """Reads and converts files given as bytes, by way of a folder."""

    def __init__(self, folder):
        self.folder = folder

    def put(self, data, name="a"):
        path = self.folder / name
        path.write_bytes(data)
        return path

    def open(self, data, limit=500, name="a"):
        return open_image(self.put(data, name), limit)

    def read(self, data, limit=500, name="a"):
        with self.open(data, limit, name) as source:
            return [read_page(source, index) for index in range(len(source.pages))]

    def convert(self, data, change=lambda plane: plane, limit=500, **options) -> Path:
        """The result of a treatment that is `change`, by default none."""
        output = Output(**options)
        with self.open(data, limit) as source:
            chosen = choose_format(source, output)
            path = self.folder / result_name("result", chosen)
            planes = (change(read_page(source, index)) for index in range(len(source.pages)))
            write_result(path, chosen, source, planes, Stamp(NOTE, output.strip_metadata))
        return path


def exiftool(*arguments):
    if not shutil.which("exiftool"):
        if os.environ.get("CI") == "true":
            pytest.fail("exiftool is not installed")
        pytest.skip("exiftool is not installed")
    return subprocess.check_output(["exiftool", "-n", "-q", "-q", *arguments])


def tags_of(path):
    return json.loads(exiftool("-json", path))[0]
