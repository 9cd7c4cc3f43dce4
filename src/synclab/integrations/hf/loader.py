"""Builds the training loader of Hugging Face's Trainer.

synclab shards the loader itself where it can, so that it can later move samples between ranks: from slow
devices to fast ones, or from a lost node to the others. Otherwise Accelerate shards it, and batches stay
equal.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.data import BatchSampler, DataLoader

from synclab._checks import is_a
from synclab._upstream import shadowed, with_batch_sampler
from synclab.balance.ledger import has_indices
from synclab.core.synchroniser import Synchroniser
from synclab.groups.base import ReplicaGroup
from synclab.integrations.aliases import Loader
from synclab.integrations.loop.sharding import has_plain_order, own_shard, seeded_whole

if TYPE_CHECKING:
    from transformers import Trainer, TrainingArguments

_OWN_ORDER = "The Trainer has a sampler of its own, whose batches may have to stay whole."
_SPLITS_STREAM = "With split_batches, Accelerate deals the batches of an iterable data set."


def training_loader(trainer: Trainer, sync: Synchroniser, make: Callable[[], Loader]) -> tuple[Loader, bool]:
    """This rank's loader, and whether Accelerate sharded it.

    ``make`` is the Trainer's original ``get_train_dataloader``. It builds a loader over all the data, and
    passes it to the accelerator to be sharded. That call is intercepted here.
    """
    accelerator = trainer.accelerator
    seed = _seed_of_order(trainer.args, sync.group)
    prepare = accelerator.prepare
    prepare_loader = accelerator.prepare_data_loader
    may_fall_back_to_accelerate = not sync.must_assign_samples and not sync.has_own_data
    reason_to_keep: str | None = None

    def shard(part: Any, *more: Any, **keywords: Any) -> Any:
        nonlocal reason_to_keep
        if not isinstance(part, DataLoader):
            return prepare(part, *more, **keywords)
        if is_a(part.batch_sampler, "BatchRebalanceSampler"):
            # This sampler of transformers shards the data itself. With own data, ``dealt_from`` refuses it.
            return part
        if may_fall_back_to_accelerate and (reason := _reason_to_keep(part, accelerator.split_batches)):
            reason_to_keep = reason
            return prepare_loader(part, *more, **keywords)
        if accelerator.split_batches:
            part = _with_own_part_of_batches(part, sync.group.job_size)
        if sync.has_own_data:
            # No other node has these samples, so there is nothing to shard.
            return seeded_whole(part, seed)
        has_own_order = has_indices(part) and not has_plain_order(part)
        # In these cases each rank takes whole batches in turn, and so gets the samples that Accelerate gives.
        by_batch = sync.keeps_ddp_sample_order or accelerator.split_batches or has_own_order
        return own_shard(part, sync.group, seed, by_batch=by_batch)

    with shadowed(accelerator, prepare=shard, prepare_data_loader=shard):
        loader = make()
    if reason_to_keep is not None:
        # Batch sizes cannot follow the devices' speeds in a loader that Accelerate has sharded.
        sync.batches.cannot_cut(reason_to_keep)
        return loader, True
    return sync.batches.dealt_from(loader, may_resume=True, runs_micro_batches=True), False


def _seed_of_order(arguments: TrainingArguments, group: ReplicaGroup) -> int:
    """The seed of the samples' order, as Accelerate chooses it.

    An elastic job uses ``arguments.seed``, since a node that joins later would miss a broadcast.
    """
    if arguments.data_seed is not None:
        return int(arguments.data_seed)
    return int(arguments.seed if group.admits_nodes else group.broadcast(torch.initial_seed()))


def _reason_to_keep(loader: DataLoader[Any], splits_batches: bool) -> str | None:
    """Why Accelerate should shard this loader as it usually does, or None."""
    if has_indices(loader):
        return None if has_plain_order(loader) else _OWN_ORDER
    return _SPLITS_STREAM if splits_batches else None


def _with_own_part_of_batches(loader: DataLoader[Any], ranks: int) -> DataLoader[Any]:
    """A copy with one rank's batch size. Under ``split_batches``, a loader has the global batch size."""
    batches: Any = loader.batch_sampler
    if type(batches) is not BatchSampler or batches.batch_size % ranks:
        raise ValueError(
            f"split_batches needs an ordinary loader whose batch size is a multiple of the {ranks} ranks. "
            "Give the batch size of one device instead."
        )
    twin = with_batch_sampler(
        loader, BatchSampler(batches.sampler, batches.batch_size // ranks, batches.drop_last)
    )
    # A DataLoader refuses to have its batch_size set once it is built.
    vars(twin)["batch_size"] = batches.batch_size // ranks
    return twin
