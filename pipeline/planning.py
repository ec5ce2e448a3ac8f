"""The second stage: decide the noise type, range and level, once for each channel of a stack."""

from collections import defaultdict
from dataclasses import dataclass

from ..imaging.source import Page
from ..models.channels import Group, plan_channels
from ..models.denoiser import Denoiser
from ..models.plan import Plan
from ..models.summary import main_noise
from .decode import Input
from .sampling import typical_planes


@dataclass(frozen=True)
class FilePlan:
    by_page: dict[Page, list[Group]]  # the pages of one channel of a stack are equal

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
    for page, indices in alike.items():
        planes = typical_planes(page, indices, image.read)
        with image.stopwatch.timing("plan"):
            masks = [image.mask(index) for index in planes]
            by_page[page] = plan_channels(
                denoiser,
                list(planes.values()),
                masks,
                image.layout(page),
                image.treatment,
                image.facts,
            )
    return FilePlan(by_page)
