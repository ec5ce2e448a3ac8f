"""Trains the detector behind `auto` on evidence measured from simulated images."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor
from torch.nn import functional as F

from ...config.noises import NONE
from ...storage import disk
from ..detection.detector import CLASSES, MIXED, RANDOM, VISIBLE, Detector
from ..detection.evidence import measure
from ..noise.poisson import PhotonLevel, is_even
from ..simulation.dice import Dice
from ..simulation.files import as_8_bit, as_jpeg
from ..simulation.noises import SIMULATORS, as_photographed, on_black
from ..synthetic import GENERATORS, Pixels
from .corpus import reduce, to_tensor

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
    with disk.writing(path, replace=True) as partial:
        partial.write_bytes(save(detector.state_dict(), {"denoised": json.dumps(about)}))
    return scores


def examples(
    photographs: Sequence[Pixels], minutes: float, seed: int, progress: Callable[[float], None]
) -> tuple[Tensor, Tensor]:
    rng = np.random.default_rng(seed)
    dice = Dice(seed)
    start = time.monotonic()
    generated = [make(rng, 256) for make in GENERATORS * (1 + len(photographs) // 20)]
    images = [
        *photographs,
        *(reduce(pixels, rng) for pixels in photographs[::2]),
        *generated * 2,
    ]
    # Leaving a clean image alone matters most, and camera noise is the hardest to tell from it.
    names = (*CLASSES, NONE, NONE, "camera", "camera", "awg")
    evidence = []
    labels = []
    while (spent := (time.monotonic() - start) / 60) < minutes or len(labels) < 3 * len(names):
        name = names[len(labels) % len(names)]
        clean = _crop(images[rng.integers(len(images))], rng)
        if rng.random() < 0.15:
            clean = _collage(clean, _crop(images[rng.integers(len(images))], rng), dice)
        if _is_even_ground(clean) and rng.random() < 0.5:
            clean = _with_odd_lines(clean, dice)  # here they are rules, or the grid of a plot
        image = _example(name, on_black(clean, dice) if rng.random() < 0.08 else clean, dice)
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
    clean = to_tensor(pixels[None], int(rng.choice((1, 3))))
    return clean * rng.uniform(0.3, 1) if rng.random() < 0.15 else clean


def _collage(first: Tensor, second: Tensor, dice: Dice) -> Tensor:
    """Two pictures with a thin line between them, which is no dead line."""
    width = min(first.shape[3], second.shape[3])
    first = first[..., :width]
    second = second[:, : first.shape[1], :, :width]
    line = dice.uniform(-0.5, 1.5).clamp(0, 1).expand(1, 1, int(dice.uniform(1, 2.3)), width)
    parts = (part.expand(1, first.shape[1], -1, -1) for part in (first, line, second))
    joined = torch.cat(list(parts), dim=2)
    return joined.mT if dice.uniform() < 0.5 else joined


def _example(name: str, clean: Tensor, dice: Dice) -> Tensor | None:
    if name in (NONE, "jpeg"):
        clean = as_8_bit(dice.either(0.4, as_photographed(clean, dice), clean))
        if name == NONE:
            return as_jpeg(clean, dice.uniform(88, 100), dice, chance=0.3)
        return as_jpeg(clean, dice.either(0.5, dice.log_uniform(4, 40), dice.uniform(20, 76)), dice)
    if name in MIXED.values():
        return _mixture(name, clean, dice)
    if name == "stripe" and dice.uniform() < 0.2:
        return _dead_lines(clean + dice.normal(clean.shape) * dice.uniform(0, 0.8) * VISIBLE, dice)
    if name == "stripe" and dice.uniform() < 0.5:
        lines = _lines(clean, dice)
        gain = dice.either(0.4, dice.uniform(0, 0.1), 0) * dice.normal(lines.shape)
        noisy = clean * (1 + gain) + lines * dice.log_uniform(2, 50) / 255
        target = clean
        noisy = dice.either(0.7, as_8_bit(noisy), noisy)
    else:
        noisy, target, level = SIMULATORS[name](clean, dice)
        if isinstance(level, PhotonLevel) and is_even(level, target):
            return None
        noisy = dice.either(0.6, as_8_bit(noisy), noisy)  # as most files are
    if name == "camera":  # compression alone must not make faint noise count
        return noisy if _deviation(F.avg_pool2d(noisy - target, 2)) > 0.8 * VISIBLE else None
    return noisy if _deviation(noisy - target) > VISIBLE else None


def _mixture(name: str, clean: Tensor, dice: Dice) -> Tensor | None:
    """Stripes, or impulses down to a few hot pixels, on top of random noise."""
    simulate = SIMULATORS[RANDOM[int(dice.uniform(0, 2.4))]]
    noisy, target, _ = simulate(clean, dice)
    sigma = _deviation(noisy - target)
    if not VISIBLE < sigma < 32 / 255:
        return None
    if name == MIXED["stripe"] and dice.uniform() < 0.15:
        return None if _is_even_ground(clean) else _dead_lines(noisy, dice, 4 * sigma)
    if name == MIXED["stripe"]:
        lines = _lines(clean, dice)
        noisy = noisy + lines * (sigma * dice.log_uniform(0.35, 4)).clamp(max=0.2)
        return dice.either(0.7, as_8_bit(noisy), noisy)
    draw = dice.uniform(shape=clean.shape)
    draw = dice.either(0.5, draw, draw[:, :1])
    density = dice.log_uniform(4e-4, 0.3)
    salt = density * dice.either(0.5, 0.5, 1)
    hit = as_8_bit(noisy).masked_fill(draw < density, 0).masked_fill(draw < salt, 1)
    plain = (hit - target).abs() > max(0.3, 6 * sigma)
    return hit if plain.sum() > max(10, 2e-4 * plain.numel()) else None


def _lines(like: Tensor, dice: Dice) -> Tensor:
    """An offset for each row: Gaussian, or mostly faint with a few bad lines."""
    lines = dice.normal((1, like.shape[1] if dice.uniform() < 0.5 else 1, like.shape[2], 1))
    return dice.either(0.7, lines, lines * dice.normal(lines.shape).mul(1.3).exp() / 3)


def _dead_lines(image: Tensor, dice: Dice, least: float = 0) -> Tensor | None:
    """A sensor's few bad lines, where one at least is plain to see."""
    image = dice.either(0.6, as_8_bit(image), image)
    damaged = _with_odd_lines(image, dice)
    change = (damaged - image).abs().mean(1)[0]
    worst = max(float(change.median(axis).values.max()) for axis in (0, 1))
    plain = worst > max(least, 0.06, 4 * float(image.diff().abs().median()))
    return damaged if plain and not _is_even_ground(image) else None


def _with_odd_lines(image: Tensor, dice: Dice) -> Tensor:
    """Up to eight rows or columns that are stuck, or have a gain and an offset of their own."""
    image = image.clone()
    view = image.mT if dice.uniform() < 0.5 else image
    for _ in range(int(dice.log_uniform(1, 9))):
        row = int(dice.uniform(3, view.shape[2] - 3))
        gain = dice.either(0.5, 0, dice.uniform(0.5, 1.5))
        offset = torch.where(gain == 0, dice.uniform(-0.3, 1.3), dice.uniform(-0.25, 0.25))
        view[:, :, row] = (gain[0] * view[:, :, row] + offset[0]).clamp(0, 1)
    return image


def _is_even_ground(image: Tensor) -> bool:
    return bool(image.diff().eq_(0).mean() > 0.5)


def _deviation(noise: Tensor) -> float:
    return float(noise.square().mean().sqrt())
