"""One image file in, one result file out: read, plan, denoise, score, write.

The daemon and `dctl denoise` both run these stages. Stacks pass through a page at a time.
"""

import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

import numpy as np

from ..config.errors import ImageError, MaskMissingError, UsageError
from ..config.output import Output
from ..config.treatment import INPAINT, NONE, Treatment
from ..db.records import Outcome
from ..imaging.facts import file_facts
from ..imaging.masks import Masks
from ..imaging.reading import open_image, read_page
from ..imaging.source import Page, Samples, Source, Stamp, white_of
from ..imaging.writing import choose_format, result_name, write_result
from ..models.denoiser import Denoiser, channel_groups
from ..models.plan import Facts, Plan
from ..models.planes import Mask
from .disk import flush, sha256
from .sampling import typical_planes
from .scoring import Scorer

_SOFTWARE = f"denoised {version('denoised')}"


@dataclass(frozen=True)
class Request:
    path: Path
    treatment: Treatment
    output: Output
    max_megapixels: float
    reference: Path | None = None
    mask: Path | None = None  # for `inpaint`; white is missing


class Pipeline:
    """An open image. `plan` says what it needs, and `write` does it."""

    def __init__(self, stack: ExitStack, denoiser: Denoiser, request: Request) -> None:
        self._stack, self._denoiser, self._request = stack, denoiser, request
        self._treatment = denoiser.library.settle(request.treatment)
        self._timings: defaultdict[str, float] = defaultdict(float)
        self._plans: dict[Page, list[tuple[slice, Plan]]] = {}
        self._only_page: Samples | None = None
        self._facts: list[Facts] = []
        with self._timed("read"):
            self._source: Source = stack.enter_context(
                open_image(request.path, request.max_megapixels)
            )
            self._file_facts = file_facts(self._source)
        self._masks = self._open_masks() if self._treatment.noise == INPAINT else None
        self._format = choose_format(self._source, request.output)
        self.samples = sum(
            page.shape[0] * page.shape[1] * page.shape[2] for page in self._source.pages
        )

    def plan(self) -> str:
        """Decide noise type, range and level once per channel of a stack. Returns the type."""
        alike: defaultdict[Page, list[int]] = defaultdict(list)
        for index, page in enumerate(self._source.pages):
            alike[page].append(index)
        for page, indices in alike.items():
            planes = typical_planes(page, indices, self._read)
            self._plans[page] = list(self._plan_channels(page, planes))
        return self._noise()

    def result_name(self) -> str:
        name = self._request.path.name
        return name if self._is_copy() else result_name(name, self._format)

    def write(self, path: Path, progress: Callable[[float], None] = lambda _: None) -> Outcome:
        """Write the result to `path` and flush it to disk."""
        request = self._request
        scorer = Scorer(self._stack, self._source, request.reference, request.max_megapixels)
        planes = self._restore(scorer, progress)
        with self._timed("write"):
            if self._is_copy():
                for _ in planes:  # a damaged page must not pass as clean
                    pass
                shutil.copyfile(request.path, path)
            else:
                note = f"{_SOFTWARE} ({self._treatment.engine}, {self._noise()})"
                stamp = Stamp(note, request.output.strip_metadata, request.output.quality)
                write_result(path, self._format, self._source, planes, stamp)
            flush(path)
        if request.output.format == "jpeg" or request.output.quality:
            scorer = self._score_as_written(path)
        with self._timed("hash"):
            hashes = sha256(request.path), sha256(path)
        return self._outcome(scorer, *hashes)

    def _open_masks(self) -> Masks | None:
        request, pages = self._request, enumerate(self._source.pages)
        if request.mask is None:
            if any(page.dtype.kind == "f" and np.isnan(self._read(i)).any() for i, page in pages):
                return None
            raise MaskMissingError(
                "it has no mask and no NaN, so nothing says what to inpaint",
                "Supply a mask of the same name and size, white where the image is missing.",
            )
        try:
            mask = self._stack.enter_context(open_image(request.mask, request.max_megapixels))
        except ImageError as error:
            raise type(error)(f"its mask cannot be used: {error}", error.remedy) from error
        return Masks(mask, self._source)

    def _plan_channels(
        self, page: Page, planes: dict[int, Samples]
    ) -> Iterator[tuple[slice, Plan]]:
        engine = self._treatment.engine
        for group in channel_groups(page.shape[2], rgb=page.rgb, alpha=page.alpha, engine=engine):
            with self._timed("plan"):
                plan = self._denoiser.plan(
                    [plane[..., group] for plane in planes.values()],
                    self._treatment,
                    no_data=page.no_data,
                    masks=[self._mask(index, group) for index in planes],
                    file=self._file_facts,
                )
            yield group, plan

    def _mask(self, index: int, channels: slice) -> Mask | None:
        return self._masks.of_page(index)[..., channels] if self._masks else None

    def _restore(self, scorer: Scorer, progress: Callable[[float], None]) -> Iterator[Samples]:
        for index, page in enumerate(self._source.pages):
            noisy = self._read(index)
            with self._timed("denoise"):
                restored = self._denoise(index, noisy, scorer)
            with self._timed("score"):
                scorer.add(index, self._plans[page], noisy, restored)
            progress((index + 1) / len(self._source.pages))
            yield restored

    def _denoise(self, index: int, noisy: Samples, scorer: Scorer) -> Samples:
        result, pages = noisy, self._source.pages
        for channels, plan in self._plans[pages[index]]:
            part, alpha = noisy[..., channels], noisy[..., list(pages[index].alpha)]
            dropped_frame = plan.noise == INPAINT and len(pages) > 1 and np.isnan(part).all()
            if plan.noise == NONE or dropped_frame:
                scorer.add_estimate(None, plan, part.size)
                continue
            restored, facts = self._denoiser.apply(plan, part, self._mask(index, channels), alpha)
            self._facts.append(facts)
            scorer.add_estimate(facts.errors, plan, part.size)
            if restored.shape == noisy.shape:
                return restored
            result = noisy.copy() if result is noisy else result
            result[..., channels] = restored
        return result

    def _score_as_written(self, path: Path) -> Scorer:
        """A lossy file is not the array that was encoded, and the user gets the file."""
        limit = self._request.max_megapixels
        scorer = Scorer(self._stack, self._source, self._request.reference, limit)
        if not scorer.active:
            return scorer
        with self._timed("score"), open_image(path, limit) as written:
            noisy = self._read(0)
            decoded = read_page(written, 0) * (white_of(noisy) / 255)
            scorer.add(0, self._plans[self._source.pages[0]], noisy, decoded)
        return scorer

    def _read(self, index: int) -> Samples:
        if self._only_page is not None:
            return self._only_page
        with self._timed("read"):
            samples = read_page(self._source, index)
        if len(self._source.pages) == 1:
            self._only_page = samples
        return samples

    def _all_plans(self) -> list[Plan]:
        return [plan for plans in self._plans.values() for _, plan in plans]

    def _noise(self) -> str:
        found = [plan.noise for plan in self._all_plans() if plan.noise != NONE]
        return max(found, key=found.count, default=NONE)

    def _is_copy(self) -> bool:
        output = self._request.output
        as_it_is = output.format in ("auto", self._source.format) and not output.strip_metadata
        return self._noise() == NONE and as_it_is

    def _outcome(self, scorer: Scorer, input_sha256: str, output_sha256: str) -> Outcome:
        plans, facts = self._all_plans(), self._facts
        sigmas = [each.sigma for each in facts if each.sigma is not None]
        details = {
            "strength": self._treatment.strength,
            "evidence": [plan.evidence for plan in plans if plan.evidence],
            "file": self._file_facts or None,
            "then": next((plan.steps[1].noise for plan in plans if len(plan.steps) > 1), None),
            "gentle": any(plan.gentle for plan in plans),
            "atoms": max((each.atoms for each in facts if each.atoms is not None), default=None),
            "warning": scorer.problem,
        }
        score = scorer.score()
        return Outcome(
            noise=self._noise(),
            engine=self._treatment.engine,
            model=", ".join(sorted({model for each in facts for model in each.models})) or None,
            sigma=fmean(sigmas) if sigmas else None,
            psnr_input=score.before,
            psnr=score.after,
            psnr_kind=score.kind,
            peak=score.peak,
            seconds=sum(self._timings.values()),
            timings={stage: round(seconds, 4) for stage, seconds in self._timings.items()},
            device=str(self._denoiser.device),
            megapixels=sum(page.shape[0] * page.shape[1] for page in self._source.pages) / 1e6,
            input_sha256=input_sha256,
            output_sha256=output_sha256,
            details=details,
        )

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        """Stages nest, since writing pulls pages through the others. Each gets its own time."""
        start, counted = time.perf_counter(), sum(self._timings.values())
        yield
        nested = sum(self._timings.values()) - counted
        self._timings[stage] += time.perf_counter() - start - nested


@contextmanager
def open_pipeline(denoiser: Denoiser, request: Request) -> Iterator[Pipeline]:
    with ExitStack() as stack:
        try:
            yield Pipeline(stack, denoiser, request)
        except UsageError as error:  # the treatment is sound, but not for this image
            raise ImageError(str(error), "Change the noise type, engine, model or mask.") from error
