"""Files with a few bytes changed, through every reader and writer.

The only outcomes are a result that reads back, or a refusal that blames the input.
"""

import io
import os
import re
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from denoised.config.errors import ImageError
from denoised.imaging.facts import file_facts

from .samples import bit_field_bmp, encoded, packed, picture, plain_tiff, tiff

# More can be asked for, in a longer search.
ROUNDS = int(os.environ.get("MUTATIONS", 60))
OUTPUTS = [
    {},
    {"strip_metadata": True},
    {"format": "png"},
    {"format": "tiff"},
    {"format": "jpeg"},
    {"format": "webp"},
]
CAUSES = re.compile(
    r"the file (is damaged|is truncated|is not an image|expands too far)"
    r"|.* is not supported$|.* megapixels, and the limit is|\w+ cannot hold this image's"
)

RGB = picture(16, 24)
GREY = RGB[..., 0]
STACK = np.stack([GREY] * 6).reshape(3, 2, 16, 24)
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/" xmlns:xmp="http://ns.adobe.com/xap/1.0/">
<xmp:Thumbnails/></x:xmpmeta>"""


def exif():
    tags = Image.Exif()
    tags.update({271: "Make", 274: 6, 282: 300.0, 283: 300.0, 296: 2})
    tags.get_ifd(0x8769).update({34855: 200, 33434: 0.25})
    tags.get_ifd(0x8825).update({1: "N", 2: (51.0, 30.0, 0.0)})
    return tags.tobytes()


def described(format, pixels=RGB, **options):
    return encoded(pixels, format, exif=exif(), xmp=XMP, dpi=(300, 300), **options)


def indexed(format, **options):
    file = io.BytesIO()
    Image.fromarray(RGB).quantize(16).save(file, format, **options)
    return file.getvalue()


def heic():
    file = io.BytesIO()
    pillow_heif.from_bytes("RGB", (24, 16), RGB.tobytes()).save(file, exif=exif())
    return file.getvalue()


COLOUR = {258: [8] * 3, 277: 3}
FILES = {
    "png": lambda: described("PNG", icc_profile=b"profile"),
    "palette png": lambda: indexed("PNG", transparency=2),
    "deep png": lambda: imagecodecs.png_encode(picture(16, 24, 2, 65535)),
    "jpeg": lambda: described("JPEG", comment="note"),
    "progressive jpeg": lambda: encoded(RGB, "JPEG", progressive=True),
    "lossless jpeg": lambda: imagecodecs.jpeg8_encode(GREY.copy(), lossless=True),
    "webp": lambda: described("WEBP"),
    "lossless webp": lambda: described("WEBP", lossless=True),
    "bmp": lambda: encoded(RGB, "BMP"),
    "palette bmp": lambda: indexed("BMP"),
    "bit field bmp": lambda: bit_field_bmp(RGB >> 4, [0xF00, 0xF0, 0xF], 16),
    "ppm": lambda: b"P6\n# note\n24 16\n255\n" + RGB.tobytes(),
    "plain pgm": lambda: b"P2 3 2 15 1 2 3 4 5 6\n",
    "pbm": lambda: encoded(GREY > 128, "PPM"),
    "jp2": lambda: encoded(picture(16, 24, 4), "JPEG2000"),
    "j2k": lambda: encoded(GREY, "JPEG2000", no_jp2=True, irreversible=True),
    "avif": lambda: described("AVIF", speed=10),
    "heic": heic,
    "tiff": lambda: described("TIFF"),
    "palette tiff": lambda: indexed("TIFF"),
    "fax tiff": lambda: encoded(GREY > 128, "TIFF", compression="group4"),
    "jpeg tiff": lambda: tiff(RGB, compression="jpeg"),
    "tiled bigtiff": lambda: tiff(RGB, bigtiff=True, tile=(16, 16), compression="lzw", predictor=2),
    "float tiff": lambda: tiff(GREY / np.float32(9), compression=8, predictor=3, byteorder=">"),
    "packed tiff": lambda: plain_tiff(packed(GREY, 12), 24, 16, {258: 12}, ">"),
    "ycbcr tiff": lambda: plain_tiff(RGB.tobytes(), 24, 16, COLOUR | {262: 6, 530: (2, 2)}),
    "lab tiff": lambda: plain_tiff(RGB.tobytes(), 24, 16, COLOUR | {262: 8}),
    "alpha tiff": lambda: tiff(picture(16, 24, 5), photometric="rgb", extrasamples=[1, 0]),
    "imagej": lambda: tiff(STACK, imagej=True),
    "ome": lambda: tiff(STACK, ome=True, metadata={"axes": "ZCYX", "UUID": "urn:uuid:1"}),
    "shaped": lambda: tiff(STACK, compression="zlib"),
}


def mutate(data, rng):
    """Headers and directories lie near the two ends, so most changes are made there."""
    changed = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        reach = min(len(data), rng.choice([64, 400, len(data)]))
        at = rng.integers(reach)
        if rng.random() < 0.3:
            at = len(data) - 1 - at
        flipped = changed[at] ^ 1 << int(rng.integers(8))
        changed[at] = rng.choice([flipped, rng.integers(8), rng.integers(256), 255])
    return changed


def mend_png_checksums(data):
    """So that the changes get past them."""
    start = 8
    while (end := start + 8 + int.from_bytes(data[start : start + 4])) + 4 <= len(data):
        data[end : end + 4] = zlib.crc32(data[start + 4 : end]).to_bytes(4)
        start = end + 4


@pytest.mark.parametrize("kind", FILES)
def test_a_changed_file_gives_a_result_or_a_true_refusal(files, kind):
    rng = np.random.default_rng(zlib.crc32(kind.encode()))
    whole = FILES[kind]()
    results = 0
    for number in range(ROUNDS):
        data = mutate(whole, rng) if number else bytearray(whole)
        if "png" in kind:
            mend_png_checksums(data)
        try:
            planes = files.read(data, limit=1)
            with files.open(data) as source:
                file_facts(source)
            result = files.convert(data, **OUTPUTS[number % len(OUTPUTS)])
        except ImageError as error:
            assert CAUSES.match(str(error)), f"change {number}: {error}"
            continue
        results += 1
        written = files.read(result.read_bytes())
        if result.suffix not in (".jpg", ".webp") and planes[0].shape == written[0].shape:
            assert all(map(np.array_equal, map(np.nan_to_num, planes), map(np.nan_to_num, written)))
    assert results
