"""What holds for every writer."""

import errno
import resource
import stat

import numpy as np
import pytest
from PIL import Image

from denoised.config.errors import ImageError, IncompleteImageError, UsageError
from denoised.config.output import Output
from denoised.imaging.checking import check_result
from denoised.imaging.reading import open_image, read_page
from denoised.imaging.source import Page, Stamp
from denoised.imaging.writing import write_result

PIXELS = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
WRITERS = [
    ("png", "png"),
    ("tiff", "tiff"),
    ("bmp", "bmp"),
    ("ppm", "pnm"),
    ("jp2", "jpeg2000"),
    ("bmp", "png"),
    ("bmp", "tiff"),
    ("bmp", "jpeg"),
    ("bmp", "webp"),
]


@pytest.fixture(params=WRITERS, ids="-".join)
def write(request, tmp_path):
    suffix, chosen = request.param
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(PIXELS).save(path)
    with open_image(path, 1) as source:
        planes = [read_page(source, 0)]
        yield lambda result: write_result(result, chosen, source, planes, Stamp("test"))


@pytest.mark.parametrize("missing", [1, 5000])
def test_a_write_that_is_cut_short_gives_the_systems_error(write, tmp_path, missing):
    result = tmp_path / "result"
    write(result)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (result.stat().st_size - missing, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            write(result)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG


def test_a_file_made_beforehand_is_written_into(write, tmp_path):
    result = tmp_path / "result"
    result.touch(0o600)
    with result.open("rb") as held:
        write(result)
        assert held.read() == result.read_bytes()
    assert stat.S_IMODE(result.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("chosen", "pages", "cause"),
    [
        ("tiff", [Page.plain(96, 128, 3, np.uint8)], "is png, not tiff"),
        ("png", [Page.plain(96, 128, 3, np.uint8)] * 2, "1 pages, not 2"),
        ("png", [Page.plain(128, 96, 3, np.uint8)], "a page is"),
        ("png", [Page.plain(96, 128, 4, np.uint8)], "a page is"),
        ("png", [Page.plain(96, 128, 3, np.uint16)], "a page is"),
    ],
)
def test_a_result_unlike_its_input_fails_the_check(tmp_path, chosen, pages, cause):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    with pytest.raises(ImageError, match=cause):
        check_result(tmp_path / "a.png", chosen, pages)


def test_a_result_that_does_not_open_is_not_blamed_on_an_unfinished_copy(tmp_path):
    (tmp_path / "result").touch()
    with pytest.raises(ImageError, match="result failed its check") as caught:
        check_result(tmp_path / "result", "png", [])
    assert not isinstance(caught.value, IncompleteImageError)


@pytest.mark.parametrize(
    ("spelling", "name"), [("PNG", "png"), ("jpg", "jpeg"), (".TIF", "tiff"), ("Auto", "auto")]
)
def test_a_format_may_be_spelt_as_people_do(spelling, name):
    assert Output(spelling) == Output(name)
    assert Output(spelling).format == name


def test_an_unknown_format_is_refused():
    with pytest.raises(UsageError, match="unknown format 'GIF'"):
        Output("GIF")
