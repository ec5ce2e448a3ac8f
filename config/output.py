"""What a user can ask of a result's file."""

from dataclasses import dataclass

from .errors import UsageError

FORMATS = ("auto", "png", "tiff", "jpeg", "webp")
_OTHER_SPELLINGS = {"jpg": "jpeg", "tif": "tiff"}


def format_name(spelling: str) -> str:
    """One of `FORMATS`, from a name or suffix in any case, such as `PNG` or `.jpg`."""
    name = spelling.lower().removeprefix(".")
    name = _OTHER_SPELLINGS.get(name, name)
    if name not in FORMATS:
        raise UsageError(f"unknown format {spelling!r}; use {', '.join(FORMATS)}")
    return name


@dataclass(frozen=True)
class Output:
    """`auto` keeps a lossless format, and turns a lossy one into PNG."""

    format: str = "auto"
    quality: int | None = None
    strip_metadata: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "format", format_name(self.format))
        if self.quality is not None and self.format not in ("jpeg", "webp"):
            raise UsageError("quality applies only where the format is jpeg or webp")
        if self.quality is not None and not 1 <= self.quality <= 100:
            raise UsageError(f"quality must be from 1 to 100, not {self.quality}")
