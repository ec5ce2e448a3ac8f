"""Starts a network from one of another form, so that it computes what that one does."""

from dataclasses import replace
from typing import Any

import torch

from ..engines import Network
from ..engines.matching import MatchingMlp, MatchingShape
from ..engines.mlp import Mlp

_SHARED_LAYERS = ("hidden.", "head.", "brightness.")


@torch.no_grad()
def folded_to_grey(colour: Network) -> Network:
    """What a pyramid that reads only the picture makes of grey, averaged over its channels."""
    grey = type(colour)(replace(colour.shape, inputs=1, outputs=1))
    weights = colour.state_dict()
    weights["stem.weight"] = weights["stem.weight"].sum(1, keepdim=True)
    for name in ("head.weight", "head.bias"):
        weights[name] = weights[name].unflatten(0, (3, -1)).mean(0)
    grey.load_state_dict(weights)
    return grey


@torch.no_grad()
def with_matching(plain: Mlp, **form: Any) -> MatchingMlp:
    """A block-matching perceptron that gives its matches no weight yet."""
    shape = plain.shape
    matching = MatchingMlp(
        MatchingShape(
            outputs=shape.outputs,
            output=shape.output,
            layers=shape.layers,
            stride=shape.stride,
            surround=shape.patch,
            **form,
        )
    )
    inherited = plain.state_dict()
    weights = matching.state_dict()
    for name in weights:
        if name.startswith(_SHARED_LAYERS):
            weights[name].copy_(inherited[name])
        elif name.startswith("own."):
            weights[name].copy_(inherited[name.replace("own.", "stem.")])
        elif name.startswith(("stem.", "context.")):
            weights[name].zero_()
    return matching
