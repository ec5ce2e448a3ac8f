"""Runs the trained engines: finds each model's file, and keeps it warm until that changes."""

import math
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from ...config.engines import DEFAULT_ENGINE
from ...config.errors import ModelError, UsageError
from ...config.model_files import SHIPPED, SUFFIX, model_name
from ...config.noises import AUTO, AWG
from ...config.treatment import Treatment
from ..engines.base import Errors, Restored, Step
from ..noise.base import Sigma
from .model_file import load_model
from .tiling import TiledNetwork

_WARM_MODELS = 32  # more than are shipped
_TRUSTED_ESTIMATE = 1.5  # the most dB by which a model was off, on average, when it was validated


class Library:
    """Model files in `own` are used in place of the shipped ones of the same name."""

    def __init__(self, device: torch.device, own: Path | None) -> None:
        self._device = device
        self._folders = [own, SHIPPED] if own else [SHIPPED]
        self._load = lru_cache(_WARM_MODELS)(self._load_version)

    def restore(self, image: Tensor, step: Step, treatment: Treatment) -> Restored:
        network = self.network(treatment, step.noise, image.shape[1])
        model = network.model
        channels = image.split(model.network.shape.outputs, dim=1)
        parts = [network.restore(part, step.level) for part in channels]
        restored = parts[0].image
        if len(parts) > 1:
            restored = torch.cat([part.image for part in parts], dim=1)
        errors = None
        expected = [part.expected_mse for part in parts if part.expected_mse is not None]
        is_trusted = model.card.scores.get("estimate_error", math.inf) < _TRUSTED_ESTIMATE
        if expected and is_trusted and network.noise.estimates_psnr:
            errors = Errors(*torch.stack(expected).mean(0).tolist())
        sigma = None
        if step.noise == AWG and isinstance(step.level, Sigma):
            sigma = float(step.level.sigma.square().mean().sqrt())
        return Restored(image=restored, model=model.label, sigma=sigma, errors=errors)

    def resolve_treatment(self, treatment: Treatment) -> Treatment:
        """A model file decides the engine and the noise type, unless another was asked for."""
        if treatment.model is None:
            return treatment
        card = self._open(treatment.model).model.card
        asked = treatment.noise if treatment.sigma is None else AWG
        if asked not in (AUTO, card.noise) or treatment.engine not in (DEFAULT_ENGINE, card.engine):
            raise ModelError(
                f"{treatment.model} is a {card.engine} model for {card.noise}, "
                f"not a {treatment.engine} one for {asked}"
            )
        return replace(treatment, noise=card.noise, engine=card.engine)

    def network(self, treatment: Treatment, noise: str, channels: int) -> TiledNetwork:
        """The model for these channels, or else a grey one, which takes them one at a time."""
        if treatment.model:
            network = self._open(treatment.model)
            if network.model.network.shape.outputs > channels:
                raise UsageError(f"{treatment.model} is a colour model, and the image is not RGB")
            return network
        names = [model_name(treatment.engine, noise, count) for count in (channels, 1)]
        paths = [folder / f"{name}{SUFFIX}" for name in names for folder in self._folders]
        path = next(filter(Path.exists, paths), paths[-1])
        network = self._open(path)
        if network.model.name != path.stem:
            raise ModelError(f"{path} holds {network.model.name}; rename or remove it")
        return network

    def _open(self, path: Path) -> TiledNetwork:
        try:
            status = path.stat()
        except OSError as error:
            raise ModelError(f"cannot read the model {path}: {error.strerror}") from error
        return self._load(path, (status.st_ino, status.st_mtime_ns, status.st_size))

    def _load_version(self, path: Path, _version: object) -> TiledNetwork:
        return TiledNetwork(load_model(path), self._device)
