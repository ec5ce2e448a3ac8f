"""Trains one network for a time budget, with noise made on the fly."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from ..engines.pyramid import Pyramid
from ..model_file import Card, save_model
from ..noise import NOISE_TYPES
from ..noise.base import Example, NoiseType
from ..noise.dice import Dice
from ..synthetic import Pixels
from .corpus import Corpus, to_tensor
from .muon import Muon

_MUON_RATE, _ADAM_RATE, _DECAY = 0.008, 0.0015, 0.0002
_WARM_UP_STEPS = 100
_CHECKPOINT_MINUTES = 2
_LONGEST_STEP_SECONDS = 5  # a longer step means that the process was suspended


@dataclass(frozen=True)
class Run:
    """One model's training. `card.minutes` of the budget are already spent."""

    network: Pyramid
    card: Card
    minutes: float
    path: Path


def train(
    run: Run,
    photographs: Sequence[Pixels],
    validation: Sequence[Pixels],
    device: torch.device,
    progress: Callable[[float], None],
) -> Card:
    """Spend the rest of the budget. Saves to `run.path` on the way and, with scores, at the end."""
    torch.set_flush_denormal(True)
    network = run.network.place(device)
    noise, card = NOISE_TYPES[run.card.noise], run.card
    batch = 8 if device.type == "cpu" else 128
    corpus, dice = Corpus(photographs, card.steps), Dice(card.steps, batch, device)
    optimiser = _Optimiser(network)
    saved, clock = card.minutes, time.monotonic()
    while card.minutes < run.minutes:
        example = noise.simulate(corpus.batch(batch, network.shape.outputs, dice, device), dice)
        with torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda"):
            loss = _loss(network, noise, example)
        optimiser.step(loss, pace=min(1, (1 - card.minutes / run.minutes) / 0.7))
        before, clock = clock, time.monotonic()
        spent = min(clock - before, _LONGEST_STEP_SECONDS) / 60
        card = replace(card, minutes=card.minutes + spent, steps=card.steps + 1)
        progress(card.minutes)
        if card.minutes - saved > _CHECKPOINT_MINUTES:
            save_model(run.path, network, card)
            saved = card.minutes
    card = replace(card, scores=validate(network, noise, validation, device))
    save_model(run.path, network, card)
    return card


@torch.no_grad()
def validate(
    network: Pyramid, noise: NoiseType, images: Sequence[Pixels], device: torch.device
) -> dict[str, float]:
    """Mean PSNR before and after, on seeded noise from the training range, level known."""
    errors, multiple = [], network.shape.multiple
    for seed, pixels in enumerate(images):
        height, width = (extent - extent % multiple for extent in pixels.shape[:2])
        clean = to_tensor(pixels[None, :height, :width], network.shape.outputs, torch.device("cpu"))
        example = Example(*(part.to(device) for part in noise.simulate(clean, Dice(seed))))
        restored, _ = _restore(network, noise, example)
        pair = example.noisy, restored.clamp(0, 1)
        errors.append(torch.cat([_squared_error(image, example.target) for image in pair]))
    before, after = (-10 * torch.stack(errors).clamp(min=1e-6).log10()).mean(0).tolist()
    return {"psnr_input": round(before, 3), "psnr": round(after, 3)}


def _restore(network: Pyramid, noise: NoiseType, example: Example) -> tuple[Tensor, Tensor]:
    features, base, scale = noise.pose(example.noisy, example.level)
    residual = network(features.contiguous(memory_format=torch.channels_last))
    return base + scale * residual.float(), base


def _loss(network: Pyramid, noise: NoiseType, example: Example) -> Tensor:
    """Each crop's log error, so that every level counts alike.

    The floor keeps flat crops, which can be restored almost perfectly, from taking over.
    """
    restored, base = _restore(network, noise, example)
    floor = 0.02 * _squared_error(base, example.target) + 1e-5
    return (_squared_error(restored, example.target) + floor).log().mean()


def _squared_error(image: Tensor, target: Tensor) -> Tensor:
    return (image - target).square().mean((1, 2, 3))


class _Optimiser:
    """Muon for the hidden weights; Adam for biases and the last layer."""

    def __init__(self, network: Pyramid) -> None:
        self._network, self._steps = network, 0
        hidden = [p for p in network.parameters() if p.ndim > 1 and p is not network.head.weight]
        others = [p for p in network.parameters() if p.ndim == 1 or p is network.head.weight]
        self._muon = Muon(hidden)
        self._adam = torch.optim.Adam(others, betas=(0.9, 0.99), foreach=True)

    def step(self, loss: Tensor, pace: float) -> None:
        self._steps += 1
        pace *= min(1, self._steps / _WARM_UP_STEPS)
        self._network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1, foreach=True)
        self._muon.step(_MUON_RATE * pace, _DECAY * pace)
        self._adam.param_groups[0]["lr"] = _ADAM_RATE * pace
        self._adam.step()
