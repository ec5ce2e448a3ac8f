"""The causes for which a file is refused, each with its remedy."""

from ..config.errors import ImageError, IncompleteImageError


def truncated(detail: str) -> IncompleteImageError:
    return IncompleteImageError(f"the file is truncated: {detail}", "Copy the whole file again.")


def damaged(detail: object) -> ImageError:
    return ImageError(f"the file is damaged: {detail}", "Restore it from another copy.")


def unsupported(what: str, remedy: str = "Export it as TIFF or PNG.") -> ImageError:
    return ImageError(f"{what} is not supported", remedy)


def animation() -> ImageError:
    return unsupported("animation", "Export its frames as a multi-page TIFF or as separate files.")


def camera_raw() -> ImageError:
    return unsupported("camera raw", "Develop it to a 16-bit TIFF first.")


def expands_too_far(detail: str) -> ImageError:
    remedy = "If it is a real stack, split it or save it uncompressed."
    return ImageError(f"the file expands too far: {detail}", remedy)
