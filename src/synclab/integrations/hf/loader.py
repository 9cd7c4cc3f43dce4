"""Decides who deals the Trainer's samples: synclab, which can move them between ranks, or Accelerate."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import BatchSampler, DataLoader

from synclab._checks import is_a
from synclab._upstream import shadowed, with_batch_sampler
from synclab.balance.ledger import has_indices
from synclab.core.synchroniser import Synchroniser
from synclab.groups.base import ReplicaGroup
from synclab.integrations.loop.sharding import has_plain_order, own_shard, seeded_whole

_OWN_ORDER = "The Trainer has a sampler of its own, whose batches may have to stay whole."
_SPLITS_STREAM = "With split_batches, Accelerate deals the batches of an iterable data set."


def training_loader(trainer: Any, sync: Synchroniser, make: Callable[[], Any]) -> tuple[Any, bool]:
    """This rank's loader, from the Trainer's own ``make``. True if it is the one that Accelerate made."""
    accelerator = trainer.accelerator
    seed = _seed_of_order(trainer.args, sync.group)
    prepare = accelerator.prepare
    prepare_loader = accelerator.prepare_data_loader
    may_keep = not sync.must_deal_samples and not sync.has_own_data
    reasons: list[str] = []

    def shard(part: Any, *more: Any, **keywords: Any) -> Any:
        if not isinstance(part, DataLoader):
            return prepare(part, *more, **keywords)
        if is_a(part.batch_sampler, "BatchRebalanceSampler"):
            return part
        if may_keep and (reason := _reason_to_keep(part, accelerator.split_batches)):
            reasons.append(reason)
            return prepare_loader(part, *more, **keywords)
        if accelerator.split_batches:
            part = _with_own_part_of_batches(part, sync.group.job_size)
        if sync.has_own_data:
            return seeded_whole(part, seed)
        has_own_order = has_indices(part) and not has_plain_order(part)
        by_batch = sync.keeps_ddps_batches or accelerator.split_batches or has_own_order
        return own_shard(part, sync.group, seed, by_batch=by_batch)

    with shadowed(accelerator, prepare=shard, prepare_data_loader=shard):
        loader = make()
    if reasons:
        sync.batches.cannot_cut(reasons[0])
        return loader, True
    return sync.batches.dealt_from(loader, resumed=True, splits=True), False


def _seed_of_order(arguments: Any, group: ReplicaGroup) -> int:
    """As Accelerate chooses it. The nodes of an elastic job must find theirs without meeting."""
    if arguments.data_seed is not None:
        return int(arguments.data_seed)
    return int(arguments.seed if group.admits_nodes else group.broadcast(torch.initial_seed()))


def _reason_to_keep(loader: DataLoader[Any], splits_batches: bool) -> str | None:
    if has_indices(loader):
        return None if has_plain_order(loader) else _OWN_ORDER
    return _SPLITS_STREAM if splits_batches else None


def _with_own_part_of_batches(loader: DataLoader[Any], ranks: int) -> DataLoader[Any]:
    """Under ``split_batches``, the loader's batch is that of all ranks together."""
    batches: Any = loader.batch_sampler
    if type(batches) is not BatchSampler or batches.batch_size % ranks:
        raise ValueError(
            f"split_batches needs an ordinary loader whose batch size is a multiple of the {ranks} ranks. "
            "Give the batch size of one device instead."
        )
    twin = with_batch_sampler(
        loader, BatchSampler(batches.sampler, batches.batch_size // ranks, batches.drop_last)
    )
    vars(twin)["batch_size"] = batches.batch_size // ranks
    return twin
