"""Decides which agreed model a validation, a checkpoint and the end of training get."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch.nn.utils import prune

from synclab._tensors import shared_buffers
from synclab.core.algorithm import Algorithm, Replica
from synclab.core.consensus import Consensus
from synclab.core.wrapper import Wrapper


class Agreement:
    """It asks the algorithm for the agreed model, and ``consensus`` holds that in the replica's place."""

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
        """Outside training the model is an ordinary one, and nothing is put in its place."""

    @property
    def holds(self) -> bool:
        """Whether the model holds weights that all ranks have in common."""
        return self._consensus.is_in_place or self._algorithm.stats().agreed

    def has_edited_weights(self) -> bool:
        """Whether the loop has changed this rank's weights since the last update, other than as usual."""
        return self._consensus.has_edited_weights()

    def begin(self) -> bool:
        """Put the agreed model in place. True unless it was already, and so ``end`` must follow."""
        if not self.is_training or self._consensus.is_in_place:
            return False
        self._take_mean()
        # Where gradients are synchronised, no parameter is set aside.
        self._consensus.watch(parameters=not self._algorithm.syncs_gradients)
        return True

    @torch.inference_mode(False)
    @torch.no_grad()
    def estimate(self) -> None:
        """As ``begin``, on this rank alone and with no message. ``end(alone=True)`` must follow."""
        self._consensus.begin_alone(self._algorithm.estimate_agreed)

    @torch.inference_mode(False)
    @torch.no_grad()
    def end(self, *, alone: bool = False) -> None:
        """Training goes on from the replica's own weights, or from the agreed ones if those were edited.

        After an error a rank is ``alone``, and waits for no other.
        """
        if self._consensus.end(alone=alone) and not alone:
            self._algorithm.on_load()
            self._wrapper.fit()
        self._replica.shares.stopwatch.forget()

    @contextmanager
    def for_checkpoint(self, *, ends: bool = False, validates: bool = False) -> Iterator[None]:
        """The model holds agreed weights: if it can, the best that cost no exchange.

        Where training ``ends`` or ``validates`` at this step, the mean is free, since that then needs none.
        """
        algorithm = self._algorithm
        consensus = self._consensus
        if not self.is_training or consensus.is_in_place:
            yield
            return
        ahead = self._group.gather("end" if ends else validates)
        # An elastic job often resumes on other nodes, which lack the files with the replicas' progress.
        needs_mean = algorithm.spec().checkpoints_the_mean or self._group.is_elastic
        if "end" in ahead and algorithm.spec().validates_roughly:
            consensus.forget()
            consensus.begin(algorithm.agree_closely(), keep=False)
        elif any(ahead) or needs_mean:
            self._take_mean()
        elif not consensus.recall():
            consensus.begin(algorithm.agree_for_checkpoint(), keep=False)
        try:
            yield
        finally:
            self.end()

    def finish(self) -> None:
        """End training with the agreed model."""
        self.end()
        if self.is_training and not self._wrapper.keeps_own_buffers:
            spec = self._algorithm.spec()
            if not spec.one_shot and not spec.validates_roughly:
                self._consensus.recall()
            self._consensus.keep_for_good()
            self._share_later_buffers()
            self._pool_statistics_for_a_mean()
            self._algorithm.finish()
        self.is_training = False

    def share_pruning_masks(self) -> None:
        """Without any masks, the ranks need not meet."""
        if prune.is_pruned(self._replica.module):
            self._share_later_buffers()

    # The kept mean must stay writable after an evaluation under inference_mode.
    @torch.inference_mode(False)
    @torch.no_grad()
    def _take_mean(self) -> None:
        self.share_pruning_masks()
        if self._group.is_elastic and self._algorithm.syncs_gradients and self._wrapper.shares_buffers:
            # DDP shares them in each forward pass, and so also in those that no step follows.
            self._group.copy_where_different(shared_buffers(self._replica.module))
        if not self._consensus.recall():
            self._pool_statistics_for_a_mean()
            self._consensus.begin(
                {} if self._wrapper.keeps_own_buffers else self._algorithm.agree(), keep=True
            )

    def _pool_statistics_for_a_mean(self) -> None:
        """Partial averaging would give every rank's buffers the same weight. The others see to theirs."""
        if self._algorithm.spec().engine == "partial":
            self._pool_statistics()

    def _share_later_buffers(self) -> None:
        """Rank 0's buffers hold, as under DDP. The mean of pruning masks would be no mask."""
        group = self._group
        if group.size == 1 or self._wrapper.keeps_own_buffers:
            return
        own = self._replica.later_buffers()
        tables = group.gather({name: buffer.shape for name, buffer in own.items()})
        first, *others = [table for table in tables if table is not None]
        common = {
            name: own[name] for name in first if all(table.get(name) == first[name] for table in others)
        }
        if common:
            values = group.broadcast(
                {name: common[name].cpu() for name in group.differing(common)}, large=True
            )
            for name, value in values.items():
                own[name].copy_(value)
