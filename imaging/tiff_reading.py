"""TIFF and BigTIFF, including ImageJ, OME and GeoTIFF stacks, a page at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage

from . import ome, tiff_axes, tiff_colours
from .directories import DirectoryReader, PastTheEndError, find
from .exif import Exif, dpi_of
from .refusals import camera_raw, truncated, unsupported
from .source import Format, Metadata, Page, Samples, Source, Stamp
from .tiff_copying import STORAGE, copy_layout
from .tiff_decoding import decode_page, read_uncompressed
from .tiff_pages import load_pages, main_chain
from .tiff_writing import ICC, IPTC, XMP, Arrangement, Layout, is_large, write_pages

_RAW = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
# Their tags point into the file, so a rewritten copy would be corrupt.
_VENDOR_FLAGS = {
    "lsm": "Zeiss LSM",
    "stk": "MetaMorph STK",
    "ndpi": "Hamamatsu NDPI",
    "sis": "Olympus SIS",
}
_SHARED_BY_A_RUN = ("photometric", "planarconfig", "bitspersample", "tile")


@dataclass(frozen=True)
class _Plane:
    """Where one of the source's pages is stored."""

    directory: TiffPage
    main_index: int | None = None  # None for a page that hangs below another
    children: int = 0
    unlisted_at: int | None = None  # the offset of a plane that shares the first one's directory


class TiffSource(Source):
    """Each page of the main chain is followed by its reduced copies, if it has any."""

    format = Format.TIFF

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        try:
            self._reader = DirectoryReader(file)
        except PastTheEndError as error:
            raise truncated("its TIFF header breaks off") from error
        chain = main_chain(self._reader)
        file.seek(0)
        self._tiff = tifffile.TiffFile(cast(Any, file), _multifile=False)
        self._refuse_variants(len(chain))
        self._planes = self._find_planes(chain)
        main_planes = sum(plane.main_index is not None for plane in self._planes)
        stacks = tiff_axes.find_stacks(self._tiff, chain, main_planes)
        self.pages = [_describe(plane, stacks) for plane in self._planes]
        self.axes = stacks.axes
        self.unportable = tiff_colours.unportable(self._planes[0].directory)
        self.scientific = self._tiff.is_ome or self._tiff.is_imagej or self._tiff.is_geotiff

    def read(self, index: int) -> Samples:
        plane = self._planes[index]
        if plane.unlisted_at is None:
            raw = decode_page(plane.directory)
        else:
            raw = read_uncompressed(plane.directory, plane.unlisted_at)
        page = self.pages[index]
        return tiff_colours.to_samples(plane.directory, page, raw).astype(page.dtype, copy=False)

    def metadata(self) -> Metadata:
        tags = self._reader.tags(self._reader.first, without=STORAGE)

        def block(code: int) -> bytes | None:
            tag = find(tags, code)
            return tag and tag.stored(self._reader.dialect.order)

        return Metadata(
            icc=block(ICC),
            exif=Exif.below(self._reader, tags).portable().to_block(),
            xmp=block(XMP),
            iptc=block(IPTC),
            dpi=dpi_of(tags),
        )

    def can_become_float(self) -> bool:
        # ImageJ has no RGB of floats, and applies a calibration function only to integers.
        if self._tiff.is_imagej:
            is_calibrated = "\ncf=" in self._tiff.pages.first.description
            if is_calibrated or any(page.rgb for page in self.pages):
                return False
        return super().can_become_float() and all(
            plane.directory.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
            and not tiff_colours.is_shallow(plane.directory)
            for plane in self._planes
        )

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        layouts = self._layouts(stamp)
        arrangement = self._arrangement(layouts)
        dialect = self._reader.dialect
        if arrangement == Arrangement.ONE_RUN_UNLISTED:
            options = {key: value for key, value in layouts[0].options.items() if key != "tile"}
            layouts[0] = replace(layouts[0], options=options, compress=False)
        elif is_large(layout.page for layout in layouts):
            dialect = replace(dialect, big=True)
        write_pages(path, layouts, self._to_stored(planes), stamp, dialect, arrangement)
        return True

    def _refuse_variants(self, pages: int) -> None:
        if self._tiff.is_dng:
            raise camera_raw()
        first = self._tiff.pages.first
        for description in (first.description, first.description1):
            if ome.is_ome(description):
                ome.refuse_incomplete(description, pages)
        for flag, name in _VENDOR_FLAGS.items():
            if getattr(self._tiff, f"is_{flag}"):
                raise unsupported(f"the {name} variant of TIFF", "Export it as OME-TIFF.")

    def _find_planes(self, chain: list[int]) -> list[_Plane]:
        planes = []
        for index, page in enumerate(load_pages(self._tiff, self._reader, chain)):
            planes.append(_Plane(page.main, index, len(page.children)))
            planes += [_Plane(child) for child in page.children]
        directories = [plane.directory for plane in planes]
        if any(directory.photometric in _RAW for directory in directories):
            raise camera_raw()
        for directory in directories:
            tiff_colours.settle_colour_model(directory)
            tiff_colours.refuse_unsupported(directory)
        first = directories[0]
        for index in range(1, 1 + tiff_axes.unlisted_planes(self._tiff, directories)):
            offset = first.dataoffsets[0] + index * first.nbytes
            planes.append(_Plane(first, index, unlisted_at=offset))
        return planes

    def _layouts(self, stamp: Stamp) -> list[Layout]:
        layouts = []
        for plane, page in zip(self._planes, self.pages, strict=True):
            if plane.unlisted_at is not None:
                layouts.append(layouts[0])
                continue
            layout = copy_layout(self._reader, plane.directory, stamp.page_for(page), stamp)
            for_imagej = self._tiff.is_imagej or self._tiff.is_ome
            layouts.append(replace(layout, children=plane.children, for_imagej=for_imagej))
        return layouts

    def _arrangement(self, layouts: list[Layout]) -> Arrangement:
        """A run gives each plane the first one's tags, so only ImageJ's stacks get one."""
        first = layouts[0]
        if tiff_axes.imagej_planes(self._tiff) < 2 or "bitspersample" in first.options:
            return Arrangement.PAGES
        is_uniform = all(
            not layout.children
            and layout.page.shape == first.page.shape
            and layout.page.dtype == first.page.dtype
            and layout.page.palette == first.page.palette
            and all(layout.options.get(key) == first.options.get(key) for key in _SHARED_BY_A_RUN)
            for layout in layouts
        )
        if not is_uniform or first.page.dtype == bool:
            return Arrangement.PAGES
        is_classic = not self._reader.dialect.big and not self._tiff.is_ome
        is_whole = tiff_axes.imagej_planes(self._tiff) == len(layouts)
        if is_classic and is_whole and is_large(layout.page for layout in layouts):
            return Arrangement.ONE_RUN_UNLISTED
        if any(layout.compress for layout in layouts) or "tile" in first.options:
            return Arrangement.PAGES
        return Arrangement.ONE_RUN

    def _to_stored(self, planes: Iterable[Samples]) -> Iterator[Samples]:
        for index, (plane, samples) in enumerate(zip(self._planes, planes, strict=True)):
            yield tiff_colours.to_stored(plane.directory, self._within_alpha(index, samples))

    def _within_alpha(self, index: int, samples: Samples) -> Samples:
        """Premultiplied colours stay below alpha, except as far as the input's own rose above."""
        extras = tiff_colours.extra_samples(self._planes[index].directory)
        if EXTRASAMPLE.ASSOCALPHA not in extras or samples.dtype.kind != "u":
            return samples
        colours = samples.shape[2] - len(extras)
        alpha = samples[..., [colours + extras.index(EXTRASAMPLE.ASSOCALPHA)]]
        if (samples[..., :colours] <= alpha).all():
            return samples
        ceiling = np.maximum(alpha, self.read(index)[..., :colours])
        return np.dstack([np.minimum(samples[..., :colours], ceiling), samples[..., colours:]])


def _describe(plane: _Plane, stacks: tiff_axes.Stacks) -> Page:
    page = tiff_colours.describe(plane.directory)
    if plane.main_index not in stacks.places:
        return page
    place = stacks.places[plane.main_index]
    return replace(page, channel=place.channel, position=place.position)
