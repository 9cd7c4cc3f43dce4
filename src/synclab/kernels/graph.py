"""A whole training step as one CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# Enough to make the optimiser's state, tune the kernels and let cuDNN and cuBLAS take their memory.
EAGER_STEPS = 3


class GraphedStep:
    """Runs forward, backward and update as one launch, for steps so small that launching is their cost.

    Every call is exactly one training step. The first three run eagerly; the fourth is captured, and the
    later ones replay it. When the batch's shape or a setting of the optimiser changes, that starts again.
    Off CUDA, every step is eager.

    Between calls, weights and optimiser state may be changed in place, but not replaced. No gradient is
    left on the parameters. A replay runs no Python, so hooks do not fire.

    Args:
        loss: From the tensors of a batch to the loss. It must not make the host wait for the GPU.
        optimizer: One that can be captured, such as SGD, or Adam with ``capturable=True``.
    """

    def __init__(self, loss: Callable[..., Tensor], optimizer: torch.optim.Optimizer) -> None:
        self._loss = loss
        self._optimizer = optimizer
        self._stream: torch.cuda.Stream | None = None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._constants: list[Any] = []
        self._eager_steps = 0

    @property
    def captured(self) -> bool:
        """Whether the last step was a replay."""
        return self._graph is not None

    def __call__(self, *batch: Tensor) -> Tensor:
        """Take a step, and return its loss."""
        if not batch[0].is_cuda:
            return self._step(*batch)
        if (constants := self._constants_of(batch)) != self._constants:
            self._constants = constants
            self._graph = None
            self._eager_steps = 0
        if self._graph is None:
            self._stream = self._stream or torch.cuda.Stream(batch[0].device)
            if self._eager_steps < EAGER_STEPS:
                return self._warm_up(self._stream, batch)
            self._graph = self._capture(self._stream, batch)
        for place, tensor in zip(self._batch, batch, strict=True):
            place.copy_(tensor)
        self._graph.replay()
        # The next replay overwrites it.
        return self._result.clone()

    def _constants_of(self, batch: tuple[Tensor, ...]) -> list[Any]:
        """What a capture fixes. A setting that is a tensor is read at each replay."""
        settings = (
            id(value) if isinstance(value, Tensor) else len(value) if key == "params" else value
            for group in self._optimizer.param_groups
            for key, value in group.items()
        )
        return [*((tensor.shape, tensor.dtype) for tensor in batch), *settings]

    def _step(self, *batch: Tensor) -> Tensor:
        self._optimizer.zero_grad()
        with torch.enable_grad():
            loss = self._loss(*batch)
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.detach()

    def _warm_up(self, stream: torch.cuda.Stream, batch: tuple[Tensor, ...]) -> Tensor:
        """On the stream of the capture, since libraries keep their workspaces by stream."""
        self._eager_steps += 1
        callers = torch.cuda.current_stream(stream.device)
        stream.wait_stream(callers)
        with torch.cuda.stream(stream):
            loss = self._step(*batch)
        callers.wait_stream(stream)
        return loss.clone()

    def _capture(self, stream: torch.cuda.Stream, batch: tuple[Tensor, ...]) -> torch.cuda.CUDAGraph:
        """Records a step without running it."""
        graph = torch.cuda.CUDAGraph()
        self._batch = [tensor.clone() for tensor in batch]
        # Other threads, such as NCCL's watchdog and a loader's pinning, go on making CUDA calls.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._result = self._step(*self._batch)
        return graph
