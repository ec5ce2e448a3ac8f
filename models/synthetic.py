"""Generated clean pictures: content that photographs lack, for training, demos and tests."""

import string
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Pixels = NDArray[np.uint8]


def leaves(rng: Generator, size: int) -> Pixels:
    """Overlapping shaded and patterned shapes, whose statistics resemble a photograph's."""
    side = 2 * size
    labels = Image.new("I", (side, side))
    draw = ImageDraw.Draw(labels)
    count = int(rng.integers(60, 500) * (size / 256) ** 1.5) + 2
    radii = np.minimum(side / 4, rng.uniform(8, 20) / rng.random(count) ** 0.7)
    largest_first = sorted(radii, reverse=True)
    for label in range(1, count):  # label 0 is the ground
        radius = largest_first[label]
        centre = rng.uniform(0, side, 2)
        if rng.random() < 0.5:
            draw.circle(tuple(centre), radius, fill=label)
        else:
            draw.polygon((centre + rng.normal(0, radius, (4, 2))).ravel().tolist(), fill=label)
    label = np.asarray(labels)
    rows, columns = np.ogrid[:side, :side]
    slow = rng.normal(0, 0.015, (2, count))  # each shape's shading, in radians a pixel
    fast = rng.normal(0, 0.45, (2, count))  # and its pattern
    contrast = rng.uniform(0, 0.25, count) * (rng.random(count) < 0.2)
    shade = 0.1 * np.sin(slow[0, label] * rows + slow[1, label] * columns)
    shade += contrast[label] * np.sin(fast[0, label] * rows + fast[1, label] * columns)
    vividness = rng.choice((0.08, 0.08, 0.5))
    colours = rng.uniform(0.15, 0.85, (count, 1)) + rng.normal(0, vividness, (count, 3))
    picture = _picture(colours[label] + shade[..., None])
    return np.asarray(picture.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5))).reduce(2))


def page(rng: Generator, size: int) -> Pixels:
    """Text and rules, often in pure black and white."""
    paper = (255, 255, 255)
    ink = (0, 0, 0)
    if rng.random() < 0.5:
        paper = tuple(rng.integers(190, 256, 3))
        ink = tuple(rng.integers(0, 90, 3))
    if rng.random() < 0.2:
        ink = tuple(rng.choice((0, 0, 128, 255), 3))
    if rng.random() < 0.2:
        paper, ink = ink, paper
    picture = Image.new("RGB", (size, size), paper)
    draw = ImageDraw.Draw(picture)
    draw.fontmode = "1" if rng.random() < 0.25 else "L"
    height = int(rng.integers(10, 36))
    font = ImageFont.load_default(height)
    letters = list(string.ascii_letters + string.ascii_lowercase + string.digits + " " * 16)
    for top in range(0, size, int(height * 1.3)):
        draw.text((2, top), "".join(rng.choice(letters, 3 * size // height)), ink, font)
    for _ in range(rng.integers(0, 4)):
        x, y, right, bottom = np.sort(rng.integers(0, size, (2, 2)), axis=0).ravel().tolist()
        draw.rectangle((x, y, right, bottom), outline=ink, width=int(rng.integers(1, 4)))
        draw.line(rng.integers(0, size, 4).tolist(), ink, int(rng.integers(1, 4)))
    return np.asarray(picture.filter(ImageFilter.GaussianBlur(max(0, rng.uniform(-0.8, 0.8)))))


def lettering(rng: Generator, size: int) -> Pixels:
    """Lines of white words, figures and punctuation on black, in one channel."""
    picture = Image.new("L", (size, size))
    draw = ImageDraw.Draw(picture)
    characters = list(string.ascii_letters + string.digits + "ii..,,:;'-!" + " " * 10)
    top = 0
    while top < size:
        height = int(rng.integers(11, 30))
        line = "".join(rng.choice(characters, 3 * size // height))
        draw.text((0, top), line, 255, ImageFont.load_default(height))
        top += int(height * rng.uniform(1.2, 2))
    return np.asarray(picture)


def cells(rng: Generator, size: int) -> Pixels:
    """Bright spots and filaments on a dark ground, as under a fluorescence microscope."""
    total = np.full((size, size, 3), rng.uniform(0, 0.08))
    for radius, count in ((28, 5), (6, 25), (2, 90)):
        layer = Image.new("L", (2 * size, 2 * size))
        draw = ImageDraw.Draw(layer)
        for _ in range(int(count * rng.uniform(0.3, 2) * (size / 256) ** 2) + 1):
            centre = rng.uniform(0, 2 * size, 2)
            brightness = int(rng.integers(40, 220))
            if radius > 2 or rng.random() < 0.6:
                draw.circle(tuple(centre), radius * rng.uniform(1, 2), fill=brightness)
            else:
                steps = rng.normal(0, 8, 2) + rng.normal(0, 2, (20, 2)).cumsum(0)
                draw.line((centre + steps.cumsum(0)).ravel().tolist(), brightness, 3)
        blurred = layer.filter(ImageFilter.GaussianBlur(rng.uniform(1.2, 3) + radius / 8))
        total += np.asarray(blurred.reduce(2))[..., None] / 255 * rng.uniform(0.3, 1, 3)
    return np.asarray(_picture(total))


def _picture(values: NDArray[np.floating]) -> Image.Image:
    return Image.fromarray((values.clip(0, 1) * 255).round().astype(np.uint8))


GENERATORS: tuple[Callable[[Generator, int], Pixels], ...] = (leaves, leaves, page, cells)
