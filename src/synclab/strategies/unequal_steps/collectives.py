"""Collectives and logs, where ranks do not run their batches together."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._checks import is_a
from synclab._upstream import ClusterLoop, averaged_model
from synclab.strategies.common import replicas
from synclab.strategies.common.replicas import shared_tensors
from synclab.strategies.faults.guarded import Guarded
from synclab.strategies.unequal_steps.timed_hooks import ThinnedHook, thin_timed_hooks


class OutOfStep(Guarded):
    """A rank that is alone must not wait for others, so the strategy's collectives give its own value."""

    _loop: ClusterLoop | None = None
    _alone = False
    _rerouted: tuple[Any, ...] = ()
    _thinned: tuple[ThinnedHook, ...] = ()
    _averagers: tuple[Any, ...] = ()

    @property
    def _needs_equal_streams(self) -> bool:
        return self._loop is None

    @property
    def _shards_optimizer(self) -> bool:
        return any(is_a(optimizer, "ZeroRedundancyOptimizer") for optimizer in self.optimizers)

    def on_train_start(self) -> None:
        super().on_train_start()
        trainer: Any = self._module.trainer
        if self._shards_optimizer and (self._optimizers_differ or self._loop is not None):
            raise ValueError(
                "ZeroRedundancyOptimizer makes the ranks share every step, which under "
                f"{type(self).__name__} they do not. Use a plain optimiser, or GradientSyncStrategy."
            )
        kinds = "WeightAveraging", "StochasticWeightAveraging"
        self._averagers = tuple(each for each in trainer.callbacks if is_a(each, *kinds))
        # Within a rank's own turns, a timer's broadcast reaches nobody already.
        self._thinned += tuple(thin_timed_hooks(trainer.callbacks, timers=self._loop is None))
        if self._loop is None:
            return

        def gather(tensor: Tensor, group: Any = None) -> list[Tensor]:
            return [tensor] if self._is_alone else self._gather_tensors(tensor)

        # TorchMetrics would gather on the process group, past the strategy. And a value that it cached
        # while alone would keep this rank out of the next gathering.
        metrics = (each for each in self._module.modules() if getattr(each, "dist_sync_fn", 0) is None)
        self._rerouted += tuple((metric, metric.compute_with_cache) for metric in metrics)
        for metric, _ in self._rerouted:
            metric.dist_sync_fn, metric.compute_with_cache = gather, False

    def on_validation_start(self) -> None:
        super().on_validation_start()
        self._pool_weight_averages()

    def lightning_module_state_dict(self) -> dict[str, Any]:
        if self._averagers and self._ranks_can_meet():
            self._pool_weight_averages()
        return super().lightning_module_state_dict()

    def teardown(self) -> None:
        for hook in self._thinned:
            hook.remove()
        self._thinned = self._averagers = ()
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

    def _pool_weight_averages(self) -> None:
        """Each rank has averaged its own replica over time. Their mean is the average of the mean model."""
        for model in map(averaged_model, self._averagers):
            if model is not None:
                self._average_where_different(shared_tensors(model))

    def _average_where_different(self, tensors: dict[str, Tensor]) -> None:
        for tensor in map(tensors.__getitem__, replicas.differing(tensors)):
            wide = torch.promote_types(tensor.dtype, torch.float32)
            total = tensor.to(self.root_device, wide, copy=True).contiguous()
            dist.all_reduce(total)
            total /= self.world_size
            tensor.copy_(total if tensor.is_floating_point() else total.round())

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
