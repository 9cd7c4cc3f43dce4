"""Shares an evaluation among the nodes of an elastic job, though the Trainer knows of only one."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any

from torch import Tensor

from synclab._tensors import mapped
from synclab._upstream import shadowed
from synclab.balance.loaders import Redirected
from synclab.groups.base import ReplicaGroup


class SharedEvaluation:
    """Of as many batches as there are nodes, each node computes one. A lost node's is computed by all."""

    def __init__(self, trainer: Any, group: ReplicaGroup) -> None:
        self._trainer = trainer
        self._group = group
        self._own_step = trainer.prediction_step
        self._preprocess = trainer.preprocess_logits_for_metrics
        self._batches: list[Any] = []
        self._results: deque[Any] = deque()

    def loop(self, own: Any, loader: Any, *arguments: Any, **keywords: Any) -> Any:
        """In place of the Trainer's ``own`` evaluation loop."""
        trainer = self._trainer
        with ExitStack() as stack:
            steps = {"prediction_step": self._step, "preprocess_logits_for_metrics": None}
            stack.enter_context(shadowed(trainer, **steps, gather_function=_as_it_is))
            # Accelerate would cut whichever batch it is given once its loader has reached the last.
            stack.enter_context(shadowed(trainer.accelerator, gather_for_metrics=_as_it_is))
            return own(Redirected(loader, self._in_rows), *arguments, **keywords)

    def _in_rows(self, redirected: Redirected) -> Iterator[Any]:
        batches = iter(redirected.loader)
        while row := list(islice(batches, self._group.size)):
            self._batches = row
            self._results.clear()
            yield from row

    def _step(self, model: Any, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
        def compute(batch: Any) -> Any:
            loss, logits, labels = self._own_step(model, batch, *arguments, **keywords)
            if logits is not None and self._preprocess is not None:
                logits = self._preprocess(logits, labels)
            return loss, logits, labels

        group = self._group
        if not self._results:
            own = compute(self._batches[group.rank]) if group.rank < len(self._batches) else None
            self._results += group.exchange(lambda: self._gather(own), call="an evaluation")
        result = self._results.popleft()
        return compute(inputs) if result is None else mapped(self._on_device, result)

    def _gather(self, own: Any) -> list[Any]:
        results = self._group.gather_present(own)
        return [results.get(rank) for rank in range(self._group.size)]

    def _on_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._group.device)


def _as_it_is(value: Any, **_: Any) -> Any:
    return value
