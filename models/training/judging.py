"""Teaches a trained network's `judge` to estimate the squared error that is left.

The rest of the network stays as it is, so its features are computed once and used many times.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..engines.pyramid import Pyramid
from ..noise.base import NoiseType
from ..runtime.devices import has_bfloat16
from ..simulation.dice import Dice
from .corpus import Corpus

MOST_CROPS = 16_000
_EPOCHS, _BATCH, _RATE = 12, 32, 0.004


def train_judge(
    network: Pyramid, noise: NoiseType, corpus: Corpus, dice: Dice, batches: int
) -> None:
    collected = [_observe(network, noise, corpus, dice) for _ in range(batches)]
    features, errors = (torch.cat(parts) for parts in zip(*collected, strict=True))
    judge, steps = network.judge, -(-len(errors) // _BATCH)
    optimiser = torch.optim.Adam(judge.parameters(), betas=(0.9, 0.99), fused=True)
    for step in range(_EPOCHS * steps):
        # A short run has few examples, and should only nudge the judge that it inherited.
        pace = min(1, step / 200) * (1 - step / (_EPOCHS * steps))
        optimiser.param_groups[0]["lr"] = _RATE * pace
        batch = (dice.uniform(shape=(_BATCH,)).double() * len(errors)).long()
        optimiser.zero_grad()
        _misjudgement(judge(features[batch].float()), errors[batch]).backward()
        nn.utils.clip_grad_norm_(judge.parameters(), 1, foreach=True)
        optimiser.step()


@torch.no_grad()
def _observe(
    network: Pyramid, noise: NoiseType, corpus: Corpus, dice: Dice
) -> tuple[Tensor, Tensor]:
    """What the judge sees of a batch, and the errors before and after in its units."""
    noisy, target, level = corpus.examples(noise, network.shape.outputs, dice)
    seen: list[Tensor] = []
    with (
        network.judge.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])),
        torch.autocast(noisy.device.type, torch.bfloat16, enabled=has_bfloat16(noisy.device)),
    ):
        image = network.solve(noise, noisy, level).image.clamp(0, 1)
    errors = torch.stack([(each - target).square().mean(1) for each in (noisy, image)], 1)
    unit = network.error_unit(noise.make_inputs(noisy, level)) + 1e-18
    return seen[0].half(), F.avg_pool2d(errors, network.shape.multiple) / unit


def _misjudgement(log_expected: Tensor, actual: Tensor) -> Tensor:
    """Poisson deviance, whose optimum adds up to the true total. Each crop counts alike."""
    expected = log_expected.clamp(max=5).exp()
    unit = expected.detach().mean((2, 3), keepdim=True) + 0.01
    return ((expected - actual.clamp(max=100) * log_expected) / unit).mean()
