"""ExifTool writes the metadata and reads it back, so none of our own code judges itself."""

import json
import subprocess

import pytest
from helpers import encoded, picture, program, put, spoil
from PIL import ImageCms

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
