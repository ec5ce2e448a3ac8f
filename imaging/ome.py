"""The OME-XML in a TIFF file's description."""

import re
from collections import Counter
from xml.dom.minidom import Document, Element, Text
from xml.etree import ElementTree

from .refusals import damaged, unsupported
from .tiff_axes import missing_planes
from .xml_trees import attributes, children, descendants, parse, remove

_ROOT = re.compile(r"</(\w+:)?OME\s*>")
_MODULO = "openmicroscopy.org/omero/dimension/modulo"  # the annotation that adds further axes
_MODULO_ATTRIBUTES = "Type|Unit|Start|Step|End"
# What `strip_metadata` keeps: each element, with a pattern for its attributes.
_AXES_AND_CALIBRATION = {
    "OME": "schemaLocation",
    "Image": "ID",
    "Pixels": "ID|DimensionOrder|(Pixel)?Type|SignificantBits|Interleaved|BigEndian|Size[XYZCT]"
    "|(PhysicalSize[XYZ]|TimeIncrement)(Unit)?",
    "Channel": "ID|SamplesPerPixel|Color|((Emission|Excitation)Wavelength|PinholeSize)(Unit)?",
    "TiffData": "IFD|First[ZCT]|PlaneCount|NumPlanes",
    "MetadataOnly": "",
    "Plane": "The[ZCT]|(DeltaT|ExposureTime|Position[XYZ])(Unit)?",
    "AnnotationRef": "ID",
    "StructuredAnnotations": "",
    "XMLAnnotation": "ID|Namespace",
    "Value": "",
    "Modulo": "namespace",
    "ModuloAlongZ": _MODULO_ATTRIBUTES,
    "ModuloAlongT": _MODULO_ATTRIBUTES,
    "ModuloAlongC": _MODULO_ATTRIBUTES,
    "Label": "",
}


def is_ome(description: str) -> bool:
    """Unlike tifffile, and like Bio-Formats, also when a comment follows the XML."""
    return description.startswith(("<", "\N{BYTE ORDER MARK}<")) and bool(_ROOT.search(description))


def refuse_incomplete(xml: str, pages: int) -> None:
    """Refuses a file that does not hold all the planes that it describes."""
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError as error:
        raise damaged(f"its OME-XML is malformed ({error})") from error
    files = root.findall(".//{*}TiffData/{*}UUID")
    identities = {(each.text or "").strip() for each in files} | {root.get("UUID", "")}
    names = {each.get("FileName", "") for each in files}
    has_others = len(identities - {""}) > 1 or len(names - {""}) > 1
    if has_others or root.find("{*}BinaryOnly") is not None:
        raise unsupported("an OME set of several files", "Export the set as one OME-TIFF file.")
    # Checked before tifffile makes a list of as many planes as these numbers say.
    for pixels in root.iterfind(".//{*}Pixels"):
        has_planes = pixels.find("{*}TiffData") is not None
        if has_planes and int(pixels.get("SizeZ", 1)) * int(pixels.get("SizeT", 1)) > pages:
            raise missing_planes()


def for_result(xml: str, *, strip: bool, as_float: bool = False) -> bytes | None:
    """None if it needs no change.

    Planes may name the file that holds them. Bio-Formats then opens whatever file has that name,
    and a result's name is not known yet. A plane that names no file is in this one.
    """
    if not strip and not as_float and "FileName" not in xml:
        return None
    document = parse(xml)
    if document is None:
        raise damaged("its OME-XML is malformed")
    for planes in document.getElementsByTagNameNS("*", "TiffData"):
        for name in children(planes):
            remove(name)
    if as_float:
        _declare_floats(document)
    if strip:
        _keep_axes_and_calibration(document)
        _renumber(document)
    return document.toxml(encoding="UTF-8")


def _declare_floats(document: Document) -> None:
    for pixels in document.getElementsByTagNameNS("*", "Pixels"):
        for name in ("Type", "PixelType"):  # the second is that of schemas before 2009
            if pixels.hasAttribute(name):
                pixels.setAttribute(name, "float")
        if pixels.hasAttribute("SignificantBits"):
            pixels.removeAttribute("SignificantBits")


def _keep_axes_and_calibration(parent: Document | Element) -> None:
    for node in list(parent.childNodes):
        if isinstance(node, Element) and _is_kept(node):
            pattern = _AXES_AND_CALIBRATION[node.localName or ""]
            for attribute in attributes(node):
                if not re.fullmatch(pattern, attribute.localName or ""):
                    remove(attribute)
            _keep_axes_and_calibration(node)
        elif not (isinstance(node, Text) and parent.localName == "Label"):
            parent.removeChild(node)  # pyright: ignore[reportArgumentType]


def _is_kept(element: Element) -> bool:
    if element.localName == "XMLAnnotation":
        return element.getAttribute("Namespace") == _MODULO
    return element.localName in _AXES_AND_CALIBRATION


def _renumber(document: Document) -> None:
    """Identifiers are free text too, and often hold a path or a host's name."""
    elements = [each for each in descendants(document) if each.hasAttribute("ID")]
    references = [each for each in elements if each.localName == "AnnotationRef"]
    counts: Counter[str] = Counter()
    annotations = {}
    for element in elements:
        kind = (element.localName or "").removeprefix("XML")
        if kind == "AnnotationRef":
            continue
        identifier = f"{kind}:{counts[kind]}"
        counts[kind] += 1
        if kind == "Annotation":
            annotations[element.getAttribute("ID")] = identifier
        element.setAttribute("ID", identifier)
    for reference in references:
        if identifier := annotations.get(reference.getAttribute("ID")):
            reference.setAttribute("ID", identifier)
        else:
            remove(reference)
