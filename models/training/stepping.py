"""One training step, which a GPU records once as a CUDA graph and then replays.

These networks are so small that a GPU would otherwise wait for Python to launch each operation.
A graph reads and writes fixed memory, so every batch is first copied into the same tensors. A CPU
does the same, and calls the step where a GPU replays it.
"""

import torch
from torch import Tensor

from ..engines import Network
from ..runtime.devices import has_bfloat16
from .batches import Batch
from .objectives import Objective
from .optimisers import Optimiser

_STEPS_BEFORE_RECORDING = 3  # CUDA's libraries allocate their workspaces in the first ones


class Stepper:
    def __init__(
        self, network: Network, objective: Objective, optimiser: Optimiser, replay: bool
    ) -> None:
        self._network = network
        self._objective = objective
        self._optimiser = optimiser
        self._device = network.head.get_parameter("weight").device
        self._replay = replay and self._device.type == "cuda"
        self._pace = torch.zeros((), device=self._device)
        self._batch: Batch | None = None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._steps = 0

    def step(self, batch: Batch, pace: float) -> None:
        if self._batch is None:
            self._batch = Batch(*(part.clone() for part in batch))
        for fixed, part in zip(self._batch, batch, strict=True):
            fixed.copy_(part)
        self._pace.fill_(pace)
        if self._replay:
            self._step_on_gpu(self._batch)
        else:
            self._compute(self._batch, self._pace)
        self._steps += 1

    def _compute(self, batch: Batch, pace: Tensor) -> None:
        self._network.zero_grad()
        halved = has_bfloat16(self._device)
        # A cache of converted weights would go stale in a graph.
        with torch.autocast(self._device.type, torch.bfloat16, halved, cache_enabled=False):
            loss = self._objective.loss(self._network, batch)
        loss.backward()
        self._optimiser.step(pace)

    def _step_on_gpu(self, batch: Batch) -> None:
        with torch.cuda.device(self._device):
            if self._steps < _STEPS_BEFORE_RECORDING:
                torch.cuda.synchronize()
                with torch.cuda.stream(torch.cuda.Stream()):  # as recording will need
                    self._compute(batch, self._pace)
                torch.cuda.synchronize()
                return
            if self._graph is None:
                self._network.zero_grad()
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph):
                    self._compute(batch, self._pace)
            self._graph.replay()
