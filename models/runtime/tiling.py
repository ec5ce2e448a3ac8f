"""Runs a network over an image of any size, in overlapping tiles whose union equals the whole."""

from functools import partial
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..noise import NOISE_TYPES
from ..noise.base import Level, Piece
from .devices import has_bfloat16
from .model_file import Model

_GPU_TILE = 1024
_GPU_BATCH = 8
_SMALLEST_TILE = 256  # smaller ones would be mostly overlap


class Span(NamedTuple):
    """One tile along one axis."""

    read: slice  # of the image
    keep: slice  # of the tile
    write: slice  # of the image


class Tile(NamedTuple):
    rows: Span
    columns: Span


class Estimate(NamedTuple):
    """A restored image, with its mean squared error before and after if the model predicts them."""

    image: Tensor
    expected_mse: Tensor | None


def spans(extent: int, tile: int, halo: int, multiple: int) -> list[Span]:
    """The fewest equal, aligned spans of at most `tile` that give each pixel `halo` of context."""
    padded = _round_up(extent, multiple)
    if padded <= tile:
        return [Span(slice(0, padded), slice(0, extent), slice(0, extent))]
    inner = padded - 2 * halo
    count = _divide_up(inner, tile - 2 * halo)
    step = _round_up(_divide_up(inner, count), multiple)
    cuts = [0, *(min(extent, index * step + halo) for index in range(1, count)), extent]
    found = []
    for index in range(count):
        start = min(index * step, inner - step)
        first = cuts[index]
        last = cuts[index + 1]
        read = slice(start, start + step + 2 * halo)
        found.append(Span(read, keep=slice(first - start, last - start), write=slice(first, last)))
    return found


class TiledNetwork:
    """A model made ready for a device."""

    def __init__(self, model: Model, device: torch.device) -> None:
        shape = model.network.shape
        self.model = model
        self.device = device
        self.noise = NOISE_TYPES[model.card.noise]
        self.halo = _round_up(shape.reach + self.noise.reach, shape.multiple)
        self.tile = shape.tile
        self.batch = 1
        self.half: torch.dtype | None = None
        if device.type == "cuda":
            self.tile = min(shape.tile, _GPU_TILE)
            self.batch = _GPU_BATCH
            self.half = torch.float16
        elif has_bfloat16(device):
            self.half = torch.bfloat16
        model.network.streamline(device)

    @torch.no_grad()
    def restore(self, image: Tensor, level: Level) -> Estimate:
        """Denoise one CPU image of at least 8x8."""
        work = self.noise.prepare(image, level)
        pieces = [self._restore_within_memory(piece) for piece in work.pieces]
        restored = work.assemble([piece.image for piece in pieces])
        if len(pieces) == 1:
            return Estimate(restored, pieces[0].expected_mse)
        return Estimate(restored, None)

    def _restore_within_memory(self, piece: Piece) -> Estimate:
        while True:
            try:
                return self._restore_piece(piece)
            except torch.OutOfMemoryError:
                if self.batch > 1:
                    self.batch //= 2
                elif self.tile > _SMALLEST_TILE:
                    self.tile //= 2
                else:
                    raise

    def _restore_piece(self, piece: Piece) -> Estimate:
        shape = self.model.network.shape
        result = torch.empty_like(piece.image[:, : shape.outputs])
        axes = (spans(extent, self.tile, self.halo, shape.multiple) for extent in result.shape[2:])
        tiles = [Tile(rows, columns) for rows, columns in product(*axes)]
        errors = []
        for first in range(0, len(tiles), self.batch):
            batch = tiles[first : first + self.batch]
            noisy = self._cut(batch, piece.image)
            restored = self._restore_batch(noisy, piece.level.map(partial(self._cut_level, batch)))
            for index, (rows, columns) in enumerate(batch):
                kept = restored.image[index, :, rows.keep, columns.keep]
                result[0, :, rows.write, columns.write] = kept
                if restored.expected_mse is not None:
                    down = _squares(rows.keep, shape.multiple)
                    across = _squares(columns.keep, shape.multiple)
                    error = restored.expected_mse[index, :, down, across].mean((1, 2)).cpu()
                    errors.append(kept.numel() / result.numel() * error)
        if not errors:
            return Estimate(result, None)
        return Estimate(result, torch.stack(errors).sum(0))

    def _restore_batch(self, noisy: Tensor, level: Level) -> Estimate:
        """The errors come for each square of `shape.multiple` pixels."""
        expected_mse = None
        # bfloat16 keeps 8 bits of each feature, too few to tell faint noise from the picture.
        halved = self.half == torch.float16 or (self.half and self.noise.allows_bfloat16(level))

        def network(tiles: Tensor) -> Tensor:
            nonlocal expected_mse
            with torch.autocast(self.device.type, self.half, enabled=bool(halved)):
                solution = self.model.network.solve(self.noise, tiles, level)
            expected_mse = solution.expected_mse
            return solution.image

        restored = self.noise.restore_tiles(noisy, level, network)
        return Estimate(restored.cpu(), expected_mse)

    def _cut(self, batch: list[Tile], image: Tensor) -> Tensor:
        return torch.cat([_cut_tile(image, tile) for tile in batch]).to(self.device)

    def _cut_level(self, batch: list[Tile], field: Tensor) -> Tensor:
        """A field of a level holds one number, or one for each pixel."""
        if field.numel() == 1:
            return field.to(self.device)
        return self._cut(batch, field)


def _cut_tile(image: Tensor, tile: Tile) -> Tensor:
    """Mirrored where it passes the image's edge."""
    below = max(0, tile.rows.read.stop - image.shape[2])
    right = max(0, tile.columns.read.stop - image.shape[3])
    part = image[..., tile.rows.read, tile.columns.read]
    if below or right:
        return F.pad(part, (0, right, 0, below), "reflect")
    return part


def _squares(pixels: slice, side: int) -> slice:
    """The squares of this side that cover a range of pixels."""
    return slice(pixels.start // side, _divide_up(pixels.stop, side))


def _divide_up(value: int, divisor: int) -> int:
    return (value + divisor - 1) // divisor


def _round_up(value: int, multiple: int) -> int:
    return _divide_up(value, multiple) * multiple
