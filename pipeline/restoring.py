"""The third stage: denoise one page."""

from dataclasses import dataclass

import numpy as np

from ..imaging.source import Samples
from ..models.channels import Group, restore_channels
from ..models.denoiser import Denoiser
from ..models.plan import Facts
from .decode import Input
from .planning import FilePlan


@dataclass(frozen=True, kw_only=True)
class RestoredPage:
    index: int
    noisy: Samples
    samples: Samples
    groups: list[Group]
    facts: list[Facts]  # for each group


def restore_page(denoiser: Denoiser, image: Input, plan: FilePlan, index: int) -> RestoredPage:
    page = image.source.pages[index]
    groups = plan.by_page[page]
    noisy = image.read(index)
    with image.stopwatch.timing("denoise"):
        plane = noisy.astype(np.float32) if plan.as_float else noisy
        restored = restore_channels(denoiser, groups, plane, image.mask(index), image.layout(page))
    return RestoredPage(
        index=index, noisy=noisy, samples=restored.samples, groups=groups, facts=restored.facts
    )
