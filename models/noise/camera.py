"""Sensor noise and grain after a camera's processing: correlated, uneven and often compressed.

No single number describes it, so the network judges the level from the pixels.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from .base import Example, NoiseType, Problem, centred, no_level
from .dice import Dice
from .filters import as_8_bit, as_jpeg, blur, gaussian_taps, luma


class Camera(NoiseType):
    name = "camera"

    def inputs(self, channels: int) -> int:
        return channels

    def simulate(self, clean: Tensor, dice: Dice) -> Example:
        clean = as_photographed(clean, dice)
        noise = _grain(clean[:, :1], dice.log_uniform(0.35, 1.2), dice)
        if clean.shape[1] == 3:
            colour = _grain(clean, dice.log_uniform(0.6, 3), dice)
            colour = colour * dice.uniform(0.6, 1.4, (len(clean), 3, 1, 1))
            noise = noise + (colour - luma(colour)) * dice.log_uniform(0.25, 1.6)
        # Photon noise grows with the signal, and the tone curve then compresses highlights.
        tone = torch.lerp(luma(clean), clean, dice.uniform()).clamp(0, 1)
        profile = ((tone + 0.08) / 0.4) ** dice.uniform(-0.4, 0.5) * (1.05 - tone) ** dice.uniform(
            0, 0.6
        )
        sigma = dice.either(0.95, dice.log_uniform(1.5, 18), 0) / 255
        noisy = as_8_bit(clean + sigma * profile * noise)
        return Example(as_jpeg(noisy, dice.uniform(65, 99), dice, 0.55), clean, no_level(clean))

    def pose(self, noisy: Tensor, level: Tensor) -> Problem:
        return Problem(centred(noisy, gain=12), noisy, 0.03)


def as_photographed(clean: Tensor, dice: Dice) -> Tensor:
    """Full-size photographs are softer than the training images, and noisy ones are often dark."""
    height, width = clean.shape[2:]
    zoom = float(dice.uniform(1.2, 2.5, (1,)))
    corner = clean[..., : int(height / zoom) + 2, : int(width / zoom) + 2]
    enlarged = F.interpolate(corner, scale_factor=zoom, mode="bicubic")[..., :height, :width]
    clean = dice.either(0.6, enlarged.clamp(0, 1), clean)
    return dice.either(0.4, clean * dice.uniform(0.25, 1), clean)


def _grain(like: Tensor, width: Tensor, dice: Dice) -> Tensor:
    """Noise of unit variance, blurred as by demosaicing, then maybe sharpened or blotchy."""
    batch, channels, height, columns = like.shape
    noise = blur(dice.normal((batch, channels, height + 16, columns + 16)), gaussian_taps(width, 6))
    wide = blur(noise, gaussian_taps(2 * width, 8))
    noise = (noise + dice.uniform(-0.7, 1) * wide)[..., 8:-8, 8:-8]
    return noise / noise.std((1, 2, 3), keepdim=True)
