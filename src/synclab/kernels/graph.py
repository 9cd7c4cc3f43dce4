"""Captures a whole training step as one CUDA graph, which saves a small model the cost of launches."""

from collections.abc import Callable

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
        self._constants: list[object] = []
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
        for captured_input, tensor in zip(self._batch, batch, strict=True):
            captured_input.copy_(tensor)
        self._graph.replay()
        # Copy the loss, since the next replay overwrites it.
        return self._result.clone()

    def _constants_of(self, batch: tuple[Tensor, ...]) -> list[object]:
        """What a captured graph depends on: the batch's shapes and dtypes, and the optimiser's settings."""
        constants: list[object] = [(tensor.shape, tensor.dtype) for tensor in batch]
        for group in self._optimizer.param_groups:
            for key, value in group.items():
                if isinstance(value, Tensor):
                    # Each replay reads a tensor's current value, so only its identity matters.
                    constants.append(id(value))
                elif key == "params":
                    constants.append(len(value))
                else:
                    constants.append(value)
        return constants

    def _step(self, *batch: Tensor) -> Tensor:
        self._optimizer.zero_grad()
        with torch.enable_grad():
            loss = self._loss(*batch)
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.detach()

    def _warm_up(self, stream: torch.cuda.Stream, batch: tuple[Tensor, ...]) -> Tensor:
        """Take an eager step on the capture's stream, since libraries keep a workspace for each stream."""
        self._eager_steps += 1
        caller_stream = torch.cuda.current_stream(stream.device)
        stream.wait_stream(caller_stream)
        with torch.cuda.stream(stream):
            loss = self._step(*batch)
        caller_stream.wait_stream(stream)
        return loss.clone()

    def _capture(self, stream: torch.cuda.Stream, batch: tuple[Tensor, ...]) -> torch.cuda.CUDAGraph:
        """Record a step into a graph, without running it."""
        graph = torch.cuda.CUDAGraph()
        self._batch = [tensor.clone() for tensor in batch]
        # Other threads, such as NCCL's watchdog and a loader's pinning, go on making CUDA calls.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._result = self._step(*self._batch)
        return graph
