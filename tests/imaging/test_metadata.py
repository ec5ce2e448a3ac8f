"""ExifTool writes the metadata and reads it back, so none of our own code judges itself."""

import json
import subprocess

import pytest
from helpers import encoded, picture, program, put, spoil
from PIL import ImageCms

from denoised.imaging.facts import file_facts
from denoised.imaging.reading import open_image

EXIF = {"Artist": "Zoë", "Orientation": 6, "ISO": 3200, "ExposureTime": 0.25, "GPSLatitude": 51.5}
XMP, IPTC = {"Title": "Harbour"}, {"City": "Leith"}
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def exiftool(*arguments):
    return subprocess.check_output([program("exiftool"), "-n", "-q", "-q", *arguments])


def tags(path):
    return json.loads(exiftool("-json", path))[0]


def tagged(folder, format):
    path = put(
        folder / f"a.{format}",
        encoded(spoil(picture(3, 48)), format, icc_profile=PROFILE, dpi=(600, 600)),
    )
    groups = {"EXIF": EXIF, "XMP": XMP, "IPTC": {} if format == "webp" else IPTC}
    exiftool(
        "-overwrite_original",
        "-EXIF:XResolution=600",
        *(f"-{g}:{k}={v}" for g, each in groups.items() for k, v in each.items()),
        path,
    )
    return path


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("jpeg", "auto"),
        ("png", "auto"),
        ("tiff", "auto"),
        ("webp", "auto"),
        ("jpeg", "tiff"),
        ("tiff", "png"),
        ("png", "jpeg"),
        ("tiff", "webp"),
    ],
)
def test_metadata_comes_through(process, tmp_path, source, target):
    path = tagged(tmp_path, source)
    found = tags(process(path, format=target)["output"])
    wanted = {**EXIF, **XMP, "ProfileDescription": tags(path)["ProfileDescription"]}
    if "webp" not in (source, target):  # which has no place for IPTC or a resolution
        wanted |= IPTC
        assert round(found.get("PixelsPerUnitX", 0) * 0.0254) == 600 or found[
            "XResolution"
        ] == pytest.approx(600, 1e-4)
    assert {key: found.get(key) for key in wanted} == wanted
    assert "(pyramid, awg)" in str(found)


@pytest.mark.parametrize("source", ["jpeg", "png", "tiff"])
def test_stripping_keeps_only_what_the_picture_needs(process, tmp_path, source):
    found = tags(process(tagged(tmp_path, source), strip_metadata=True)["output"])
    assert found.keys() & {*EXIF, *XMP, *IPTC, "ProfileDescription"} == {
        "Orientation",
        "ProfileDescription",
    }


@pytest.mark.parametrize("format", ["jpeg", "png", "tiff", "webp"])
def test_the_iso_speed_is_read_from_any_format(tmp_path, format):
    with open_image(tagged(tmp_path, format), 1) as source:
        assert file_facts(source)["iso"] == 3200


@pytest.mark.parametrize("quality", [5, 30, 50, 75, 95])
@pytest.mark.parametrize("exif", [b"", b"Exif\0\0II*\0\xff\xff\0\0"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_jpeg_quality_is_read_even_beside_damaged_exif(tmp_path, quality, exif):
    path = put(tmp_path / "a.jpg", encoded(picture(3, 48), "JPEG", quality=quality, exif=exif))
    with open_image(path, 1) as source:
        assert file_facts(source) == {"jpeg_quality": pytest.approx(quality, abs=1)}
