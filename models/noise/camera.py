"""Sensor noise and grain after a camera's processing: correlated, uneven and often compressed."""

from torch import Tensor

from ...config.noises import CAMERA
from .base import BlindNoiseType, Inputs, Level, centred


class Camera(BlindNoiseType):
    name = CAMERA

    def make_inputs(self, noisy: Tensor, level: Level) -> Inputs:
        return Inputs(centred(noisy, gain=12), base=noisy, scale=0.03)
