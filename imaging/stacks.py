"""A plane of a stack, with the planes beside it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from .reading import read_page
from .source import Axis, Position, Samples, Source


@dataclass(frozen=True)
class Neighbourhood:
    planes: list[Samples]  # in their order along the axis; fewer at the ends of a stack
    centre: int  # which of them was asked for


class SlidingWindow:
    """Gives each page with up to `radius` neighbours on either side, along `axis`.

    Neighbours are of the same channel, stack, shape and type. A page outside any stack has none.
    Asked for pages in their order along the axis, it decodes each of them once.
    """

    def __init__(
        self,
        source: Source,
        axis: Axis,
        radius: int,
        read: Callable[[int], Samples] | None = None,
    ) -> None:
        self._pages = source.pages
        self._axis = axis
        self._radius = radius
        self._indices = {page.position: index for index, page in enumerate(source.pages)}
        # Channels are usually interleaved, so each keeps a window of its own.
        channels = {page.position.channel for page in source.pages if page.position}
        kept = (2 * radius + 2) * max(1, len(channels))
        self._read = lru_cache(kept)(read or (lambda index: read_page(source, index)))

    def around(self, index: int) -> Neighbourhood:
        before = self._neighbours(index, direction=-1)
        after = self._neighbours(index, direction=1)
        indices = [*reversed(before), index, *after]
        return Neighbourhood([self._read(each) for each in indices], centre=len(before))

    def _neighbours(self, index: int, direction: int) -> list[int]:
        """The nearest first."""
        page = self._pages[index]
        if page.position is None:
            return []
        found = []
        for distance in range(1, self._radius + 1):
            other = self._indices.get(_moved(page.position, self._axis, direction * distance))
            if other is None or self._pages[other] != page:
                break
            found.append(other)
        return found


def _moved(position: Position, axis: Axis, steps: int) -> Position:
    if axis == Axis.TIME:
        return replace(position, time=position.time + steps)
    if axis == Axis.DEPTH:
        return replace(position, depth=position.depth + steps)
    return replace(position, channel=position.channel + steps)
