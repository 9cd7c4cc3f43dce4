"""Replaces methods of one Trainer for the length of one ``train``, so that it trains with an algorithm.

The loop stays the Trainer's, and counts the cluster's steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers
from accelerate.utils import send_to_device
from torch import Tensor, nn

from synclab._checks import is_a
from synclab._upstream import shadowed
from synclab.balance.feeds import samples_in
from synclab.balance.loaders import length, set_epoch
from synclab.balance.trial import COUNT_PER_SAMPLE
from synclab.core.algorithm import Algorithm, State
from synclab.core.cluster_steps import ClusterSteps
from synclab.core.sharded import ADVICE_ON_SHARDING
from synclab.core.shares import Epoch
from synclab.core.synchroniser import Synchroniser
from synclab.groups.roll_call import roll_call_of
from synclab.integrations.aliases import Batch, Loader
from synclab.integrations.hf.live_metrics import logging_metrics
from synclab.integrations.hf.loader import training_loader
from synclab.integrations.hf.loss_gathers import LossGathers
from synclab.integrations.hf.patches.agreed_model import FILE_NAME, UsesOfAgreedModel
from synclab.integrations.hf.patches.resuming import saved_trainer_state, skipping_batches_with
from synclab.integrations.hf.patches.stock import Replacements, Stock
from synclab.integrations.hf.patches.succession import Succession
from synclab.integrations.hf.patches.totals import Totals
from synclab.integrations.hf.patches.trial import TriedLoss
from synclab.integrations.loop.files import read_from_leader
from synclab.integrations.loop.joining import join, unwrapped
from synclab.integrations.loop.observing import observing
from synclab.integrations.loop.script_collectives import ScriptCollectives
from synclab.integrations.loop.sharding import own_stream, rest_of
from synclab.integrations.loop.synced_model import SyncedModel

if TYPE_CHECKING:
    from transformers import Trainer


class _RestartEpoch(Exception):
    """Raised on a node that joins the job, whose epoch must begin again at the job's place."""


class Training(ExitStack, Replacements):
    """The replacements for one ``train``, as a context manager.

    Where ranks take unequal numbers of steps, the Trainer's loop runs on empty batches, and this rank takes
    its turns (real optimiser steps) inside ``training_step``.
    """

    REPLACES = (
        "get_train_dataloader",
        "_wrap_model",
        "_run_epoch",
        "get_batch_samples",
        "_get_num_items_in_batch",
        "training_step",
        "compute_loss",
        "_clip_grad_norm",
        "_get_grad_norm",
        "_finalize_training",
    )

    def __init__(
        self, trainer: Trainer, algorithm: Algorithm, checkpoint: str | None, own_folder: str | None
    ) -> None:
        """The ``checkpoint`` may be a copy of another host's. This rank's state is in ``own_folder``."""
        super().__init__()
        if shards_over_all_nodes(trainer):
            raise ValueError(ADVICE_ON_SHARDING)
        self._own_folder = own_folder
        self._trainer = trainer
        self._algorithm = algorithm
        self._checkpoint = checkpoint
        self._stock_count = trainer._get_num_items_in_batch
        self._stock_clip = trainer._clip_grad_norm
        self._stock_norm = trainer._get_grad_norm
        self._index = 0
        """The index of the current batch in the epoch."""
        self._loss = torch.zeros((), device=trainer.args.device)
        self._norm = self._loss
        self._epoch_is_over = False
        self._is_supervised = False
        """Whether the next loss is a batch's first, which the synchroniser may check and repeat."""
        self._count: Tensor | None = None
        """The step's ``num_items_in_batch``, as the Trainer gave it."""
        self._epoch = 0
        self._ahead: tuple[int, int] | None = None
        """On a node that joins: the job's epoch and batch, until this Trainer has reached them."""
        self._has_joined = False
        self._keeps_stock_loader = False
        self._is_in_step = False
        self._tried = TriedLoss(trainer)

    def __enter__(self) -> Training:
        trainer = self._trainer
        callback = transformers.TrainerCallback()
        self.enter_context(self.put_over(trainer))
        self.enter_context(shadowed(trainer, model_wrapped=trainer.model))
        self.enter_context(
            shadowed(trainer.accelerator, backward=partial(self._backward, trainer.accelerator.backward))
        )
        vars(callback).update(
            on_train_begin=lambda *_, **__: self._start(),
            on_substep_end=lambda *_, **__: self._end_batch(),
            on_step_end=lambda *_, **__: self._end_step(),
            on_epoch_end=lambda *_, **__: self._sync.end_epoch(),
            on_prediction_step=lambda *_, **__: self._note_progress(),
        )
        trainer.callback_handler.callbacks.insert(0, callback)
        self.callback(trainer.callback_handler.callbacks.remove, callback)
        return self

    # Starting

    def get_train_dataloader(self, stock: Stock) -> Loader:
        """Join the job and build the loader. This is the first of these methods that ``train`` calls."""
        if self._has_joined:
            # A callback or a subclass wants a loader of its own.
            return stock()
        self._has_joined = True
        trainer = self._trainer
        args = self._trainer.args
        accelerator = self._trainer.accelerator
        module = accelerator.prepare_model(trainer.model, evaluation_mode=True)
        ddp_arguments = {} if accelerator.ddp_handler is None else accelerator.ddp_handler.to_kwargs()
        loss_of = partial(self._trial_loss, module)
        has_timeout = (
            self._algorithm.elastic and args.ddp_timeout != transformers.TrainingArguments.ddp_timeout
        )
        timeout = timedelta(seconds=args.ddp_timeout) if has_timeout else None
        saved = saved_trainer_state(self._checkpoint)
        progress = -1 if saved is None else saved.global_step
        self._sync = join(
            module,
            self._algorithm,
            self._replay_step,
            accelerator.scaler,
            timeout,
            ddp_arguments,
            loss_of,
            progress,
        )
        self._group = self._sync.group
        self._roll_call = roll_call_of(self._group, lambda: (self._sync.step, 0))
        self.push(self._leave)
        if self._group.job_size != args.world_size and self._group.has_process_group:
            raise ValueError(
                f"The job has {self._group.size} ranks, but the Trainer counts {args.world_size}. "
                "On CPUs, set use_cpu=True in TrainingArguments."
            )
        self.enter_context(logging_metrics(trainer, self._sync.records))
        self._succession = Succession(trainer, self._group)
        self._model = _wrapper_of(trainer, self._sync)
        self._model.show_ddp_attributes(ddp_arguments)
        self._totals = Totals(trainer, self._sync, lambda: self._index)
        self.enter_context(self._totals.put_over(trainer))
        self._agreed = UsesOfAgreedModel(trainer, self._model, self._roll_call, self._stock_count)
        self.enter_context(self._agreed.put_over(trainer))
        self._gathers = LossGathers(accelerator, self._sync)
        self.enter_context(observing(ScriptCollectives(self._sync, lambda: self._is_in_step).around))
        self._steps = self._sync.cluster_steps
        if self._steps is not None:
            # Callbacks hear of the optimiser's steps in the turns, not of the loop's own, which is empty.
            unheard = dict.fromkeys(["on_pre_optimizer_step", "on_optimizer_step"], lambda *given: given[-1])
            self.enter_context(shadowed(trainer.callback_handler, **unheard))
        self._loader, self._keeps_stock_loader = training_loader(trainer, self._sync, stock)
        self._stream = own_stream(self._loader)
        return self._loader

    def _wrap_model(self, stock: Stock, model: nn.Module, training: bool = True, **keywords: Any) -> Any:
        return self._model if training else stock(model, training, **keywords)

    def _start(self) -> None:
        trainer = self._trainer
        optimizers = [unwrapped(self._trainer.optimizer, "optimizer")]
        if self._checkpoint is not None:
            path = Path(self._own_folder or self._checkpoint, FILE_NAME)
            self._sync.checkpoints.load(read_from_leader(self._group, path, self._model), path, optimizers)
        self._sync.start(optimizers, trainer.state.global_step)
        self._totals.counted_tokens = trainer.state.num_input_tokens_seen

    def _run_epoch(self, stock: Stock, **given: Any) -> None:
        """Run an epoch.

        A node that joins skips those that the job has finished, and resumes in the current.
        """
        self._epoch = given["epoch"]
        is_first_epoch = self._epoch == given["epochs_trained"]
        self._index = given["steps_trained_in_current_epoch"] if is_first_epoch else 0
        while self._ahead is None or self._ahead[0] <= self._epoch:
            with ExitStack() as stack, suppress(_RestartEpoch):
                if self._ahead is not None:
                    self._index = self._ahead[1]
                    self._ahead = None
                    given |= {"epochs_trained": self._epoch, "steps_trained_in_current_epoch": self._index}
                    given["resume_from_checkpoint"] = "its peers"
                    stack.enter_context(shadowed(self._trainer.args, ignore_data_skip=False))
                    stack.enter_context(shadowed(self._trainer, _load_rng_state=lambda _: None))
                if not self._keeps_stock_loader:
                    stack.enter_context(skipping_batches_with(self._trainer, rest_of))
                self._begin_epoch()
                if self._steps is not None:
                    # The turns fetch their own batches.
                    given["train_dataloader"] = ()
                stock(**given)
                return

    def _begin_epoch(self) -> None:
        loader = self._loader
        accumulate = self._trainer.args.gradient_accumulation_steps
        self._epoch_is_over = False
        set_epoch(loader, self._epoch)
        epoch = Epoch(
            loader, self._index, length(loader), accumulate, read_ahead=accumulate - 1, stream=self._stream
        )
        self._sync.begin_epoch(epoch)

    def _place(self) -> State:
        """This Trainer's place in training, for a node that joins."""
        place = {"place": (self._epoch, self._index), "tokens": self._totals.counted_tokens}
        return place | self._succession.progress()

    def _between_steps(self) -> None:
        """Let nodes come and go.

        On one that has just joined, take over the job's place and restart the epoch.
        """
        self._succession.learn_run()
        if (place := self._sync.between_steps(self._place)) is not None:
            self._ahead = place["place"]
            self._totals.counted_tokens = place["tokens"]
            self._succession.take_up(place)
            raise _RestartEpoch

    # A step

    def get_batch_samples(
        self, stock: Stock, batches: Iterator[Batch], count: int, device: torch.device
    ) -> Any:
        """The batches of one step.

        Under unequal steps they are empty, and only move the Trainer's loop on.
        """
        if self._steps is None:
            self._between_steps()
            if type(self._trainer).get_batch_samples is not transformers.Trainer.get_batch_samples:
                batches = map(self._on_device, batches)
            return stock(batches, count, device)
        if self._epoch_is_over:
            return [], None
        return [{}] * count, None

    def _get_num_items_in_batch(self, stock: Stock, batches: list[Batch], device: torch.device) -> Any:
        """The loss's divisor: all ranks' tokens in the step while gradients are synchronised, else this
        rank's.
        """
        args = self._trainer.args

        def count_in(parts: list[Batch]) -> Any:
            # Count on the CPU, since reading a count from a GPU would make the host wait.
            with shadowed(args, average_tokens_across_devices=False):
                return stock(parts, torch.device("cpu"))

        is_global = args.average_tokens_across_devices
        count = self._sync.batches.divisor(batches, self._index, count_in, is_global=is_global)
        if count is None:
            return None
        if not is_global and self._sync.is_auto:
            reason = "With average_tokens_across_devices=False, the loss depends on the cut."
            self._sync.batches.cannot_cut(reason)
        # The Trainer multiplies the loss by the number of its processes.
        processes = self._trainer.accelerator.num_processes if is_global else 1
        return (torch.as_tensor(count) * processes).to(device, non_blocking=True)

    def training_step(
        self, stock: Stock, _model: nn.Module, inputs: Batch, num_items_in_batch: Tensor | None = None
    ) -> Tensor:
        """Train on one batch, in as many micro-batches as this rank's share needs.

        Returns the weighted loss.
        """
        if self._steps is not None:
            return (
                self._take_turns(self._steps) if self._is_last_batch_of_step else torch.zeros_like(self._loss)
            )
        self._note_progress()
        self._count = num_items_in_batch
        self._sync.note_batch(inputs)
        self._sync.begin_batch(self._index)
        sync = self._sync
        self._is_supervised = True
        losses = []
        for batch in sync.micro_batches(inputs):
            loss = self._train_on(batch, self._weighted_count(), may_gather=batch is inputs)
            losses.append(loss * sync.loss_weight())
            if batch is not inputs:
                self._trainer.current_flos += self._trainer.floating_point_ops(batch)
        return torch.stack(losses).sum()

    def _train_on(self, batch: Batch, count: Tensor | None, *, may_gather: bool) -> Tensor:
        """Train on one micro-batch. Its loss ``may_gather`` only if every rank is running one now."""
        self._gathers.may_gather = may_gather
        with shadowed(self, _is_in_step=True):
            return self._tried.training_step(self._model, self._on_device(batch), count)

    def _on_device(self, batch: Batch) -> Batch:
        """The batch where Accelerate's loader would have put it, for a subclass that works on it itself."""
        device = self._trainer.args.device
        return batch if device.type == "cpu" else send_to_device(batch, device)

    def _weighted_count(self) -> Any:
        """The step's ``num_items_in_batch``, for the current micro-batch."""
        return self._sync.batches.weighted_divisor(self._count)

    def compute_loss(self, stock: Stock, model: nn.Module, inputs: Batch, *more: Any, **keywords: Any) -> Any:
        """Compute a training loss under the synchroniser, which may repeat it with a replacement batch."""

        def step(replacement: Batch | None) -> Any:
            if replacement is None:
                return self._gathers.compute(partial(stock, model, inputs, *more, **keywords))
            batch = self._trainer._prepare_inputs(replacement)
            return self._gathers.compute(
                partial(stock, model, batch, num_items_in_batch=self._weighted_count())
            )

        if not self._is_in_step:
            return stock(model, inputs, *more, **keywords)
        is_supervised = self._is_supervised
        self._is_supervised = False
        return self._sync.supervise(step) if is_supervised else step(None)

    def _trial_loss(self, module: nn.Module, batch: Batch) -> Any:
        """A batch's loss for the trial.

        Its count goes by samples, so a loss that divides by it is their mean.
        """
        count = None if self._count is None else samples_in(batch) * COUNT_PER_SAMPLE
        # Auto cuts batches before any step only where it resumes, and then a trial has vouched for them.
        loss_of = partial(self._tried.loss_of, module, batch, count, is_trusted=self._sync.is_auto)
        return self._gathers.try_alone(loss_of)

    def _backward(self, stock: Stock, loss: Tensor, **keywords: Any) -> None:
        stock(self._sync.begin_pass_on(loss), **keywords)
        if self._sync.end_pass(accumulates=not self._is_last_batch_of_step):
            self._sync.after_backward()

    def _take_turns(self, steps: ClusterSteps) -> Tensor:
        """Take this rank's turns in one of the cluster's steps, and return its latest loss.

        The Trainer's own optimiser step then finds nothing to do.
        """
        with steps.step(self._index) as step:
            for turn in step.turns:
                self._take_turn(list(turn.batches))
        self._epoch_is_over = step.is_last
        self._trainer.accelerator.gradient_state._set_sync_gradients(False)
        return self._loss

    def _take_turn(self, batches: list[Batch]) -> None:
        """Accumulate gradients over ``batches``, and step the optimiser."""
        trainer = self._trainer
        count = trainer._get_num_items_in_batch(batches, trainer.args.device)
        trainer.current_gradient_accumulation_steps = len(batches)
        losses = []
        for inputs in batches:
            self._note_progress()
            trainer.accelerator.gradient_state._set_sync_gradients(inputs is batches[-1])
            losses.append(self._train_on(inputs, count, may_gather=False))
            trainer.current_flos += float(trainer.floating_point_ops(inputs))
            trainer._track_num_input_tokens(inputs)
        self._loss = torch.stack(losses).sum()
        self._step_optimizer()

    def _replay_step(self, set_gradients: Callable[[], None]) -> None:
        set_gradients()
        self._step_optimizer()

    def _step_optimizer(self) -> None:
        """Clip, step and call the callbacks, as the Trainer's loop would."""
        clips = self._trainer.args.max_grad_norm > 0
        norm = self._stock_clip(self._model) if clips else None
        self._norm = self._stock_norm(self._model, grad_norm=norm)
        trainer = self._trainer
        handler = self._trainer.callback_handler
        trainer.control = type(handler).on_pre_optimizer_step(
            handler, trainer.args, trainer.state, trainer.control
        )
        trainer.optimizer.step()
        trainer.control = type(handler).on_optimizer_step(
            handler, trainer.args, trainer.state, trainer.control
        )
        self._model.zero_grad()

    def _clip_grad_norm(self, stock: Stock, *arguments: Any, **keywords: Any) -> Any:
        """Clip as usual. Under unequal steps the turns have done so, and this returns their last norm."""
        return stock(*arguments, **keywords) if self._steps is None else self._norm

    _get_grad_norm = _clip_grad_norm

    def _end_batch(self) -> None:
        self._index += 1
        self._sync.end_batch()

    def _end_step(self) -> None:
        trainer = self._trainer
        # One rank's overflow must not hold back its schedule, where the others have not skipped the step.
        skipped = self._sync.trains_alone and trainer.accelerator.optimizer_step_was_skipped
        if skipped and not is_a(trainer.lr_scheduler, "ReduceLROnPlateau", "GreedyLR"):
            trainer.lr_scheduler.step()
        self._end_batch()
        self._sync.reach_step(trainer.state.global_step)
        if self._epoch_is_over or self._index == length(self._loader):
            self._sync.end_epoch()

    # Ending

    def _finalize_training(self, stock: Stock, *arguments: Any, **keywords: Any) -> Any:
        """Give all ranks the final or the best model, and leave the job before the Trainer's last steps."""
        self._agreed.require_all_ranks("the end of training")
        self._sync.finish()
        self._sync.equalise()
        trainer = self._trainer
        trainer.store_flos()
        if trainer.args.load_best_model_at_end and (best := trainer.state.best_model_checkpoint) is not None:
            self._agreed.load_best_model(best)
        # What follows may take one rank any time, such as an upload.
        with shadowed(trainer, store_flos=lambda: None, _load_best_model=lambda: None):
            self._leave(None, None, None)
            return stock(*arguments, **keywords)

    def _leave(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self._group.report_error(error)
        self._roll_call.close()
        self._sync.close()
        self._group.close(finished=error is None)

    @property
    def _is_last_batch_of_step(self) -> bool:
        return bool(self._trainer.accelerator.sync_gradients)

    def _note_progress(self) -> None:
        self._sync.note_progress(self._sync.step)


def shards_over_all_nodes(trainer: Trainer) -> bool:
    """Whether the Trainer uses FSDP, DeepSpeed or tensor parallelism, none of which synclab supports."""
    return bool(trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled or trainer.get_tp_size() > 1)


def _wrapper_of(trainer: Trainer, sync: Synchroniser) -> SyncedModel:
    """The Trainer's ``SyncedModel``: the same object in each ``train``, since a loss may have kept it."""
    wrapper: SyncedModel | None = getattr(trainer, "_synclab_wrapper", None)
    if wrapper is None or wrapper.module is not sync.module:
        wrapper = trainer._synclab_wrapper = SyncedModel(sync)
    wrapper.sync = sync
    return wrapper
