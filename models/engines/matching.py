"""The block-matching perceptron: a patch is denoised beside the most similar ones nearby."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .mlp import Mlp, MlpShape


@dataclass(frozen=True)
class MatchingShape(MlpShape):
    """The first layer is factorised: `blends` weighted sums of the patches, then a full layer.

    With a `surround`, the patch itself is read with that much context, as `mlp` reads it. The
    blends then hold only how the others differ from it, each as far as its distance earns trust.
    """

    patch: int = 13
    neighbours: int = 14  # the first is the patch itself
    blends: int = 4
    radius: int = 12  # of the search
    surround: int = 0

    @property
    def reach(self) -> int:
        return super().reach + self.radius

    @property
    def tile(self) -> int:
        return 2 * self.reach + 96 * self.stride


class MatchingMlp(Mlp):
    name = "bm-mlp"
    Layout = MatchingShape
    shape: MatchingShape  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, shape: MatchingShape) -> None:
        super().__init__(shape)
        # They start as the patch itself, and as means of ever more distant neighbours.
        rank = torch.arange(shape.neighbours)
        group = ((shape.blends - 1) * (rank / shape.neighbours) ** 0.7).ceil()
        members = (group == torch.arange(shape.blends)[:, None]).float()
        self.blend = nn.Parameter((members / members.sum(1, keepdim=True)).flatten())
        self.context = nn.Linear(shape.neighbours + shape.inputs - shape.outputs, shape.layers[0])
        if shape.surround:
            self.own = nn.Conv2d(shape.inputs, shape.layers[0], shape.surround)
            self.trust = nn.Linear(shape.neighbours, shape.blends * shape.neighbours)

    def _stem(self) -> nn.Module:
        shape = self.shape
        return nn.Linear(shape.blends * shape.outputs * shape.patch**2, shape.layers[0])

    def _first_layer(self, features: Tensor, stride: int) -> Tensor:
        shape = self.shape
        image = features[:, : shape.outputs]
        levels = features[:, shape.outputs :]
        with torch.autocast(image.device.type, enabled=False):
            areas = self._windows(image, shape.patch + 2 * shape.radius, stride)
            found, distances = nearest(areas.flatten(0, 2), shape.patch, shape.neighbours)
        distances = (distances + 0.05).log()
        blend = self.blend
        if shape.surround:
            origin = found[:, :1].clone()
            blend = 2 * blend * self.trust(distances).sigmoid()
            own = self._read_patches(self.own, features, stride).flatten(0, 2)
        else:
            origin = found[:, :1].mean((3, 4), keepdim=True)
            own = self.brightness(0.1 * origin.flatten(1))
        blended = blend.unflatten(-1, (shape.blends, -1)) @ found.sub_(origin).flatten(2)
        level = self._windows(levels, shape.patch, stride)[..., shape.patch // 2, shape.patch // 2]
        context = torch.cat([distances, level.flatten(0, 2)], dim=1)
        units = own + self.stem(blended.flatten(1)) + self.context(context)
        return units.unflatten(0, areas.shape[:3])


def nearest(areas: Tensor, side: int, count: int) -> tuple[Tensor, Tensor]:
    """In each of (areas, planes, size, size), the patches most like the central one.

    Returns (areas, count, planes, side, side), nearest first, and their mean squared distances.
    """
    grey = areas.mean(1).permute(1, 2, 0).contiguous()  # with areas last, every step vectorises
    size, _, total = grey.shape
    radius = (size - side) // 2
    places = size - side + 1
    grey -= grey[size // 2, size // 2].clone()  # small values cancel less
    centre = grey[radius : radius + side, radius : radius + side].permute(2, 0, 1)
    products = F.conv2d(grey.permute(2, 0, 1)[None], centre[:, None], groups=total)[0]
    energy = grey.square_().unfold(0, side, 1).sum(-1).unfold(1, side, 1).sum(-1)
    squares = (energy + energy[radius, radius]).permute(2, 0, 1).sub_(products, alpha=2)
    squares[:, radius, radius] = -torch.inf
    squares, place = squares.flatten(1).contiguous().topk(count, largest=False)
    patches = areas.unfold(2, side, 1).unfold(3, side, 1).permute(0, 2, 3, 1, 4, 5)
    each = torch.arange(total, device=areas.device)[:, None]
    return patches[each, place // places, place % places], squares.relu_() / side**2
