"""What a result must not carry: the untreated picture, another file's name, or personal text."""

import base64
import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from .samples import GREY, RGB, box, encoded, exiftool, jpeg_segment, picture, tags_of, tiff

PREVIEW = encoded(picture(24, 32, seed=1), "JPEG")
TELLTALE = PREVIEW[-60:-10]  # some of its coded pixels
TARGETS = ["auto", "png", "tiff", "jpeg", "webp"]


def assert_no_preview(path):
    """In the file's bytes, or in whatever ExifTool can unpack from them."""
    for data in (path.read_bytes(), exiftool("-a", "-u", "-b", "-all", path)):
        assert TELLTALE not in data
        assert base64.b64encode(PREVIEW)[-60:-20] not in data


def with_previews(files, format):
    path = files.put(encoded(RGB, format), f"a.{format.replace('jpeg2000', 'jp2')}")
    preview = files.put(PREVIEW, "preview.jpg")
    places = ["XMP-xmp:ThumbnailImage", "XMP-GImage:ImageData", "IPTC:ObjectPreviewData"]
    if format != "tiff":  # whose second directory is a page
        places.append("IFD1:ThumbnailImage")
    kept = ["-EXIF:Artist=Ada", "-EXIF:ISO=200", "-XMP:Title=Harbour"]
    exiftool("-overwrite_original", *kept, *(f"-{place}<={preview}" for place in places), path)
    assert TELLTALE in exiftool("-a", "-b", "-all", path)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("source", "target"),
    [("jpeg", target) for target in TARGETS[1:]]
    + [(source, "auto") for source in ("png", "tiff", "webp", "jpeg2000")],
)
def test_previews_go_and_the_other_metadata_stays(files, source, target):
    result = files.convert(with_previews(files, source), format=target)
    assert_no_preview(result)
    found = tags_of(result)
    assert (found["Artist"], found["ISO"], found["Title"]) == ("Ada", 200, "Harbour")
    assert not [name for name in found if "Thumbnail" in name]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("first_byte", [b"\xff", b"\x02"])
def test_a_maker_note_loses_its_preview_and_nothing_else(files, target, first_byte):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x927C] = b"lens data" + first_byte + PREVIEW[1:] + b"serial"
    result = files.convert(encoded(RGB, "JPEG", exif=exif), format=target)
    assert b"lens data" + bytes(len(PREVIEW)) + b"serial" in result.read_bytes()


def test_an_uncompressed_thumbnail_goes(files):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(np.zeros((1, 1), np.uint8), software="camera")
        writer.write(GREY)
    result = files.convert(encoded(RGB, "JPEG", exif=b"Exif\0\0" + file.getvalue()))
    assert GREY[5].tobytes() not in result.read_bytes()
    assert tags_of(result)["Software"] == "camera"


def resource(code, body):
    return b"8BIM" + struct.pack(">HHI", code, 0, len(body)) + body + bytes(len(body) % 2)


PATH = resource(2000, b"a clipping path")
RESOURCES = resource(0x040C, bytes(28) + PREVIEW) + PATH


def test_photoshops_thumbnail_goes_and_its_paths_stay(files):
    result = files.convert(tiff(RGB, extratags=[(34377, "B", len(RESOURCES), RESOURCES)]))
    with tifffile.TiffFile(result) as opened:
        assert opened.pages.first.tags[34377].value == PATH
    extra = jpeg_segment(0xED, b"Photoshop 3.0\0" + RESOURCES)
    assert_no_preview(files.convert(encoded(RGB, "JPEG", extra=extra), format="jpeg"))
    uuid = bytes.fromhex("2c4c0100850440b9a03e562148d6dfeb")
    result = files.convert(encoded(RGB, "JPEG2000") + box(b"uuid", uuid + RESOURCES))
    assert box(b"uuid", uuid + PATH) in result.read_bytes()


@pytest.mark.parametrize("target", ["auto", "tiff"])
def test_a_preview_goes_from_imagemagicks_text(files, target):
    text = PngImagePlugin.PngInfo()
    text.add_text("Raw profile type 8bim", f"\n8bim\n{len(RESOURCES)}\n{RESOURCES.hex()}\n")
    result = files.convert(encoded(RGB, pnginfo=text), format=target)
    assert TELLTALE.hex() not in str(Image.open(result).info)
    assert TELLTALE.hex().encode() not in result.read_bytes()


OME = """<?xml version="1.0" encoding="UTF-8"?><!-- by Private -->
<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:1" Creator="Private">
<Experimenter ID="Experimenter:0" LastName="Private" Email="Private@example.org"/>
<Image ID="urn:lsid:Private:Image:0" Name="Private biopsy"><Description>Private</Description>
<Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeX="56" SizeY="40" SizeZ="2" SizeC="1"
 SizeT="1" PhysicalSizeX="0.25" PhysicalSizeXUnit="µm">
<Channel ID="Channel:0" Name="Private" SamplesPerPixel="1" EmissionWavelength="461"/>
<TiffData IFD="0" PlaneCount="2"><UUID FileName="scan.ome.tif">urn:uuid:1</UUID></TiffData>
<Plane TheZ="1" TheC="0" TheT="0" PositionZ="1.5"/></Pixels>
<AnnotationRef ID="Annotation:Private"/><AnnotationRef ID="Annotation:7"/></Image>
<StructuredAnnotations>
<XMLAnnotation ID="Annotation:Private"><Value><Label>Private</Label></Value></XMLAnnotation>
<XMLAnnotation ID="Annotation:7" Namespace="openmicroscopy.org/omero/dimension/modulo"><Value>
<Modulo><ModuloAlongT Type="phase"><Label>90</Label></ModuloAlongT></Modulo></Value></XMLAnnotation>
</StructuredAnnotations></OME>"""
PLANES = np.stack([GREY, ~GREY])


@pytest.mark.parametrize("strip", [False, True])
def test_an_ome_result_names_no_file(files, strip):
    data = tiff(PLANES, description=OME.encode(), metadata=None)
    with tifffile.TiffFile(files.convert(data, strip_metadata=strip)) as result:
        assert "FileName" not in result.ome_metadata
        assert "<UUID" not in result.ome_metadata
        assert ("Private biopsy" in result.ome_metadata) != strip
        assert result.series[0].kind == "ome"
        assert np.array_equal(result.asarray().squeeze(), PLANES)


def test_ome_is_known_even_with_a_comment_after_it(files):
    data = tiff(PLANES, description=f"{OME}<!-- end -->".encode(), metadata=None)
    assert b"FileName" not in files.convert(data).read_bytes()


def test_stripping_ome_keeps_only_axes_and_calibration(files):
    data = tiff(PLANES, description=OME.encode(), metadata=None)
    result = files.convert(data, strip_metadata=True)
    assert b"Private" not in result.read_bytes()
    with tifffile.TiffFile(result) as opened:
        ome = tifffile.xml2dict(opened.ome_metadata)["OME"]
    pixels = ome["Image"]["Pixels"]
    assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeXUnit"]) == (0.25, "µm")
    assert pixels["Channel"]["EmissionWavelength"] == 461
    assert pixels["Plane"]["PositionZ"] == 1.5
    modulo = ome["StructuredAnnotations"]["XMLAnnotation"]
    assert modulo["Value"]["Modulo"]["ModuloAlongT"]["Label"] == 90
    assert ome["Image"]["AnnotationRef"]["ID"] == modulo["ID"]


@pytest.mark.parametrize("imagej", [True, False])
def test_stripping_a_stack_keeps_only_axes_and_calibration(files, imagej):
    personal = {"Info": "Private", "Labels": ["Private"] * 2, "name": "Private", "by": "Private"}
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 0.5} | personal
    result = files.convert(tiff(PLANES, imagej=imagej, metadata=metadata), strip_metadata=True)
    for encoding in ("ascii", "utf-16-le"):
        assert "Private".encode(encoding) not in result.read_bytes()
    with tifffile.TiffFile(result) as opened:
        kept = opened.imagej_metadata or opened.shaped_metadata[0]
        assert (opened.series[0].axes, kept["unit"], kept["spacing"]) == ("ZYX", "um", 0.5)


def test_stripping_drops_a_second_description(files):
    data = tiff(PLANES, description="Private", metadata={"axes": "ZYX"})
    assert b"Private" not in files.convert(data, strip_metadata=True).read_bytes()
