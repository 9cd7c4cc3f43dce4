"""Puts the agreed model into the module for a validation, a checkpoint and the end of training.

Replicas that train alone hold different weights. The *agreed model* is the one set of weights that stands for
all of them, usually their mean. Integrations reach this module as ``Synchroniser.agreement``.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch.nn.utils import prune

from synclab._tensors import shared_buffers
from synclab.core.algorithm import Algorithm, Replica
from synclab.core.consensus import Consensus
from synclab.core.wrapper import Wrapper


class Agreement:
    """Decides when the algorithm must compute the agreed model, and which kind an occasion needs.

    ``Consensus`` keeps the replica's own weights meanwhile, and puts them back. Unless a method says
    otherwise, all ranks call it together.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        replica: Replica,
        consensus: Consensus,
        wrapper: Wrapper,
        pool_statistics: Callable[[], None],
    ) -> None:
        self._algorithm = algorithm
        self._replica = replica
        self._group = replica.group
        self._consensus = consensus
        self._wrapper = wrapper
        self._pool_statistics = pool_statistics
        self.is_training = False
        """False before and after training, when the module's weights are never replaced."""

    @property
    def holds(self) -> bool:
        """Whether the model holds weights that all ranks have in common."""
        return self._consensus.is_in_place or self._algorithm.stats().agreed

    def has_edited_weights(self) -> bool:
        """Whether the loop has changed this rank's weights since the last update. Not a collective."""
        return self._consensus.has_edited_weights()

    def begin(self) -> bool:
        """Put the agreed model in place. Returns whether this call did so, and ``end`` must follow."""
        if not self.is_training or self._consensus.is_in_place:
            return False
        self._take_mean()
        # Under gradient sync the parameters are equal already, so edits to them need no watching.
        self._consensus.watch(parameters=not self._algorithm.syncs_gradients)
        return True

    @torch.inference_mode(False)
    @torch.no_grad()
    def estimate(self) -> None:
        """As ``begin``, but on this rank alone, without communication. ``end(alone=True)`` must follow."""
        self._consensus.begin_alone(self._algorithm.estimate_agreed)

    @torch.inference_mode(False)
    @torch.no_grad()
    def end(self, *, alone: bool = False) -> None:
        """Put the replica's own weights back. If the loop has edited the agreed ones, train on from those.

        With ``alone``, as after an error, this rank waits for no other.
        """
        if self._consensus.end(alone=alone) and not alone:
            self._algorithm.on_load()
            self._wrapper.fit()
        self._replica.shares.stopwatch.forget()

    @contextmanager
    def for_checkpoint(self, *, ends: bool = False, validates: bool = False) -> Iterator[None]:
        """Context in which the module holds the agreed model that a checkpoint is to store.

        By default that is the latest one that needs no exchange. If training ``ends`` or ``validates`` at
        this step, the replicas' mean is needed anyway, so it is taken now and reused then.
        """
        algorithm = self._algorithm
        consensus = self._consensus
        if not self.is_training or consensus.is_in_place:
            yield
            return
        upcoming = self._group.gather("end" if ends else validates)
        # An elastic job often resumes on other nodes, which lack the files with the replicas' progress.
        needs_mean = algorithm.spec().checkpoints_the_mean or self._group.is_elastic
        if "end" in upcoming and algorithm.spec().validates_roughly:
            consensus.forget()
            consensus.begin(algorithm.agree_closely(), keep=False)
        elif any(upcoming) or needs_mean:
            self._take_mean()
        elif not consensus.recall():
            consensus.begin(algorithm.agree_for_checkpoint(), keep=False)
        try:
            yield
        finally:
            self.end()

    def finish(self) -> None:
        """End training with the agreed model, unless each rank is to keep its own buffers."""
        self.end()
        if self.is_training and not self._wrapper.keeps_own_buffers:
            spec = self._algorithm.spec()
            if not spec.one_shot and not spec.validates_roughly:
                self._consensus.recall()
            self._consensus.keep_for_good()
            self._share_later_buffers()
            self._pool_statistics_if_partial()
            self._algorithm.finish()
        self.is_training = False

    def share_pruning_masks(self) -> None:
        """Copy rank 0's pruning masks to all ranks. A model without masks costs no collective."""
        if prune.is_pruned(self._replica.module):
            self._share_later_buffers()

    # The kept mean must stay writable after an evaluation under inference_mode.
    @torch.inference_mode(False)
    @torch.no_grad()
    def _take_mean(self) -> None:
        """Put the replicas' mean in place, and reuse the last one if no weights have changed since."""
        self.share_pruning_masks()
        if self._group.is_elastic and self._algorithm.syncs_gradients and self._wrapper.shares_buffers:
            # DDP broadcasts buffers in every forward pass, but the elastic reducer only in a step.
            self._group.copy_where_different(shared_buffers(self._replica.module))
        if not self._consensus.recall():
            self._pool_statistics_if_partial()
            replaced = {} if self._wrapper.keeps_own_buffers else self._algorithm.agree()
            self._consensus.begin(replaced, keep=True)

    def _pool_statistics_if_partial(self) -> None:
        """Weight norm statistics by each node's data. Only partial averaging does not do so by itself."""
        if self._algorithm.spec().engine == "partial":
            self._pool_statistics()

    def _share_later_buffers(self) -> None:
        """Copy rank 0's buffers that were registered after the start. A mean of masks would be no mask."""
        group = self._group
        if group.size == 1 or self._wrapper.keeps_own_buffers:
            return
        own = self._replica.later_buffers()
        all_shapes = group.gather({name: buffer.shape for name, buffer in own.items()})
        first, *others = [shapes for shapes in all_shapes if shapes is not None]
        common = {
            name: own[name] for name in first if all(shapes.get(name) == first[name] for shapes in others)
        }
        if common:
            values = group.broadcast(
                {name: common[name].cpu() for name in group.differing(common)}, large=True
            )
            for name, value in values.items():
                own[name].copy_(value)
