"""Trains one network for a time budget."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ..engines import Network
from ..engines.pyramid import Pyramid
from ..noise import NOISE_TYPES
from ..noise.base import NoiseType
from ..runtime.devices import has_bfloat16
from ..runtime.model_file import Card, save_model
from ..simulation.dice import Dice
from ..simulation.noises import Example
from .corpus import Corpus
from .judging import MOST_CROPS, train_judge
from .optimisers import Optimiser, PaperOptimiser, squared_error

_GPU_CROPS = 8  # times as many as on a CPU
_CHECKPOINT_MINUTES = 2
_INVISIBLE = 1e-5  # 50 dB: differences beyond it would let nearly clean images sway the mean
_LONGEST_STEP_SECONDS = 30  # a longer step means that the process was suspended


@dataclass(frozen=True)
class Run:
    """One model's training. `card.minutes` of the budget are already spent."""

    network: Network
    card: Card
    minutes: float
    path: Path


def train(
    run: Run,
    corpus: Corpus,
    validation: Sequence[Example],
    device: torch.device,
    progress: Callable[[float], None],
) -> Card:
    """Spend the rest of the budget. Saves to `run.path` on the way and, with scores, at the end."""
    torch.set_flush_denormal(True)
    network, noise = run.network.place(device).train(), NOISE_TYPES[run.card.noise]
    batch = network.pixels * (_GPU_CROPS if device.type == "cuda" else 1) // corpus.side**2
    tuning = run.card.parent is not None
    optimiser = PaperOptimiser(network) if network.shape.paper else Optimiser(network, tuning)
    crops = f"{batch} crops of {corpus.side}x{corpus.side}"
    card = replace(run.card, recipe=f"{crops}; {optimiser.description}")
    dice, saved, clock = Dice(card.steps, batch, device), card.minutes, time.monotonic()
    while card.minutes < run.minutes:
        noisy, target, level = corpus.examples(noise, network.shape.outputs, dice)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            solution = network.solve(noise, noisy, level)
        optimiser.step(optimiser.loss(solution, target), 1 - card.minutes / run.minutes)
        before, clock = clock, time.monotonic()
        spent = min(clock - before, _LONGEST_STEP_SECONDS) / 60
        card = replace(card, minutes=card.minutes + spent, steps=card.steps + 1)
        progress(card.minutes)
        if card.minutes - saved > _CHECKPOINT_MINUTES:
            save_model(run.path, network, card)
            saved = card.minutes
    if isinstance(network, Pyramid) and network.shape.judge:
        train_judge(network, noise, corpus, dice, min(MOST_CROPS // batch, 1 + card.steps // 3))
    card = replace(card, scores=validate(network, noise, validation, device))
    save_model(run.path, network, card)
    return card


@torch.no_grad()
def validate(
    network: Network, noise: NoiseType, examples: Sequence[Example], device: torch.device
) -> dict[str, float]:
    """Mean PSNR before and after, and how far off the model's own estimate is, all in dB."""
    network, rows = network.place(device).eval(), []
    for example in examples:
        height, width = (n - n % network.shape.multiple for n in example.noisy.shape[2:])
        noisy, target = (part[..., :height, :width].to(device) for part in example[:2])
        level = example.level.map(lambda field: field.to(device))
        image, _, expected_mse = network.solve(noise, noisy, level)
        errors = [squared_error(each, target)[0] for each in (noisy, image.clamp(0, 1))]
        rows.append(
            torch.stack(errors if expected_mse is None else [*errors, expected_mse[0, 1].mean()])
        )
    before, after, *estimated = -10 * torch.stack(rows).clamp(min=_INVISIBLE).log10().T
    scores = {"psnr_input": before, "psnr": after}
    if estimated:
        scores["estimate_error"] = (estimated[0] - after).abs()
    return {name: round(float(values.mean()), 3) for name, values in scores.items()}
