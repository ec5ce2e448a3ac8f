"""What a run needs to resume exactly: its weights in full precision, and its optimiser's state.

They lie beside the model file, which holds only half precision and can be used at any time.
"""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ...config.errors import ModelError
from ...config.model_files import model_label
from ...storage import disk
from ..engines import Network
from ..runtime.model_file import Card, save_model
from .optimisers import Optimiser

_SUFFIX = ".state"


def save_checkpoint(path: Path, network: Network, optimiser: Optimiser, card: Card) -> None:
    save_model(path, network, card)
    tensors = {name: each.cpu().contiguous() for name, each in _state(network, optimiser).items()}
    with disk.writing(path.with_suffix(_SUFFIX), replace=True) as partial:
        partial.write_bytes(save(tensors, {"model": model_label(path)}))


@torch.no_grad()
def restore_checkpoint(path: Path, network: Network, optimiser: Optimiser) -> bool:
    """Whether there was a state that belongs to the model file at `path`."""
    state_path = path.with_suffix(_SUFFIX)
    if not (path.exists() and state_path.exists()):
        return False
    try:
        with safe_open(state_path, "pt") as file:
            if file.metadata()["model"] != model_label(path):
                return False
            for name, tensor in _state(network, optimiser).items():
                tensor.copy_(file.get_tensor(name))
    except (SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise ModelError(
            f"{state_path} is damaged ({error}); remove it to resume from the weights alone"
        ) from error
    return True


def _state(network: Network, optimiser: Optimiser) -> dict[str, Tensor]:
    own = {f"optimiser.{index}": tensor for index, tensor in enumerate(optimiser.state)}
    return {**network.state_dict(), **own}
