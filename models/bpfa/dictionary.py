"""A learned dictionary: its file, and its picture."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ...config.errors import ModelError, UsageError
from .chain import Model
from .records import Floats

_FORMAT = "bpfa-dictionary-1"
_ARRAYS = ("atoms", "precision", "usage")
_ZOOM = 4


@dataclass(frozen=True)
class Dictionary:
    """The atoms' posterior, most used first."""

    atoms: Floats  # (K, channels, side, side) float32: the mean
    precision: Floats  # the same shape
    usage: Floats  # (K,) the share of patches that use each atom
    patches: int  # how many it has learned from

    @staticmethod
    def of(model: Model, side: int, patches: int) -> "Dictionary":
        order = np.argsort(-model.usage, kind="stable")
        shape = len(order), -1, side, side
        atoms, precision = model.atoms.mean[order], model.atoms.precision[order]
        usage = model.usage[order].astype(np.float32)
        return Dictionary(atoms.reshape(shape), precision.reshape(shape), usage, patches)

    @property
    def side(self) -> int:
        return self.atoms.shape[2]

    @property
    def channels(self) -> int:
        return self.atoms.shape[1]

    @property
    def size(self) -> int:
        """How many atoms are in use."""
        return Model.count_in_use(self.usage)

    def rows(self, side: int, channels: int) -> Floats:
        """The atoms as (K, n), for patches of this shape."""
        if (side, channels) != (self.side, self.channels):
            raise UsageError(
                f"the dictionary is for {self.side}x{self.side} patches of {self.channels} "
                f"channels, and these are {side}x{side} with {channels}; learn one that matches"
            )
        return self.atoms.reshape(len(self.atoms), -1)

    def save(self, path: str | Path) -> None:
        """Write a safetensors file."""
        tensors = {name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAYS}
        Path(path).write_bytes(save(tensors, {"format": _FORMAT, "patches": str(self.patches)}))

    @staticmethod
    def load(path: str | Path) -> "Dictionary":
        """Raises `ModelError` for a file that is damaged or holds something else."""
        try:
            with safe_open(path, "np") as file:
                about = file.metadata() or {}
                if about.get("format") != _FORMAT:
                    raise ValueError("it holds something else")
                arrays = [file.get_tensor(name).astype(np.float32) for name in _ARRAYS]
            _check(*arrays)
            return Dictionary(arrays[0], arrays[1], arrays[2], int(about["patches"]))
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelError(
                f"{path} is not a usable dictionary ({error}); make one with `dctl bpfa learn`"
            ) from error

    def picture(self) -> NDArray[np.uint8]:
        """(height, width, 1 or 3): the atoms in reading order, each at full contrast.

        Three channels are shown as RGB, and any other number as their mean.
        """
        atoms = self.atoms if self.channels == 3 else self.atoms.mean(1, keepdims=True)
        tiles = 127.5 + 127.5 * atoms / np.abs(atoms).max((1, 2, 3), keepdims=True).clip(1e-12)
        tiles = tiles.round().astype(np.uint8).repeat(_ZOOM, 2).repeat(_ZOOM, 3)
        across = math.ceil(math.sqrt(len(tiles)))
        tiles = np.pad(tiles, ((0, -len(tiles) % across), (0, 0), (1, 1), (1, 1)))
        sheet = tiles.reshape(-1, across, *tiles.shape[1:]).transpose(0, 3, 1, 4, 2)
        return sheet.reshape(-1, across * tiles.shape[2], tiles.shape[1])


def _check(atoms: Floats, precision: Floats, usage: Floats) -> None:
    square = atoms.ndim == 4 and atoms.size and atoms.shape[2] == atoms.shape[3]
    if not square or precision.shape != atoms.shape or usage.shape != atoms.shape[:1]:
        raise ValueError("its arrays have the wrong shapes")
    if not all(np.isfinite(array).all() for array in (atoms, precision, usage)):
        raise ValueError("some of its numbers are not finite")
    if precision.min() <= 0:
        raise ValueError("some of its precisions are not positive")
