"""What the engines are compared with. All but FFDNet come with the `peers` extra."""

from importlib import import_module

import numpy as np
import torch
from common import Pixels
from torch import nn
from torch.nn import functional as F

_BAND = 1024  # FFDNet takes large images in bands that do not overlap, which flatters it


class FFDNet:
    """The network of Zhang, Zuo and Zhang (2018), with random weights: only its time is used."""

    def __init__(self, channels: int, device: torch.device) -> None:
        depth, width = (15, 64) if channels == 1 else (12, 96)
        sizes = [4 * channels + 1, *[width] * (depth - 1), 4 * channels]
        layers: list[nn.Module] = []
        for index in range(depth):
            convolution = nn.Conv2d(sizes[index], sizes[index + 1], 3, padding=1)
            nn.init.kaiming_normal_(convolution.weight)  # so that no value fades to a denormal
            layers += [convolution, nn.ReLU(inplace=True)]
        self._device = device
        self._dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._network = nn.Sequential(*layers[:-1]).to(device, self._dtype)
        self._network.to(memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]

    @torch.no_grad()
    def __call__(self, image: Pixels) -> None:
        whole = torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)[None]
        for band in whole.split(_BAND, dim=2):
            x = F.pixel_unshuffle(band.to(self._device, self._dtype) / 255, 2)
            x = torch.cat([x, torch.full_like(x[:, :1], 0.1)], dim=1)
            F.pixel_shuffle(self._network(x.contiguous(memory_format=torch.channels_last)), 2).cpu()


def bm3d(image: Pixels, sigma: float) -> Pixels:
    return import_module("bm3d").bm3d(image / 255, sigma / 255) * 255


def biharmonic(holed: Pixels) -> Pixels:
    """Fills NaN."""
    fill = import_module("skimage.restoration").inpaint_biharmonic
    return fill(np.nan_to_num(holed), np.isnan(holed))
