"""`dctl bpfa restore`: the usual pipeline, with every choice of the BPFA engine open."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..config.errors import UsageError
from ..config.noises import AWG, INPAINT
from ..config.output import Output
from ..config.treatment import Treatment
from ..imaging.masks import Masks
from ..imaging.reading import read_page
from ..imaging.writing import result_name
from ..models import bpfa
from ..models.arrays.planes import Mask
from ..models.arrays.window import Samples, Window
from ..models.denoiser import Denoiser
from ..models.engines.dictionary import DictionaryEngine
from ..storage import disk
from ..storage.sidecars import carry_sidecars
from . import array_files as files
from .decode import Request, open_input
from .dictionary_tasks import Setup, draw_atoms
from .planning import plan_file
from .stages import make_result


@dataclass(frozen=True, kw_only=True)
class Choices:
    mask: Path | None
    sigma: float | None  # on a 0-255 scale
    dictionary: Path | None  # to start from
    patch: int | None
    uncertainty: Path | None  # where to write it
    picture: Path | None  # where to draw the atoms


@dataclass(frozen=True, kw_only=True)
class RestoredFile:
    output: str
    sigma: float
    noise_model: str
    atoms: int
    uncertainty: str | None
    picture: str | None


class _ChosenEngine(DictionaryEngine):
    """Keeps what it inferred, of which the pipeline wants only the image."""

    def __init__(self, denoiser: Denoiser, setup: Setup, choices: Choices, window: Window) -> None:
        super().__init__(denoiser.device)
        self._setup = setup
        self._choices = choices
        self._sigma = choices.sigma and choices.sigma / window.to_255
        self._start = bpfa.Dictionary.load(choices.dictionary) if choices.dictionary else None
        self.found: list[bpfa.Restoration] = []

    def infer(self, plane: Samples, missing: Mask | None, sigma: float | None) -> bpfa.Restoration:
        is_grey_for_colour = self._start and self._start.channels > plane.shape[2] == 1
        if self._start and is_grey_for_colour:
            plane = plane.repeat(self._start.channels, 2)
        found = bpfa.restore(
            plane,
            missing,
            sigma=self._sigma,
            patch=self._choices.patch,
            dictionary=self._start,
            uncertainty=self._choices.uncertainty is not None,
            progress=self._setup.progress,
            **self._setup.arguments,
        )
        self.found.append(found)
        if is_grey_for_colour:
            return replace(found, image=found.image.mean(2, keepdims=True))
        return found


def restore_file(setup: Setup, path: Path, output: Path, choices: Choices) -> RestoredFile:
    _check(choices)
    request = _request(setup, path, output, choices.mask)
    denoiser = Denoiser(setup.device)
    with files.naming_errors(path), open_input(denoiser, request) as image:
        plan = plan_file(denoiser, image)
        window = plan.plans[0].window
        engine = _ChosenEngine(denoiser, setup, choices, window)
        denoiser.engines[engine.name] = engine
        name = result_name(output.name, image.result_format)
        written = disk.first_free(output.with_name(name))
        with disk.writing(written, like=path) as partial:
            make_result(denoiser, image, plan, partial)
        height, width, _ = image.source.pages[0].shape
    carry_sidecars(path, written)
    found = engine.found[0]
    uncertainty = None
    if choices.uncertainty and found.uncertainty is not None:
        deviations = found.uncertainty[:height, :width] * np.float32(window.span)
        uncertainty = files.write_array(choices.uncertainty, deviations, like=path)
    return RestoredFile(
        output=str(written.absolute()),
        sigma=found.sigma * window.to_255,
        noise_model=found.noise,
        atoms=found.atoms,
        uncertainty=uncertainty,
        picture=draw_atoms(next(iter(found.dictionaries), None), choices.picture, like=path),
    )


def _check(choices: Choices) -> None:
    """Before the work, not after it."""
    if choices.picture:
        files.array_format(choices.picture)
    if choices.uncertainty:
        files.array_format(choices.uncertainty, dtype="float32")
    if choices.sigma is not None and not 0 <= choices.sigma < np.inf:
        raise UsageError(f"sigma must be 0 or more, not {choices.sigma}")


def _request(setup: Setup, path: Path, output: Path, mask: Path | None) -> Request:
    """To inpaint where anything is missing, and otherwise to denoise."""
    with files.open_named(path, setup.max_megapixels) as source:
        files.only_page(source)
        named = files.named_format(output)
        chosen = Output() if named in (None, source.format) else Output(named)
        has_gaps = np.isnan(read_page(source, 0)).any()
        if mask:
            with files.open_named(mask, setup.max_megapixels) as opened:
                has_gaps |= Masks(opened, source).of_page(0).any()
    treatment = Treatment(INPAINT if has_gaps else AWG, DictionaryEngine.name)
    return Request(path, treatment, chosen, setup.max_megapixels, mask=mask)
