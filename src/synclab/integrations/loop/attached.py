"""``synclab.attach``, and the object through which a hand-written loop trains with an algorithm."""

import atexit
import os
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from synclab._checks import require
from synclab._tensors import mapped
from synclab.balance.loaders import set_epoch
from synclab.core import sharded
from synclab.core.algorithm import Algorithm, State
from synclab.core.evaluation import own_scores_of, scores_of
from synclab.groups import preflight
from synclab.integrations import enabled
from synclab.integrations.aliases import Batch, Loader, Scheduler
from synclab.integrations.loop import files
from synclab.integrations.loop.joining import join, require_usable, unwrapped
from synclab.integrations.loop.own_batches import NOT_DEALT, UndealtBatches
from synclab.integrations.loop.passes import EqualPasses, UnequalPasses
from synclab.integrations.loop.sharding import Shard, own_shard, seed_of, seeded_whole, shard_of_node
from synclab.integrations.loop.side_passes import SidePasses, Start
from synclab.net.values import plain_entries

_unfinished: list["Attached"] = []
"""The attached models of this process on which ``finish`` has not been called."""
_ALL_DATA = "a DataLoader over all the data"
_TWO_PASSES = (
    "A second training pass of sync.shard began inside this one, whose samples synclab deals. Validate with "
    "sync.evaluate. To train on two data sets, join them with torch.utils.data.StackDataset."
)
_SHARED_BATCHES = "Several attached models train on the same batches."


def attach(
    model: nn.Module,
    optimizer: Optimizer | Sequence[Optimizer],
    algorithm: Algorithm,
    scheduler: Scheduler | None = None,
    *,
    scaler: torch.amp.GradScaler | None = None,
    timeout: timedelta | None = None,
    **ddp_arguments: Any,
) -> "Attached":
    """Train ``model`` with ``algorithm``, in place of ``DistributedDataParallel(model)``.

    Start the script with torchrun. This uses the default process group, and makes one if there is none.

    Args:
        model: The model, on its device and not wrapped.
        optimizer: The optimiser, or a list of them, in which case a step is one of the last. The loop may
            replace them later.
        algorithm: An object from ``synclab.algorithms``, or your own.
        scheduler: The learning-rate scheduler, which your loop still steps. It is saved, and kept on the
            cluster's steps. A loop that has one must pass it in an elastic job, and where ranks take unequal
            steps.
        scaler: The ``GradScaler``, which your loop still uses. It is saved, and a codec's errors follow its
            scale. With or without this argument, a step that a scaler skips counts as a step.
        timeout: How long one rank may keep another waiting: the process group's timeout by default. In an
            elastic job, how long a node may be silent: 15 seconds by default.
        **ddp_arguments: Arguments for ``DistributedDataParallel``, such as ``find_unused_parameters``. They
            apply while gradients are synchronised.

    Returns:
        The object through which the loop gets its model and batches, evaluates, saves and finishes.
    """
    given = optimizer if isinstance(optimizer, Sequence) else [optimizer]
    optimizers = [unwrapped(wrapper, "optimizer") for wrapper in given]
    usable = len(optimizers) > 0 and all(isinstance(candidate, Optimizer) for candidate in optimizers)
    require(usable, "optimizer", optimizer, "a torch.optim optimiser, or a list of them")
    usable = scheduler is None or hasattr(scheduler, "state_dict")
    require(usable, "scheduler", scheduler, "one scheduler, such as a ChainedScheduler of several")
    # An earlier attach that an error cut short would still have its hooks on this model.
    for earlier in list(_unfinished):
        if earlier.model.module is model:
            earlier._close(None)
    scheduler = unwrapped(scheduler, "scheduler")
    require_usable(model, algorithm, ddp_arguments)
    enabled.note_takeover(None, algorithm, False)
    return Attached(model, optimizers, algorithm, scheduler, scaler, timeout, ddp_arguments)


class Attached:
    """A model in training with an algorithm: what ``attach`` returns.

    All ranks call ``consensus``, ``evaluate``, ``save``, ``load`` and ``finish`` at the same step. A rank
    that does so alone gets an error within seconds.

    Attributes:
        model: What a training step calls. To other libraries it is a ``DistributedDataParallel``, and its
            ``module`` is the bare model.
        epoch: The epoch that is under way, or else the next.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizers: list[Optimizer],
        algorithm: Algorithm,
        scheduler: Scheduler | None,
        scaler: torch.amp.GradScaler | None,
        timeout: timedelta | None,
        ddp_arguments: dict[str, Any],
    ) -> None:
        self._sync = join(model, algorithm, self._replay_step, scaler, timeout, ddp_arguments)
        self._group = self._sync.group
        self._scheduler = scheduler
        self._scaler = scaler
        if (steps := self._sync.cluster_steps) is not None:
            self._passes: EqualPasses = UnequalPasses(self._sync, optimizers, steps, scheduler)
        else:
            self._passes = EqualPasses(self._sync, optimizers, scheduler)
            self._follow_own_batches()
        self._side_passes = SidePasses(self._sync, self._passes)
        self.model = self._passes.listener.model
        self.model.show_ddp_attributes(ddp_arguments)
        self.epoch = 0
        self._given_loader: Loader = None
        """The last loader given to ``shard`` for training."""
        self._dealt_loader: Loader = None
        """This rank's version of that loader."""
        self._passes_begun = 0
        self._is_in_pass = False
        """Whether the latest training pass over ``shard`` has yet to be ended."""
        self._loop_has_left = False
        """Whether the loop has left that pass early, as by ``break``."""
        self._resumed_at = 0
        self._roll_call = self._passes.roll_call
        self._ahead: State | None = None
        """On a node that joins: the job's place in the data, until this loop has reached that epoch."""
        self._is_late = not self._group.is_in
        self._loaded: tuple[State, Path] | None = None
        """A checkpoint that this node of an elastic job has read, and the others may not have."""
        _unfinished.append(self)

    @property
    def step(self) -> int:
        """The number of optimiser steps that the cluster has taken."""
        if isinstance(self._passes, UnequalPasses) or self not in _unfinished:
            return self._sync.step
        return self._sync.step + self._passes.listener.pending_steps()

    @property
    def is_leader(self) -> bool:
        """Whether this rank should log. The leader is rank 0, unless an elastic job has lost that rank."""
        return self._group.is_leader

    @property
    def metrics(self) -> dict[str, float]:
        """The job's latest figures, for your logger. Only the leader has them, after the first seconds."""
        return self._sync.watcher.metrics()

    @property
    def is_unfinished(self) -> bool:
        """Whether training can go on: False after ``finish``."""
        return self in _unfinished

    @property
    def is_catching_up(self) -> bool:
        """Whether this node is still joining an elastic job. Its passes are empty until the job's epoch."""
        return self._is_late or self._ahead is not None

    def shard(
        self, loader: Iterable[Any], *, split: bool = True, micro_batches: bool = False
    ) -> Iterable[Batch]:
        """This rank's batches of a loader. Each pass over them is a new epoch.

        Under ``consensus()`` or ``torch.no_grad()``, a pass is an evaluation: the shares are equal, and it is
        no epoch. In an elastic job each rank then gets all of the data, since there is no process group to
        add up scores; ``evaluate`` shares the work there too.

        Two loaders may be sharded at once, as in ``zip``. All batches then stay equal in size. The first
        loader counts the epochs, and one that the second cuts short ends as after a ``break``.

        Args:
            loader: A ``DataLoader`` or any other iterable over all the data. With ``own_data=True`` it holds
                this node's data, and an evaluation gets that alone.
            split: False for a loader that holds this rank's equal shard already.
            micro_batches: Give each batch as an iterable of parts that fit this rank's device. Call
                ``backward`` on each part, and step the optimiser after the last.
        """
        owner = loader.owner if isinstance(loader, Shard) else None
        require(isinstance(loader, Iterable) and owner is not self, "loader", loader, _ALL_DATA)
        if isinstance(owner, Attached):
            owner._sync.batches.cannot_cut(_SHARED_BATCHES)
        own: Loader = loader
        shared = own
        if split and owner is None and self._sync.has_own_data:
            own = seeded_whole(loader, seed_of(loader))
            shared = shard_of_node(loader, self._group, seed_of(loader))
        elif split and owner is None:
            own = shared = own_shard(loader, self._group, seed_of(loader))
        evaluated: Loader = shared if self._group.has_process_group else loader

        def evaluates() -> bool:
            return self.model.in_consensus or not torch.is_grad_enabled()

        def dealt() -> Loader:
            # Reuse it across epochs, and with it the loader's persistent workers.
            if loader is not self._given_loader:
                splits = micro_batches or self._sync.may_extend_step
                self._dealt_loader = self._sync.batches.dealt_from(
                    own, may_resume=True, runs_micro_batches=splits
                )
                self._given_loader = loader
            return self._dealt_loader

        def begin_pass() -> Iterator[Batch]:
            if evaluates():
                return ([batch] for batch in evaluated) if micro_batches else iter(evaluated)
            if not micro_batches:
                return training_or_side_pass()
            return (self._sync.micro_batches(batch) for batch in training_pass())

        def training_pass(start: Start | None = None) -> Iterator[Batch]:
            self._passes.listener.takes_micro_batches = micro_batches
            return self._epoch(dealt(), start)

        def is_side_pass() -> bool:
            return self._is_in_dealt_pass and loader is not self._given_loader and self._side_passes.may_begin

        def training_or_side_pass() -> Iterator[Batch]:
            # This is decided at the first batch, since ``zip`` makes all its iterators before it takes any.
            if is_side_pass():
                skipped = self._resumed_at if self._passes.index == self._resumed_at else 0
                yield from self._side_passes.batches(own, self.epoch, skipped, training_pass)
            else:
                yield from training_pass()

        def count() -> int:
            if evaluates():
                return len(evaluated)
            return len(own) if is_side_pass() else len(dealt()) - self._first_index

        return Shard(begin_pass, count, self)

    def evaluate(self, loader: Iterable[Any], score: Callable[[Batch], Any]) -> list[Any]:
        """The list of ``score(batch)`` for every batch of a loader, in order and on every rank.

        The ranks share the batches, and compute on the agreed model without gradients. No sample is repeated
        or left out, in an elastic job either.

        Args:
            loader: A loader over all the data. With ``own_data=True``, each node gives its own.
            score: A function of one batch that returns numbers or tensors, alone or in lists, tuples and
                dictionaries. With ``own_data=True``, each tensor must be a single number.
        """
        require(isinstance(loader, Iterable) and not isinstance(loader, Shard), "loader", loader, _ALL_DATA)
        require(callable(score), "score", score, "a function of one batch")

        def score_one(batch: Batch) -> Any:
            self._sync.note_progress()
            return score(batch)

        # Ranks that are in the midst of a step may each be at another batch.
        if self._passes.listener.open_step.is_open or self not in _unfinished:
            with torch.no_grad():
                return [score(batch) for batch in loader]
        with self.consensus(), torch.no_grad():
            gather_scores = own_scores_of if self._sync.has_own_data else scores_of
            return gather_scores(loader, score_one, self._group)

    def no_sync(self) -> AbstractContextManager[None]:
        """DDP's context manager for accumulation: put it around all but the last batch of a step.

        Setting ``model.require_backward_grad_sync`` does the same.
        """
        return self.model.no_sync()

    @contextmanager
    def consensus(self) -> Iterator[None]:
        """A context manager in which the model holds the weights that the replicas agree on.

        Afterwards each replica goes on from its own weights. If you change a parameter inside it, all go on
        from the changed model instead.
        """
        is_open = self._passes.listener.open_step.is_open
        if not is_open:
            self._pause("consensus()")
        with self._group.naming_lost_ranks(), self.model.consensus(exchange=not is_open):
            yield

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Save a checkpoint. Call it between two optimiser steps: accumulated gradients are not stored.

        To store the replicas' mean in mid-round, call it under ``consensus()``.

        Args:
            folder: Where the leader writes ``checkpoint.pt``, with the agreed model, the optimisers and the
                place in the data. Each rank adds its own state, on its own disk.
        """
        if self._passes.listener.open_step.is_open:
            return
        self._pause("save()")
        # After ``finish``, a job that has lost a rank has no way left to run a collective.
        alone = self._group.process_group_has_lost_ranks and self not in _unfinished
        with self._group.naming_lost_ranks():
            self._group.save_despite_leader_loss(lambda: self._write(files.path_in(folder), alone=alone))

    def load(self, folder: str | os.PathLike[str]) -> None:
        """Resume from a checkpoint. The next pass over ``shard`` gives the rest of the saved epoch.

        Args:
            folder: The folder given to ``save``. Only rank 0 needs its ``checkpoint.pt``. Before an elastic
                job's first pass, any node that has one may call this, and the furthest checkpoint wins.
        """
        path = files.path_in(folder)
        if self._group.admits_nodes and not self._sync.running and self in _unfinished:
            if (found := files.read_own(path)) is None:
                raise FileNotFoundError(
                    f"This node has no {path}. Call load only on the nodes that have one."
                )
            self._loaded = self._restore(found, path), path
            return
        self._end_pass("load()")
        saved = self._restore(files.read_from_leader(self._group, path, self.model.module), path)
        self._sync.checkpoints.load(saved["synclab"], path, self._optimizers)
        self._start(saved["step"])
        self._roll_call.note_position()
        self._group.gather(None)

    def finish(self) -> None:
        """End training. The model keeps the agreed weights on all ranks, and all hooks come off it."""
        if self in _unfinished:
            with self._group.naming_lost_ranks():
                self._end_pass("finish()")
                self._sync.finish()
                self._sync.equalise()
            self._close(None, finished=True)

    @property
    def _optimizers(self) -> Sequence[Optimizer]:
        return self._sync.optimizers

    @property
    def _is_in_dealt_pass(self) -> bool:
        return self._is_in_pass and not self._loop_has_left

    @property
    def _first_index(self) -> int:
        """The index of the first batch of the pass that is under way, or else of the next pass."""
        if not self._is_in_pass:
            return self._passes.index
        return 0 if self._loop_has_left else self._resumed_at

    def _epoch(self, loader: Loader, start: Start | None) -> Iterator[Batch]:
        """One training pass over ``loader``, which first ends any pass that the loop has left.

        With a ``start``, it continues a side pass.
        """
        self._end_pass("shard()")
        self._passes.listener.own_batches = None
        self._start_once()
        self._passes_begun += 1
        number = self._passes_begun
        self._is_in_pass = True
        self._loop_has_left = False
        if start is not None:
            self._passes.index = start.batch
        self._resumed_at = self._passes.index
        try:
            with self._group.naming_lost_ranks(), closing(self._batches(loader, start)) as batches:
                for batch in batches:
                    is_dealt = self._sync.batches.are_dealt or self._sync.takes_unequal_steps
                    yield batch
                    if is_dealt and self._passes_begun != number:
                        raise RuntimeError(_TWO_PASSES)
        except GeneratorExit:
            # An error may be the cause, so nothing here may wait for other ranks.
            if self._passes_begun == number:
                self._loop_has_left = True
                self._group.progress.leave_step()
            raise
        if self._is_in_pass and self._passes_begun == number:
            self._end_epoch()

    def _batches(self, loader: Loader, start: Start | None) -> Generator[Batch, None, None]:
        """The epoch's batches. A node that joins gets none in the epochs that the job has finished."""
        while self.epoch >= (self._group.epoch_at_arrival if self._ahead is None else self._ahead["epoch"]):
            if self._ahead is not None:
                self._move_ahead(self._ahead)
            self._is_late = False
            self._group.note_epoch(self.epoch)
            set_epoch(loader, self.epoch if start is None else start.epoch)
            self._ahead = yield from self._passes.batches(loader, self._place)
            if self._ahead is None:
                return

    def _follow_own_batches(self, reason: str = NOT_DEALT) -> None:
        """Follow a loop that draws its own batches. ``reason`` tells the user why they stay equal in size."""

        def keep_equal() -> None:
            self._sync.batches.cannot_cut(reason)
            # Its batches may be another model's, and its gradients would not be weighted by their shares.
            for other in _unfinished:
                if other is not self and other._is_in_dealt_pass:
                    other._sync.batches.return_to_equal(_SHARED_BATCHES)

        self._passes.listener.own_batches = UndealtBatches(
            self._sync, self._passes, self._start_once, self._between_own_batches, keep_equal
        )

    def _between_own_batches(self) -> None:
        while (ahead := self._sync.between_steps(self._place)) is not None:
            self._move_ahead(ahead)
        self._is_late = False

    def _place(self) -> State:
        """This loop's place in the data and the schedule, for a node that joins."""
        scheduler = self._scheduler and plain_entries(self._scheduler.state_dict())
        return {"epoch": self.epoch, "index": self._passes.index, "scheduler": scheduler}

    def _move_ahead(self, place: State) -> None:
        """Take over another loop's ``_place``."""
        self._ahead = None
        self.epoch = place["epoch"]
        self._resumed_at = self._passes.index = place["index"]
        if self._scheduler is not None:
            self._scheduler.load_state_dict(self._scheduler.state_dict() | place["scheduler"])

    def _write(self, path: Path, *, alone: bool) -> None:
        """Write the checkpoint. With ``alone``, use no collective and leave out the algorithm's state."""
        with (
            self._sync.agreement.for_checkpoint(),
            nullcontext() if alone else self._sync.checkpoints.saving(path) as entry,
        ):
            saved = files.stored(
                self.model.module,
                self._optimizers,
                self._scheduler,
                self._scaler,
                step=self.step,
                epoch=self.epoch,
                batches=self._passes.index * self._group.job_size,
                accumulate=self._passes.accumulate,
                entry=entry,
            )
            saved = sharded.unsharded(saved, keep=self.is_leader)
            if self.is_leader:
                saved["optimizers"] = mapped(torch.Tensor.cpu, saved["optimizers"])
            files.write_on_leader(self._group, path, saved, alone=alone)

    def _restore(self, found: State | None, path: Path) -> State:
        saved = files.restore(found, path, self.model.module, self._optimizers, self._scheduler, self._scaler)
        self._sync.step = saved["step"]
        self.epoch = saved["epoch"]
        self._passes.index = saved["batches"] // self._group.job_size
        self._passes.accumulate = saved["accumulate"]
        return saved

    def _end_pass(self, call: str) -> None:
        """End the pass that is under way, if any. ``call`` names the user's call, for error messages."""
        if self not in _unfinished:
            raise RuntimeError(f"{call} came after finish(). To train on, call synclab.attach again.")
        self._loop_has_left = True
        self._pause(call)
        if self._is_in_pass:
            self._end_epoch()

    def _end_epoch(self) -> None:
        with self._group.naming_lost_ranks():
            self._sync.end_epoch()
        self._is_in_pass = False
        self.epoch += 1
        self._passes.index = 0

    def _pause(self, call: str) -> None:
        """Bring all ranks to the same step for the user's ``call``, and raise if some are making another."""
        if self._group.admits_nodes and self in _unfinished:
            # Starting settles which checkpoint holds, where the nodes have loaded different ones.
            self._start_once()
        self._passes.listener.pause()
        has_left = self._is_in_pass and self._loop_has_left
        if has_left:
            self._passes.leave()
        if self not in _unfinished:
            return
        if not isinstance(self._passes, UnequalPasses):
            # Ranks need not wait for each other between two epochs.
            if call != "shard()":
                self._roll_call.barrier(call, f"Call {call} on every rank, and let all take the same steps.")
            return
        why = f"Under {self._sync.algorithm_name} ranks take unequal numbers of steps"
        if has_left:
            self._end_epoch()
        elif self._is_in_pass:
            raise RuntimeError(
                f"{why}, so they cannot synchronise inside the loop over shard(). Call {call} after it."
            )
        advice = f"{why}. After the loop over shard(), decide on every rank from sync.step or sync.epoch."
        calls = [theirs or call for theirs in self._group.gather(call)]
        preflight.require_equal("loops", [{"the next call": theirs} for theirs in calls], advice)

    def _start_once(self) -> None:
        """Start the algorithm unless it runs, from the furthest checkpoint that any node has loaded."""
        if self._sync.running:
            return
        loaded = self._loaded
        self._loaded = None
        self._sync.checkpoints.keep_furthest(
            [self.step, loaded is not None, loaded[0].get("id", "") if loaded else ""]
        )
        if loaded is not None:
            self._sync.checkpoints.load(loaded[0]["synclab"], loaded[1], self._optimizers)
        self._start(self.step)

    def _start(self, step: int) -> None:
        scheduled = any(
            "initial_lr" in group for optimizer in self._optimizers for group in optimizer.param_groups
        )
        if scheduled and self._scheduler is None and self._group.admits_nodes:
            raise ValueError(
                "A node that joins needs the schedule's state. Pass yours to attach, as scheduler=."
            )
        if scheduled and self._scheduler is None and isinstance(self._passes, UnequalPasses):
            raise ValueError(
                "Where ranks take unequal numbers of steps, their schedulers would drift apart. "
                "Pass yours to attach, as scheduler=."
            )
        self._sync.start(self._optimizers, step)

    def _replay_step(self, set_gradients: Callable[[], None]) -> None:
        self._passes.listener.replay_step(set_gradients)

    def _close(self, error: BaseException | None, *, finished: bool = False) -> None:
        _unfinished.remove(self)
        if error is not None:
            self._group.report_error(error)
        self._roll_call.close()
        self._passes.listener.close()
        self._sync.close()
        self._group.close(finished=finished)


@atexit.register
def _leave_the_job() -> None:
    """Close unfinished trainings at exit. Otherwise the other ranks would take this one for killed."""
    error = getattr(sys, "last_value", None)
    for attached in list(_unfinished):
        group = attached._group
        if error is None and group.admits_nodes and group.is_in:
            warnings.warn(
                "The script ended without sync.finish(), so this node counts as lost.", stacklevel=1
            )
        elif error is None and not group.admits_nodes and not attached._sync.agreement.holds:
            warnings.warn(
                "The script ended without sync.finish(), so the ranks' models still differ.", stacklevel=1
            )
        attached._close(error, finished=error is None and not group.admits_nodes)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
