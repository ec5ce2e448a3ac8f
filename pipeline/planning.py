"""The second stage: decide the noise type, range and level, once for each channel of a stack."""

from collections import defaultdict
from dataclasses import dataclass

from ..config.noises import NONE
from ..imaging.source import Page
from ..models.denoiser import Denoiser, channel_groups
from ..models.plan import Plan
from .decode import Input
from .sampling import typical_planes


@dataclass(frozen=True)
class FilePlan:
    by_page: dict[Page, list[tuple[slice, Plan]]]

    @property
    def plans(self) -> list[Plan]:
        return [plan for plans in self.by_page.values() for _, plan in plans]

    @property
    def noise(self) -> str:
        """The type that most of the file's channels have."""
        found = [plan.noise for plan in self.plans if plan.noise != NONE]
        return max(found, key=found.count, default=NONE)


def plan_file(denoiser: Denoiser, image: Input) -> FilePlan:
    alike: defaultdict[Page, list[int]] = defaultdict(list)
    for index, page in enumerate(image.source.pages):
        alike[page].append(index)
    by_page = {}
    for page, indices in alike.items():
        planes = typical_planes(page, indices, image.read)
        engine = image.treatment.engine
        by_page[page] = []
        for group in channel_groups(page.shape[2], rgb=page.rgb, alpha=page.alpha, engine=engine):
            with image.stopwatch.timing("plan"):
                masks = [image.mask(index) for index in planes]
                plan = denoiser.plan(
                    [plane[..., group] for plane in planes.values()],
                    image.treatment,
                    no_data=page.no_data,
                    masks=[None if mask is None else mask[..., group] for mask in masks],
                    file=image.facts,
                )
            by_page[page].append((group, plan))
    return FilePlan(by_page)
