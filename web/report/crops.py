"""One part of an image, pixel for pixel, before and after, in a form that a browser shows."""

import base64
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from ...imaging.exif import orientation_only
from ...imaging.reading import read_page
from ...imaging.source import Page, Samples, Source, white_of

Values = NDArray[np.float64]
Box = tuple[slice, slice]

_SIDE = 256
_OVERVIEW_SIDE = 96
_PLACES = 5  # tried along each side
_BLOCK = 8


@dataclass(frozen=True)
class Crops:
    """The pictures are data URLs."""

    before: str
    after: str
    removed: str
    overview: str
    size: tuple[int, int]
    removed_range: float  # in the file's units: what shows as white
    facts: list[str]


def make_crops(original: Source, result: Source) -> Crops:
    """From the middle page of two files of the same size."""
    index = len(original.pages) // 2
    page, written = original.pages[index], result.pages[index]
    with ThreadPoolExecutor() as pool:
        noisy, clean = pool.map(read_page, (original, result), (index, index))
    # A format that holds less depth than the input was scaled to fit.
    narrowed = clean.dtype == np.uint8 and noisy.dtype == np.uint16
    scale = white_of(noisy) / 255 if narrowed else 1
    box = _most_detailed(clean, written)
    before, after = _visible(noisy[box], page), _visible(clean[box], written) * scale
    whole = _visible(_thinned(clean), written)
    low, high = (0, 255) if noisy.dtype == np.uint8 else _shared_range(before, after)
    removed = np.nan_to_num(before - after)
    limit = float(np.percentile(np.abs(removed), 99.5) or np.abs(removed).max())
    exif = orientation_only(result.metadata().exif)
    pictures = [
        _picture(before, low, high),
        _picture(after, low, high),
        _picture(removed, -limit, limit),
        _overview(whole, clean.dtype == np.uint8, box, clean.shape),
    ]
    upright = [_upright(picture, exif) for picture in pictures]
    facts = _facts(page, index, len(original.pages), low, high)
    shown_before, shown_after, shown_removed, overview = map(_data_url, upright)
    return Crops(shown_before, shown_after, shown_removed, overview, upright[0].size, limit, facts)


def _visible(samples: Samples, page: Page) -> Values:
    """One or three channels, with NaN where there is no data."""
    values = samples[..., :4].astype(np.float64)
    values[~np.isfinite(values) | (values == page.no_data)] = np.nan
    if page.cmyk:
        white = np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else 1
        return (white - values[..., :3]) * (1 - values[..., 3:] / white)
    return values[..., : 3 if page.rgb else 1]


def _most_detailed(samples: Samples, page: Page) -> Box:
    """Sky or a blank margin would say little of what denoising did to the picture."""

    def runs(length: int) -> list[slice]:
        starts = np.linspace(0, max(0, length - _SIDE), _PLACES).astype(int)
        return [slice(start, start + _SIDE) for start in dict.fromkeys(starts.tolist())]

    def detail(box: Box) -> float:
        coarse = _visible(samples[box][::_BLOCK, ::_BLOCK], page)
        return sum(np.nansum(np.abs(np.diff(coarse, axis=axis))) for axis in (0, 1))

    return max(product(runs(samples.shape[0]), runs(samples.shape[1])), key=detail)


def _shared_range(before: Values, after: Values) -> tuple[float, float]:
    """The result's, but no narrower than the noise: a dark frame must not turn into blotches.

    Only the bulk of the input counts, so that hot pixels do not leave the picture black.
    """
    ranges = [_range(after), *([] if np.isnan(before).all() else [_range(before, tail=10)])]
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _range(values: Values, tail: float = 0.1) -> tuple[float, float]:
    """Without `tail` percent at each end."""
    known = values[~np.isnan(values)]
    low, high = np.percentile(known, (tail, 100 - tail), method="nearest") if known.size else (0, 1)
    return float(low), float(high)


def _picture(values: Values, low: float, high: float) -> Image.Image:
    half = (high - low) / 2 or 1  # a flat picture shows as mid-grey
    unit = np.nan_to_num((values - (low + high) / 2) / half / 2 + 0.5).clip(0, 1)
    pixels = (unit * 255).round().astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _thinned(samples: Samples) -> Samples:
    step = max(1, max(samples.shape[:2]) // (4 * _OVERVIEW_SIDE))
    return samples[::step, ::step]


def _overview(whole: Values, as_it_is: bool, box: Box, shape: tuple[int, ...]) -> Image.Image:
    """The whole result, small, with the crop outlined."""
    picture = _picture(whole, *((0, 255) if as_it_is else _range(whole))).convert("RGB")
    picture.thumbnail((_OVERVIEW_SIDE, _OVERVIEW_SIDE))
    (top, bottom), (left, right) = (
        [min(at, full) * (small - 1) / full for at in (run.start, run.stop)]
        for run, full, small in zip(box, shape[:2], picture.size[::-1], strict=True)
    )
    ImageDraw.Draw(picture).rectangle((left, top, right, bottom), outline="#ffb000")
    return picture


def _upright(picture: Image.Image, exif: bytes | None) -> Image.Image:
    if exif:
        picture.info["exif"] = exif
        ImageOps.exif_transpose(picture, in_place=True)
    return picture


def _data_url(picture: Image.Image) -> str:
    """Lossless, since compression would add artefacts of its own and smooth the noise."""
    file = io.BytesIO()
    picture.save(file, "WEBP", lossless=True, quality=25, method=1)
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"


def _facts(page: Page, index: int, pages: int, low: float, high: float) -> list[str]:
    height, width, channels = page.shape
    colours = channels - len(page.alpha)
    facts: dict[str, Any] = {
        f"{width:,} \N{MULTIPLICATION SIGN} {height:,}, {page.dtype.name}": True,
        f"page {index + 1} of {pages}": pages > 1,
        f"channel 1 of {colours}": colours > 1 and not (page.rgb or page.cmyk),
        f"shown from {low:.5g} to {high:.5g}": page.dtype != np.uint8,
    }
    return [fact for fact, applies in facts.items() if applies]
