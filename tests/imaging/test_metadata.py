"""ExifTool writes the metadata and reads it back, so none of our own code judges itself."""

import hashlib
import struct

import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from denoised.imaging.facts import file_facts
from denoised.imaging.reading import open_image

from .samples import NOTE, RGB, encoded, exiftool, jpeg_segment, tags_of, tiff

EXIF = {"Artist": "Zoë", "Orientation": 6, "ISO": 3200, "ExposureTime": 0.25, "GPSLatitude": 51.5}
XMP, IPTC = {"Title": "Harbour"}, {"City": "Leith"}
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def tagged(files, format):
    path = files.put(encoded(RGB, format, icc_profile=PROFILE, dpi=(600, 600)), f"a.{format}")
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
def test_metadata_comes_through(files, source, target):
    path = tagged(files, source)
    found = tags_of(files.convert(path.read_bytes(), format=target))
    wanted = {**EXIF, **XMP, "ProfileDescription": tags_of(path)["ProfileDescription"]}
    if "webp" not in (source, target):  # which has no place for IPTC or a resolution
        wanted |= IPTC
        assert round(found.get("PixelsPerUnitX", 0) * 0.0254) == 600 or found[
            "XResolution"
        ] == pytest.approx(600, 1e-4)
    assert {key: found.get(key) for key in wanted} == wanted
    assert NOTE in str(found)


@pytest.mark.parametrize("source", ["jpeg", "png", "tiff"])
def test_stripping_keeps_only_what_the_picture_needs(files, source):
    found = tags_of(files.convert(tagged(files, source).read_bytes(), strip_metadata=True))
    assert found.keys() & {*EXIF, *XMP, *IPTC, "ProfileDescription"} == {
        "Orientation",
        "ProfileDescription",
    }


@pytest.mark.parametrize("format", ["jpeg", "png", "tiff", "webp"])
def test_the_iso_speed_is_read_from_any_format(files, format):
    with open_image(tagged(files, format), 1) as source:
        assert file_facts(source)["iso"] == 3200


@pytest.mark.parametrize("quality", [5, 30, 50, 75, 95])
@pytest.mark.parametrize("exif", [b"", b"Exif\0\0II*\0\xff\xff\0\0"])
def test_jpeg_quality_is_read_even_beside_damaged_exif(files, quality, exif):
    path = files.put(encoded(RGB, "JPEG", quality=quality, exif=exif))
    with open_image(path, 1) as source:
        assert file_facts(source) == {"jpeg_quality": pytest.approx(quality, abs=1)}


@pytest.mark.parametrize("options", [{"byteorder": ">"}, {"byteorder": "<"}])
@pytest.mark.parametrize("target", ["tiff", "png"])
def test_exif_and_gps_come_through_in_either_byte_order(files, options, target):
    path = files.put(tiff(RGB, **options), "a.tif")
    exiftool("-overwrite_original", *(f"-EXIF:{key}={EXIF[key]}" for key in EXIF), path)
    result = files.convert(path.read_bytes(), format=target)
    found = tags_of(result)
    assert {key: found.get(key) for key in EXIF} == EXIF
    assert Image.open(result).convert("RGB").getextrema() == Image.fromarray(RGB).getextrema()


def test_a_profile_stored_twice_comes_through_once(files):
    again = jpeg_segment(0xE2, b"ICC_PROFILE\0\1\1" + PROFILE)
    result = files.convert(encoded(RGB, "JPEG", icc_profile=PROFILE, extra=again))
    assert Image.open(result).info["icc_profile"] == PROFILE


def odd_files():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<x/>" * 500_000, zip=True)
    text.add_text("Raw profile type iptc", "\niptc\n 2\nnot hex")
    huge = Image.Exif()
    huge[282] = 4294967295
    return {
        "trailer": encoded(RGB, "JPEG") + b"trailer" + bytes(300),
        "blank exif": encoded(RGB, "JPEG", exif=b"Exif\0\0" + bytes(40)),
        "huge resolution": encoded(RGB, "JPEG", exif=huge),
        "empty jfif": encoded(RGB, "JPEG").replace(
            b"\xff\xdb", jpeg_segment(0xE0, b"JFIF\0") + b"\xff\xdb", 1
        ),
        "long and malformed text": encoded(RGB, "PNG", pnginfo=text),
    }


@pytest.mark.parametrize("kind", odd_files())
@pytest.mark.parametrize("target", ["png", "tiff", "webp"])
def test_odd_metadata_and_trailers_do_not_fail_a_good_picture(files, kind, target):
    data = odd_files()[kind]
    result = files.convert(data, format=target).read_bytes()
    assert (files.read(result)[0] == files.read(data)[0]).all()


def packet(attributes="", elements=""):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
      <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
        xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/">
        <rdf:Description rdf:about="" {attributes}>{elements}</rdf:Description>
      </rdf:RDF></x:xmpmeta>""".encode()


@pytest.mark.parametrize("target", ["png", "tiff", "jpeg", "webp"])
def test_extended_xmp_comes_through(files, target):
    history = "retouched " * 15_000 + "once"
    extension = packet(elements=f"<photoshop:History>{history}</photoshop:History>")
    digest = hashlib.md5(extension).hexdigest().upper()
    note = f'xmlns:xmpNote="http://ns.adobe.com/xmp/note/" xmpNote:HasExtendedXMP="{digest}"'
    extra = b""
    for offset in reversed(range(0, len(extension), 60_000)):
        header = struct.pack(">32sII", digest.encode(), len(extension), offset)
        part = extension[offset : offset + 60_000]
        extra += jpeg_segment(0xE1, b"http://ns.adobe.com/xmp/extension/\0" + header + part)
    data = encoded(RGB, "JPEG", xmp=packet(f'{note} photoshop:City="Leith"'), extra=extra)
    found = tags_of(files.convert(data, format=target))
    assert found["City"] == "Leith"
    assert found["History"] == history
    assert ("HasExtendedXMP" in found) == (target == "jpeg")


@pytest.mark.parametrize("target", ["png", "tiff", "jpeg", "webp"])
def test_xmp_does_not_name_a_gain_map_that_is_gone(files, target):
    names = """photoshop:City="Leith" hdrgm:Version="1.0"
        xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"
        xmlns:Container="http://ns.google.com/photos/1.0/container/"
        xmlns:Item="http://ns.google.com/photos/1.0/container/item/" """
    items = '<Container:Directory><Container:Item Item:Semantic="GainMap"/></Container:Directory>'
    data = encoded(RGB, "JPEG", xmp=packet(names, items)) + encoded(RGB[::4, ::4], "JPEG")
    result = files.convert(data, format=target)
    assert tags_of(result)["City"] == "Leith"
    for name in (b"hdr-gain-map", b"GainMap", b"container"):
        assert name not in result.read_bytes()


def test_xmp_with_nothing_untrue_is_kept_byte_for_byte(files):
    xmp = packet("photoshop:City='Leith'")
    with tifffile.TiffFile(files.convert(encoded(RGB, "JPEG", xmp=xmp), format="tiff")) as result:
        assert result.pages.first.tags[700].value == xmp
