"""Which names a file may try, given those that other images have had."""

from collections.abc import Iterator
from itertools import chain

from ...config.home import Place
from ...db.catalogue import Catalogue
from ...storage.store import Store


def unclaimed(
    store: Store, catalogue: Catalogue, places: Iterator[Place], input_sha256: str
) -> Iterator[Place]:
    """`places`, less those of other images, whose files thus need not be read to tell.

    A scanner may have used one name a thousand times. But the first name is nearly always free,
    and the ledger checks whichever it reserves, so that one costs no query here.
    """
    first = next(places)
    if store.exists(first):
        places = chain([first], places)
    else:
        yield first
    yield from catalogue.open_to(input_sha256, places)
