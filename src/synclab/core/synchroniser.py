"""The synchroniser: the one object through which a training loop drives an algorithm.

Each integration (Lightning, Hugging Face, plain loops, DDP) translates its framework's events into calls of a
``Synchroniser``. That passes them on to the algorithm, to the division of samples among the ranks
(``Shares``), and to the checkpoints.
"""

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
from synclab.core.finite_guard import FiniteGuard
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
from synclab.core.traits import Traits
from synclab.core.updates import UpdateListener
from synclab.core.views import Views
from synclab.core.wrapper import Wrapper
from synclab.groups import preflight
from synclab.groups.elastic.group import ElasticGroup

_CUDA_GRAPH_ERROR = (
    "A step that is replayed from a CUDA graph runs no Python, so synclab would never see it, and the "
    "replicas would drift apart. Capture the model alone, with torch.cuda.make_graphed_callables or "
    "torch.compile, and leave backward() and optimizer.step() outside the capture."
)


class Synchroniser(Traits):
    """Connects one rank's training loop to an algorithm. Every rank has one.

    An integration calls it in this order::

        start
            begin_epoch
                between_steps, note_batch, begin_batch
                    for each of micro_batches: begin_pass, loss.backward(), end_pass
                after_backward, optimizer.step(), end_batch, reach_step
            end_epoch
        finish, equalise, close

    Its attributes serve what happens outside that cycle: ``batches`` for the loader, ``agreement`` for the
    model to validate, ``checkpoints``, and ``cluster_steps`` where ranks take unequal numbers of steps.

    Args:
        wrap: Builds ``DistributedDataParallel`` around the module. It must not broadcast the weights.
        shares_buffers: As DDP's ``broadcast_buffers``.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        replica: Replica,
        wrap: Callable[[nn.Module], DistributedDataParallel],
        shares_buffers: bool = True,
    ) -> None:
        if is_a(replica.module, "DeepSpeedEngine"):
            raise ValueError(sharded.ADVICE_ON_SHARDING)
        super().__init__(algorithm, replica)
        self.module = replica.module
        self._in_epoch = False
        self._in_step = False
        self._is_catching_up = False
        """Whether this rank has just joined, and its loop is moving to the job's position."""
        self._node_has_averaged = False
        self._awaits_reduction = False
        """Whether this step has had a backward pass whose gradients still need their all-reduce."""
        self._has_reduced = False
        self._no_sync_stack = ExitStack()
        self.records = Records()
        self.watcher = Watcher()
        self._consensus = Consensus(replica)
        self._updates = UpdateListener(algorithm, replica)
        self._statistics = RunningStatistics(self.module)
        self.group.keeps_errors_private = algorithm.own_data
        self._arrange_group()
        algorithm.attach(replica)
        if algorithm.own_data:
            self._set_up_own_data()
        self._reducer = Reducer(algorithm, self._trained_parameters) if self.group.sharded else None
        """Averages gradients in place of DDP, for a sharded model or an elastic group."""
        self._views: Views | None = None
        self._finite_guard: FiniteGuard | None = None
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

    # The replica's state, for the integration to read and set

    @property
    def model(self) -> nn.Module:
        """The module to call in a training step: ``module`` itself, or DDP around it."""
        return self._wrapper.model

    @property
    def shares(self) -> Shares:
        """The current division of samples among the ranks. An algorithm may replace it."""
        return self.replica.shares

    @property
    def stopwatch(self) -> Stopwatch:
        """Times this rank's own computation, without the time that it waits for others."""
        return self.shares.stopwatch

    @property
    def running(self) -> bool:
        """Whether training has started and not yet finished."""
        return self.agreement.is_training

    @property
    def step(self) -> int:
        """The number of optimiser steps that the cluster has taken."""
        return self.replica.step

    @step.setter
    def step(self, step: int) -> None:
        self.replica.step = step

    @property
    def optimizers(self) -> Sequence[Optimizer]:
        """The optimisers that currently update the parameters."""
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
        """The algorithm's metrics, for a logger."""
        return self.algorithm.stats().metrics

    def speed_metrics(self, steps: int) -> dict[str, float]:
        """The devices' speeds over the last ``steps``, for a logger."""
        return self.shares.speeds.metrics(steps)

    def around_optimizer_steps(
        self, before: Callable[[Optimizer], None], after: Callable[[Optimizer], None]
    ) -> None:
        """Register callbacks around each optimiser step, skipped updates included."""
        self._updates.on_step_begin = before
        self._updates.on_step_end = after

    def after_view_changes(self, call: Callable[[], None]) -> None:
        """Register a callback for when nodes have joined or left. A fixed group never calls it."""
        if self._views is not None:
            self._views.on_change = call

    # Training, and its epochs

    def start(self, optimizers: Sequence[Optimizer], step: int) -> None:
        """Start training at ``step``, and restore the state of a checkpoint if one was loaded."""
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
        self._statistics.repair()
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
        """End training, and leave the agreed model in the module."""
        self.agreement.finish()

    def equalise(self) -> None:
        """Average whatever still differs between the replicas.

        Call it after ``finish``, and after anything else that changes the weights at the end of training.
        """
        self.agreement.is_training = False
        self.shares.speeds.collect()
        if self.trains_alone:
            self.group.average_where_different(self.replica.tensors())
        if self._views is not None:
            self._views.finish()

    def share_weights(self, source: int) -> None:
        """Copy the weights of the rank ``source`` to all ranks, after it has loaded new ones."""
        tensors = self.replica.tensors()
        if source == self.group.first:
            self.group.copy_where_different(tensors)
            return
        for name in self.group.differing(tensors):
            tensors[name].copy_(self.group.broadcast(tensors[name].cpu(), source, large=True))

    def settle(self) -> None:
        """Wait for all exchanges that run in the background."""
        if self.running:
            self.shares.settle()
            self.algorithm.settle()

    def close(self) -> None:
        """Release hooks, threads and the DDP wrapper. Safe after an error too."""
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
        """Call before a batch is fetched. If that batch begins a step, nodes may join or leave here.

        ``place`` returns the training loop's position, which the leader sends to a joining rank. On that rank
        this method returns the position: the caller moves its loop there, begins that epoch, and calls this
        again. On all other ranks it returns None.
        """
        job_position = None if self._views is None or self._in_step else self._views.between_steps(place)
        if job_position is None and not self._in_step:
            self.shares.between_steps()
        # The heartbeat does not time a joining rank's first fetch: that may have to wait for the loader's
        # workers, or for the batches that it skips.
        is_timed = job_position is None and not self._is_catching_up
        self._is_catching_up = job_position is not None
        self.group.progress.fetch_began = time.monotonic() if is_timed else None
        return job_position

    def note_progress(self, place: int | None = None) -> None:
        """Show the heartbeat that this rank is not stuck. ``place`` is a counter common to all ranks."""
        self.group.progress.ticks += 1
        if place is not None:
            self.group.progress.place = place

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Context for a collective that the loop itself calls, so that it is not timed as computation."""
        with self.shares.around_loop_collective(), self.algorithm.waiting():
            yield

    def note_batch(self, batch: object) -> None:
        """Inspect a batch while it is still on the host, where reading it does not wait for a GPU."""
        self.group.progress.fetch_began = None
        self.shares.count(batch)

    def begin_batch(self, index: int) -> None:
        """Begin the batch that has this index in the epoch."""
        self.group.progress.fetch_began = None
        self.group.progress.batches += 1
        self._in_step = True
        self._consensus.forget()
        self._wrapper.fit()
        self._updates.listen_to(self.optimizers)
        self.shares.begin_batch(index, syncs_gradients=self.algorithm.syncs_gradients)

    def end_batch(self) -> None:
        self._consensus.forget()
        self._statistics.repair()
        self.algorithm.after_batch(self.shares.end_batch())

    def reach_step(self, step: int) -> None:
        """Report the loop's step count. If it has changed, the algorithm's ``after_step`` runs."""
        if step == self.step:
            return
        self.require_reduction()
        self._has_reduced = False
        if not self._node_has_averaged:
            # This device has skipped its backward pass, and the others wait for it.
            self._average_within_node(adopt=False)
        self.step = step
        self._node_has_averaged = False
        self._in_step = False
        if self._reducer is not None:
            self._reducer.end_step()
        if self._finite_guard is not None:
            self._finite_guard.check_weights()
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
        """Yield this rank's micro-batches for the current batch, all but the last under ``no_sync``.

        They are ``first`` if it is given, the rest of this rank's share, and any samples that it takes over
        from a lost rank. The caller runs forward and backward on each before it takes the next.
        """
        given = list(first)
        while given or self.shares.waiting:
            batch = given.pop() if given else self.next_micro_batch()
            with self.micro_batch():
                yield batch

    @contextmanager
    def micro_batch(self) -> Iterator[None]:
        """Context for a micro-batch's passes: ``no_sync`` if further micro-batches are waiting."""
        self._enter_no_sync_unless_last()
        with self._no_sync_stack:
            yield

    def next_micro_batch(self) -> Any:
        """The next waiting micro-batch, or else a filler whose loss has the weight 0."""
        return self.shares.next_micro_batch()

    def supervise(self, step: Callable[[Any], Any]) -> Any:
        """Run a batch's forward pass, and repeat it on a whole batch if the loss forbids unequal ones.

        ``step(None)`` must run the loop's own batch, and ``step(batch)`` the given one.
        """

        def run_step(replacement: Any) -> Any:
            if replacement is not None:
                # After a discarded pass, the ranks' DDP wrappers may disagree on broadcasting buffers.
                self._wrapper.share_buffers_in_next_pass()
                self._enter_no_sync_unless_last()
            return step(replacement)

        return self.shares.supervise(run_step)

    def no_sync(self) -> AbstractContextManager[None]:
        return self._wrapper.no_sync()

    def loss_weight(self) -> float:
        """Factor for this micro-batch's loss, so that the ranks' mean gradient is the global batch's."""
        return self.shares.loss_weight()

    def begin_pass(self) -> float:
        """Call before a backward pass. Returns the ``loss_weight``."""
        self.refuse_capture()
        self._awaits_reduction = not self.trains_alone and not self._has_reduced
        if self._reducer is not None:
            self._reducer.begin_pass()
        return self.loss_weight()

    def begin_pass_on(self, loss: Tensor) -> Tensor:
        """As ``begin_pass``, for an integration that holds the loss. Returns the weighted loss."""
        weight = self.begin_pass()
        return loss if weight == 1 else loss * weight

    def end_pass(self, *, accumulates: bool) -> bool:
        """Call after a backward pass. Returns whether the gradients are complete.

        If they are, ``after_backward`` must follow. ``accumulates`` says that the loop will add further
        batches' gradients before it steps.
        """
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
        """Call once this rank's gradients for an optimiser step are complete."""
        if self._finite_guard is not None and self.trains_alone:
            self._finite_guard.drop_non_finite_gradients()
        self._average_within_node(adopt=True)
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
        """Raise if a CUDA graph is being captured, since its replays would bypass synclab."""
        if self.group.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(_CUDA_GRAPH_ERROR)

    def _arrange_group(self) -> None:
        """Check that all ranks have the same model, and group the ranks by node and by shard."""
        facts = preflight.of_model(self.module)
        gather = self.group.gather_requiring_equal("models", facts, "Build the same model on every rank.")
        # With a server each device is an independent worker. Subgroups would break when one is lost.
        if (meshes := sharded.meshes_of(self.module)) or not self.has_server:
            self.group.arrange(meshes, gather)
        else:
            gather(None)
        if self.group.sharded:
            sharded.refuse_what_shards_cannot_do(self.algorithm, self.module)
            self.replica.loss_of = sharded.NO_TRIAL

    def _become_elastic(self, group: ElasticGroup, shares_buffers: bool) -> None:
        """Add the parts that let training go on when nodes leave or join."""
        algorithm = self.algorithm
        replica = self.replica
        refuse_what_cannot_be_elastic(algorithm, replica)
        if type(replica.shares) is Shares:
            self._install_optional_balance()
        self._finite_guard = FiniteGuard(replica, group)
        self._reducer = ElasticReducer(
            algorithm, self._trained_parameters, group, self._finite_guard, shares_buffers
        )
        self._views = Views(algorithm, group, self.records)

    def _set_up_own_data(self) -> None:
        if type(self.shares) is Shares:
            self._install_optional_balance()
        refuse_what_cannot_keep_own_data(self.algorithm, self.replica)

    def _install_optional_balance(self) -> None:
        """Let synclab assign the samples, although the algorithm does not size batches by speed."""
        replica = self.replica
        check = CutCheck(self.group, self.module, replica.loss_of, None)
        exact = self.algorithm.spec().exact
        balance_class = balance_type(self.has_own_data)
        replica.shares = balance_class(self.group, self.module, optional=True, exact=exact, check=check)
        replica.shares.stopwatch.enabled = False

    def _pool_statistics(self) -> None:
        """With own data, average the norm layers' running statistics, since each rank sees only its own."""
        if self.has_own_data:
            with self.stopwatch.paused():
                self._statistics.pool(self.group, self.shares.fraction())

    def _enter_no_sync_unless_last(self) -> None:
        self._no_sync_stack.close()
        if self.shares.waiting:
            self._no_sync_stack.enter_context(self.no_sync())

    def _trained_parameters(self) -> list[Tensor]:
        ignored = names_ddp_ignores(self.module)
        named = self.module.named_parameters()
        return [parameter for name, parameter in named if parameter.requires_grad and name not in ignored]

    def _average_within_node(self, *, adopt: bool) -> None:
        """Where replicas train alone, average gradients among a node's devices, which are one replica.

        FSDP does so by itself. Without ``adopt`` this device takes part, but discards the mean.
        """
        nodes = self.group.nodes
        if (
            nodes is not None
            and self.trains_alone
            and not self.group.sharded
            and not self.takes_unequal_steps
        ):
            with self.stopwatch.paused(), torch.no_grad():
                nodes.average_gradients(self._trained_parameters(), adopt=adopt)
            self._node_has_averaged = True

    def _note_reduction(self) -> None:
        self._has_reduced = True
        self._awaits_reduction = False
