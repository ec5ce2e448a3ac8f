"""`dctl denoise`: files and folders through the pipeline, with no daemon and no database."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from ..config.errors import ImageError, ModelError, UsageError
from ..config.files import walk
from ..config.outcome import Outcome, State
from ..config.treatment import Treatment
from ..imaging.writing import SUFFIXES
from ..models.denoiser import Denoiser
from ..storage import disk, marks, naming, ome
from ..storage.local import LocalStore
from ..storage.sidecars import carry_sidecars, find_namesake
from .decode import Input, Request, open_input
from .encode import result_name
from .planning import plan_file
from .stages import make_result

log = logging.getLogger(__name__)

Progress = Callable[[float], None]


@dataclass(frozen=True, kw_only=True)
class Item:
    """A file to denoise."""

    path: Path
    relative: Path  # its name below the output folder
    reference: Path | None = None
    mask: Path | None = None
    in_output_folder: bool = False  # so the same command would find its result among the inputs
    result_name: str | None = None  # if the user has chosen one


@dataclass(frozen=True, kw_only=True)
class Report:
    """What became of one file: an output and an outcome, or else an error."""

    input: Path
    treatment: Treatment
    output: Path | None = None
    removed: Path | None = None
    outcome: Outcome | None = None
    error: str | None = None
    remedy: str | None = None

    def as_json(self) -> dict[str, Any]:
        """The record of `dctl denoise --json`."""
        record = {"input": str(self.input), "output": None, "state": State.FAILED}
        record["removed"] = self.removed and str(self.removed)
        record["error"] = self.error
        if self.outcome:
            return record | asdict(self.outcome) | {"state": State.DONE, "output": str(self.output)}
        record |= dict.fromkeys(field.name for field in fields(Outcome))
        record |= {"noise": self.treatment.noise, "engine": self.treatment.engine, "review": []}
        if self.remedy is not None:
            record["remedy"] = self.remedy
        return record


def collect(
    inputs: Sequence[Path], folder: Path, reference: Path | None, mask: Path | None = None
) -> list[Item]:
    """Every file named, and every file below each folder named, except earlier results."""
    results = folder.resolve()
    named = set(inputs)
    found: dict[Path, Item] = {}
    for given in inputs:
        if given.is_dir():
            items = _items_below(given, results)
        else:
            items = _named_item(given, results, named)
        for item in items:
            found.setdefault(item.path, item)
    if not found:
        raise UsageError(f"there are no files in {', '.join(map(str, inputs))}")
    if reference and not reference.is_dir() and len(found) > 1:
        raise UsageError("several images need a folder of references, not one file")
    return [
        replace(item, reference=_companion(reference, item), mask=_companion(mask, item))
        for item in found.values()
    ]


def denoise_files(
    denoiser: Denoiser, items: Sequence[Item], folder: Path, template: Request, progress: Progress
) -> Iterator[Report]:
    """A report for each item, as it ends. `progress` gets how many are done, with fractions."""
    for index, item in enumerate(items):
        request = replace(template, path=item.path, reference=item.reference, mask=item.mask)
        report = _report(denoiser, request, item, folder, partial(_offset, progress, index))
        progress(index + 1)
        yield report


def _items_below(given: Path, results: Path) -> Iterator[Item]:
    top = given.resolve()
    in_output_folder = top.is_relative_to(results)
    unreadable: list[OSError] = []
    for path in filter(_may_be_file, walk(given, unreadable)):
        relative = path.relative_to(given)
        if in_output_folder:
            is_result = marks.input_of(path) is not None
        else:
            is_result = (top / relative).is_relative_to(results)
        if not is_result:
            yield Item(path=path, relative=relative, in_output_folder=in_output_folder)
    if unreadable:
        raise UsageError(f"cannot read a folder: {unreadable[0]}")


def _named_item(given: Path, results: Path, named: set[Path]) -> Iterator[Item]:
    """Nothing for a result that is named along with its own input, as by `*.png`."""
    in_output_folder = given.parent.resolve() == results
    if in_output_folder:
        made_from = marks.input_of(given)
        if made_from and made_from != given.name and given.parent / made_from in named:
            return
    yield Item(path=given, relative=Path(given.name), in_output_folder=in_output_folder)


def _may_be_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return True  # it fails alone, with this error, when its turn comes


def _companion(given: Path | None, item: Item) -> Path | None:
    if given is None or not given.is_dir():
        return given
    namesake = find_namesake(LocalStore(), PurePosixPath(given, item.relative))
    return namesake and Path(namesake)


def _offset(progress: Progress, done: int, share: float) -> None:
    progress(done + share)


def _report(
    denoiser: Denoiser, request: Request, item: Item, folder: Path, progress: Progress
) -> Report:
    report = Report(input=item.path, treatment=request.treatment)
    try:
        return _denoise(denoiser, request, item, folder, progress)
    except ImageError as error:
        return replace(report, error=str(error), remedy=error.remedy)
    except (OSError, ModelError) as error:
        return replace(report, error=str(error))
    except Exception as error:  # one image must not cost the rest of the batch
        log.exception("%s crashed", item.path)
        return replace(report, error=f"{type(error).__name__}: {error}")


def _denoise(
    denoiser: Denoiser, request: Request, item: Item, folder: Path, progress: Progress
) -> Report:
    if not item.path.is_file():
        raise ImageError("it is not a regular file", "Give the path of a file or folder.")
    hidden = disk.partial_beside(folder / item.relative)
    hidden_removed = disk.partial_beside(hidden) if request.removed else None
    partials = list(filter(None, (hidden, hidden_removed)))
    removed = None
    try:
        with open_input(denoiser, request) as image:
            _check_chosen_name(item, image)
            plan = plan_file(denoiser, image)
            wanted = hidden.with_name(item.result_name or result_name(image, plan.noise))
            for path in partials:
                disk.create(path, like=item.path)
            outcome = make_result(denoiser, image, plan, hidden, progress, hidden_removed)
        output = _publish(item, hidden, wanted, outcome.output_sha256)
        if hidden_removed and outcome.removed_sha256:
            beside = output.absolute().with_name(naming.removed_name(output.name))
            removed = _publish(item, hidden_removed, beside, outcome.removed_sha256)
    finally:
        for path in partials:
            disk.remove(path)
    if not request.output.strip_metadata:
        carry_sidecars(item.path, output)
    return Report(
        input=item.path,
        treatment=request.treatment,
        output=output.absolute(),
        removed=removed,
        outcome=outcome,
    )


def _check_chosen_name(item: Item, image: Input) -> None:
    if item.result_name is None:
        return
    suffix = Path(item.result_name).suffix
    if suffix.lower() not in SUFFIXES[image.result_format]:
        raise ImageError(
            f"its result cannot be written as {suffix}",
            "End the name with .png, .tif, .jpg or .webp, or give a folder.",
        )
    is_renamed = item.result_name != item.path.name and image.result_format == "tiff"
    if is_renamed and b"FileName=" in (ome.read_xml(item.path) or b""):
        raise ImageError(
            "this OME-TIFF names its own file inside, so its result must keep that name",
            "Give a folder as the output.",
        )


def _publish(item: Item, hidden: Path, wanted: Path, sha256: str) -> Path:
    """Nothing is replaced: a taken name is numbered, unless it already holds this very result."""
    output = next(
        path
        for path in naming.alternatives(wanted, hidden)
        if not os.path.lexists(path) or disk.holds(path, sha256)
    )
    if not output.exists():
        if item.in_output_folder:
            marks.mark_result(hidden, output, sha256, item.path.name)
        disk.rename(hidden, output)
    return output
