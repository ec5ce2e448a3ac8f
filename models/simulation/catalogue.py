"""The simulator from which each noise type's models learn."""

from functools import partial

from ...config.noises import AWG, CAMERA, DUST, JPEG, POISSON, STREAK
from .cameras import processed_noise
from .dust import dust
from .jpeg import compressed
from .noises import SIMULATORS, Simulator, gaussian_noise, jpeg_artefacts
from .photons import detector_noise
from .streaks import streaks

# None of these leaves the batch's device.
TRAINING_SIMULATORS: dict[str, Simulator] = {
    **SIMULATORS,
    AWG: partial(gaussian_noise, compress=compressed),
    JPEG: partial(jpeg_artefacts, compress=compressed),
    POISSON: detector_noise,
    CAMERA: processed_noise,
    STREAK: streaks,
    DUST: dust,
}
