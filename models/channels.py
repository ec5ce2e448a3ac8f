"""Plans and restores a plane of any number of channels, a group of them at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..config.engines import Channels
from ..config.noises import INPAINT, NONE
from ..config.treatment import Treatment
from .arrays.planes import Mask
from .arrays.window import Samples
from .denoiser import Denoiser
from .detection.colours import are_unrelated
from .detection.detector import RANDOM, FileFacts
from .plan import Facts, Plan


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a plane's channels and values mean."""

    rgb: bool = False  # the first three channels
    alpha: tuple[int, ...] = ()
    no_data: float | None = None
    full_scale: float | None = None  # the value of white, if the user gave it
    in_stack: bool = False


class Group(NamedTuple):
    """Channels that are denoised together, and how."""

    channels: slice
    plan: Plan


class RestoredPlane(NamedTuple):
    samples: Samples  # the noisy array itself, if no group needed anything
    facts: list[Facts]  # for each group


def plan_channels(
    denoiser: Denoiser,
    planes: Sequence[Samples],
    masks: Sequence[Mask | None],
    layout: Layout,
    treatment: Treatment,
    file: FileFacts | None = None,
) -> list[Group]:
    """From one plane, or a few of a stack, each with its mask."""
    groups = []
    for channels in _grouped(planes[0], layout, treatment):
        plan = denoiser.plan(
            [plane[..., channels] for plane in planes],
            treatment,
            full_scale=layout.full_scale,
            no_data=layout.no_data,
            masks=[_of_channels(mask, channels) for mask in masks],
            file=file,
        )
        groups.append(Group(channels, plan))
    return groups


def restore_channels(
    denoiser: Denoiser, groups: Sequence[Group], noisy: Samples, mask: Mask | None, layout: Layout
) -> RestoredPlane:
    result = noisy
    facts = []
    alpha = noisy[..., list(layout.alpha)]
    for channels, plan in groups:
        part = noisy[..., channels]
        is_dropped_frame = plan.noise == INPAINT and layout.in_stack and np.isnan(part).all()
        if plan.noise == NONE or is_dropped_frame:
            facts.append(Facts())
            continue
        restored, found = denoiser.apply(plan, part, _of_channels(mask, channels), alpha)
        facts.append(found)
        if restored.shape == noisy.shape:
            result = restored
            continue
        if result is noisy:
            result = noisy.copy()
        result[..., channels] = restored
    return RestoredPlane(result, facts)


def _grouped(plane: Samples, layout: Layout, treatment: Treatment) -> list[slice]:
    """RGB is one group, even for an engine that then takes it apart. Alpha is in none."""
    count = plane.shape[2]
    joint = 0
    if treatment.spec.channels == Channels.ANY:
        joint = min(layout.alpha, default=count)
    elif layout.rgb:
        may_split = not treatment.model and set(treatment.noises) <= set(RANDOM)
        joint = 0 if may_split and are_unrelated(plane[..., :3]) else 3
    groups = [slice(0, joint)] if joint else []
    alone = [index for index in range(joint, count) if index not in layout.alpha]
    return groups + [slice(index, index + 1) for index in alone]


def _of_channels(mask: Mask | None, channels: slice) -> Mask | None:
    return None if mask is None else mask[..., channels]
