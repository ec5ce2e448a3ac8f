"""Scores a network on held-out images, at each level of noise."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..engines import Network
from ..noise.base import NoiseType
from ..simulation.catalogue import TRAINING_SIMULATORS
from ..simulation.dice import Dice
from ..simulation.noises import Example
from .corpus import to_tensor
from .folders import Pixels, middle
from .objectives import INVISIBLE, squared_error

# The scores of each quarter of the examples, ordered by how much damage they have.
LEVELS = ("psnr_faint", "psnr_light", "psnr_strong", "psnr_severe")
_DRAWS = 4  # of noise for each image, so that each level has about as many examples as images
_SIDE = 256  # four draws of it cost what one of 512 would


def simulated_examples(
    images: Sequence[Pixels], noise: NoiseType[Any], channels: int
) -> list[Example]:
    """The middle of each image, with seeded noise from the whole training range."""
    simulate = TRAINING_SIMULATORS[noise.name]
    examples = []
    for pixels in images:
        clean = to_tensor(middle(pixels, _SIDE)[None], channels)
        for _ in range(_DRAWS):
            examples.append(simulate(clean, Dice(seed=len(examples))))
    return examples


@torch.no_grad()
def validate(
    network: Network, noise: NoiseType[Any], examples: Sequence[Example], device: torch.device
) -> dict[str, float]:
    """In dB: mean PSNR before and after, after by level, and the error of the model's estimate."""
    network = network.place(device).eval()
    errors = torch.stack([_errors(network, noise, example, device) for example in examples])
    before, after, *estimated = -10 * errors.clamp(min=INVISIBLE).log10().T
    scores = {"psnr_input": before, "psnr": after}
    if len(examples) >= len(LEVELS):
        faintest_first = after[before.argsort(descending=True, stable=True)]
        scores.update(zip(LEVELS, faintest_first.tensor_split(len(LEVELS)), strict=True))
    if estimated:
        scores["estimate_error"] = (estimated[0] - after).abs()
    return {name: round(float(values.mean()), 3) for name, values in scores.items()}


def beats(scores: Mapping[str, float], rival: Mapping[str, float]) -> bool:
    """Better on the whole, and worse at no level."""
    levels = [level for level in LEVELS if level in scores]
    return scores["psnr"] > rival["psnr"] and all(scores[each] >= rival[each] for each in levels)


def _errors(
    network: Network, noise: NoiseType[Any], example: Example, device: torch.device
) -> Tensor:
    """The squared error before and after, then the model's own estimate if it has one."""
    height, width = example.noisy.shape[2:]
    height -= height % network.shape.multiple
    width -= width % network.shape.multiple
    noisy = example.noisy[..., :height, :width].to(device)
    target = example.target[..., :height, :width].to(device)
    solution = network.solve(noise, noisy, example.level.map(lambda field: field.to(device)))
    # A result is clipped to its file's range, unless the truth itself lies beyond that.
    restored = solution.image.clamp(target.clamp(max=0).min(), target.clamp(min=1).max())
    errors = [squared_error(noisy, target)[0], squared_error(restored, target)[0]]
    if solution.expected_mse is not None:
        _, expected_after = solution.expected_mse[0]
        errors.append(expected_after.mean())
    return torch.stack(errors)
