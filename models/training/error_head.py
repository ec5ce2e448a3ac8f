"""Teaches a trained network's error head to estimate the squared error that is left.

The rest of the network stays as it is, so its features are computed once and used many times.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..engines.pyramid import Pyramid
from ..noise.base import NoiseType
from ..runtime.devices import has_bfloat16
from ..simulation.dice import Dice
from ..simulation.noises import Example
from .corpus import Corpus

MOST_CROPS = 16_000  # whose features take about 700 MB
_EPOCHS = 12
_BATCH = 32
_RATE = 0.004
_WARM_UP_STEPS = 200  # a short run has few examples, and should only nudge the head it inherited
_LARGEST_LOG_ERROR = 5  # where the network caps its own estimate
_LARGEST_ERROR = 100  # in the head's units; a rare larger one would swamp its batch


def fit_error_head(
    network: Pyramid, noise: NoiseType[Any], corpus: Corpus, dice: Dice, batches: int
) -> None:
    seen = []
    measured = []
    for _ in range(batches):
        example = corpus.examples(noise, network.shape.outputs, dice)
        batch_features, batch_errors = _observe(network, noise, example)
        seen.append(batch_features)
        measured.append(batch_errors)
    features = torch.cat(seen)
    errors = torch.cat(measured)

    head = network.judge  # its name in model files
    steps = _EPOCHS * math.ceil(len(errors) / _BATCH)
    optimiser = torch.optim.Adam(head.parameters(), betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        pace = min(1, step / _WARM_UP_STEPS) * (1 - step / steps)
        optimiser.param_groups[0]["lr"] = _RATE * pace
        batch = (dice.uniform(shape=(_BATCH,)).double() * len(errors)).long()
        optimiser.zero_grad()
        _deviance(head(features[batch].float()), errors[batch]).backward()
        nn.utils.clip_grad_norm_(head.parameters(), 1, foreach=True)
        optimiser.step()


@torch.no_grad()
def _observe(network: Pyramid, noise: NoiseType[Any], example: Example) -> tuple[Tensor, Tensor]:
    """What the head sees of a batch, and the errors before and after in its units."""
    noisy, target, level = example
    seen: list[Tensor] = []
    with (
        network.judge.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])),
        torch.autocast(noisy.device.type, torch.bfloat16, enabled=has_bfloat16(noisy.device)),
    ):
        restored = network.solve(noise, noisy, level).image.clamp(0, 1)
    errors = torch.stack([(each - target).square().mean(1) for each in (noisy, restored)], dim=1)
    unit = network.error_unit(noise.make_inputs(noisy, level)) + 1e-18
    return seen[0].half(), F.avg_pool2d(errors, network.shape.multiple) / unit


def _deviance(log_expected: Tensor, actual: Tensor) -> Tensor:
    """Poisson deviance, whose optimum adds up to the true total. Each crop counts alike."""
    expected = log_expected.clamp(max=_LARGEST_LOG_ERROR).exp()
    unit = expected.detach().mean((2, 3), keepdim=True) + 0.01
    return ((expected - actual.clamp(max=_LARGEST_ERROR) * log_expected) / unit).mean()
