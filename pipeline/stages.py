"""Joins the stages that follow planning: restore, score and encode, a page at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

import numpy as np

from ..config.noises import INPAINT, NONE
from ..config.outcome import Outcome
from ..imaging.reading import open_image, read_page
from ..imaging.source import Samples, white_of
from ..models.denoiser import Denoiser
from ..models.plan import Facts
from ..storage.disk import sha256
from .decode import Input
from .encode import encode
from .planning import FilePlan
from .scoring import Scorer


def make_result(
    denoiser: Denoiser,
    image: Input,
    plan: FilePlan,
    path: Path,
    progress: Callable[[float], None] = lambda _: None,
) -> Outcome:
    """Write the result to `path`. `progress` gets the share of the pages that is done."""
    request, source, timing = image.request, image.source, image.stopwatch.timing
    facts: list[Facts] = []

    def denoise(index: int, noisy: Samples) -> Samples:
        result, pages, mask = noisy, source.pages, image.mask(index)
        for channels, each in plan.by_page[pages[index]]:
            part, alpha = noisy[..., channels], noisy[..., list(pages[index].alpha)]
            dropped_frame = each.noise == INPAINT and len(pages) > 1 and np.isnan(part).all()
            if each.noise == NONE or dropped_frame:
                scorer.add_estimate(None, each, part.size)
                continue
            holes = None if mask is None else mask[..., channels]
            restored, found = denoiser.apply(each, part, holes, alpha)
            facts.append(found)
            scorer.add_estimate(found.errors, each, part.size)
            if restored.shape == noisy.shape:
                return restored
            result = noisy.copy() if result is noisy else result
            result[..., channels] = restored
        return result

    def planes() -> Iterator[Samples]:
        for index, page in enumerate(source.pages):
            noisy = image.read(index)
            with timing("denoise"):
                restored = denoise(index, noisy)
            with timing("score"):
                scorer.add(index, plan.by_page[page], noisy, restored)
            progress((index + 1) / len(source.pages))
            yield restored

    with ExitStack() as stack:
        scorer = Scorer(stack, source, request.reference, request.max_megapixels)
        encode(image, plan.noise, planes(), path)
        if request.output.format == "jpeg" or request.output.quality:
            scorer = Scorer(stack, source, request.reference, request.max_megapixels)
            if scorer.active:
                with timing("score"), open_image(path, request.max_megapixels) as written:
                    noisy = image.read(0)
                    decoded = read_page(written, 0) * (white_of(noisy) / 255)
                    scorer.add(0, plan.by_page[source.pages[0]], noisy, decoded)
    with timing("hash"):
        hashes = sha256(request.path), sha256(path)
    plans = plan.plans
    sigmas = [each.sigma for each in facts if each.sigma is not None]
    details = {
        "strength": image.treatment.strength,
        "evidence": [each.evidence for each in plans if each.evidence],
        "file": image.facts or None,
        "then": next((each.steps[1].noise for each in plans if len(each.steps) > 1), None),
        "gentle": any(each.gentle for each in plans),
        "atoms": max((each.atoms for each in facts if each.atoms is not None), default=None),
        "warning": scorer.problem,
    }
    score = scorer.score()
    return Outcome(
        noise=plan.noise,
        engine=image.treatment.engine,
        model=", ".join(sorted({model for each in facts for model in each.models})) or None,
        sigma=fmean(sigmas) if sigmas else None,
        psnr_input=score.before,
        psnr=score.after,
        psnr_kind=score.kind,
        peak=score.peak,
        seconds=image.stopwatch.total,
        timings={stage: round(seconds, 4) for stage, seconds in image.stopwatch.seconds.items()},
        device=str(denoiser.device),
        megapixels=sum(page.shape[0] * page.shape[1] for page in source.pages) / 1e6,
        input_sha256=hashes[0],
        output_sha256=hashes[1],
        details=details,
    )
