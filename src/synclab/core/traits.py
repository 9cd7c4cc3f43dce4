"""Yes-or-no questions about the current algorithm, so that integrations need not know which it is."""

from synclab.core.algorithm import Algorithm, Replica


class Traits:
    """The base class of ``Synchroniser`` that answers them.

    Under ``Auto``, answers can change between steps.
    """

    def __init__(self, algorithm: Algorithm, replica: Replica) -> None:
        self.algorithm = algorithm
        self.replica = replica
        self.group = replica.group

    @property
    def algorithm_name(self) -> str:
        """The algorithm's class, for messages."""
        return type(self.algorithm).__name__

    @property
    def trains_alone(self) -> bool:
        """Whether each replica currently steps on its own gradients, without an all-reduce."""
        return not self.algorithm.syncs_gradients

    @property
    def is_under_ddp(self) -> bool:
        """Whether DDP keeps the replicas equal, buffers included, so that they need no agreed model."""
        return self.algorithm.syncs_gradients and not self.group.is_elastic

    @property
    def has_server(self) -> bool:
        """Whether ranks exchange only with a server, which goes on without those that are lost."""
        return self.algorithm.spec().has_server

    @property
    def has_own_data(self) -> bool:
        """Whether each node's loaders hold data that only that node has."""
        return self.algorithm.own_data

    @property
    def takes_unequal_steps(self) -> bool:
        """Whether fast ranks take more optimiser steps than slow ones."""
        return self.algorithm.spec().unequal_steps

    @property
    def chooses(self) -> bool:
        """Whether this is ``Auto``, which may switch methods and make batches unequal by itself."""
        return self.algorithm.spec().auto is not None

    @property
    def must_deal_samples(self) -> bool:
        """Whether the algorithm cannot do without moving samples between ranks."""
        spec = self.algorithm.spec()
        return self.group.is_elastic or spec.unequal_steps or (spec.balance is not None and not spec.auto)

    @property
    def keeps_ddps_batches(self) -> bool:
        """Whether each rank must get the same samples as without synclab, while batches are equal."""
        return self.algorithm.spec().auto == "exact" or self.group.is_elastic

    @property
    def may_skip_batch(self) -> bool:
        """Whether this rank may skip a batch, since no other rank waits for its gradient."""
        return self.trains_alone and not self.has_server and not self.group.sharded

    @property
    def may_extend_step(self) -> bool:
        """Whether a step may turn out to need further micro-batches, with the samples of a lost node."""
        return self.group.is_elastic and not self.has_own_data

    @property
    def weighs_shards(self) -> bool:
        """Whether a sharded parameter's gradient needs the loss weight before its node averages it."""
        spec = self.algorithm.spec()
        return self.group.sharded and bool(spec.balance or spec.auto or self.has_own_data)

    @property
    def replays_steps(self) -> bool:
        """Whether the optimiser may have to step outside any batch, on gradients that this rank missed."""
        return self.algorithm.spec().engine == "backup"

    @property
    def may_come_late(self) -> bool:
        """Whether the other ranks may complete a step without this one's gradient."""
        spec = self.algorithm.spec()
        return self.replays_steps and (spec.backups > 0 or spec.dedicated)

    @property
    def leader_has_no_replica(self) -> bool:
        """Whether rank 0 only serves, so that its weights take no part in the others' steps."""
        spec = self.algorithm.spec()
        return spec.dedicated and spec.local_optimizers
