"""Ties an algorithm to a replica, its samples and its saved state. Integrations talk to this alone."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import prune
from torch.optim import Optimizer

from synclab._checks import is_a
from synclab._tensors import shared_buffers
from synclab._upstream import around_buffer_broadcasts, detach_reducer, names_ddp_ignores
from synclab.core import sharded
from synclab.core.algorithm import Algorithm, Replica, State
from synclab.core.batch_balance import BatchBalance
from synclab.core.consensus import Consensus
from synclab.core.cut_check import CutCheck
from synclab.core.records import Records
from synclab.core.reducers import ElasticReducer, Reducer
from synclab.core.running_statistics import RunningStatistics
from synclab.core.saved_state import SavedState
from synclab.core.shares import Epoch, Shares
from synclab.core.soundness import Soundness
from synclab.core.updates import UpdateListener
from synclab.core.views import Views
from synclab.groups import preflight
from synclab.groups.elastic.group import ElasticGroup

builds_wrapper = ContextVar("builds_wrapper", default=False)
"""Whether the ``DistributedDataParallel`` that is being made is a synchroniser's own."""
_CAPTURED = (
    "A step that is replayed from a CUDA graph runs no Python, so synclab would never hear of it, and the "
    "replicas would drift apart. Capture the model alone, with torch.cuda.make_graphed_callables or "
    "torch.compile, and leave backward() and optimizer.step() outside the capture."
)


class Synchroniser:
    """``model`` is what to call in a training step: the module, or DDP around it.

    ``wrap`` makes that DDP, and must not broadcast the weights. ``shares_buffers`` is as DDP's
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
        self.algorithm, self.replica, self.group, self._wrap = algorithm, replica, replica.group, wrap
        self.model: nn.Module = replica.module
        self.running = self._has_started = self._in_epoch = self._node_has_met = False
        self._awaits_reduction = False
        """Whether this step has had a backward pass, and no gradient has travelled."""
        self._has_reduced = False
        self._had_edits = False
        """When the last estimate of the agreed model was put in place."""
        self.records = Records()
        self._shares_buffers = shares_buffers
        self._in_step = self._has_moved = False
        self._holding_back = ExitStack()
        self._frozen: list[Tensor] = []
        self._consensus, self.saved = Consensus(replica), SavedState(algorithm, replica)
        self.updates = UpdateListener(algorithm, replica)
        self._statistics = RunningStatistics(replica.module)
        facts = preflight.of_model(replica.module)
        gather = self.group.gather_requiring_equal("models", facts, "Build the same model on every rank.")
        # With a server every device is a worker, and groups among them would not outlive one.
        if (meshes := sharded.meshes_of(replica.module)) or not algorithm.spec().has_server:
            self.group.arrange(meshes, gather)
        else:
            gather(None)
        if self.group.sharded:
            sharded.refuse_what_shards_cannot_do(algorithm, replica.module)
            replica.loss_of = sharded.NO_TRIAL
        algorithm.attach(replica)
        self._reducer = Reducer(algorithm, self._trained) if self.group.sharded else None
        """It takes the place of DDP."""
        self.views: Views | None = None
        self._soundness: Soundness | None = None
        if isinstance(self.group, ElasticGroup):
            self._become_elastic(self.group)
        self._fit_wrapper()
        if self.model is replica.module:
            self.group.copy_where_different(replica.tensors())

    @property
    def shares(self) -> Shares:
        return self.replica.shares

    @property
    def holds_agreed(self) -> bool:
        return self._consensus.is_in_place

    @property
    def trains_alone(self) -> bool:
        """Whether no gradient travels now, so that ranks do not meet within a step."""
        return not self.algorithm.syncs_gradients

    @property
    def step(self) -> int:
        """The cluster's optimiser steps so far."""
        return self.replica.step

    @property
    def replicas_agree(self) -> bool:
        """Whether the model holds weights that all ranks have in common."""
        return self.holds_agreed or self.algorithm.stats().agreed

    @property
    def has_server(self) -> bool:
        """Whether ranks meet only a server, which goes on without those that are lost."""
        return self.algorithm.spec().has_server

    @property
    def takes_unequal_steps(self) -> bool:
        return self.algorithm.spec().unequal_steps

    @property
    def chooses(self) -> bool:
        """Whether the algorithm may change between two steps, and may cut batches without being asked."""
        return self.algorithm.spec().auto is not None

    @property
    def must_deal_samples(self) -> bool:
        """Whether it cannot do without moving samples between ranks."""
        spec = self.algorithm.spec()
        return self.group.is_elastic or spec.unequal_steps or (spec.balance is not None and not spec.auto)

    @property
    def keeps_ddps_batches(self) -> bool:
        """Whether a rank is to get the very samples that it would without synclab, until batches are cut."""
        return self.algorithm.spec().auto == "exact" or self.group.is_elastic

    @property
    def may_skip_batch(self) -> bool:
        """Whether no other rank waits for this one's gradient."""
        return self.trains_alone and not self.has_server and not self.group.sharded

    @property
    def is_under_ddp(self) -> bool:
        """Whether the replicas are kept equal as under DDP, buffers included, and so need no consensus."""
        return self.algorithm.syncs_gradients and not self.group.is_elastic

    @property
    def has_micro_batches(self) -> bool:
        """Whether this rank has further ones to train on before its gradient is complete."""
        return bool(self.shares.waiting)

    def keep_furthest(self, progress: Any) -> None:
        """Before a checkpoint is loaded: in an elastic job, ranks with an older one or none will join."""
        self.group.keep_furthest(progress)
        self.shares.regroup()

    def start(self, optimizers: Sequence[Optimizer], step: int) -> None:
        algorithm, replica = self.algorithm, self.replica
        replica.step = step
        self.updates.listen_to(optimizers)
        self._consensus.forget()
        self._refuse_what_needs_lockstep()
        algorithm.start()
        if (codec := algorithm.spec().codec) is not None:
            codec.load_state_dict({})
        self.saved.resume()
        self._statistics.mend()
        if algorithm.syncs_gradients or not algorithm.spec().local_optimizers:
            advice = "The replicas would drift apart. Scale a rate by the world size, not by devices."
            self.group.require_equal("optimisers", preflight.of_optimizers(optimizers), advice)
        self._fit_wrapper()
        self.running = self._has_started = True
        self._in_step = False

    def begin_epoch(self, epoch: Epoch) -> None:
        self._in_epoch = True
        self._consensus.forget()
        self._share_pruning_masks()
        self.algorithm.before_epoch()
        self.shares.begin_epoch(epoch)

    def between_steps(self, place: Callable[[], State]) -> State | None:
        """Before a batch is fetched. Where that begins a step, nodes may join here.

        ``place`` gives what a newcomer needs of the training loop. The newcomer gets that back. It then moves
        its loop there, begins the epoch there, and calls this again.
        """
        ahead = None if self.views is None or self._in_step else self.views.between_steps(place)
        # The first batch of a newcomer may have to wait for workers, or for the batches that it skips.
        is_timed = ahead is None and not self._has_moved
        self._has_moved = ahead is not None
        self.group.progress.fetch_began = time.monotonic() if is_timed else None
        return ahead

    def note_gather_in_step(self, reason: str) -> None:
        """The training step gathers from all ranks, so they must run equally many on equal batches."""
        if self.chooses or (self.group.is_elastic and not self.algorithm.spec().balance):
            self.shares.cannot_cut(reason)
        if self.group.is_elastic:
            self.shares.cannot_split()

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
        self._fit_wrapper()
        self.updates.listen_to(self.replica.optimizers)
        self.shares.begin_batch(index, syncs_gradients=self.algorithm.syncs_gradients)

    def supervise(self, step: Callable[[Any], Any]) -> Any:
        """See ``Shares.supervise``."""

        def in_step_with_the_others(other: Any) -> Any:
            if other is not None and isinstance(self.model, DistributedDataParallel):
                # Passes that were dropped may have left the ranks at odds on whether to share their buffers.
                self.model.require_forward_param_sync = True
            if other is not None:
                self._hold_back()
            return step(other)

        return self.shares.supervise(in_step_with_the_others)

    def no_sync(self) -> AbstractContextManager[None]:
        return self.model.no_sync() if isinstance(self.model, DistributedDataParallel) else nullcontext()

    @contextmanager
    def micro_batch(self) -> Iterator[None]:
        """Around the forward pass of one. No gradient travels while further ones wait."""
        self._hold_back()
        with self._holding_back:
            yield

    def further_micro_batches(self) -> Iterator[Any]:
        """After a batch's first: the rest of this rank's share, and what it takes over from a lost rank."""
        while self.has_micro_batches:
            yield self.next_micro_batch()

    def next_micro_batch(self) -> Any:
        """If none is waiting, it is a filler whose loss has the weight 0."""
        return self.shares.next_micro_batch()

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

    def end_pass(self, *, accumulates: bool) -> bool:
        """After a backward pass. True if the gradients are complete, so that ``after_backward`` is due."""
        self.shares.stopwatch.resume()
        if accumulates or self.has_micro_batches:
            return False
        if self._reducer is None or not self.algorithm.syncs_gradients:
            return True
        with self.shares.stopwatch.paused():
            is_complete = self._reducer.reduce()
        if is_complete:
            self._note_reduction()
        return is_complete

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

    def after_backward(self) -> None:
        """This rank's gradients for an optimiser step are complete."""
        if self._soundness is not None and self.trains_alone:
            self._soundness.drop_unsound_gradients()
        self._meet_in_node(adopt=True)
        self.algorithm.after_backward()

    def end_batch(self) -> None:
        self._consensus.forget()
        self._statistics.mend()
        self.algorithm.after_batch(self.shares.end_batch())

    def reach_step(self, step: int) -> None:
        if step != self.replica.step:
            self.require_reduction()
            self._has_reduced = False
            if not self._node_has_met:
                # This device has skipped its backward pass, and the others wait for it.
                self._meet_in_node(adopt=False)
            self.replica.step, self._node_has_met = step, False
            self._in_step = False
            if self._reducer is not None:
                self._reducer.end_step()
            if self._soundness is not None:
                self._soundness.check_weights()
            self.replica.edits.end_step()
            self.algorithm.after_step()
            if self.views is not None:
                self.views.after_step()
            self._fit_wrapper()

    def end_epoch(self) -> None:
        self.group.progress.fetch_began = None
        if self._in_epoch:
            self._in_epoch = False
            self.algorithm.after_epoch()

    def has_edited_weights(self) -> bool:
        """Whether the loop has changed this rank's since the last update, other than as in every step."""
        edits = self.replica.edits
        if self._consensus.is_in_place:
            return self._consensus.is_edited(alone=True) or self._had_edits
        return bool(edits.pending() - edits.constrained())

    def agree(self) -> bool:
        """Put the agreed model in place. True unless it was already, and so ``disagree`` must follow."""
        if not self.running or self._consensus.is_in_place:
            return False
        self._begin_consensus()
        # Where gradients are synchronised, no parameter is set aside.
        self._consensus.watch(parameters=not self.algorithm.syncs_gradients)
        return True

    @torch.inference_mode(False)
    @torch.no_grad()
    def estimate_agreed(self) -> None:
        """As ``agree``, on this rank alone and with no message. ``disagree(alone=True)`` must follow."""
        self._had_edits = self.has_edited_weights()
        self._consensus.begin(self.algorithm.estimate_agreed(), keep=False)
        self._consensus.watch(parameters=True)

    @torch.inference_mode(False)
    @torch.no_grad()
    def disagree(self, *, alone: bool = False) -> None:
        """Training goes on from the replica's own weights, or from the agreed ones if those were edited.

        After an error a rank is ``alone``, and waits for no other.
        """
        if self._consensus.end(alone=alone) and not alone:
            self.algorithm.on_load()
            self._fit_wrapper()
        self.shares.stopwatch.forget()

    @contextmanager
    def for_checkpoint(self, *, ends: bool = False, validates: bool = False) -> Iterator[None]:
        """The model holds agreed weights: if it can, the best that cost no exchange.

        Where training ``ends`` or ``validates`` at this step, the mean is free, since that then needs none.
        """
        undo = self.running and not self._consensus.is_in_place
        ahead = self.group.gather("end" if ends else validates) if undo else []
        # An elastic job often resumes on other nodes, which lack the files with the replicas' progress.
        needs_mean = self.algorithm.spec().checkpoints_the_mean or self.group.is_elastic
        if "end" in ahead and self.algorithm.spec().validates_roughly:
            self._consensus.forget()
            self._consensus.begin(self.algorithm.agree_closely(), keep=False)
        elif any(ahead) or (undo and needs_mean):
            self._begin_consensus()
        elif undo and not self._consensus.recall():
            self._consensus.begin(self.algorithm.agree_for_checkpoint(), keep=False)
        try:
            yield
        finally:
            if undo:
                self.disagree()

    def saving(self, path: Path) -> AbstractContextManager[State]:
        """All ranks call this, under ``for_checkpoint``. See ``SavedState.writing``."""
        own: dict[str, Tensor] = {}
        is_edited = False
        # With a server, all go on from the checkpoint's weights.
        if self.running and not self.algorithm.spec().has_server:
            tensors = self.replica.tensors()
            own = {name: tensors[name] for name in self.group.differing(tensors)}
            if not (is_edited := self._consensus.is_edited()):
                own |= self._consensus.set_aside
        return self.saved.writing(path, own if self._has_started else None, is_edited=is_edited)

    def finish(self) -> None:
        self.disagree()
        if self.running and not self._keeps_own_buffers:
            if not (spec := self.algorithm.spec()).one_shot and not spec.validates_roughly:
                self._consensus.recall()
            self._consensus.keep_for_good()
            self._share_later_buffers()
            self.algorithm.finish()
        self.running = False

    def equalise(self) -> None:
        """After ``finish``, and after whatever else has changed the weights at the end of training."""
        self.running = False
        self.shares.speeds.collect()
        if not self.algorithm.syncs_gradients:
            self.group.average_where_different(self.replica.tensors())
        if self.views is not None:
            self.views.finish()

    def settle(self) -> None:
        """Wait for all messages that travel beside training."""
        if self.running:
            self.shares.settle()
            self.algorithm.settle()

    def close(self) -> None:
        self.running = False
        self._consensus.forget()
        self.updates.close()
        self.algorithm.close()
        self.shares.close()
        self.records.close()
        self._unwrap()

    @property
    def _keeps_own_buffers(self) -> bool:
        if isinstance(self.model, DistributedDataParallel):
            return not self.model.broadcast_buffers
        return self.group.is_elastic and self.algorithm.syncs_gradients and not self._shares_buffers

    def _become_elastic(self, group: ElasticGroup) -> None:
        algorithm = self.algorithm
        replica = self.replica
        spec = algorithm.spec()
        if spec.unequal_steps:
            raise ValueError(
                f"Under this {type(algorithm).__name__} ranks take unequal numbers of steps, so there is no "
                "step at which a node could join. Leave out elastic=True."
            )
        for name, layer in replica.module.named_modules():
            if isinstance(layer, nn.SyncBatchNorm):
                raise ValueError(
                    f"{name} is a SyncBatchNorm, which cannot outlive a node. Use plain BatchNorm."
                )
        if type(replica.shares) is Shares:
            check = CutCheck(group, replica.module, replica.loss_of, None)
            replica.shares = BatchBalance(group, replica.module, optional=True, exact=spec.exact, check=check)
            replica.shares.stopwatch.enabled = False
        self._soundness = Soundness(replica, group)
        self._reducer = ElasticReducer(algorithm, self._trained, group, self._soundness, self._shares_buffers)
        self.views = Views(algorithm, group, self.records)

    def _hold_back(self) -> None:
        self._holding_back.close()
        if self.has_micro_batches:
            self._holding_back.enter_context(self.no_sync())

    # The kept mean must stay writable after an evaluation under inference_mode.
    @torch.inference_mode(False)
    @torch.no_grad()
    def _begin_consensus(self) -> None:
        self._share_pruning_masks()
        if self.group.is_elastic and self.algorithm.syncs_gradients and self._shares_buffers:
            # DDP shares them in each forward pass, and so also in those that no step follows.
            self.group.copy_where_different(shared_buffers(self.replica.module))
        if not self._consensus.recall():
            self._consensus.begin({} if self._keeps_own_buffers else self.algorithm.agree(), keep=True)

    def _trained(self) -> list[Tensor]:
        module, ignored = self.replica.module, names_ddp_ignores(self.replica.module)
        return [
            each for name, each in module.named_parameters() if each.requires_grad and name not in ignored
        ]

    def _share_pruning_masks(self) -> None:
        """Without any, the ranks need not meet."""
        if prune.is_pruned(self.replica.module):
            self._share_later_buffers()

    def _share_later_buffers(self) -> None:
        """Rank 0's hold, as under DDP. The mean of pruning masks would be no mask."""
        if self.group.size == 1 or self._keeps_own_buffers:
            return
        own = self.replica.later_buffers()
        shapes = [
            each for each in self.group.gather({k: v.shape for k, v in own.items()}) if each is not None
        ]
        common = {
            name: own[name] for name in shapes[0] if all(each.get(name) == shapes[0][name] for each in shapes)
        }
        if common:
            values = self.group.broadcast(
                {name: common[name].cpu() for name in self.group.differing(common)}, large=True
            )
            for name, value in values.items():
                own[name].copy_(value)

    def _meet_in_node(self, *, adopt: bool) -> None:
        """Where replicas train alone, a replica is a node. FSDP makes it one by itself."""
        nodes, alone = self.group.nodes, not self.algorithm.syncs_gradients
        if nodes is not None and alone and not self.group.sharded and not self.algorithm.spec().unequal_steps:
            with self.shares.stopwatch.paused(), torch.no_grad():
                nodes.average_gradients(self._trained(), adopt=adopt)
            self._node_has_met = True

    def _refuse_what_needs_lockstep(self) -> None:
        spec, name = self.algorithm.spec(), type(self.algorithm).__name__
        if not spec.auto and spec.engine != "gradient" and (reason := lockstep_reason(self.replica)):
            raise ValueError(f"{reason} So {name} cannot serve. Use a plain optimiser, or gradient sync.")
        if spec.unequal_steps and any(isinstance(m, nn.SyncBatchNorm) for m in self.replica.module.modules()):
            raise ValueError(
                f"Under {name} ranks take unequal numbers of steps, so SyncBatchNorm would wait for ever. "
                "Use plain BatchNorm."
            )

    def _fit_wrapper(self) -> None:
        module = self.replica.module
        wanted = self.algorithm.syncs_gradients and self._reducer is None
        # DDP fixes its parameters when it wraps the model, and would let an unfrozen layer drift apart.
        if not wanted or any(parameter.requires_grad for parameter in self._frozen):
            self._unwrap()
        if wanted and self.model is module:
            self._frozen = [parameter for parameter in module.parameters() if not parameter.requires_grad]
            with building_wrapper():
                wrapper = self.model = self._wrap(module)
            wrapper.register_comm_hook(None, self._average)
            # There a fast rank waits for a slow one's loader.
            around_buffer_broadcasts(wrapper, self.shares.stopwatch.paused())
            own = dict(module.named_buffers()) if self._keeps_own_buffers else {}
            self.group.copy_where_different({k: v for k, v in self.replica.tensors().items() if k not in own})

    def _unwrap(self) -> None:
        if isinstance(self.model, DistributedDataParallel):
            detach_reducer(self.model)
        self.model, self._frozen = self.replica.module, []

    def _note_reduction(self) -> None:
        self._has_reduced = True
        self._awaits_reduction = False

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _average(self, _state: None, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        self.group.progress.buckets += 1
        if bucket.is_last():
            self._note_reduction()
            self.shares.stopwatch.pause()
        return self.algorithm.average(bucket)


@contextmanager
def building_wrapper() -> Iterator[None]:
    """In here, ``synclab.enable`` leaves ``DistributedDataParallel`` alone."""
    token = builds_wrapper.set(True)
    try:
        yield
    finally:
        builds_wrapper.reset(token)


def lockstep_reason(replica: Replica) -> str | None:
    """Why the optimisers do not let the replicas train alone, or None."""
    if not replica.optimizers:
        return "No torch.optim optimiser holds the parameters, so no step can be heard."
    if any(is_a(optimizer, "ZeroRedundancyOptimizer") for optimizer in replica.optimizers):
        return "ZeroRedundancyOptimizer makes the ranks share every step."
    return None
