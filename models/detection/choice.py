"""What `auto` does with an image: the detector's opinion, held against direct evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from torch import Tensor

from ...config.noises import AWG, CAMERA, JPEG, NONE, POISSON, SALT_PEPPER, STREAK, STRIPE
from ..noise.blocks import has_white_noise
from ..noise.lone_pixels import without_lone_pixels
from ..noise.poisson import has_even_noise
from ..noise.streak import has_strong_streaks
from . import structure
from .detector import MIXED, RANDOM, VISIBLE, Detector, FileFacts
from .structure import Verdict
from .views import View

Chances = dict[str, float]  # the probability of each likely type

LINES_LEFT = "it has lines that may be stripes or part of the picture, and they were left"
DOTS_LEFT = "it has lone pixels that may be hot pixels or stars, and they were left"
MAYBE_NOISY = "it was left as it is, but may have faint noise or grain"
MAYBE_CLEAN = "what was removed may have been the picture's own fine texture"

_PROBE = 384  # the side of the piece in which to look for a second type of noise
_MAYBE = 0.05  # the probability from which a type is worth the time to look
_MAYBE_NOTHING_LEFT = 0.15  # the probability of no random noise from which none is removed
_SURE = 0.9  # strong clipped noise and fields of bright dots reach 0.8 as impulses
_SUSPECTED = 0.2
_UNSURE = 0.3  # a rejected answer with this probability is worth a person's look


@dataclass(frozen=True, kw_only=True)
class Choice:
    first: str | None = None  # marks or blocks, which go before any random noise
    random: tuple[str, ...] = ()  # types of random noise to try, the likeliest first
    faintest: float = 0  # white noise below this share of the peak cannot be seen, and stays
    lone_pixels: Verdict = Verdict.ABSENT
    evidence: Chances = field(default_factory=dict)
    review: tuple[str, ...] = ()


@dataclass(frozen=True)
class Chooser:
    """For a few planes of one stack."""

    detector: Detector
    remove: Callable[[Tensor, str], Tensor]  # takes one type of marks out of an image
    treats_streaks: bool
    is_deep: bool  # the samples are measurements, not bytes that were made to be looked at
    file: FileFacts | None

    def choose(self, views: Sequence[View]) -> Choice:
        wholes = [view.whole for view in views]
        if _most(structure.has_few_values, wholes) and _most(structure.is_map, wholes):
            return Choice()
        images = [view.bulk for view in views]
        noise, evidence = self.detector.detect(images, self.file)
        first = self._marks(views, noise, evidence)
        if first == JPEG:
            return Choice(first=JPEG, evidence=evidence)
        review = []
        if noise == STRIPE and not first:
            review.append(LINES_LEFT)
        dots = Verdict.ABSENT
        if first != SALT_PEPPER and (noise != NONE or self.is_deep):
            dots = max(
                structure.lone_pixel_verdict(each, any_value=self.is_deep) for each in wholes
            )
        if dots == Verdict.DOUBTFUL:
            review.append(DOTS_LEFT)
        random, chances = self._random_noise(images, first, noise, evidence)
        if random == NONE and not first and sum(chances.get(name, 0) for name in RANDOM) > _UNSURE:
            review.append(MAYBE_NOISY)
        if random != NONE and chances.get(NONE, 0) > _UNSURE:
            review.append(MAYBE_CLEAN)
        return Choice(
            first=first,
            random=_candidates(random, chances),
            faintest=0 if first or self.is_deep or any(view.is_dim for view in views) else VISIBLE,
            lone_pixels=dots,
            evidence=evidence,
            review=tuple(review),
        )

    def _marks(self, views: Sequence[View], noise: str, evidence: Chances) -> str | None:
        """What lies on top of any random noise, if there is direct evidence of it."""
        wholes = [view.whole for view in views]
        images = [view.bulk for view in views]
        if _chance(evidence, SALT_PEPPER) > _SURE and _most(structure.has_dense_impulses, wholes):
            return SALT_PEPPER
        suspected = _chance(evidence, STRIPE) > _SUSPECTED
        if _most(partial(structure.has_dense_stripes, suspected=suspected), images):
            return STRIPE
        if noise == STRIPE:
            return STRIPE if _most(structure.has_faulty_lines, images) else None
        if noise == JPEG:
            return JPEG
        if self.treats_streaks and _most(has_strong_streaks, wholes):
            return STREAK
        return None

    def _random_noise(
        self, images: list[Tensor], first: str | None, noise: str, evidence: Chances
    ) -> tuple[str, Chances]:
        """Its likeliest type or `none`, and each type's probability."""
        if first in MIXED and noise == first and evidence.get(MIXED[noise], 0) < _MAYBE:
            return NONE, evidence
        if first in MIXED or noise in MIXED:
            noise, evidence = self._under_the_marks(images, first, noise)
        if noise not in RANDOM:
            return NONE, evidence
        if self.is_deep and _most(has_white_noise, images):
            # Such samples are linear and unclipped, so a fit tells more than the detector can.
            noise = AWG if _most(has_even_noise, images) else POISSON
        return noise, evidence

    def _under_the_marks(
        self, images: list[Tensor], first: str | None, suspected: str
    ) -> tuple[str, Chances]:
        """What stripes or impulses hid shows in a piece that is rid of them, real or not."""
        pieces = [_middle(image).clone() for image in images]
        if first in MIXED or suspected == STRIPE:
            pieces = [self.remove(piece, first or STRIPE) for piece in pieces]
        else:
            pieces = [without_lone_pixels(piece) for piece in pieces]
        noise, evidence = self.detector.detect(pieces, self.file)
        nothing = evidence.get(NONE, 0) + evidence.get(JPEG, 0)
        if nothing > (_MAYBE_NOTHING_LEFT if first else 0.5):
            return NONE, evidence
        if noise in MIXED:
            # Where it names none, `poisson` comes first, which fits white noise of any kind.
            noise = max((POISSON, AWG, CAMERA), key=lambda name: evidence.get(name, 0))
        return noise, evidence


def _candidates(likeliest: str, evidence: Chances) -> tuple[str, ...]:
    if likeliest == NONE:
        return ()
    names = [likeliest]
    if likeliest == AWG:
        names.append(POISSON)  # whose network also knows noise that is smeared a little
    possible = [name for name in RANDOM if evidence.get(name, 0) > _MAYBE]
    names += sorted(possible, key=lambda name: -evidence[name])
    return tuple(dict.fromkeys(names))


def _most(test: Callable[[Tensor], bool], images: Sequence[Tensor]) -> bool:
    return 2 * sum(map(test, images)) > len(images)


def _chance(evidence: Chances, noise: str) -> float:
    return evidence.get(noise, 0) + evidence.get(MIXED[noise], 0)


def _middle(image: Tensor) -> Tensor:
    top, left = (max(0, extent - _PROBE) // 2 for extent in image.shape[2:])
    return image[..., top : top + _PROBE, left : left + _PROBE]
