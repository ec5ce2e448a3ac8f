import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from helpers import encoded, picture, put, spoil
from PIL import Image, PngImagePlugin

from denoised.config.errors import ImageError, IncompleteImageError
from denoised.imaging.reading import open_image, read_page

NOISY = spoil(picture(3, 64))


def tiff(data, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, data, **options)
    return file.getvalue()


STACK = np.stack([NOISY[..., 0]] * 5)
WHOLE = {
    **{
        name: encoded(NOISY, name)
        for name in ("PNG", "JPEG", "WEBP", "BMP", "PPM", "JPEG2000", "AVIF")
    },
    "progressive": encoded(NOISY, "JPEG", progressive=True),
    "directory last": encoded(NOISY, "TIFF", compression="tiff_lzw"),
    "stack": tiff(STACK),
    "compressed stack": tiff(STACK, compression="zlib", metadata=None),
    "imagej": tiff(STACK, imagej=True, truncate=True),
    "ome": tiff(STACK, ome=True),
}


def read(path, limit=500):
    with open_image(path, limit) as source:
        return [read_page(source, index) for index in range(len(source.pages))]


@pytest.mark.parametrize("kind", WHOLE)
def test_a_file_cut_anywhere_is_incomplete(tmp_path, kind):
    data = WHOLE[kind]
    assert read(put(tmp_path / "a", data))
    for length in (*range(40), *range(40, len(data) - 30, 97)):
        with pytest.raises(IncompleteImageError):
            read(put(tmp_path / "a", data[:length]))


@pytest.mark.parametrize(
    "kind", ["PNG", "JPEG", "progressive", "directory last", "compressed stack", "JPEG2000"]
)
def test_a_copy_into_space_set_aside_is_incomplete(tmp_path, kind):
    data = WHOLE[kind]
    with pytest.raises(IncompleteImageError):
        read(put(tmp_path / "a", data[: len(data) * 2 // 3].ljust(len(data), b"\0")))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_whole_file_with_a_hole_is_damaged_and_never_partly_grey(tmp_path, kind):
    data, middle = WHOLE[kind], len(WHOLE[kind]) // 2
    holed = data[:middle] + (data[-2:] if kind == "JPEG" else bytes(50) + data[middle + 50 :])
    with pytest.raises(ImageError, match="damaged"):
        read(put(tmp_path / "a", holed))


@pytest.mark.parametrize("kind", WHOLE)
def test_random_damage_is_explained_or_harmless(process, tmp_path, kind):
    rng = np.random.default_rng(0)
    for _ in range(8):
        data = np.frombuffer(WHOLE[kind], np.uint8).copy()
        data[rng.integers(8, 300, 2)] = rng.integers(0, 256, 2)
        record = process(put(tmp_path / "a", data.tobytes()), strength=0, limit=1)
        assert record["output"] or record["remedy"]


FRAMES = {"save_all": True, "append_images": [Image.new("RGB", (64, 64))]}
PLANES = "<Image><Pixels><TiffData><UUID>urn:2</UUID></TiffData></Pixels></Image>"
OTHER_FILE = f'<OME xmlns="x" UUID="urn:1">{PLANES}</OME>'


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.png", b"Dear all,\n", "not an image"),
        ("a.pdf", b"%PDF-1.7\n" + bytes(40), "PDF"),
        ("a.png", encoded(NOISY, "PNG", **FRAMES), "animation"),
        ("a.webp", encoded(NOISY, "WEBP", **FRAMES), "animation"),
        ("a.NEF", tiff(NOISY), "camera raw"),
        ("a.tif", tiff(NOISY, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "camera raw"),
        ("a.tif", tiff(NOISY, photometric="cielab"), "CIELAB"),
        (
            "a.ome.tif",
            tiff(NOISY, description=OTHER_FILE, metadata=None),
            "OME set of several files",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_file_is_named_at_once(tmp_path, name, data, cause):
    with pytest.raises(ImageError, match=cause) as caught:
        read(put(tmp_path / name, data))
    assert not isinstance(caught.value, IncompleteImageError)


def test_the_pixel_limit_is_ours_and_needs_only_the_header(tmp_path):
    def claiming(side):
        header = b"IHDR" + struct.pack(">II", side, side) + WHOLE["PNG"][24:29]
        data = (
            WHOLE["PNG"][:12] + header + struct.pack(">I", zlib.crc32(header)) + WHOLE["PNG"][33:]
        )
        return put(tmp_path / "a.png", data)

    with open_image(claiming(20_000), 500) as source:  # which Pillow would refuse
        assert source.pages[0].shape == (20_000, 20_000, 3)
    with pytest.raises(ImageError, match="900 megapixels, and the limit is 500"):
        read(claiming(30_000))


def test_a_harmless_warning_does_not_hide_a_lost_scan(tmp_path):
    padded = WHOLE["JPEG"].replace(b"\xff\xda", b"\0\0\xff\xda", 1)
    assert read(put(tmp_path / "a", padded))
    with pytest.raises(ImageError, match="damaged"):
        read(put(tmp_path / "a", padded[: len(padded) // 2] + b"\xff\xd9"))


def test_odd_metadata_and_trailers_do_not_fail_a_good_picture(process, tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<x/>" * 500_000, zip=True)
    text.add_text("Raw profile type iptc", "\niptc\n 2\nnot hex")
    for data in (
        WHOLE["JPEG"] + b"trailer" + bytes(300),
        encoded(NOISY, "JPEG", exif=b"Exif\0\0" + bytes(40)),
        encoded(NOISY, "PNG", pnginfo=text),
    ):
        assert process(put(tmp_path / "a", data), format="tiff")["error"] is None
