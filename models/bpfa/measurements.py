"""Compressive measurements of an image's blocks: making them, their file, and their basis."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ...config.errors import UsageError
from .options import generator
from .patches import checked_image, checked_side, grid
from .records import Floats, Ints


@dataclass(frozen=True)
class Measurements:
    """`values[i] = projections @ block i`, with NaN where block i skipped a projection.

    Blocks run row by row over the image, padded to whole blocks. Each is (channels, side, side),
    flattened. Projections may be any independent rows; if blocks skip some, orthonormal ones.
    """

    values: Floats  # (blocks, M)
    projections: Floats  # (M, n)
    shape: tuple[int, int, int]  # the image's height, width and channels
    dtype: str = "float32"  # of the image's samples, for writing it to a file

    def __post_init__(self) -> None:
        if len(self.shape) != 3 or min(self.shape) < 1 or self.projections.ndim != 2:
            raise UsageError("shape must be (height, width, channels), and projections a matrix")
        if self.side < 2 or self.side**2 * self.shape[2] != self.projections.shape[1]:
            raise UsageError("projections must have channels x side x side columns")
        if self.values.shape != (wanted := (math.prod(self._blocks), len(self.projections))):
            raise UsageError(
                f"values must be (blocks, projections): {wanted}, not {self.values.shape}"
            )
        if np.isinf(self.values).any() or not self.count or not np.isfinite(self.projections).all():
            raise UsageError("values and projections must be finite, but for NaN in some values")

    @property
    def side(self) -> int:
        return math.isqrt(self.projections.shape[1] // self.shape[2])

    @property
    def count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.values)))

    @property
    def _blocks(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.side), -(-self.shape[1] // self.side)

    def corners(self) -> Ints:
        return grid(*map(range, self._blocks)) * self.side

    def assembled(self, blocks: Floats) -> NDArray[np.float32]:
        """The (height, width, channels) image from its (blocks, n) blocks."""
        (down, across), (height, width, channels) = self._blocks, self.shape
        image = blocks.reshape(down, across, channels, self.side, self.side).transpose(
            0, 3, 1, 4, 2
        )
        return image.reshape(down * self.side, -1, channels)[:height, :width].astype(np.float32)

    def in_basis(self) -> tuple[Floats, Floats]:
        """An orthonormal (n, n) basis in rows, and the blocks in it: NaN where not measured."""
        projections, values = self.projections.astype(float), self.values
        count, samples = projections.shape
        left, gains, basis = np.linalg.svd(projections)
        if count > samples or gains[-1] <= 1e-6 * gains[0]:
            raise UsageError("the projections must be linearly independent; drop the repeats")
        if np.allclose(gains, 1, atol=1e-4):
            basis[:count] = projections
        elif np.isnan(values).any():
            raise UsageError("blocks can skip projections (NaN) only if those are orthonormal")
        else:
            values = values @ (left / gains)
        values = np.pad(
            values.astype(np.float32), ((0, 0), (0, samples - count)), constant_values=np.nan
        )
        return basis.astype(np.float32), values

    def save(self, path: str | Path) -> None:
        """Write a safetensors file: `values` and `projections`, with the rest as its metadata."""
        arrays = {"values": self.values, "projections": self.projections}
        tensors = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
        Path(path).write_bytes(
            save(tensors, {"shape": json.dumps(self.shape), "dtype": self.dtype})
        )

    @staticmethod
    def load(path: str | Path) -> "Measurements":
        try:
            with safe_open(path, "np") as file:
                height, width, channels = map(int, json.loads(file.metadata()["shape"]))
                values, projections = file.get_tensor("values"), file.get_tensor("projections")
                dtype = np.dtype(file.metadata().get("dtype", "float32"))
            if dtype.kind not in "buif":
                raise ValueError(f"an image cannot be of {dtype}")
            return Measurements(values, projections, (height, width, channels), dtype.name)
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise UsageError(
                f"{path} holds no usable measurements ({error}); make some with `dctl bpfa measure`"
            ) from error


def measure(
    image: ArrayLike, rate: float, *, patch: int | None = None, seed: int = 0
) -> Measurements:
    """Simulate a camera that takes `rate` measurements per sample, from 0 to 1.

    Each block gets its own random choice of rows from one random orthonormal matrix. Were they
    the same for all, no dictionary could be learned from the measurements.
    """
    samples, missing = checked_image(image, None)
    side, rng = checked_side(patch, samples.shape), generator(seed)
    if missing.any():
        raise UsageError("the image has NaN or infinite samples; inpaint it first")
    height, width, channels = samples.shape
    size = channels * side**2
    if not (channels + 1) / size <= rate <= 1:
        raise UsageError(f"rate must be from {(channels + 1) / size:.3f} to 1, not {rate}")
    padded = np.pad(samples, ((0, -height % side), (0, -width % side), (0, 0)), "edge")
    blocks = padded.reshape(len(padded) // side, side, -1, side, channels).transpose(0, 2, 4, 1, 3)
    projections = np.linalg.qr(rng.normal(size=(size, size))).Q.astype(np.float32)
    values = blocks.reshape(-1, size) @ projections.T
    counts = np.diff((np.arange(len(values) + 1) * rate * size).round())
    values[rng.permuted(np.arange(size) >= counts[:, None], axis=1)] = np.nan
    return Measurements(values, projections, (height, width, channels))
