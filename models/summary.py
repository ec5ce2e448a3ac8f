"""What is reported of a whole picture or stack, from the plans and facts of its parts."""

from collections.abc import Sequence
from statistics import fmean

from ..config.noises import NONE
from .plan import Facts, Plan


def main_noise(plans: Sequence[Plan]) -> str:
    """The type that most of the channels have."""
    found = [plan.noise for plan in plans if plan.noise != NONE]
    return max(found, key=found.count, default=NONE)


def mean_of(values: Sequence[float | None]) -> float | None:
    """Of those that there are."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def reasons_for_review(plans: Sequence[Plan], facts: Sequence[Facts]) -> list[str]:
    reasons = [reason for plan in plans for reason in plan.review]
    reasons += [each.check.doubt for each in facts if each.check and each.check.doubt]
    return list(dict.fromkeys(reasons))
