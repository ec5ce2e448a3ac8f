"""Trains one network for a time budget."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ..engines import Network
from ..engines.pyramid import Pyramid
from ..noise import NOISE_TYPES
from ..runtime.model_file import Card
from ..simulation.dice import Dice
from ..simulation.noises import Example
from .batches import endless_batches
from .checkpoints import restore_checkpoint, save_checkpoint
from .corpus import Corpus
from .error_head import MOST_CROPS, fit_error_head
from .objectives import INVISIBLE, LogSquaredError, Objective, PatchSquaredError
from .optimisers import MuonAndAdam, Optimiser, PaperDescent
from .stepping import Stepper
from .validation import validate

_GPU_CROPS = 8  # in a step, times as many as on a CPU
_GPU_BULK = 32  # steps whose noise is made at once; in colour, each temporary takes 280 MB
_CPU_BULK = 2  # more would no longer stay in the cache
_WARM_UP_STEPS = 100  # while the optimiser's averages fill
_COOLING = 0.7  # the last share of the time, over which the rate falls to zero
_TUNING_PACE = 0.7  # of the full rate, for a network that has been trained before
_CHECKPOINT_MINUTES = 2
_LONGEST_STEP_SECONDS = 30  # a longer step means that the process was suspended
_STEPS_PER_ERROR_BATCH = 3  # which keeps the error head to a small part of a short run


@dataclass(frozen=True, kw_only=True)
class Run:
    """One model's training. `card.minutes` of the budget are already spent."""

    network: Network
    card: Card
    minutes: float
    path: Path
    device: torch.device
    rate: float = 1  # as a share of the usual learning rate
    negligible: float = INVISIBLE  # a squared error
    replay: bool = True  # steps as a CUDA graph, on a GPU


def train(
    run: Run, corpus: Corpus, validation: Sequence[Example], progress: Callable[[float], None]
) -> Card:
    """Spend the rest of the budget. Saves to `run.path` on the way and, with scores, at the end."""
    torch.set_flush_denormal(True)
    network = run.network.place(run.device).train()
    noise = NOISE_TYPES[run.card.noise]
    objective, optimiser = _method(network, run.negligible)
    steps_when_cold = 0
    if not restore_checkpoint(run.path, network, optimiser):
        steps_when_cold = run.card.steps
    crops = network.pixels // corpus.side**2
    bulk = _CPU_BULK
    if run.device.type == "cuda":
        crops *= _GPU_CROPS
        bulk = _GPU_BULK
    size = f"{crops} crops of {corpus.side}x{corpus.side}"
    card = replace(run.card, recipe=f"{size}; {objective.description}; {optimiser.description}")

    stepper = Stepper(network, objective, optimiser, run.replay)
    dice = Dice(card.steps, crops * bulk, run.device)
    batches = endless_batches(corpus, network, noise, dice, crops)
    saved_at = card.minutes
    clock = time.monotonic()
    while card.minutes < run.minutes:
        pace = _pace(card, run.minutes, card.steps - steps_when_cold)
        stepper.step(next(batches), run.rate * pace)
        now = time.monotonic()
        spent = min(now - clock, _LONGEST_STEP_SECONDS) / 60
        clock = now
        card = replace(card, minutes=card.minutes + spent, steps=card.steps + 1)
        if card.minutes - saved_at > _CHECKPOINT_MINUTES:
            save_checkpoint(run.path, network, optimiser, card)
            saved_at = card.minutes
        progress(card.minutes)

    if isinstance(network, Pyramid) and network.shape.judge:
        count = min(MOST_CROPS // crops, 1 + card.steps // _STEPS_PER_ERROR_BATCH)
        fit_error_head(network, noise, corpus, Dice(card.steps, crops, run.device), count)
    card = replace(card, scores=validate(network, noise, validation, run.device))
    save_checkpoint(run.path, network, optimiser, card)
    return card


def _method(network: Network, negligible: float) -> tuple[Objective, Optimiser]:
    if network.shape.paper:
        return PatchSquaredError(), PaperDescent(network)
    return LogSquaredError(negligible), MuonAndAdam(network)


def _pace(card: Card, minutes: float, steps_of_optimiser: int) -> float:
    """The share of the full rate for the next step."""
    warmth = min(1, (steps_of_optimiser + 1) / _WARM_UP_STEPS)
    time_left = 1 - card.minutes / minutes
    pace = warmth * min(1, time_left / _COOLING)
    if card.parent is not None:
        pace *= _TUNING_PACE
    return pace
