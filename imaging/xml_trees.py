"""XML that is edited and written back. minidom keeps its prefixes, which ElementTree renames."""

from collections.abc import Iterator
from xml.dom import minidom
from xml.dom.minidom import Attr, Document, Element
from xml.parsers.expat import ExpatError

_XMLNS = "http://www.w3.org/2000/xmlns/"
# minidom recurses. Real metadata is a dozen levels deep.
_DEEPEST = 100


def parse(text: bytes | str) -> Document | None:
    """None for what is not well formed, or has a document type, which no metadata needs."""
    try:
        document = minidom.parseString(text)
    except (ExpatError, ValueError, LookupError):
        return None
    level = children(document)
    for _ in range(_DEEPEST):
        level = [child for element in level for child in children(element)]
    if level or document.doctype:
        return None
    return document


def children(parent: Element | Document) -> list[Element]:
    return [node for node in parent.childNodes if isinstance(node, Element)]


def descendants(parent: Element | Document) -> Iterator[Element]:
    for child in children(parent):
        yield child
        yield from descendants(child)


def attributes(element: Element) -> list[Attr]:
    """Without its namespace declarations."""
    return [each for each in _all_attributes(element) if each.namespaceURI != _XMLNS]


def declarations(element: Element) -> list[Attr]:
    return [each for each in _all_attributes(element) if each.namespaceURI == _XMLNS]


def remove(node: Element | Attr) -> None:
    if isinstance(node, Attr):
        if node.ownerElement:
            node.ownerElement.removeAttributeNode(node)
    elif node.parentNode:
        node.parentNode.removeChild(node)


def _all_attributes(element: Element) -> list[Attr]:
    return [each for each in element.attributes.values() if isinstance(each, Attr)]
