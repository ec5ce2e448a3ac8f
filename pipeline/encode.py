"""The last stage: write restored pages as a file, or copy a file that needs nothing."""

import shutil
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from ..config.noises import NONE
from ..imaging import writing
from ..imaging.source import Samples, Stamp
from ..storage.disk import flush
from .decode import Input
from .planning import FilePlan


def result_name(image: Input, noise: str) -> str:
    """The input's name, with the suffix of the result's format."""
    name = image.request.path.name
    if _is_copied(image, noise):
        return name
    return writing.result_name(name, image.result_format)


def encode(image: Input, plan: FilePlan, planes: Iterable[Samples], path: Path) -> None:
    """Write to `path`, which keeps its permissions if it exists, and flush it to disk."""
    output = image.request.output
    with image.stopwatch.timing("write"):
        if _is_copied(image, plan.noise):
            for _ in planes:  # a damaged page must not pass as clean
                pass
            shutil.copyfile(image.request.path, path)
        else:
            stamp = Stamp(
                note_of(image, plan), output.strip_metadata, output.quality, plan.as_float
            )
            writing.write_result(path, image.result_format, image.source, planes, stamp)
        flush(path)


def note_of(image: Input, plan: FilePlan) -> str:
    """What a file says of how it was made."""
    return f"{_software()} ({image.treatment.engine}, {plan.noise})"


def _is_copied(image: Input, noise: str) -> bool:
    output = image.request.output
    same_format = output.format in ("auto", image.source.format)
    return noise == NONE and same_format and not output.strip_metadata


@cache
def _software() -> str:
    return f"denoised {version('denoised')}"
