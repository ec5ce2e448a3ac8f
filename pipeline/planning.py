"""The second stage: decide the noise type, range and level, once for each channel of a stack."""

from collections import defaultdict
from dataclasses import dataclass, replace

from ..imaging.source import Page
from ..models.channels import Group, plan_channels
from ..models.denoiser import Denoiser
from ..models.plan import Plan
from ..models.summary import main_noise
from .counts import fits_floats, has_few_counts
from .decode import Input
from .sampling import typical_planes


@dataclass(frozen=True)
class FilePlan:
    by_page: dict[Page, list[Group]]  # the pages of one channel of a stack are equal
    as_float: bool = False  # every page, since the pages of a stack share their type

    @property
    def plans(self) -> list[Plan]:
        return [group.plan for groups in self.by_page.values() for group in groups]

    @property
    def noise(self) -> str:
        return main_noise(self.plans)


def plan_file(denoiser: Denoiser, image: Input) -> FilePlan:
    alike: defaultdict[Page, list[int]] = defaultdict(list)
    for index, page in enumerate(image.source.pages):
        alike[page].append(index)
    by_page = {}
    needs_fractions = False
    for page, indices in alike.items():
        planes = typical_planes(page, indices, image.read)
        sampled = list(planes.values())
        with image.stopwatch.timing("plan"):
            masks = [image.mask(index) for index in planes]
            by_page[page] = plan_channels(
                denoiser,
                sampled,
                masks,
                image.layout(page),
                image.treatment,
                image.facts,
            )
            needs_fractions |= any(has_few_counts(sampled, group) for group in by_page[page])
    if needs_fractions and fits_floats(image):
        by_page = {page: list(map(_for_floats, groups)) for page, groups in by_page.items()}
        return FilePlan(by_page, as_float=True)
    return FilePlan(by_page)


def _for_floats(group: Group) -> Group:
    """A trial's result is rounded. Floats near 1 would be taken for a picture whose white is 1."""
    plan = replace(group.plan, trial=None, full_scale=group.plan.window.peak)
    return Group(group.channels, plan)
