"""XMP packets: what a result must leave out of them, and JPEG's way of splitting long ones."""

import hashlib
from dataclasses import dataclass
from xml.dom.minidom import Attr, Document, Element

from .xml_trees import attributes, children, declarations, descendants, parse, remove

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_NOTE = "http://ns.adobe.com/xmp/note/"
_EVERY_NAME = ("",)
# By namespace, how the names of these properties start. Some hold the untreated picture. The
# rest name something stored after it, which no result has: a gain map, a video, more XMP.
_UNTRUE_OF_A_RESULT = {
    "http://ns.adobe.com/xap/1.0/": ("Thumbnails",),
    "http://ns.adobe.com/xap/1.0/g/img/": _EVERY_NAME,
    "http://ns.google.com/photos/1.0/image/": _EVERY_NAME,
    "http://ns.google.com/photos/1.0/camera/": ("MotionPhoto", "MicroVideo", "RelitInputImage"),
    "http://ns.google.com/photos/1.0/container/": _EVERY_NAME,
    "http://ns.google.com/photos/dd/1.0/device/": _EVERY_NAME,
    "http://ns.adobe.com/hdr-gain-map/1.0/": _EVERY_NAME,
    "http://ns.apple.com/HDRGainMap/1.0/": _EVERY_NAME,
    "http://ns.apple.com/pixeldatainfo/1.0/": _EVERY_NAME,
    _NOTE: ("HasExtendedXMP",),
}
_ROOM_FOR_DIGEST = 128  # the property that names an extension, with its namespace

Property = Element | Attr


@dataclass(frozen=True)
class Parts:
    main: bytes
    extension: bytes = b""
    digest: bytes = b""  # by which the main part names its extension


def for_result(packet: bytes) -> bytes:
    """Byte for byte, unless it has a property that is untrue of a result."""
    if not _may_be_untrue(packet):
        return packet
    document = _parse(packet)
    if document is None:
        return b""  # it cannot be edited, and must not leak
    untrue = []
    for element in descendants(document):
        untrue += filter(_is_untrue, [element, *attributes(element)])
    if not untrue:
        return packet
    for node in untrue:
        remove(node)
    _remove_unused_namespaces(document)
    return _serialise(document)


def merge(main: bytes, extension: bytes) -> bytes:
    """One packet with the properties of both. Only `main` if either is malformed."""
    document = _parse(main)
    extra = _parse(extension)
    if document is None or extra is None:
        return main
    for root in document.getElementsByTagNameNS(_RDF, "RDF")[:1]:
        for description in _descriptions(extra):
            _declare_inherited_namespaces(description)
            root.appendChild(document.importNode(description, True))
    return _serialise(document)


def split(packet: bytes, room: int) -> Parts | None:
    """Moves the largest properties to an extension until the rest fits. None if it never does."""
    if len(packet) <= room:
        return Parts(packet)
    main = _parse(packet)
    extra = _parse(packet)
    if main is None or extra is None or not _descriptions(main):
        return None
    excess = len(_serialise(main)) + _ROOM_FOR_DIGEST - room
    pairs = zip(_properties(main), _properties(extra), strict=True)
    for in_main, in_extra in sorted(pairs, key=lambda pair: -_size(pair[0])):
        if excess > 0:
            excess -= _size(in_main)
            remove(in_main)
        else:
            remove(in_extra)
    extension = children(extra)[0].toxml().encode()
    digest = hashlib.md5(extension, usedforsecurity=False).hexdigest().upper()
    description = _descriptions(main)[0]
    description.setAttribute("xmlns:xmpNote", _NOTE)
    description.setAttribute("xmpNote:HasExtendedXMP", digest)
    parts = Parts(_serialise(main), extension, digest.encode())
    if len(parts.main) > room:
        return None
    return parts


def _parse(packet: bytes) -> Document | None:
    return parse(packet) or parse(packet.strip(b"\0 \r\n"))


def _serialise(document: Document) -> bytes:
    """With no XML declaration, which a packet must not have."""
    return "".join(node.toxml() for node in document.childNodes).encode()


def _may_be_untrue(packet: bytes) -> bool:
    """Spares most packets from being parsed."""
    text = packet.replace(b"\0", b"").decode("latin-1")  # also reads UTF-16
    return any(
        namespace in text and any(name in text for name in names)
        for namespace, names in _UNTRUE_OF_A_RESULT.items()
    )


def _is_untrue(node: Property) -> bool:
    names = _UNTRUE_OF_A_RESULT.get(node.namespaceURI or "", ())
    return (node.localName or "").startswith(names)


def _remove_unused_namespaces(document: Document) -> None:
    """Some viewers take the mere name of the gain map's namespace for a gain map."""
    elements = list(descendants(document))
    used = {node.namespaceURI for each in elements for node in (each, *attributes(each))}
    for element in elements:
        for declaration in declarations(element):
            if declaration.value not in used:
                remove(declaration)


def _declare_inherited_namespaces(element: Element) -> None:
    ancestor = element.parentNode
    while isinstance(ancestor, Element):
        for declaration in declarations(ancestor):
            if not element.hasAttribute(declaration.name):
                element.setAttributeNS(
                    declaration.namespaceURI, declaration.name, declaration.value
                )
        ancestor = ancestor.parentNode


def _descriptions(document: Document) -> list[Element]:
    roots = document.getElementsByTagNameNS(_RDF, "RDF")
    return [description for root in roots for description in children(root)]


def _properties(document: Document) -> list[Property]:
    found: list[Property] = []
    for description in _descriptions(document):
        found += [each for each in attributes(description) if each.namespaceURI != _RDF]
        found += children(description)
    return found


def _size(node: Property) -> int:
    if isinstance(node, Attr):
        return len(node.name) + len(node.value.encode())
    return len(node.toxml().encode())
