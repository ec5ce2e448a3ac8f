"""A model on disk: one safetensors file whose metadata is its card. Nothing is unpickled."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ...config.engines import DEFAULT_ENGINE, ENGINES
from ...config.errors import ModelError
from ...config.model_files import SHIPPED, SUFFIX, model_label, model_name
from ...storage import disk
from ..engines import NETWORKS, Network
from ..noise import NOISE_TYPES

FORMAT = 1


@dataclass(frozen=True)
class Card:
    """What a model is for and how it was made."""

    noise: str
    data: str
    hardware: str
    parent: str | None = None
    minutes: float = 0
    steps: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    engine: str = DEFAULT_ENGINE
    recipe: str = ""


@dataclass(frozen=True)
class Model:
    network: Network
    card: Card
    label: str  # the file's stem and the start of its SHA-256

    @property
    def name(self) -> str:
        """The shipped model that this one can stand in for."""
        return model_name(self.card.engine, self.card.noise, self.network.shape.outputs)


def save_model(path: Path, network: Network, card: Card) -> None:
    """Write in half precision, which costs under 0.001 dB."""
    tensors = {name: w.half().cpu().contiguous() for name, w in network.state_dict().items()}
    about = {"format": FORMAT, "shape": asdict(network.shape), "card": asdict(card)}
    with disk.writing(path, replace=True) as partial:  # a worker may be about to read it
        partial.write_bytes(save(tensors, {"denoised": json.dumps(about)}))


def install_model(path: Path, folder: Path) -> Path:
    """Copy a usable model to where it stands in for the shipped one of its kind."""
    installed = folder / f"{load_model(path).name}{SUFFIX}"
    if installed.exists() and folder.resolve() != SHIPPED:
        keep_copy(installed)
    with disk.writing(installed, replace=True, like=path) as partial:
        partial.write_bytes(path.read_bytes())
    return installed


def keep_copy(path: Path) -> Path:
    """Before an installed model gives way: it may be the only copy of hours of training."""
    kept = path.parent / "earlier" / f"{model_label(path)}{SUFFIX}"
    with disk.writing(kept, replace=True, like=path) as partial:
        partial.write_bytes(path.read_bytes())
    return kept


def load_model(path: Path) -> Model:
    try:
        label = model_label(path)
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["denoised"])
            if about["format"] > FORMAT:
                raise ModelError(f"{path} was made by a newer release of denoised; upgrade")
            weights = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118
        card = Card(**about["card"])
        kind = NETWORKS[card.engine]
        with torch.device("meta"):  # nothing is allocated on the word of the metadata
            network = kind(kind.Layout(**about["shape"]))
        network.load_state_dict(weights, assign=True)
        _check(network, card)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{path} is not a usable denoised model: {error}") from error
    return Model(network, card, label)


def _check(network: Network, card: Card) -> None:
    shape = network.shape
    if card.noise not in ENGINES[card.engine].noises or shape.outputs not in (1, 3):
        raise ValueError(f"{card.engine} has no {shape.outputs}-channel form for {card.noise}")
    noise = NOISE_TYPES[card.noise]
    planes = shape.outputs if shape.paper else noise.input_planes(shape.outputs)
    if shape.inputs != planes:
        raise ValueError(f"its {shape.inputs} input planes are not those of {card.noise}")
    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise ValueError("some of its weights are not numbers")
