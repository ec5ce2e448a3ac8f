"""A model on disk: one safetensors file whose metadata is its card. Nothing is unpickled."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ..config.errors import ModelError
from .engines.pyramid import Pyramid, Shape

FORMAT = 1
SHIPPED = Path(__file__).parent / "weights"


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
    engine: str = "pyramid"


@dataclass(frozen=True)
class Model:
    network: Pyramid
    card: Card
    label: str  # the file's stem and the start of its SHA-256


def model_name(noise: str, channels: int) -> str:
    return f"pyramid-{noise}-{'grey' if channels == 1 else 'colour'}"


def model_path(folder: Path, noise: str, channels: int) -> Path:
    return folder / f"{model_name(noise, channels)}.safetensors"


def find_model(noise: str, channels: int, own: Path | None) -> Path:
    """The file in a user's `own` folder, or else the shipped one."""
    path = model_path(own or SHIPPED, noise, channels)
    return path if path.exists() else model_path(SHIPPED, noise, channels)


def save_model(path: Path, network: Pyramid, card: Card) -> None:
    """Write in half precision, which costs under 0.001 dB, replacing `path` in one step."""
    tensors = {name: w.half().cpu().contiguous() for name, w in network.state_dict().items()}
    about = {"format": FORMAT, "shape": asdict(network.shape), "card": asdict(card)}
    partial = path.with_suffix(".part")
    partial.write_bytes(save(tensors, {"denoised": json.dumps(about)}))
    partial.replace(path)


def load_model(path: Path) -> Model:
    try:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["denoised"])
            if about["format"] > FORMAT:
                raise ModelError(f"{path} was made by a newer release of denoised; upgrade")
            network = Pyramid(Shape(**about["shape"]))
            network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        return Model(network, Card(**about["card"]), f"{path.stem}@{digest[:12]}")
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{path} is not a usable denoised model: {error}") from error
