"""Axes, positions and neighbours."""

import io

import numpy as np
import pytest
import tifffile

from denoised.imaging.reading import read_page
from denoised.imaging.source import Axis
from denoised.imaging.stacks import SlidingWindow

from .samples import tiff

TIMES, DEPTHS, CHANNELS = np.indices((2, 5, 3, 6, 6), np.uint8)[:3]
STACK = 100 * TIMES + 10 * DEPTHS + CHANNELS  # each plane's value spells its position
IMAGEJ = {"imagej": True, "metadata": {"axes": "TZCYX"}}


@pytest.mark.parametrize(
    ("stack", "axes", "options"),
    [
        (STACK, "TZC", {"imagej": True}),
        (STACK, "TZC", {"imagej": True, "truncate": True}),
        (STACK, "TZC", {"imagej": True, "compression": "zlib"}),
        (STACK.transpose(2, 0, 1, 3, 4), "CTZ", {"ome": True}),
        (STACK.transpose(1, 2, 0, 3, 4), "ZCT", {}),
    ],
)
def test_each_page_knows_its_position(files, stack, axes, options):
    data = tiff(stack, photometric="minisblack", metadata={"axes": axes + "YX"}, **options)
    with files.open(data) as source:
        assert "".join(source.axes) == axes
        for index, page in enumerate(source.pages):
            at = page.position
            assert read_page(source, index).max() == 100 * at.time + 10 * at.depth + at.channel
        assert len(source.pages) == 30
        assert len(set(source.pages)) == 3  # as keys, pages differ only by their channel


def values(neighbourhood):
    return [plane.max() for plane in neighbourhood.planes], neighbourhood.centre


def test_a_window_stays_within_its_channel_and_time(files):
    with files.open(tiff(STACK, **IMAGEJ)) as source:
        depths = SlidingWindow(source, Axis.DEPTH, 2)
        assert values(depths.around(7)) == ([1, 11, 21, 31, 41], 2)
        assert values(depths.around(15)) == ([100, 110, 120], 0)
        assert values(SlidingWindow(source, Axis.TIME, 2).around(19)) == ([11, 111], 1)


def test_a_window_that_slides_decodes_each_plane_once(files):
    decoded = []

    def read(index):
        decoded.append(index)
        return read_page(source, index)

    with files.open(tiff(STACK, **IMAGEJ)) as source:
        window = SlidingWindow(source, Axis.DEPTH, 1, read)
        for index in range(30):
            window.around(index)
    assert sorted(decoded) == list(range(30))


def test_pages_with_no_axes_have_no_neighbours(files):
    with files.open(tiff(STACK[0, :, 0], metadata=None)) as source:
        assert source.axes == ()
        assert values(SlidingWindow(source, Axis.DEPTH, 1).around(2)) == ([20], 0)


def test_two_series_are_not_neighbours(files):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, ome=True) as writer:
        for series in STACK[:, :, 0]:
            writer.write(series, metadata={"axes": "ZYX"})
    with files.open(file.getvalue()) as source:
        assert values(SlidingWindow(source, Axis.DEPTH, 1).around(4)) == ([30, 40], 1)
