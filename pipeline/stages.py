"""Joins the stages that follow planning: restore, score and encode, a page at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..config.model_files import detector_label
from ..config.outcome import Outcome
from ..imaging.differences import DifferenceWriter, difference_writer
from ..imaging.reading import open_image, read_page
from ..imaging.source import Samples, white_of
from ..models.denoiser import Denoiser
from ..models.plan import Facts
from ..models.summary import mean_of, reasons_for_review
from ..storage.disk import flush, sha256
from .decode import Input
from .encode import encode, note_of
from .planning import FilePlan
from .restoring import restore_page
from .scoring import Score, Scorer


def make_result(
    denoiser: Denoiser,
    image: Input,
    plan: FilePlan,
    path: Path,
    progress: Callable[[float], None] = lambda _: None,
    removed: Path | None = None,
) -> Outcome:
    """Write the result to `path`, and the input less the result to `removed`, if that is given.

    `progress` gets the share of the pages that is done.
    """
    facts: list[Facts] = []
    count = len(image.source.pages)

    def restored_planes(
        scorer: Scorer, write_removed: DifferenceWriter | None
    ) -> Iterator[Samples]:
        for index in range(count):
            page = restore_page(denoiser, image, plan, index)
            with image.stopwatch.timing("score"):
                scorer.measure(index, page.groups, page.noisy, page.samples)
                scorer.add_estimates(page)
            if write_removed:
                write_removed(index, page.noisy, page.samples)
            facts.extend(page.facts)
            progress((index + 1) / count)
            yield page.samples

    with ExitStack() as files:
        scorer = Scorer(files, image)
        write_removed = None
        if removed:
            writer = difference_writer(removed, image.source, note_of(image, plan))
            write_removed = files.enter_context(writer)
        encode(image, plan, restored_planes(scorer, write_removed), path)
    score = scorer.score()
    if image.request.output.format == "jpeg" or image.request.output.quality:
        score = _score_as_written(image, plan, path)
    outcome = _outcome(denoiser, image, plan, path, facts, score)
    if removed is None:
        return outcome
    flush(removed)
    return replace(outcome, removed_sha256=sha256(removed))


def _score_as_written(image: Input, plan: FilePlan, path: Path) -> Score:
    """A lossy file is not the array that was encoded, and the user gets the file."""
    with ExitStack() as files, image.stopwatch.timing("score"):
        scorer = Scorer(files, image)
        if scorer.has_reference:
            written = files.enter_context(open_image(path, image.request.max_megapixels))
            noisy = image.read(0)
            decoded = read_page(written, 0) * (white_of(noisy) / 255)
            scorer.measure(0, plan.by_page[image.source.pages[0]], noisy, decoded)
    return scorer.score()


def _outcome(
    denoiser: Denoiser, image: Input, plan: FilePlan, path: Path, facts: list[Facts], score: Score
) -> Outcome:
    with image.stopwatch.timing("hash"):
        input_sha256 = sha256(image.request.path)
        output_sha256 = sha256(path)
    models = sorted({model for each in facts for model in each.models})
    second_steps = [",".join(each.noises[1:]) for each in plan.plans if len(each.noises) > 1]
    details = {
        "strength": image.treatment.strength,
        "evidence": [each.evidence for each in plan.plans if each.evidence],
        "file": image.facts or None,
        "then": next(iter(second_steps), None),
        "detector": detector_label() if not image.treatment.noises else None,
        "atoms": max((each.atoms for each in facts if each.atoms is not None), default=None),
        "warning": score.warning,
    }
    return Outcome(
        noise=plan.noise,
        engine=image.treatment.engine,
        model=", ".join(models) or None,
        sigma=mean_of([each.sigma for each in facts]),
        level=mean_of([each.level for each in facts]),
        review=reasons_for_review(plan.plans, facts),
        psnr_input=score.before,
        psnr=score.after,
        psnr_kind=score.kind,
        peak=score.peak,
        seconds=image.stopwatch.total,
        timings={stage: round(seconds, 4) for stage, seconds in image.stopwatch.seconds.items()},
        device=str(denoiser.device),
        megapixels=sum(page.shape[0] * page.shape[1] for page in image.source.pages) / 1e6,
        input_sha256=input_sha256,
        output_sha256=output_sha256,
        details=details,
    )
