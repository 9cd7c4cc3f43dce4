"""Gives a script's loaders one length on all ranks, where each node holds data of its own.

A script asks for that length when it likes, perhaps on one rank, and often before it wraps its model. So the
ranks leave their counts in the job's store as they make their loaders, and none waits until it needs them.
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
    number: int | None = None
    """Among the loaders that deal from a ``DistributedSampler``, of which every rank makes the same."""
    length: int | None = None
    device: Device | None = None
    told_length: int | None = None
    """What ``len`` has told the script."""


_entries: weakref.WeakKeyDictionary[DataLoader[Any], _Entry] = weakref.WeakKeyDictionary()
_numbers = itertools.count()


def note_new(loader: DataLoader[Any]) -> None:
    if _has_own_data():
        _entries[loader] = _Entry()
        post_counts()


def post_counts() -> None:
    """Of the loaders that were made before there was a process group too."""
    if not dist.is_initialized():
        return
    for loader, entry in list(_entries.items()):
        if entry.number is None and _deals_to_all_ranks(loader):
            entry.number = next(_numbers)
            node = socket.gethostname(), *map(os.environ.get, ("GROUP_RANK", "NODE_RANK", "SLURM_NODEID"))
            holding = OwnOrder(loader, Device(0)).holding
            _store().set(f"{entry.number}/{dist.get_rank()}", json.dumps([str(node), holding]))


def length_of(loader: DataLoader[Any], own_length: int) -> int:
    """The job's batches in a pass, if they are known, and else the ``own_length``."""
    if not _entries:
        return own_length
    asker = next((module for module, _ in callers() if not module.startswith(__package__)), "")
    if asker.startswith("synclab.") or (entry := _counted(loader)) is None:
        return own_length
    length = entry.length or own_length
    if asker.partition(".")[0] not in _PROGRESS_BARS:
        entry.told_length = length
    return length


def require_length(loader: DataLoader[Any], length: int) -> None:
    """The script trains on this loader, of which synclab hands out that many batches."""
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
    """Whether the script's own passes over it are equally long on all ranks."""
    return loader in _entries and _entries[loader].device is not None


def for_a_pass(loader: DataLoader[Any], *, position: int | None) -> DataLoader[Any]:
    """A loader with the job's number of batches, so that a collective in each of them finds all ranks.

    For training they have the usual size, from that ``position`` on. Otherwise they hold each sample once.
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
    order: OwnOrder
    position: int
    count: int

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self.order.indices_from(self.position), self.count)

    def __len__(self) -> int:
        return self.count


def _counted(loader: DataLoader[Any]) -> _Entry | None:
    """Waits for the other ranks' counts of this loader, if they make one like it."""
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
        each._replace(samples=each.samples / devices[node])
        for each, node in zip(holdings, nodes, strict=True)
    ]
    rank = dist.get_rank()
    own = nodes[rank]
    entry.length = batches_in_epoch(shared)
    number = rank if devices[own] == 1 else list(devices).index(own)
    entry.device = Device(number, nodes[:rank].count(own), devices[own])
    return entry


def _deals_to_all_ranks(loader: DataLoader[Any]) -> bool:
    batches: Any = loader.batch_sampler
    sampler: Any = batches.sampler if type(batches) is BatchSampler else None
    return type(sampler) is DistributedSampler and sampler.num_replicas == dist.get_world_size() > 1


@cache
def _is_asked_for(new_algorithm: Any) -> bool:
    return bool(new_algorithm().own_data)


def _has_own_data() -> bool:
    return enabled.new_algorithm is not None and _is_asked_for(enabled.new_algorithm)


def _store() -> dist.Store:
    assert dist.group.WORLD is not None
    return dist.PrefixStore("synclab/own_data", dist.group.WORLD.get_group_store())
