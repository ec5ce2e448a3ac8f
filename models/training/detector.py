"""Trains the detector behind `auto` on evidence measured from simulated images."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F

from ...config.treatment import NONE
from ..detection import CLASSES, Detector
from ..evidence import measure
from ..noise import NOISE_TYPES
from ..noise.camera import as_photographed
from ..noise.dice import Dice
from ..noise.filters import as_8_bit, as_jpeg
from ..synthetic import GENERATORS, Pixels
from .corpus import reduce, to_tensor

_VISIBLE = 2.5 / 255  # fainter noise is no example of its type, nor of a clean image
_EPOCHS = 60


def train_detector(
    path: Path,
    photographs: Sequence[Pixels],
    validation: Sequence[Pixels],
    minutes: float,
    progress: Callable[[float], None],
) -> dict[str, float]:
    """Simulate for `minutes`, fit, save, and return the share of each class told rightly."""
    evidence, labels = examples(photographs, 0.93 * minutes, 0, progress)
    detector = fit(evidence, labels)
    evidence, labels = examples(validation, 0.07 * minutes, 1, lambda _: None)
    right = detector(evidence).argmax(1) == labels
    scores = {
        name: round(float(right[labels == i].float().mean()), 3) for i, name in enumerate(CLASSES)
    }
    about = {"classes": CLASSES, "minutes": minutes, "scores": scores}
    save_file(detector.state_dict(), path, {"denoised": json.dumps(about)})
    return scores


def examples(
    photographs: Sequence[Pixels], minutes: float, seed: int, progress: Callable[[float], None]
) -> tuple[Tensor, Tensor]:
    rng, dice, start = np.random.default_rng(seed), Dice(seed), time.monotonic()
    generated = [make(rng, 256) for make in GENERATORS * (1 + len(photographs) // 20)]
    images = [
        *photographs,
        *(reduce(pixels, rng) for pixels in photographs[::2]),
        *generated * 2,
    ]
    # Leaving a clean image alone matters most, and camera noise is the hardest to tell from it.
    names = (*CLASSES, NONE, NONE, "camera")
    evidence, labels = [], []
    while (spent := (time.monotonic() - start) / 60) < minutes or len(labels) < 3 * len(names):
        name = names[len(labels) % len(names)]
        image = _example(name, _crop(images[rng.integers(len(images))], rng), dice)
        if image is not None:
            evidence.append(measure(image))
            labels.append(CLASSES.index(name))
        progress(spent)
    return torch.stack(evidence), torch.tensor(labels)


def fit(evidence: Tensor, labels: Tensor) -> Detector:
    detector = Detector(evidence.shape[1])
    batches = 1 + len(labels) // 128
    optimiser = torch.optim.AdamW(detector.parameters(), weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, _EPOCHS * batches)
    jitter = 0.08 * evidence.std(0)
    for _ in range(_EPOCHS):
        for batch in torch.randperm(len(labels)).tensor_split(batches):
            shaken = evidence[batch] + jitter * torch.randn_like(evidence[batch])
            optimiser.zero_grad()
            F.cross_entropy(detector(shaken), labels[batch]).backward()
            optimiser.step()
            schedule.step()
    return detector.eval().requires_grad_(False)


def _crop(pixels: Pixels, rng: np.random.Generator) -> Tensor:
    for _ in range(2):
        size = min(len(pixels), int(rng.uniform(64, 400)))
        start = rng.integers(len(pixels) - size + 1)
        pixels = pixels[start : start + size].swapaxes(0, 1)
    clean = to_tensor(pixels[None], int(rng.choice((1, 3))), torch.device("cpu"))
    return clean * rng.uniform(0.3, 1) if rng.random() < 0.15 else clean


def _example(name: str, clean: Tensor, dice: Dice) -> Tensor | None:
    if name in (NONE, "jpeg"):
        clean = as_8_bit(dice.either(0.4, as_photographed(clean, dice), clean))
        if name == NONE:
            return as_jpeg(clean, dice.uniform(88, 100), dice, chance=0.3)
        return as_jpeg(clean, dice.either(0.5, dice.log_uniform(4, 40), dice.uniform(20, 76)), dice)
    if name == "stripe" and dice.uniform() < 0.5:
        lines = dice.normal((1, clean.shape[1] if dice.uniform() < 0.5 else 1, clean.shape[2], 1))
        gain = dice.either(0.4, dice.uniform(0, 0.1), 0) * dice.normal(lines.shape)
        grain = dice.either(0.3, dice.uniform(0, 0.5), 0) * dice.normal(clean.shape)
        noisy, target = clean * (1 + gain) + (lines + grain) * dice.log_uniform(2, 50) / 255, clean
        noisy = dice.either(0.7, as_8_bit(noisy), noisy)
    else:
        noisy, target, level = NOISE_TYPES[name].simulate(clean, dice)
        if name == "poisson" and level[0, 0] * 2 * target.std() < 0.3 * level[0, 2].square():
            return None  # so nearly even over the image that it is Gaussian noise
    if name == "camera":  # compression alone must not make faint noise count
        return noisy if _deviation(F.avg_pool2d(noisy - target, 2)) > 0.8 * _VISIBLE else None
    return noisy if _deviation(noisy - target) > _VISIBLE else None


def _deviation(noise: Tensor) -> float:
    return float(noise.square().mean().sqrt())
