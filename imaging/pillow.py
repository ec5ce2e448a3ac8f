"""Pages as Pillow's images, for the formats that it encodes."""

from PIL import Image

from .depth import rescale
from .source import Page, Samples, white_of


def to_pillow(page: Page, plane: Samples) -> Image.Image:
    height, width, channels = plane.shape
    if page.palette:
        image = Image.fromarray(page.palette.to_indices(plane[..., 0]))
        image.putpalette(page.palette.table)
        return image
    if page.cmyk:
        return Image.frombytes("CMYK", (width, height), plane.tobytes())
    if channels == 1:
        return Image.fromarray(plane[..., 0])
    return Image.fromarray(plane)


def eight_bit_image(page: Page, plane: Samples) -> Image.Image:
    """With no palette, and as bright as the page is."""
    if page.palette:
        image = Image.fromarray(page.palette.colours[page.palette.to_indices(plane[..., 0])])
        if page.palette.by_index:
            return image
        return image.convert("L")
    if plane.dtype.itemsize > 1:
        plane = rescale(plane, white_of(plane), 255)
    return to_pillow(page, plane)
