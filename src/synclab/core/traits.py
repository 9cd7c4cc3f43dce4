"""Facts about the current algorithm, so that integrations need not know which it is."""

from synclab.core.algorithm import Algorithm, Replica


class Traits:
    """The base class of ``Synchroniser`` with the properties that follow from its algorithm.

    They can change between steps: under ``Auto``, or when model averaging's warm-up ends.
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
        """Whether steps currently have no all-reduce of gradients, since they are local or use a server."""
        return not self.algorithm.syncs_gradients

    @property
    def is_under_ddp(self) -> bool:
        """Whether DDP keeps the replicas equal, buffers included, so that a validation needs no mean."""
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
    def is_auto(self) -> bool:
        """Whether this is ``Auto``, which may switch methods and make batches unequal by itself."""
        return self.algorithm.spec().auto is not None

    @property
    def must_assign_samples(self) -> bool:
        """Whether the algorithm cannot do without moving samples between ranks."""
        spec = self.algorithm.spec()
        # Auto can do without balancing.
        always_balances = spec.balance is not None and not spec.auto
        return self.group.is_elastic or spec.unequal_steps or always_balances

    @property
    def keeps_ddp_sample_order(self) -> bool:
        """Whether each rank must get the same samples as without synclab, while batches are equal."""
        return self.algorithm.spec().auto == "exact" or self.group.is_elastic

    @property
    def may_skip_batch(self) -> bool:
        """Whether this rank may skip a batch, since no rank, server or shard of its model waits for it."""
        return self.trains_alone and not self.has_server and not self.group.sharded

    @property
    def may_extend_step(self) -> bool:
        """Whether a step may turn out to need further micro-batches, with the samples of a lost node."""
        return self.group.is_elastic and not self.has_own_data

    @property
    def ranks_keep_pace(self) -> bool:
        """Whether equal shards of a loader that synclab does not deal end at the same step on all ranks."""
        return not (self.group.is_elastic or self.has_own_data or self.takes_unequal_steps)

    @property
    def scales_sharded_gradients(self) -> bool:
        """Whether FSDP2's gradients must be multiplied by the loss weight before their reduce-scatter."""
        spec = self.algorithm.spec()
        return self.group.sharded and bool(spec.balance or spec.auto or self.has_own_data)

    @property
    def replays_steps(self) -> bool:
        """Whether the optimiser may have to step outside any batch, on gradients that this rank missed."""
        return self.algorithm.spec().engine == "backup"

    @property
    def gradient_may_be_dropped(self) -> bool:
        """Whether the other ranks may complete a step without this one's gradient."""
        spec = self.algorithm.spec()
        return self.replays_steps and (spec.backups > 0 or spec.dedicated)

    @property
    def leader_has_no_replica(self) -> bool:
        """Whether rank 0 only serves, so that its weights take no part in the others' steps."""
        spec = self.algorithm.spec()
        # The server of backup workers has a replica even if it is dedicated, since it replays their steps.
        return spec.dedicated and spec.local_optimizers
