"""Shares an evaluation among the nodes of an elastic job, though the Trainer knows of only one."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from synclab._tensors import mapped
from synclab._upstream import shadowed
from synclab.balance.loaders import Redirected
from synclab.groups.base import ReplicaGroup
from synclab.integrations.aliases import Batch, Loader

if TYPE_CHECKING:
    from transformers import Trainer
    from transformers.trainer_utils import EvalLoopOutput


class SharedEvaluation:
    """Runs the Trainer's evaluation loop so that each node computes only some of the batches.

    Every node loops over all batches, in rows of one for each node. It computes its own batch of a row, and
    gathers the others' results. All nodes compute the batch of one that is lost.
    """

    def __init__(self, trainer: Trainer, group: ReplicaGroup) -> None:
        self._trainer = trainer
        self._group = group
        self._own_step = trainer.prediction_step
        self._preprocess = trainer.preprocess_logits_for_metrics
        self._batches: list[Batch] = []
        self._results: deque[Any] = deque()

    def loop(
        self, stock: Callable[..., EvalLoopOutput], loader: Loader, *arguments: Any, **keywords: Any
    ) -> EvalLoopOutput:
        """Run the ``stock`` evaluation loop on ``loader``, with the work shared."""
        trainer = self._trainer
        with ExitStack() as stack:
            steps = {"prediction_step": self._step, "preprocess_logits_for_metrics": None}
            stack.enter_context(shadowed(trainer, **steps, gather_function=_unchanged))
            # Accelerate would cut whichever batch it is given once its loader has reached the last.
            stack.enter_context(shadowed(trainer.accelerator, gather_for_metrics=_unchanged))
            return stock(Redirected(loader, self._in_rows), *arguments, **keywords)

    def _in_rows(self, redirected: Redirected) -> Iterator[Batch]:
        batches = iter(redirected.loader)
        while row := list(islice(batches, self._group.size)):
            self._batches = row
            self._results.clear()
            yield from row

    def _step(self, model: nn.Module, inputs: Batch, *arguments: Any, **keywords: Any) -> Any:
        """Replace ``prediction_step``. The first call of a row computes this node's batch and gathers all."""

        def compute(batch: Batch) -> Any:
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


def _unchanged(value: Any, **_: object) -> Any:
    return value
