"""One part of an image, pixel for pixel, before and after, in a form that a browser shows."""

import base64
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from ...imaging.exif import orientation_only
from ...imaging.reading import read_page
from ...imaging.source import Page, Samples, Source, white_of

Values = NDArray[np.float64]  # (height, width, 1 or 3), in the file's units

_SIDE = 256
_OVERVIEW_SIDE = 96
_OVERVIEW_OVERSAMPLING = 4  # pixels that are averaged into each of the overview's, along a side
_OUTLINE_COLOUR = "#ffb000"
_POSITIONS = 5  # of the crop, tried along each side
_DETAIL_STRIDE = 8  # pixels this far apart differ by the picture more than by its texture
# Percentages that are left out at each end of a range, so that a few pixels do not decide it.
_RESULT_TAIL = 0.1
_INPUT_TAIL = 10  # a tenth of the input may be hot or dead pixels
_REMOVED_TAIL = 0.5


class _Box(NamedTuple):
    rows: slice
    columns: slice


class _Range(NamedTuple):
    """The values that show as black and as white."""

    low: float
    high: float


_EIGHT_BITS = _Range(0, 255)


@dataclass(frozen=True)
class Crops:
    """The pictures are data URLs."""

    before: str
    after: str
    removed: str
    overview: str
    width: int
    height: int
    removed_range: float  # in the file's units: what shows as white
    facts: list[str]


def make_crops(original: Source, result: Source) -> Crops:
    """From the middle page of two files of the same size."""
    index = len(original.pages) // 2
    original_page = original.pages[index]
    result_page = result.pages[index]
    with ThreadPoolExecutor() as pool:
        noisy, clean = pool.map(read_page, (original, result), (index, index))
    box = _most_detailed(clean, result_page)
    before = _visible(noisy[box], original_page)
    after = _visible(clean[box], result_page)
    if noisy.dtype == np.uint16 and clean.dtype == np.uint8:
        after *= white_of(noisy) / 255  # it was scaled to fit a format of 8 bits
    shown = _EIGHT_BITS
    if noisy.dtype != np.uint8:
        shown = _shared_range(before, after)
    removed = np.nan_to_num(before - after)
    size = np.abs(removed)
    limit = float(np.percentile(size, 100 - _REMOVED_TAIL) or size.max())
    exif = orientation_only(result.metadata().exif)
    upright_before = _upright(_picture(before, shown), exif)
    return Crops(
        before=_data_url(upright_before),
        after=_data_url(_upright(_picture(after, shown), exif)),
        removed=_data_url(_upright(_picture(removed, _Range(-limit, limit)), exif)),
        overview=_data_url(_upright(_overview(clean, result_page, box), exif)),
        width=upright_before.width,
        height=upright_before.height,
        removed_range=limit,
        facts=_facts(original_page, index, len(original.pages), shown),
    )


def _visible(samples: Samples, page: Page) -> Values:
    """RGB, or else the first channel, with NaN where there is no data."""
    if page.cmyk:
        inks = _with_nan(samples[..., :4], page)
        colours, black = np.split(inks, [3], axis=-1)
        full = np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else 1
        return (full - colours) * (1 - black / full)
    if page.rgb:
        return _with_nan(samples[..., :3], page)
    return _with_nan(samples[..., :1], page)


def _with_nan(samples: Samples, page: Page) -> Values:
    values = samples.astype(np.float64)
    values[~np.isfinite(values) | (values == page.no_data)] = np.nan
    return values


def _most_detailed(samples: Samples, page: Page) -> _Box:
    """Sky or a blank margin would say little of what denoising did to the picture."""

    def spans(length: int) -> list[slice]:
        starts = np.linspace(0, max(0, length - _SIDE), _POSITIONS).astype(int)
        return [slice(start, start + _SIDE) for start in np.unique(starts).tolist()]

    def detail(box: _Box) -> float:
        coarse = _visible(samples[box][::_DETAIL_STRIDE, ::_DETAIL_STRIDE], page)
        return sum(np.nansum(np.abs(np.diff(coarse, axis=axis))) for axis in (0, 1))

    height, width, _channels = samples.shape
    boxes = [_Box(rows, columns) for rows, columns in product(spans(height), spans(width))]
    return max(boxes, key=detail)


def _shared_range(before: Values, after: Values) -> _Range:
    """The result's, but no narrower than the noise: a dark frame must not turn into blotches.

    Only the bulk of the input counts, so that hot pixels do not leave the picture black.
    """
    of_result = _range(after, _RESULT_TAIL)
    if np.isnan(before).all():
        return of_result
    of_input = _range(before, _INPUT_TAIL)
    return _Range(min(of_result.low, of_input.low), max(of_result.high, of_input.high))


def _range(values: Values, tail: float) -> _Range:
    """Without `tail` percent at each end."""
    known = values[~np.isnan(values)]
    if not known.size:
        return _Range(0, 1)
    low, high = np.percentile(known, (tail, 100 - tail), method="nearest")
    return _Range(float(low), float(high))


def _picture(values: Values, shown: _Range) -> Image.Image:
    middle = (shown.low + shown.high) / 2
    span = (shown.high - shown.low) or 2  # a flat picture shows as mid-grey
    brightness = np.nan_to_num((values - middle) / span + 0.5).clip(0, 1)
    pixels = (brightness * 255).round().astype(np.uint8)
    if pixels.shape[2] == 1:
        return Image.fromarray(pixels[..., 0])
    return Image.fromarray(pixels)


def _overview(samples: Samples, page: Page, box: _Box) -> Image.Image:
    """The whole result, small, with the crop outlined."""
    height, width, _channels = samples.shape
    stride = max(1, max(height, width) // (_OVERVIEW_OVERSAMPLING * _OVERVIEW_SIDE))
    whole = _visible(samples[::stride, ::stride], page)
    shown = _EIGHT_BITS
    if samples.dtype != np.uint8:
        shown = _range(whole, _RESULT_TAIL)
    picture = _picture(whole, shown).convert("RGB")
    picture.thumbnail((_OVERVIEW_SIDE, _OVERVIEW_SIDE))
    left, right = _scaled_ends(box.columns, width, picture.width)
    top, bottom = _scaled_ends(box.rows, height, picture.height)
    ImageDraw.Draw(picture).rectangle((left, top, right, bottom), outline=_OUTLINE_COLOUR)
    return picture


def _scaled_ends(span: slice, length: int, new_length: int) -> list[float]:
    return [min(end, length) * (new_length - 1) / length for end in (span.start, span.stop)]


def _upright(picture: Image.Image, exif: bytes | None) -> Image.Image:
    if exif:
        picture.info["exif"] = exif
        ImageOps.exif_transpose(picture, in_place=True)
    return picture


def _data_url(picture: Image.Image) -> str:
    """Lossless, since compression would add artefacts of its own and smooth the noise."""
    file = io.BytesIO()
    picture.save(file, "WEBP", lossless=True, quality=25, method=1)  # both set only the effort
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"


def _facts(page: Page, index: int, pages: int, shown: _Range) -> list[str]:
    height, width, channels = page.shape
    colours = channels - len(page.alpha)
    facts = [f"{width:,} \N{MULTIPLICATION SIGN} {height:,}, {page.dtype.name}"]
    if pages > 1:
        facts.append(f"page {index + 1} of {pages}")
    if colours > 1 and not (page.rgb or page.cmyk):
        facts.append(f"channel 1 of {colours}")
    if page.dtype != np.uint8:
        facts.append(f"shown from {shown.low:.5g} to {shown.high:.5g}")
    return facts
