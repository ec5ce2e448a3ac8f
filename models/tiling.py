"""Runs a network over an image of any size, in overlapping tiles whose union equals the whole."""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .engines.fused import fuse
from .model_file import Model
from .noise import NOISE_TYPES

# On a CPU, larger tiles repeat less at their borders; this size takes about 300 MB.
_CPU_TILE, _GPU_TILE, _GPU_BATCH = 1408, 1024, 8
_SMALLEST_TILE = 256


class Span(NamedTuple):
    """One tile along one axis."""

    read: slice  # of the image
    keep: slice  # of the tile
    write: slice  # of the image


def spans(extent: int, tile: int, halo: int, multiple: int) -> list[Span]:
    """The fewest equal, aligned spans of at most `tile` that give each pixel `halo` of context."""
    padded = _round_up(extent, multiple)
    if padded <= tile:
        return [Span(slice(0, padded), slice(0, extent), slice(0, extent))]
    count = -(-(padded - 2 * halo) // (tile - 2 * halo))
    step = _round_up(-(-(padded - 2 * halo) // count), multiple)
    found = []
    for index in range(count):
        start = min(index * step, padded - step - 2 * halo)
        first = index * step + halo if index else 0
        last = min(extent, (index + 1) * step + halo) if index < count - 1 else extent
        read = slice(start, start + step + 2 * halo)
        found.append(Span(read, slice(first - start, last - start), slice(first, last)))
    return found


class TiledNetwork:
    """A model made ready for a device. Takes and returns CPU images of at least 8x8."""

    def __init__(self, model: Model, device: torch.device) -> None:
        on_gpu = device.type == "cuda"
        self.label = model.label
        self.tile, self.batch = (_GPU_TILE, _GPU_BATCH) if on_gpu else (_CPU_TILE, 1)
        if model.network.shape.inputs > 4:  # its input planes take more memory than its layers
            self.tile = min(self.tile, _GPU_TILE)
        self._device, self._dtype = device, torch.float16 if on_gpu else torch.float32
        self._noise, self._multiple = NOISE_TYPES[model.card.noise], model.network.shape.multiple
        self._halo = _round_up(model.network.shape.reach + self._noise.reach, self._multiple)
        self._network = model.network.place(device, self._dtype)
        if not on_gpu:
            fuse(self._network)

    @torch.no_grad()
    def __call__(self, image: Tensor, level: Tensor) -> Tensor:
        while True:
            try:
                return self._run(image, level.to(self._device))
            except torch.OutOfMemoryError:
                if self.batch > 1:
                    self.batch //= 2
                elif self.tile > _SMALLEST_TILE:
                    self.tile //= 2
                else:
                    raise

    def _run(self, image: Tensor, level: Tensor) -> Tensor:
        result = torch.empty_like(image)
        axes = (spans(extent, self.tile, self._halo, self._multiple) for extent in image.shape[2:])
        tiles = list(product(*axes))
        for first in range(0, len(tiles), self.batch):
            batch = tiles[first : first + self.batch]
            noisy = torch.cat([_cut(image, rows.read, columns.read) for rows, columns in batch])
            restored = self._noise.restore_tiles(noisy.to(self._device), level, self._layers).cpu()
            for (rows, columns), tile in zip(batch, restored, strict=True):
                result[0, :, rows.write, columns.write] = tile[:, rows.keep, columns.keep]
        return result

    def _layers(self, features: Tensor) -> Tensor:
        features = features.to(self._dtype).contiguous(memory_format=torch.channels_last)
        return self._network(features).float()


def _cut(image: Tensor, rows: slice, columns: slice) -> Tensor:
    """A tile, mirrored where it passes the image's edge."""
    below, right = max(0, rows.stop - image.shape[2]), max(0, columns.stop - image.shape[3])
    tile = image[..., rows, columns]
    return F.pad(tile, (0, right, 0, below), "reflect") if below or right else tile


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
