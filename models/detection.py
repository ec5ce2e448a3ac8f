"""Tells which noise dominates an image, if any: a small perceptron on measured evidence."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ..config.model_files import SHIPPED
from ..config.treatment import NONE
from .evidence import measure
from .noise import NOISE_TYPES
from .noise.impulses import has_impulses
from .noise.poisson import Poisson, is_even

RANDOM = ("awg", "poisson", "camera")
MIXED = {name: f"{name} and noise" for name in ("stripe", "salt-pepper")}
CLASSES = (NONE, *(n for n, noise in NOISE_TYPES.items() if noise.detectable), *MIXED.values())
FILE_NAME = "detector.safetensors"
_WIDTH = 128


class Detector(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.BatchNorm1d(features, affine=False),
            nn.Linear(features, _WIDTH),
            nn.GELU(),
            nn.Linear(_WIDTH, _WIDTH),
            nn.GELU(),
            nn.Linear(_WIDTH, len(CLASSES)),
        )

    @classmethod
    def load(cls, folder: Path = SHIPPED) -> "Detector":
        weights = load_file(folder / FILE_NAME)
        detector = cls(len(weights["layers.0.running_mean"]))
        detector.load_state_dict(weights)
        return detector.eval()

    def forward(self, evidence: Tensor) -> Tensor:
        return self.layers(evidence)

    @torch.no_grad()
    def detect(self, images: Sequence[Tensor]) -> tuple[str, dict[str, float]]:
        """The noise type that planes of one stack share, and the probability of each likely one."""
        chances = self(torch.stack([measure(image) for image in images])).softmax(1).mean(0)
        likely = {
            name: round(p, 3)
            for name, p in zip(CLASSES, chances.tolist(), strict=True)
            if p >= 0.01
        }
        firsts = [name for name in CLASSES if name not in MIXED.values()]
        noise = max(firsts, key=lambda n: likely.get(n, 0) + likely.get(MIXED.get(n, ""), 0))
        if noise == "salt-pepper" and not any(map(has_impulses, images)):
            noise = NONE
        if noise == "poisson" and "awg" in likely and all(map(_is_even, images)):
            noise = "awg"
        return noise, likely


def _is_even(image: Tensor) -> bool:
    return is_even(Poisson().estimate(image), image)
