"""Tests whether what was removed from an image looks like random noise, and not like the image.

The limits lie between what right and wrong results showed on real photographs, scans and
scientific images.
"""

from dataclasses import dataclass

from torch import Tensor

from .noise.blocks import HIGH, SIDE, band, power, sample_blocks

CHANGES_BRIGHTNESS = "removing the noise changed the brightness of whole areas"
ADDS_DETAIL = "removing the noise added detail that the picture does not have"
TOO_MUCH = "more was removed than the noise that was found"
MOSTLY_DETAIL = "what was measured as noise is mostly the picture's own fine detail"
NOISE_REMAINS = "some of the noise remains as blotches or worms"

_BLOCKS = 1500
_MOST_LOCAL_MEAN = 0.4  # white noise gives 1/8
_MOST_LOCAL_MEAN_OF_GRAIN = 0.85  # coarse blotches of colour give up to 0.75
_LEAST_LIKENESS = -0.25  # right results give 0 or more
_MOST_SIZE = 1.6  # times the level found; right results give up to 1.2
_LEAST_SIZE = 0.7  # and less only where faint noise lies on fine detail
_MOST_LEFT = 0.42  # with less removed than that; right results give up to 0.4
_MOST_LIKENESS = 0.5  # likewise
LIKENESS_OF_LEFTOVERS = 0.3  # above this, another type of noise may fit better
_LIKENESS_OF_WORMS = 0.55


@dataclass(frozen=True)
class Removed:
    """Measurements of the difference between an image and its result."""

    size: float  # its root mean square
    expected: float | None  # that of the noise, where a level was found
    local_mean: float = 0  # the root mean square of its mean in a block, as a share of `size`
    likeness: float = 0  # its correlation with the result's detail
    left: float = 0  # the share of the finest detail's power that the median block still has

    @classmethod
    def between(cls, noisy: Tensor, restored: Tensor, expected: float | None) -> "Removed":
        given = sample_blocks(noisy, _BLOCKS).flatten(0, 2)
        kept = sample_blocks(restored, _BLOCKS).flatten(0, 2)
        removed = given - kept
        size = float(removed.square().mean().sqrt())
        if size == 0:
            return cls(size, expected)
        # Each block counts alike, so that one bright object does not decide.
        detail = kept - kept.mean((1, 2), keepdim=True)
        detail /= (detail.square().mean((1, 2), keepdim=True) + (size / SIDE) ** 2).sqrt()
        before = band(power(given), HIGH)
        return cls(
            size,
            expected,
            local_mean=float(removed.mean((1, 2)).square().mean().sqrt()) / size,
            likeness=float((detail * removed).mean()) / size,
            left=float((band(power(kept), HIGH) / before).nanmedian()),
        )

    @property
    def fault(self) -> str | None:
        """Why the result may be worse than the image."""
        if self.likeness < _LEAST_LIKENESS:
            return ADDS_DETAIL
        if not self.expected:
            return CHANGES_BRIGHTNESS if self.local_mean > _MOST_LOCAL_MEAN_OF_GRAIN else None
        if self.local_mean > _MOST_LOCAL_MEAN:
            return CHANGES_BRIGHTNESS
        if self.size > _MOST_SIZE * self.expected:
            return TOO_MUCH
        follows_detail = self.left > _MOST_LEFT or self.likeness > _MOST_LIKENESS
        if self.size < _LEAST_SIZE * self.expected and follows_detail:
            return MOSTLY_DETAIL
        return None

    @property
    def doubt(self) -> str | None:
        """Why a person should look at the result."""
        if self.fault is None and self.likeness > _LIKENESS_OF_WORMS:
            return NOISE_REMAINS
        return self.fault
