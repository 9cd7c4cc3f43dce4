"""The Lightning strategy that trains with an algorithm. Every public strategy derives from it.

It sets up the replica group, forwards the training hooks to a ``Fit``, adds the algorithm's state to
checkpoints, and decides how Lightning's own collectives travel.
"""

import os
import signal
import warnings
from abc import ABC
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch.distributed as dist
from torch import Tensor, nn

from synclab._checks import require, require_timeout
from synclab._mailbox import Tag, can_send_directly, default_mailbox
from synclab._tensors import shared_tensors
from synclab._upstream import shadowed
from synclab.core import sharded
from synclab.core.algorithm import Algorithm
from synclab.core.spec import Spec, Stats
from synclab.faults.halt import kill_children_of
from synclab.faults.restarts import store_of_this_attempt
from synclab.groups import preflight
from synclab.groups.base import ReplicaGroup
from synclab.groups.elastic.admission import Admission
from synclab.groups.elastic.group import ElasticGroup
from synclab.groups.elastic.views import Seat
from synclab.groups.fixed import FixedGroup
from synclab.integrations import enabled
from synclab.integrations.aliases import Batch, ModelOutput
from synclab.integrations.lightning import launching, own_data, patches, settings
from synclab.integrations.lightning.checkpoints import (
    AtomicCheckpointIO,
    explained,
    find_earlier_last,
    local_path_of,
    trained_weights_in,
)
from synclab.integrations.lightning.collectives import Collectives, SingleRankCollectives
from synclab.integrations.lightning.fit import Fit
from synclab.integrations.lightning.one_trip import MailboxCollectives, waiting_without_limit
from synclab.integrations.lightning.packages import package_of, rebound
from synclab.integrations.lightning.patches.loop_state import LoopState
from synclab.integrations.lightning.resuming import Resumption
from synclab.net.address import choose_gloo_interface

if TYPE_CHECKING:
    from pytorch_lightning import Trainer
    from pytorch_lightning.strategies import DDPStrategy
    from pytorch_lightning.utilities.types import STEP_OUTPUT
else:
    # At run time, a subclass adds its own package's DDPStrategy after this class. ``synclab.enable``
    # assigns such a subclass to a stock strategy's ``__class__``, which Python allows only between classes
    # of the same layout. So this class derives from ABC, as DDPStrategy does.
    DDPStrategy = ABC

CHECKPOINT_KEY = "synclab"


class Adapter(DDPStrategy):
    """A ``DDPStrategy`` that synchronises with any algorithm, in either Lightning package.

    Args:
        algorithm: An object from ``synclab.algorithms``, or your own. A strategy that is named after an
            algorithm takes that algorithm's arguments instead.
        **ddp_arguments: Arguments for ``DDPStrategy``, except those for communication hooks. ``timeout`` is
            how long one rank may keep another waiting, or in an elastic job how long a node may be silent (15
            seconds by default). For spawn or a notebook, set ``start_method`` to ``"spawn"`` or ``"fork"``.
            Those of ``DistributedDataParallel``, such as ``find_unused_parameters``, apply while gradients
            are synchronised.
    """

    replaced_strategy: str | None = None
    """The name of the stock strategy that ``synclab.enable`` turned into this one, if it did."""
    _given: dict[str, Any]
    """The constructor's keyword arguments, which the ranks compare before training."""
    _group: ReplicaGroup | None = None
    _resumption: Resumption | None = None
    _fit: Fit | None = None
    """The call of ``fit`` that is running, if any."""
    _last_fit: Fit | None = None
    """The latest call of ``fit``, kept so that a checkpoint saved after it holds the algorithm's state."""
    _loop: LoopState
    _loaded_from = Path()
    _weights_only = True
    _evaluates_own_batch = False
    """True in an evaluation batch of a node's own data.

    Nodes have unequal numbers of those, so no collective may run.
    """
    _place: tuple[int, int] | None = None
    """The global rank and the world size, where the nodes had to exchange device counts to find them."""

    def __new__(cls, *_: Any, **arguments: Any) -> Self:
        """Keep the keyword arguments here, where those of a user's subclass are seen too."""
        strategy = super().__new__(cls)
        strategy._given = arguments
        return strategy

    def __init__(self, algorithm: Algorithm, **ddp_arguments: Any) -> None:
        require(isinstance(algorithm, Algorithm), "algorithm", algorithm, "an object from synclab.algorithms")
        settings.check_arguments(type(self), ddp_arguments)
        self.use(algorithm, ddp_arguments.get("timeout"))
        super().__init__(**ddp_arguments)

    def use(self, algorithm: Algorithm, timeout: timedelta | None) -> None:
        """Set the algorithm and the timeout. ``synclab.enable`` calls this in place of the constructor."""
        self.algorithm = algorithm
        self._time_limit = require_timeout(timeout)
        self._given_timeout = timeout

    def spec(self) -> Spec:
        """The algorithm's description of itself."""
        return self.algorithm.spec()

    def stats(self) -> Stats:
        """The algorithm's current figures and explanation."""
        return self.algorithm.stats()

    @property
    def launcher(self) -> Any:
        if (launcher := super().launcher) is not None:
            patches.add_fallback_for_last(launcher, find_earlier_last)
        return launcher

    @property
    def distributed_sampler_kwargs(self) -> dict[str, Any]:
        """How Lightning's ``DistributedSampler`` splits the data among the ranks."""
        group = self._group
        if self.algorithm.own_data:
            return own_data.sampler_arguments(group, is_training=self._trainer.training)
        if not self.algorithm.elastic:
            return {"num_replicas": self.world_size, "rank": self.global_rank}
        if group is None or (self._fit is None and not self._trainer.training):
            # Outside fit, a node of an elastic job works by itself.
            return {"num_replicas": 1, "rank": 0}
        if self._trainer.training:
            # An epoch keeps the length of the job's first size, which an added node's rank exceeds.
            return {"num_replicas": group.job_size, "rank": group.job_rank % group.job_size}
        return {"num_replicas": group.size, "rank": group.rank}

    def set_world_ranks(self) -> None:
        """Adopt the Trainer's Lightning package, and number the ranks of nodes that may differ in size."""
        # The accelerator is the first thing that shows which package the Trainer is from.
        if package := package_of(type(self.accelerator)):
            self.__class__ = rebound(type(self), package)
            patches.warn_if_untested(package)
        launching.adopt_launchers_counts(self)
        super().set_world_ranks()
        if launching.counts_its_own_ranks(self) and dist.is_initialized():
            self._place = dist.get_rank(), dist.get_world_size()
        if self.cluster_environment is not None and self._place is not None:
            self.cluster_environment.set_global_rank(self._place[0])
            self.cluster_environment.set_world_size(self._place[1])

    def setup_environment(self) -> None:
        """Start the replica group, and before ``fit`` check that all ranks have the same settings."""
        self._loop = LoopState(self._trainer)
        if self.algorithm.elastic:
            self._set_up_without_process_group()
            return
        if self._group is not None and self._group.lost:
            raise RuntimeError(
                f"The ranks {sorted(self._group.lost)} were lost during fit, so this job cannot start "
                "anything else on all ranks. Save a checkpoint, and go on from it in a new job."
            )
        if launching.counts_its_own_ranks(self) and not dist.is_initialized():
            _store, self._place = launching.count_devices(self, self._time_limit)
        choose_gloo_interface()
        with patches.starting_on(store_of_this_attempt(self._time_limit)):
            super().setup_environment()
        assert self.cluster_environment is not None
        trainer = self._trainer
        address = self.cluster_environment.main_address
        group = self._group = FixedGroup(self.root_device, self.node_rank, address, self._time_limit)
        self._resumption = Resumption(trainer, group)
        if can_send_directly(None):
            patches.while_data_is_prepared(trainer, waiting_without_limit)
        if trainer.state.fn == "fit":
            group.start(self._facts(), self.spec().patience, self._kill_launched_ranks)

    def setup(self, trainer: "Trainer") -> None:
        if self.algorithm.own_data:
            own_data.refuse_metrics_that_send_labels(trainer.lightning_module)
        with patches.instead_of_broadcasting(package_of(type(trainer)) or "", self._share_weights):
            super().setup(trainer)

    def configure_ddp(self) -> None:
        """Begin a ``Fit``, which wraps the model in DDP only while the algorithm synchronises gradients."""
        assert self._group is not None
        # Reading estimated_stepping_batches in setup() builds a loader before there is a synchroniser.
        has_early_loader = self._trainer.train_dataloader is not None
        enabled.note_takeover(self.replaced_strategy, self.algorithm, self._group.is_leader)
        self._fit = self._last_fit = Fit(self, self._group, self._loop, self._can_run_collectives)
        if has_early_loader:
            patches.rebuild_training_loader(self._trainer)

    def process_dataloader(self, dataloader: object) -> object:
        """Replace the training loader by one whose batches the algorithm can size and assign."""
        if self._group is None or self._resumption is None or not self._trainer.training:
            return dataloader
        if self._fit is None:
            has_own_data = self.algorithm.own_data
            return own_data.with_length_of_epoch(dataloader, self._group) if has_own_data else dataloader
        splits = self._trainer.lightning_module.automatic_optimization
        resumed = self._resumption.has_resumed or self.algorithm.elastic
        return self._fit.sync.batches.dealt_from(dataloader, may_resume=resumed, runs_micro_batches=splits)

    def on_train_start(self) -> None:
        super().on_train_start()
        self._running_fit.start()

    def batch_to_device(self, batch: Batch, *args: Any, **kwargs: Any) -> Batch:
        if self._fit is not None:
            self._fit.sync.note_progress()
            if self._trainer.training and not self._fit.micro_batches.are_running:
                self._fit.sync.note_batch(batch)
        return super().batch_to_device(batch, *args, **kwargs)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self._running_fit.begin_batch(batch_idx)

    def training_step(self, *args: Any, **kwargs: Any) -> ModelOutput:
        """Run the step. If its loss turns out to need equal batches, it is repeated on one of equal size."""
        fit = self._fit
        stock_step = super().training_step
        if fit is None or fit.micro_batches.are_running:
            return stock_step(*args, **kwargs)

        def step(replacement: Batch | None) -> ModelOutput:
            batch = args[0] if replacement is None else patches.prepared(self._trainer, replacement)
            return stock_step(batch, *args[1:], **kwargs)

        fit.micro_batches.other_arguments = args[1:]
        with fit.sync.micro_batch():
            return fit.sync.supervise(step)

    def backward(self, closure_loss: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Run the backward pass on the weighted loss, and then the batch's remaining micro-batches."""
        fit = self._fit
        stock_backward = super().backward
        if fit is None:
            return stock_backward(closure_loss, *args, **kwargs)
        fit.note_progress(is_in_backward=True)
        plugin = self.precision_plugin
        plugin_backward = plugin.backward
        is_complete = False

        def backward_and_end_pass(*arguments: Any, **keywords: Any) -> None:
            """End the pass inside the plugin, so that ``on_after_backward`` sees averaged gradients."""
            nonlocal is_complete
            plugin_backward(*arguments, **keywords)
            is_complete = fit.sync.end_pass(accumulates=patches.accumulates(self._trainer))

        with shadowed(plugin, backward=backward_and_end_pass):
            loss = stock_backward(fit.sync.begin_pass_on(closure_loss), *args, **kwargs)
            for further in fit.micro_batches.further_losses():
                stock_backward(fit.sync.begin_pass_on(further), *args, **kwargs)
        if is_complete:
            fit.after_backward()
        return loss

    def on_validation_start(self) -> None:
        if self._fit is not None:
            self._fit.stop.begin_validation()

    def validation_step(self, *args: Any, **kwargs: Any) -> "STEP_OUTPUT":
        if self._fit is not None:
            self._fit.sync.note_progress()
            self._fit.stop.before_validation_batch()
        with shadowed(self, _evaluates_own_batch=self.algorithm.own_data):
            return super().validation_step(*args, **kwargs)

    def test_step(self, *args: Any, **kwargs: Any) -> "STEP_OUTPUT":
        with shadowed(self, _evaluates_own_batch=self.algorithm.own_data):
            return super().test_step(*args, **kwargs)

    def on_validation_end(self) -> None:
        if self._fit is not None:
            self._fit.end_validation()

    def on_train_end(self) -> None:
        # A weight-averaging callback may just have put its own rank's average into the model.
        self._running_fit.sync.equalise()
        self._running_fit.stop.stop_if_agreed()

    def on_exception(self, exception: BaseException) -> None:
        super().on_exception(exception)
        if self._group is not None and not (self._fit is not None and self._fit.stop.has_saved):
            self._group.report_error(exception)

    def teardown(self) -> None:
        fit = self._fit
        self._fit = None
        try:
            if fit is not None:
                fit.close()
            super().teardown()
        finally:
            if self._group is not None:
                stopped_in_order = fit is not None and fit.stop.has_saved
                self._group.close(finished=stopped_in_order or not self._trainer.interrupted)

    def save_checkpoint(
        self, checkpoint: dict[str, Any], filepath: str | Path, storage_options: object = None
    ) -> None:
        """Write the checkpoint with whole tensors, and with the algorithm's state if all ranks take part."""
        fit = self._last_fit
        all_ranks_save = self._can_run_collectives()
        if sharded.meshes_of(self._trainer.lightning_module):
            if not all_ranks_save:
                warnings.warn(f"{filepath} was not written: the shards cannot be gathered now.", stacklevel=2)
                return
            checkpoint = sharded.unsharded(checkpoint, keep=self.is_global_zero)
        if fit is None or not all_ranks_save or "optimizer_states" not in checkpoint:
            self._write(checkpoint, filepath, storage_options)
            return
        path = local_path_of(self._trainer, filepath)
        with fit.sync.checkpoints.saving(path, trained_weights_in(checkpoint)) as entry:
            checkpoint[CHECKPOINT_KEY] = entry
            self._write(checkpoint, filepath, storage_options)
            self.barrier()

    def remove_checkpoint(self, filepath: str | Path) -> None:
        super().remove_checkpoint(filepath)
        if self._fit is not None:
            self._fit.sync.checkpoints.discard(local_path_of(self._trainer, filepath))

    def load_checkpoint(
        self, checkpoint_path: str | Path, weights_only: bool | None = None
    ) -> dict[str, Any]:
        self._loaded_from = local_path_of(self._trainer, checkpoint_path)
        self._weights_only = weights_only is not False
        load = partial(super().load_checkpoint, checkpoint_path, weights_only)

        def read() -> dict[str, Any]:
            try:
                return load()
            except Exception as error:
                raise explained(error, self._loaded_from) from error.__cause__

        return read() if self._resumption is None else self._resumption.load(read)

    def load_model_state_dict(self, checkpoint: Mapping[str, Any], strict: bool = True) -> None:
        weights = sharded.for_module(checkpoint["state_dict"], self._trainer.lightning_module)
        super().load_model_state_dict({**checkpoint, "state_dict": weights}, strict)

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        states = list(map(sharded.for_optimizer, checkpoint["optimizer_states"], self.optimizers))
        super().load_optimizer_state_dict({**checkpoint, "optimizer_states": states})
        if self._last_fit is not None:
            self._last_fit.sync.checkpoints.load(
                checkpoint.get(CHECKPOINT_KEY),
                self._loaded_from,
                # The user may have taken an optimiser's state out of the checkpoint, to start it afresh.
                self.optimizers[: len(states)],
                trained_weights_in(checkpoint),
                weights_only=self._weights_only,
            )

    def barrier(self, *args: Any, **kwargs: Any) -> None:
        self._collectives().barrier(*args, **kwargs)

    def broadcast(self, obj: Any, src: int = 0) -> Any:
        return self._collectives().broadcast(obj, src)

    def reduce(self, tensor: Tensor, group: Any = None, reduce_op: Any = "mean") -> Any:
        reduce = self._collectives().reduce
        if self.algorithm.own_data:
            tensor = own_data.float_if_averaged(tensor, reduce_op)
        if self._fit is None:
            return reduce(tensor, group, reduce_op)
        with self._fit.sync.waiting() if self._fit.in_batch else nullcontext():
            return reduce(tensor, group, reduce_op)

    def reduce_boolean_decision(self, decision: bool, all: bool = True) -> bool:
        return bool(self._collectives().reduce_boolean_decision(decision, all))

    def all_gather(self, tensor: Tensor, group: Any = None, sync_grads: bool = False) -> Any:
        if self._evaluates_own_batch:
            raise RuntimeError(own_data.GATHER_IN_A_BATCH)
        if self._fit is not None and self._fit.in_batch:
            self._fit.sync.batches.note_gather("training_step calls all_gather, which needs equal shapes.")
        return self._collectives().all_gather(tensor, group, sync_grads)

    @property
    def _trainer(self) -> "Trainer":
        assert self.lightning_module is not None
        return self.lightning_module.trainer

    @property
    def _running_fit(self) -> Fit:
        assert self._fit is not None
        return self._fit

    @property
    def _alone(self) -> bool:
        """Whether this rank must do without collectives now, since the others would not answer."""
        if self._fit is None:
            # The process group may have lost ranks, and a checkpoint after fit must not wait on it.
            return self._group is not None and self._group.process_group_has_lost_ranks
        return self._fit.micro_batches.are_running or (self._fit.steps is not None and self._fit.steps.alone)

    def _set_up_without_process_group(self) -> None:
        """Set up a node of an elastic job.

        It joins the job only for ``fit``, and works by itself otherwise.
        """
        with shadowed(self, setup_distributed=self.set_world_ranks):
            super().setup_environment()
        self._group = self._resumption = None
        trainer = self._trainer
        if trainer.state.fn != "fit":
            return
        given = os.environ.get("WORLD_SIZE")
        if given not in (None, str(self.world_size), str(self.num_nodes)):
            raise ValueError(
                f"WORLD_SIZE is {given}, but the Trainer has {self.world_size} devices in all. Give it "
                "num_nodes and devices whose product is WORLD_SIZE."
            )
        environment: Any = self.cluster_environment
        # Ask the class, since an earlier fit may have replaced this method on the instance.
        rank = type(environment).global_rank(environment)
        main = environment.main_address, environment.main_port
        seat = Seat(rank, self.world_size, self.local_rank, self.num_processes)
        admission = Admission(seat, main, self.algorithm.coordinator, self._given_timeout)
        group = self._group = ElasticGroup(self.root_device, admission, self.spec().route)
        group.on_leader = lambda: self._loop.set_shown_rank(group.shown_rank)
        self._resumption = Resumption(trainer, group)
        group.start(self._facts(), None, self._kill_launched_ranks)
        group.note_leader()

    def _facts(self) -> preflight.Facts:
        """The settings that all ranks must share."""
        facts = {"the strategy": type(self).__name__} | preflight.of_arguments(type(self), self._given)
        return facts | preflight.of_algorithm(self.algorithm) | settings.facts_of(self._trainer)

    def _collectives(self) -> Any:
        """What runs Lightning's collectives now: this rank alone, the replica group, or the process group."""
        if self.algorithm.elastic and (self._group is None or not self._group.is_in):
            return SingleRankCollectives()
        if self._alone or self._evaluates_own_batch:
            # Unlike a single rank, this refuses to gather, since the other ranks' values would be missing.
            return Collectives(None)
        if self._group is not None and (
            self._group.server_link is not None or not self._group.has_process_group
        ):
            return Collectives(self._group)
        mailbox = default_mailbox(Tag.VALUES) if dist.is_initialized() else None
        return super() if mailbox is None else MailboxCollectives(mailbox, super())

    def _can_run_collectives(self) -> bool:
        """Whether all ranks are at the same point, and so can save a checkpoint together."""
        # An orderly stop raises on all ranks at once. A callback that saves on any exception would otherwise
        # leave a newer checkpoint without the algorithm's state.
        if self._fit is not None and self._fit.stop.all_have_stopped:
            return True
        # After an exception the other ranks may be anywhere, or gone.
        has_group = dist.is_initialized() or self.algorithm.elastic
        return has_group and not self._trainer.interrupted and not self._alone

    def _write(self, checkpoint: dict[str, Any], filepath: str | Path, storage_options: object) -> None:
        plugin = self.checkpoint_io
        self.checkpoint_io = AtomicCheckpointIO(plugin, self._group)  # type: ignore[assignment]
        try:
            super().save_checkpoint(checkpoint, filepath, storage_options)
        finally:
            self.checkpoint_io = plugin

    def _share_weights(self, module: nn.Module) -> None:
        """Give all ranks the same weights, sending only the tensors that differ."""
        if self._group is not None:
            self._group.arrange(sharded.meshes_of(module), self._group.gather)
            self._group.copy_where_different(shared_tensors(module))

    def _kill_launched_ranks(self) -> None:
        """Kill the processes that Lightning's launcher started from this one."""
        if self.launcher is not None:
            # Their loader workers would take five seconds to notice.
            for rank in getattr(self.launcher, "procs", ()):
                if getattr(rank, "returncode", None) is None and getattr(rank, "exitcode", None) is None:
                    kill_children_of(rank.pid)
            self.launcher.kill(getattr(signal, "SIGKILL", signal.SIGTERM))
