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
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np

from ..config.output import Output
from ..config.treatment import NONE, Treatment
from ..db.records import Outcome
from ..imaging.reading import open_image, read_page
from ..imaging.source import Page, Samples, Source, Stamp, white_of
from ..imaging.writing import choose_format, result_name, write_result
from ..models.denoiser import Denoiser, Plan, channel_groups
from .disk import flush, sha256
from .scoring import Scorer

_PAGES_JUDGED = 3
_SOFTWARE = f"denoised {version('denoised')}"


@dataclass(frozen=True)
class Request:
    path: Path
    treatment: Treatment
    output: Output
    max_megapixels: float
    reference: Path | None = None


class Pipeline:
    """An open image. `plan` says what it needs, and `write` does it."""

    def __init__(self, stack: ExitStack, denoiser: Denoiser, request: Request) -> None:
        self._stack, self._denoiser, self._request = stack, denoiser, request
        self._timings: defaultdict[str, float] = defaultdict(float)
        self._plans: dict[Page, list[tuple[slice, Plan]]] = {}
        self._only_page: Samples | None = None
        self._models: set[str] = set()
        self._sigmas: list[float] = []
        with self._timed("read"):
            self._source: Source = stack.enter_context(
                open_image(request.path, request.max_megapixels)
            )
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
            planes = self._typical_planes(indices)
            with self._timed("plan"):
                self._plans[page] = [
                    (
                        group,
                        self._denoiser.plan(
                            [p[..., group] for p in planes],
                            self._request.treatment,
                            no_data=page.no_data,
                        ),
                    )
                    for group in channel_groups(page.shape[2], rgb=page.rgb, alpha=page.alpha)
                ]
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
                note = f"{_SOFTWARE} ({request.treatment.engine}, {self._noise()})"
                stamp = Stamp(note, request.output.strip_metadata, request.output.quality)
                write_result(path, self._format, self._source, planes, stamp)
            flush(path)
        if scorer.active and (request.output.format == "jpeg" or request.output.quality):
            scorer = self._score_as_written(path)
        with self._timed("hash"):
            hashes = sha256(request.path), sha256(path)
        return self._outcome(scorer, *hashes)

    def _typical_planes(self, indices: list[int]) -> list[Samples]:
        """One from each third of a stack, but no blank one, which says nothing of its noise."""
        found = []
        for part in filter(len, np.array_split(indices, _PAGES_JUDGED)):
            planes = map(self._read, np.roll(part, -(len(part) // 2)).tolist())
            found += islice((plane for plane in planes if (plane != plane.flat[0]).any()), 1)
        return found or [self._read(indices[0])]

    def _restore(self, scorer: Scorer, progress: Callable[[float], None]) -> Iterator[Samples]:
        for index, page in enumerate(self._source.pages):
            noisy = self._read(index)
            with self._timed("denoise"):
                restored = self._denoise(noisy, self._plans[page])
            with self._timed("score"):
                scorer.add(index, self._plans[page], noisy, restored)
            progress((index + 1) / len(self._source.pages))
            yield restored

    def _denoise(self, noisy: Samples, plans: list[tuple[slice, Plan]]) -> Samples:
        result = noisy
        for channels, plan in plans:
            if plan.noise == NONE:
                continue
            restored = self._denoiser.apply(plan, noisy[..., channels])
            self._models.add(str(restored.model))
            self._sigmas.append(restored.sigma)
            if restored.samples.shape == noisy.shape:
                return restored.samples
            result = noisy.copy() if result is noisy else result
            result[..., channels] = restored.samples
        return result

    def _score_as_written(self, path: Path) -> Scorer:
        """A lossy file is not the array that was encoded, and the user gets the file."""
        limit = self._request.max_megapixels
        scorer = Scorer(self._stack, self._source, self._request.reference, limit)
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
        details = {
            "strength": self._request.treatment.strength,
            "evidence": [plan.evidence for plan in self._all_plans() if plan.evidence],
            "warning": scorer.problem,
        }
        return Outcome(
            noise=self._noise(),
            engine=self._request.treatment.engine,
            model=", ".join(sorted(self._models)) or None,
            sigma=fmean(self._sigmas) if self._sigmas else None,
            psnr_input=scorer.before.psnr,
            psnr=scorer.after.psnr,
            psnr_kind="measured" if scorer.active else None,
            peak=scorer.peak,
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
        yield Pipeline(stack, denoiser, request)
