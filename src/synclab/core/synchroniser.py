"""Ties an algorithm to a replica, its samples and its saved state. Integrations talk to this alone."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from synclab._checks import is_a
from synclab._upstream import names_ddp_ignores
from synclab.balance.stopwatch import Stopwatch
from synclab.core import sharded
from synclab.core.agreement import Agreement
from synclab.core.algorithm import Algorithm, Replica, State
from synclab.core.batches import Batches
from synclab.core.checkpoints import Checkpoints
from synclab.core.cluster_steps import ClusterSteps
from synclab.core.consensus import Consensus
from synclab.core.cut_check import CutCheck
from synclab.core.own_data.balance import balance_type
from synclab.core.records import Records, Watcher
from synclab.core.reducers import ElasticReducer, Reducer
from synclab.core.refusals import (
    refuse_unequal_rates,
    refuse_what_cannot_be_elastic,
    refuse_what_cannot_keep_own_data,
    refuse_what_needs_lockstep,
)
from synclab.core.running_statistics import RunningStatistics
from synclab.core.shared_clock import SharedClock
from synclab.core.shares import Epoch, Shares
from synclab.core.soundness import Soundness
from synclab.core.traits import Traits
from synclab.core.updates import UpdateListener
from synclab.core.views import Views
from synclab.core.wrapper import Wrapper
from synclab.groups import preflight
from synclab.groups.elastic.group import ElasticGroup

_CAPTURED = (
    "A step that is replayed from a CUDA graph runs no Python, so synclab would never hear of it, and the "
    "replicas would drift apart. Capture the model alone, with torch.cuda.make_graphed_callables or "
    "torch.compile, and leave backward() and optimizer.step() outside the capture."
)


class Synchroniser(Traits):
    """Hears what the training loop does, from epochs down to backward passes.

    What happens beside the steps has a part each: ``batches``, ``agreement``, ``checkpoints``, and
    ``cluster_steps`` where ranks take unequal numbers of steps.

    ``wrap`` makes DDP's wrapper, and must not broadcast the weights. ``shares_buffers`` is as DDP's
    ``broadcast_buffers``.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        replica: Replica,
        wrap: Callable[[nn.Module], DistributedDataParallel],
        shares_buffers: bool = True,
    ) -> None:
        if is_a(replica.module, "DeepSpeedEngine"):
            raise ValueError(sharded.INSTEAD_OF_ZERO)
        super().__init__(algorithm, replica)
        self.module = replica.module
        self._in_epoch = False
        self._in_step = False
        self._has_moved = False
        self._node_has_met = False
        self._awaits_reduction = False
        """Whether this step has had a backward pass, and no gradient has travelled."""
        self._has_reduced = False
        self._holding_back = ExitStack()
        self.records = Records()
        self.watcher = Watcher()
        self._consensus = Consensus(replica)
        self._updates = UpdateListener(algorithm, replica)
        self._statistics = RunningStatistics(self.module)
        self.group.keeps_errors_private = algorithm.own_data
        self._arrange_group()
        algorithm.attach(replica)
        if algorithm.own_data:
            self._keep_to_own_data()
        self._reducer = Reducer(algorithm, self._trained) if self.group.sharded else None
        """It takes the place of DDP."""
        self._views: Views | None = None
        self._soundness: Soundness | None = None
        if isinstance(self.group, ElasticGroup):
            self._become_elastic(self.group, shares_buffers)
        ddp = wrap if self._reducer is None else None
        self._wrapper = Wrapper(algorithm, replica, ddp, shares_buffers, self._note_reduction)
        self.batches = Batches(algorithm, replica)
        self.agreement = Agreement(algorithm, replica, self._consensus, self._wrapper, self._pool_statistics)
        self.checkpoints = Checkpoints(algorithm, replica, self.agreement, self._consensus)
        self.cluster_steps = ClusterSteps(self.shares) if isinstance(self.shares, SharedClock) else None
        self._wrapper.fit()
        if self.model is self.module:
            self.group.copy_where_different(replica.tensors())

    # What the loop has lent

    @property
    def model(self) -> nn.Module:
        """What to call in a training step: the ``module``, or DDP around it."""
        return self._wrapper.model

    @property
    def shares(self) -> Shares:
        return self.replica.shares

    @property
    def stopwatch(self) -> Stopwatch:
        """It times this rank's own work."""
        return self.shares.stopwatch

    @property
    def running(self) -> bool:
        return self.agreement.is_training

    @property
    def step(self) -> int:
        """The cluster's optimiser steps so far."""
        return self.replica.step

    @step.setter
    def step(self, step: int) -> None:
        self.replica.step = step

    @property
    def optimizers(self) -> Sequence[Optimizer]:
        """Those that step the parameters now."""
        return self.replica.optimizers

    @optimizers.setter
    def optimizers(self, optimizers: Sequence[Optimizer]) -> None:
        self._updates.listen_to(optimizers)

    @property
    def scaler(self) -> torch.amp.GradScaler | None:
        return self.replica.scaler

    @scaler.setter
    def scaler(self, scaler: torch.amp.GradScaler | None) -> None:
        self.replica.scaler = scaler

    def say(self, text: str) -> None:
        """Print on the leader."""
        self.replica.say(text)

    def metrics(self) -> dict[str, float]:
        """The algorithm's own, for a logger."""
        return self.algorithm.stats().metrics

    def speed_metrics(self, steps: int) -> dict[str, float]:
        """The devices' speeds over the last ``steps``, for a logger."""
        return self.shares.speeds.metrics(steps)

    def around_optimizer_steps(
        self, before: Callable[[Optimizer], None], after: Callable[[Optimizer], None]
    ) -> None:
        """For a door that counts the steps itself. It hears of skipped updates too."""
        self._updates.on_step_begin = before
        self._updates.on_step_end = after

    def after_view_changes(self, call: Callable[[], None]) -> None:
        if self._views is not None:
            self._views.on_change = call

    # Training, and its epochs

    def start(self, optimizers: Sequence[Optimizer], step: int) -> None:
        algorithm = self.algorithm
        self.step = step
        self.optimizers = optimizers
        self._consensus.forget()
        refuse_what_needs_lockstep(algorithm, self.replica)
        algorithm.start()
        if (codec := algorithm.spec().codec) is not None:
            codec.load_state_dict({})
        self.shares.start(step)
        self.checkpoints.resume()
        self._statistics.mend()
        if algorithm.syncs_gradients or not algorithm.spec().local_optimizers:
            advice = "The replicas would drift apart. Scale a rate by the world size, not by devices."
            self.group.require_equal("optimisers", preflight.of_optimizers(optimizers), advice)
        self._wrapper.fit()
        self.watcher.start()
        self.agreement.is_training = True
        self._in_step = False

    def begin_epoch(self, epoch: Epoch) -> None:
        self._in_epoch = True
        self._consensus.forget()
        self.agreement.share_pruning_masks()
        self.algorithm.before_epoch()
        self.shares.begin_epoch(epoch)
        if self.cluster_steps is not None:
            self.cluster_steps.begin_epoch(epoch.accumulate)

    def end_epoch(self) -> None:
        self.group.progress.fetch_began = None
        if self._in_epoch:
            self._in_epoch = False
            self.algorithm.after_epoch()

    def finish(self) -> None:
        """The model keeps the agreed weights."""
        self.agreement.finish()

    def equalise(self) -> None:
        """After ``finish``, and after whatever else has changed the weights at the end of training."""
        self.agreement.is_training = False
        self.shares.speeds.collect()
        if self.trains_alone:
            self.group.average_where_different(self.replica.tensors())
        if self._views is not None:
            self._views.finish()

    def share_weights(self) -> None:
        """Give all ranks rank 0's, after that one alone has loaded others."""
        self.group.copy_where_different(self.replica.tensors())

    def settle(self) -> None:
        """Wait for all messages that travel beside training."""
        if self.running:
            self.shares.settle()
            self.algorithm.settle()

    def close(self) -> None:
        self.watcher.close(finished=not self.running)
        self.agreement.is_training = False
        self._consensus.forget()
        self._updates.close()
        self.algorithm.close()
        self.shares.close()
        self.records.close()
        self._wrapper.remove()

    # A step, and its batches

    def between_steps(self, place: Callable[[], State]) -> State | None:
        """Before a batch is fetched. Where that begins a step, nodes may join here.

        ``place`` gives what a newcomer needs of the training loop. The newcomer gets that back. It then moves
        its loop there, begins the epoch there, and calls this again.
        """
        ahead = None if self._views is None or self._in_step else self._views.between_steps(place)
        if ahead is None and not self._in_step:
            self.shares.between_steps()
        # The first batch of a newcomer may have to wait for workers, or for the batches that it skips.
        is_timed = ahead is None and not self._has_moved
        self._has_moved = ahead is not None
        self.group.progress.fetch_began = time.monotonic() if is_timed else None
        return ahead

    def note_progress(self, place: int | None = None) -> None:
        """Show the heartbeat that this rank is not stuck. Its ``place`` grows alike on all ranks."""
        self.group.progress.ticks += 1
        if place is not None:
            self.group.progress.place = place

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a collective of the training loop's own. Waiting for the slowest is not this rank's work."""
        with self.shares.meet_in_step(), self.algorithm.waiting():
            yield

    def note_batch(self, batch: Any) -> None:
        """With each batch before it moves, since reading a number from a GPU makes the host wait."""
        self.group.progress.fetch_began = None
        self.shares.count(batch)

    def begin_batch(self, index: int) -> None:
        self.group.progress.fetch_began = None
        self._in_step = True
        self._consensus.forget()
        self._wrapper.fit()
        self._updates.listen_to(self.optimizers)
        self.shares.begin_batch(index, syncs_gradients=self.algorithm.syncs_gradients)

    def end_batch(self) -> None:
        self._consensus.forget()
        self._statistics.mend()
        self.algorithm.after_batch(self.shares.end_batch())

    def reach_step(self, step: int) -> None:
        if step == self.step:
            return
        self.require_reduction()
        self._has_reduced = False
        if not self._node_has_met:
            # This device has skipped its backward pass, and the others wait for it.
            self._meet_in_node(adopt=False)
        self.step = step
        self._node_has_met = False
        self._in_step = False
        if self._reducer is not None:
            self._reducer.end_step()
        if self._soundness is not None:
            self._soundness.check_weights()
        if self.has_own_data and self.is_under_ddp:
            refuse_unequal_rates(self.replica)
        self.replica.edits.end_step()
        self.algorithm.after_step()
        if self._views is not None:
            self._views.after_step()
        self._wrapper.fit()
        self.watcher.after_step()

    # Micro-batches, and their passes

    def micro_batches(self, *first: Any) -> Iterator[Any]:
        """The ``first``, the rest of this rank's share, and what it takes over from a lost rank.

        The caller runs each one's passes before it takes the next. No gradient travels until the last.
        """
        given = list(first)
        while given or self.shares.waiting:
            batch = given.pop() if given else self.next_micro_batch()
            with self.micro_batch():
                yield batch

    @contextmanager
    def micro_batch(self) -> Iterator[None]:
        """Around the forward pass of a first micro-batch that the framework runs by itself."""
        self._hold_back()
        with self._holding_back:
            yield

    def next_micro_batch(self) -> Any:
        """If none is waiting, it is a filler whose loss has the weight 0."""
        return self.shares.next_micro_batch()

    def supervise(self, step: Callable[[Any], Any]) -> Any:
        """See ``Shares.supervise``."""

        def in_step_with_the_others(other: Any) -> Any:
            if other is not None:
                # Passes that were dropped may have left the ranks at odds on whether to share their buffers.
                self._wrapper.share_buffers_in_next_pass()
                self._hold_back()
            return step(other)

        return self.shares.supervise(in_step_with_the_others)

    def no_sync(self) -> AbstractContextManager[None]:
        return self._wrapper.no_sync()

    def loss_weight(self) -> float:
        """Of the current micro-batch, so that the ranks' mean gradient is that of the global batch."""
        return self.shares.loss_weight()

    def begin_pass(self) -> float:
        """Before a backward pass. Returns the ``loss_weight``."""
        self.refuse_capture()
        self._awaits_reduction = not self.trains_alone and not self._has_reduced
        if self._reducer is not None:
            self._reducer.begin_pass()
        return self.loss_weight()

    def begin_pass_on(self, loss: Tensor) -> Tensor:
        """As ``begin_pass``, for a door that holds the loss. Returns that, with its weight."""
        weight = self.begin_pass()
        return loss if weight == 1 else loss * weight

    def end_pass(self, *, accumulates: bool) -> bool:
        """After a backward pass. True if the gradients are complete, so that ``after_backward`` is due."""
        self.stopwatch.resume()
        if accumulates or self.shares.waiting:
            return False
        if not self.trains_alone:
            self._pool_statistics()
        if self._reducer is None or self.trains_alone:
            return True
        with self.stopwatch.paused():
            is_complete = self._reducer.reduce()
        if is_complete:
            self._note_reduction()
        return is_complete

    def after_backward(self) -> None:
        """This rank's gradients for an optimiser step are complete."""
        if self._soundness is not None and self.trains_alone:
            self._soundness.drop_unsound_gradients()
        self._meet_in_node(adopt=True)
        self.algorithm.after_backward()

    def require_reduction(self) -> None:
        """Raise if the ranks were to average this step's gradients, and have not."""
        if self._awaits_reduction:
            raise RuntimeError(
                "The optimiser stepped on gradients that were not synchronised. Compute the loss with the "
                "wrapped model, which is sync.model in a loop, and leave each step's last batch outside "
                "no_sync(). If the loss leaves out some parameters, set find_unused_parameters=True."
            )

    def refuse_capture(self) -> None:
        if self.group.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(_CAPTURED)

    def _arrange_group(self) -> None:
        facts = preflight.of_model(self.module)
        gather = self.group.gather_requiring_equal("models", facts, "Build the same model on every rank.")
        # With a server every device is a worker, and groups among them would not outlive one.
        if (meshes := sharded.meshes_of(self.module)) or not self.has_server:
            self.group.arrange(meshes, gather)
        else:
            gather(None)
        if self.group.sharded:
            sharded.refuse_what_shards_cannot_do(self.algorithm, self.module)
            self.replica.loss_of = sharded.NO_TRIAL

    def _become_elastic(self, group: ElasticGroup, shares_buffers: bool) -> None:
        algorithm = self.algorithm
        replica = self.replica
        refuse_what_cannot_be_elastic(algorithm, replica)
        if type(replica.shares) is Shares:
            self._deal_samples()
        self._soundness = Soundness(replica, group)
        self._reducer = ElasticReducer(algorithm, self._trained, group, self._soundness, shares_buffers)
        self._views = Views(algorithm, group, self.records)

    def _keep_to_own_data(self) -> None:
        if type(self.shares) is Shares:
            self._deal_samples()
        refuse_what_cannot_keep_own_data(self.algorithm, self.replica)

    def _deal_samples(self) -> None:
        """For an algorithm that sizes no batch by speed."""
        replica = self.replica
        check = CutCheck(self.group, self.module, replica.loss_of, None)
        exact = self.algorithm.spec().exact
        kind = balance_type(self.has_own_data)
        replica.shares = kind(self.group, self.module, optional=True, exact=exact, check=check)
        replica.shares.stopwatch.enabled = False

    def _pool_statistics(self) -> None:
        """With own data, no single rank's norm layers know the pooled data."""
        if self.has_own_data:
            with self.stopwatch.paused():
                self._statistics.pool(self.group, self.shares.fraction())

    def _hold_back(self) -> None:
        self._holding_back.close()
        if self.shares.waiting:
            self._holding_back.enter_context(self.no_sync())

    def _trained(self) -> list[Tensor]:
        ignored = names_ddp_ignores(self.module)
        named = self.module.named_parameters()
        return [parameter for name, parameter in named if parameter.requires_grad and name not in ignored]

    def _meet_in_node(self, *, adopt: bool) -> None:
        """Where replicas train alone, a replica is a node. FSDP makes it one by itself."""
        nodes = self.group.nodes
        if (
            nodes is not None
            and self.trains_alone
            and not self.group.sharded
            and not self.takes_unequal_steps
        ):
            with self.stopwatch.paused(), torch.no_grad():
                nodes.average_gradients(self._trained(), adopt=adopt)
            self._node_has_met = True

    def _note_reduction(self) -> None:
        self._has_reduced = True
        self._awaits_reduction = False
