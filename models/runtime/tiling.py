"""Runs a network over an image of any size, in overlapping tiles whose union equals the whole."""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..noise import NOISE_TYPES
from .devices import has_bfloat16
from .model_file import Model

_GPU_TILE, _GPU_BATCH = 1024, 8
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
    """A model made ready for a device."""

    def __init__(self, model: Model, device: torch.device) -> None:
        shape, on_gpu = model.network.shape, device.type == "cuda"
        self.model, self.device, self.noise = model, device, NOISE_TYPES[model.card.noise]
        self.tile, self.batch = (
            (min(shape.tile, _GPU_TILE), _GPU_BATCH) if on_gpu else (shape.tile, 1)
        )
        self.halo = _round_up(shape.reach + self.noise.reach, shape.multiple)
        self.half = torch.float16 if on_gpu else torch.bfloat16 if has_bfloat16(device) else None
        model.network.streamline(device)

    @torch.no_grad()
    def restore(self, image: Tensor, level: Tensor) -> tuple[Tensor, Tensor | None]:
        """Denoise one CPU image of at least 8x8.

        Also returns the mean squared error before and after, if the model estimates them.
        """
        while True:
            run = _Pass(self)
            try:
                return self.noise.restore(image, level, run), run.doubt
            except torch.OutOfMemoryError:
                if self.batch > 1:
                    self.batch //= 2
                elif self.tile > _SMALLEST_TILE:
                    self.tile //= 2
                else:
                    raise


class _Pass:
    """The tiles of one image."""

    def __init__(self, tiled: TiledNetwork) -> None:
        self._tiled, self._network = tiled, tiled.model.network
        self._doubts: Tensor | None = None  # of the latest batch
        self.doubt: Tensor | None = None

    def __call__(self, image: Tensor, level: Tensor) -> Tensor:
        tiled, shape = self._tiled, self._network.shape
        result, level = torch.empty_like(image[:, : shape.outputs]), level.to(tiled.device)
        axes = (spans(extent, tiled.tile, tiled.halo, shape.multiple) for extent in image.shape[2:])
        tiles = list(product(*axes))
        for first in range(0, len(tiles), tiled.batch):
            batch = tiles[first : first + tiled.batch]
            noisy = torch.cat([_cut(image, rows.read, columns.read) for rows, columns in batch])
            restored = tiled.noise.restore_tiles(noisy.to(tiled.device), level, self._solve).cpu()
            for index, (rows, columns) in enumerate(batch):
                kept = restored[index, :, rows.keep, columns.keep]
                result[0, :, rows.write, columns.write] = kept
                self._add_doubt(index, rows.keep, columns.keep, kept.numel() / result.numel())
        return result

    def _solve(self, noisy: Tensor, level: Tensor) -> Tensor:
        tiled = self._tiled
        # bfloat16 keeps 8 bits of each feature, too few to tell faint noise from the picture.
        halved = tiled.half == torch.float16 or (tiled.half and tiled.noise.is_coarse(level))
        with torch.autocast(tiled.device.type, tiled.half, enabled=bool(halved)):
            image, _, self._doubts = self._network.solve(tiled.noise, noisy, level)
        return image

    def _add_doubt(self, index: int, rows: slice, columns: slice, share: float) -> None:
        if self._doubts is not None:
            side = self._network.shape.multiple
            down, across = (slice(s.start // side, -(-s.stop // side)) for s in (rows, columns))
            doubt = share * self._doubts[index, :, down, across].mean((1, 2)).cpu()
            self.doubt = doubt if self.doubt is None else self.doubt + doubt


def _cut(image: Tensor, rows: slice, columns: slice) -> Tensor:
    """A tile, mirrored where it passes the image's edge."""
    below, right = max(0, rows.stop - image.shape[2]), max(0, columns.stop - image.shape[3])
    tile = image[..., rows, columns]
    return F.pad(tile, (0, right, 0, below), "reflect") if below or right else tile


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
