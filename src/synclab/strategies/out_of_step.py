"""Collectives and logs, where ranks do not run their batches together."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from torch import Tensor

from synclab._upstream import ClusterLoop
from synclab.strategies.faults import Guarded


class OutOfStep(Guarded):
    """A rank that is alone must not wait for others, so the strategy's collectives give its own value."""

    _loop: ClusterLoop | None = None
    _alone = False
    _rerouted: tuple[Any, ...] = ()

    def on_train_start(self) -> None:
        super().on_train_start()
        if self._loop is None:
            return

        def gather(tensor: Tensor, group: Any = None) -> list[Tensor]:
            return [tensor] if self._is_alone else self._gather_tensors(tensor)

        # TorchMetrics would gather on the process group, past the strategy. And a value that it cached
        # while alone would keep this rank out of the next gathering.
        metrics = (each for each in self._module.modules() if getattr(each, "dist_sync_fn", 0) is None)
        self._rerouted = tuple((metric, metric.compute_with_cache) for metric in metrics)
        for metric, _ in self._rerouted:
            metric.dist_sync_fn, metric.compute_with_cache = gather, False

    def teardown(self) -> None:
        for metric, cached in self._rerouted:
            metric.dist_sync_fn, metric.compute_with_cache = None, cached
        self._loop, self._rerouted = None, ()
        super().teardown()

    def barrier(self, *args: Any, **kwargs: Any) -> None:
        if not self._is_alone:
            super().barrier(*args, **kwargs)

    def broadcast(self, obj: Any, src: int = 0) -> Any:
        return obj if self._is_alone else super().broadcast(obj, src)

    def reduce(self, tensor: Tensor, group: Any = None, reduce_op: Any = "mean") -> Tensor:
        return tensor if self._is_alone else super().reduce(tensor, group, reduce_op)

    def reduce_boolean_decision(self, decision: bool, all: bool = True) -> bool:
        return decision if self._is_alone else super().reduce_boolean_decision(decision, all)

    def all_gather(self, tensor: Tensor, group: Any = None, sync_grads: bool = False) -> Tensor:
        if self._is_alone:
            raise RuntimeError(
                f"Under {type(self).__name__} the ranks do not run their batches together, so a training "
                "batch cannot call all_gather. Use BatchOrchestrationStrategy, or gather at the epoch's end."
            )
        return super().all_gather(tensor, group, sync_grads)

    @property
    def _is_alone(self) -> bool:
        # After an exception the other ranks may be anywhere.
        return self._alone or (self._loop is not None and self._module.trainer.interrupted)

    @contextmanager
    def _on_its_own(self) -> Iterator[None]:
        self._alone = True
        try:
            yield
        finally:
            self._alone = False

    def _ranks_can_meet(self) -> bool:
        return not self._alone and super()._ranks_can_meet()

    def _gather_tensors(self, tensor: Tensor) -> list[Tensor]:
        offers = self._from_all_ranks(tensor.detach().to("cpu", copy=True))
        return [offer.to(tensor.device) for offer in offers if offer is not None]

    def _after_epoch(self) -> None:
        """What is logged at some batches only may be missing on a rank, or come in another order."""
        if self._loop is None:
            return
        reductions = self._loop.epoch_reductions()
        logged = [keys for keys in self._from_all_ranks(list(reductions)) if keys is not None]
        if any(keys != logged[0] for keys in logged):
            for key in sorted(reductions):
                with nullcontext() if all(key in keys for keys in logged) else self._on_its_own():
                    reductions[key]()
