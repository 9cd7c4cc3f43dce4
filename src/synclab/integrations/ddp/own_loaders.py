"""Gives a DDP script's loaders the same length on all ranks, under ``own_data=True``.

A script asks for that length when it likes, perhaps on one rank, and often before it wraps its model. So each
rank writes its number of samples to the job's store when it makes a loader, and reads the others' only once
it needs them.
"""

import itertools
import json
import os
import socket
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch.distributed as dist
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from synclab._frames import callers
from synclab._upstream import with_batch_sampler
from synclab.core.own_data.order import Device, Holding, OwnOrder, batches_in_epoch
from synclab.integrations import enabled

_PROGRESS_BARS = "tqdm", "rich"


@dataclass
class _Entry:
    """What is known of one of the script's loaders."""

    number: int | None = None
    """Its index among the loaders with a ``DistributedSampler``, which all ranks make in the same order."""
    length: int | None = None
    """The job's number of batches in a pass."""
    device: Device | None = None
    """This rank's node and its place there, once the other ranks' counts have been read."""
    told_length: int | None = None
    """What ``len`` has told the script."""


_entries: weakref.WeakKeyDictionary[DataLoader[Any], _Entry] = weakref.WeakKeyDictionary()
_numbers = itertools.count()


def note_new(loader: DataLoader[Any]) -> None:
    """Register a loader that the script has just made."""
    if _has_own_data():
        _entries[loader] = _Entry()
        post_counts()


def post_counts() -> None:
    """Write the size of each loader to the store, including those made before the process group."""
    if not dist.is_initialized():
        return
    for loader, entry in list(_entries.items()):
        if entry.number is None and _is_sharded_over_all_ranks(loader):
            entry.number = next(_numbers)
            node = socket.gethostname(), *map(os.environ.get, ("GROUP_RANK", "NODE_RANK", "SLURM_NODEID"))
            holding = OwnOrder(loader, Device(0)).holding
            _store().set(f"{entry.number}/{dist.get_rank()}", json.dumps([str(node), holding]))


def length_of(loader: DataLoader[Any], own_length: int) -> int:
    """The script's ``len(loader)``: the job's batches in a pass if known, else ``own_length``."""
    if not _entries:
        return own_length
    asker = next((module for module, _ in callers() if not module.startswith(__package__)), "")
    if asker.startswith("synclab."):
        return own_length
    entry = _counted(loader)
    if entry is None:
        return own_length
    length = entry.length or own_length
    if asker.partition(".")[0] not in _PROGRESS_BARS:
        entry.told_length = length
    return length


def require_length(loader: DataLoader[Any], length: int) -> None:
    """Record that an epoch over ``loader`` has ``length`` batches. Raise if the script was told otherwise."""
    entry = _entries.setdefault(loader, _Entry())
    entry.length = length
    if entry.told_length not in (None, length):
        raise ValueError(
            f"len(loader) has told this script {entry.told_length} batches, but with own_data=True an epoch "
            f"has {length}, so its schedule would be wrong. Give the training loader a plain "
            "DistributedSampler, as for DDP: synclab then knows it from the start, and takes all of the "
            "node's data through it."
        )


def has_jobs_length(loader: DataLoader[Any]) -> bool:
    """Whether the script's own passes over ``loader`` are equally long on all ranks."""
    return loader in _entries and _entries[loader].device is not None


def for_a_pass(loader: DataLoader[Any], *, position: int | None) -> DataLoader[Any]:
    """A copy of ``loader`` with the job's number of batches, so that a collective in each finds all ranks.

    For training, the batches have the usual size and start at ``position`` in the node's order. With None
    they are for an evaluation, and cover each sample once.
    """
    entry = _counted(loader)
    if entry is None or entry.length is None or entry.device is None:
        return loader
    order = OwnOrder(loader, entry.device)
    if position is not None:
        return with_batch_sampler(loader, _Batches(order, position, entry.length))
    samples = order.take(0, max(int(order.holding.samples), entry.length))
    return with_batch_sampler(loader, [part.tolist() for part in np.array_split(samples, entry.length)])


@dataclass(frozen=True)
class _Batches:
    """A batch sampler that gives ``count`` batches of a node's order, from ``position`` on."""

    order: OwnOrder
    position: int
    count: int

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self.order.indices_from(self.position), self.count)

    def __len__(self) -> int:
        return self.count


def _counted(loader: DataLoader[Any]) -> _Entry | None:
    """A loader's entry, completed with the other ranks' counts. It waits for those if it has to."""
    entry = _entries.get(loader) if _entries else None
    if entry is None or entry.device is not None:
        return entry
    post_counts()
    if entry.number is None:
        return entry
    posts = [json.loads(_store().get(f"{entry.number}/{rank}")) for rank in range(dist.get_world_size())]
    nodes = [node for node, _ in posts]
    if len(set(nodes)) == 1:
        # On one host, each rank counts as a node.
        nodes = list(range(len(posts)))
    devices = Counter(nodes)
    holdings = [Holding(*holding) for _, holding in posts]
    shared = [
        holding._replace(samples=holding.samples / devices[node])
        for holding, node in zip(holdings, nodes, strict=True)
    ]
    rank = dist.get_rank()
    own = nodes[rank]
    entry.length = batches_in_epoch(shared)
    number = rank if devices[own] == 1 else list(devices).index(own)
    entry.device = Device(number, nodes[:rank].count(own), devices[own])
    return entry


def _is_sharded_over_all_ranks(loader: DataLoader[Any]) -> bool:
    batches: Any = loader.batch_sampler
    sampler: Any = batches.sampler if type(batches) is BatchSampler else None
    return type(sampler) is DistributedSampler and sampler.num_replicas == dist.get_world_size() > 1


@cache
def _sets_own_data(new_algorithm: Any) -> bool:
    return bool(new_algorithm().own_data)


def _has_own_data() -> bool:
    return enabled.new_algorithm is not None and _sets_own_data(enabled.new_algorithm)


def _store() -> dist.Store:
    assert dist.group.WORLD is not None
    return dist.PrefixStore("synclab/own_data", dist.group.WORLD.get_group_store())
