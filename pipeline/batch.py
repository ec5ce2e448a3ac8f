"""`dctl denoise`: files and folders through the pipeline, with no daemon and no database."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from ..config.errors import ImageError, ModelError, UsageError
from ..config.files import walk
from ..config.outcome import Outcome, State
from ..models.denoiser import Denoiser
from ..storage import disk
from ..storage.sidecars import carry_sidecars, find_namesake
from .decode import Request, open_input
from .encode import result_name
from .planning import plan_file
from .stages import make_result

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Item:
    path: Path
    relative: Path  # its name below the output folder
    reference: Path | None
    mask: Path | None


def collect(
    inputs: Sequence[Path], folder: Path, reference: Path | None, mask: Path | None = None
) -> list[Item]:
    """Every file named, and every file below each folder named, except earlier results."""
    found: dict[Path, Path] = {}
    unreadable: list[OSError] = []
    for given in inputs:
        if not given.is_dir():
            found.setdefault(given, Path(given.name))
            continue
        top, results = given.resolve(), folder.resolve()
        nested = results.relative_to(top) if top in results.parents else None
        for path in filter(Path.is_file, walk(given, unreadable)):
            if not (nested and path.relative_to(given).is_relative_to(nested)):
                found.setdefault(path, path.relative_to(given))
    if unreadable:
        raise UsageError(f"cannot read a folder: {unreadable[0]}")
    if not found:
        raise UsageError(f"there are no files in {', '.join(map(str, inputs))}")
    if reference and not reference.is_dir() and len(found) > 1:
        raise UsageError("several images need a folder of references, not one file")
    return [
        Item(path, name, _companion(reference, name), _companion(mask, name))
        for path, name in found.items()
    ]


def _companion(given: Path | None, name: Path) -> Path | None:
    return find_namesake(given / name) if given and given.is_dir() else given


def denoise_files(
    denoiser: Denoiser,
    items: Sequence[Item],
    folder: Path,
    template: Request,
    progress: Callable[[float], None],
) -> Iterator[dict[str, Any]]:
    """A record for each item, as it ends. `progress` gets how many are done, with fractions."""
    for index, item in enumerate(items):
        record = {"input": str(item.path), "output": None, "state": State.FAILED, "error": None}
        record |= dict.fromkeys(field.name for field in fields(Outcome))
        record |= {"noise": template.treatment.noise, "engine": template.treatment.engine}
        request = replace(template, path=item.path, reference=item.reference, mask=item.mask)
        try:
            path, outcome = _denoise(
                denoiser,
                request,
                folder / item.relative,
                lambda share, done=index: progress(done + share),
            )
        except ImageError as error:
            record.update(error=str(error), remedy=error.remedy)
        except (OSError, ModelError) as error:
            record.update(error=str(error))
        except Exception as error:  # one image must not cost the rest of the batch
            log.exception("%s crashed", item.path)
            record.update(error=f"{type(error).__name__}: {error}")
        else:
            record.update(asdict(outcome), state=State.DONE, output=str(path.absolute()))
        progress(index + 1)
        yield record


def _denoise(
    denoiser: Denoiser, request: Request, wanted: Path, progress: Callable[[float], None]
) -> tuple[Path, Outcome]:
    """Nothing is replaced: a taken name is numbered, unless it already holds this very result."""
    if not request.path.is_file():
        raise ImageError("it is not a regular file", "Give the path of a file or folder.")
    partial = wanted.with_name(f".denoised-{os.getpid()}.part")
    try:
        with open_input(denoiser, request) as image:
            plan = plan_file(denoiser, image)
            partial.parent.mkdir(parents=True, exist_ok=True)
            outcome = make_result(denoiser, image, plan, partial, progress)
            names = disk.numbered(wanted.with_name(result_name(image, plan.noise)))
        path = next(
            p for p in names if not os.path.lexists(p) or disk.holds(p, outcome.output_sha256)
        )
        if not path.exists():
            disk.rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    carry_sidecars(request.path, path)
    return path, outcome
