"""Tells which noise dominates an image, if any: a small perceptron on measured evidence."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ...config.model_files import DETECTOR, SHIPPED
from ...config.noises import AWG, CAMERA, JPEG, NONE, POISSON, SALT_PEPPER, STRIPE
from ..noise import NOISE_TYPES
from ..noise.impulses import has_impulses
from ..noise.poisson import has_even_noise
from .evidence import measure

RANDOM = (AWG, POISSON, CAMERA)
MIXED = {name: f"{name} and noise" for name in (STRIPE, SALT_PEPPER)}
CLASSES = (NONE, *(n for n, noise in NOISE_TYPES.items() if noise.detectable), *MIXED.values())
VISIBLE = 2.5 / 255  # the detector learns fainter noise neither as its type nor as clean
_WIDTH = 128
_HIGH_ISO = 800  # from here up, most cameras leave visible noise
_LOW_QUALITY = 60  # from here down, JPEG's blocks can be seen
_EXPECTED_ODDS = 4  # how much likelier a type is where the file's facts point to it

FileFacts = Mapping[str, int]  # `iso` and `jpeg_quality`, where known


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
        weights = load_file(folder / DETECTOR)
        detector = cls(len(weights["layers.0.running_mean"]))
        detector.load_state_dict(weights)
        return detector.eval()

    def forward(self, evidence: Tensor) -> Tensor:
        return self.layers(evidence)

    @torch.no_grad()
    def detect(
        self, images: Sequence[Tensor], file: FileFacts | None = None
    ) -> tuple[str, dict[str, float]]:
        """The noise type that planes of one stack share, and the probability of each likely one.

        The probabilities are from the pixels. The file's facts decide only where those leave doubt
        whether there is noise at all, since a file may have been reduced or cleaned since.
        """
        chances = self(torch.stack([measure(image) for image in images])).softmax(1).mean(0)
        likely = {
            name: round(p, 3)
            for name, p in zip(CLASSES, chances.tolist(), strict=True)
            if p >= 0.01
        }
        firsts = [name for name in CLASSES if name not in MIXED.values()]
        noise = max(firsts, key=lambda n: likely.get(n, 0) + likely.get(MIXED.get(n, ""), 0))
        if noise == SALT_PEPPER and not any(map(has_impulses, images)):
            noise = NONE
        if noise == NONE:
            odds = {NONE: 1, **_expected(file or {})}
            noise = max(odds, key=lambda name: odds[name] * likely.get(name, 0))
        if noise == POISSON and AWG in likely and all(map(has_even_noise, images)):
            noise = AWG
        return noise, likely


def _expected(file: FileFacts) -> dict[str, int]:
    """The factor by which the file's facts raise the odds of each type."""
    signs = {
        CAMERA: file.get("iso", 0) >= _HIGH_ISO,
        JPEG: file.get("jpeg_quality", 100) <= _LOW_QUALITY,
    }
    return {noise: _EXPECTED_ODDS for noise, sign in signs.items() if sign}
