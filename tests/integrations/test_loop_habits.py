"""What loops do besides stepping: recompute activations, change the loader, or replace the optimiser."""

import os
import time
from collections import deque
from functools import partial
from itertools import islice

import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, parametrize
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, DistributedSampler

import synclab
from synclab.algorithms import (
    Auto,
    BackupWorkers,
    BatchOrchestration,
    GradientSync,
    LocalSGD,
    PartialAveraging,
)
from tests.support import assert_close, assert_same_bits, on_ranks

RANKS = 2
ROWS = torch.randn(128, 6, generator=torch.Generator().manual_seed(0))
ALGORITHMS = {
    "gradients": GradientSync,
    "rounds": partial(LocalSGD, every=3),
    "partial": partial(PartialAveraging, every=2, bits=8),
    "backup": partial(BackupWorkers, backups=0),
}


class Blocks(nn.Module):
    """All trained parameters lie in blocks that may be recomputed, as under LoRA."""

    def __init__(self, *, recomputes=False):
        super().__init__()
        torch.manual_seed(0)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(6, 6), nn.Tanh()) for _ in range(3))
        self.recomputes = recomputes

    def forward(self, rows):
        values = rows.clone().requires_grad_()
        for block in self.blocks:
            values = checkpoint(block, values, use_reentrant=True) if self.recomputes else block(values)
        return (values - rows).square().mean()


def flat(net):
    return parameters_to_vector(net.parameters()).detach().clone()


def attached(algorithm, **arguments):
    net = Blocks(**arguments)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    return net, optimizer, synclab.attach(net, optimizer, algorithm)


def epoch(sync, optimizer, loader):
    batches = []
    for rows in sync.shard(loader):
        sync.model(rows).backward()
        optimizer.step()
        optimizer.zero_grad()
        batches.append(rows)
    return batches


def recomputing(make, recomputes):
    net, optimizer, sync = attached(make(), recomputes=recomputes)
    epoch(sync, optimizer, DataLoader(ROWS, 4))
    sync.finish()
    return flat(net)


def replacing_the_optimizer():
    net, optimizer, sync = attached(BackupWorkers(backups=1))
    epoch(sync, optimizer, DataLoader(ROWS, 4))
    optimizer = torch.optim.SGD(net.parameters(), 0.05, momentum=0.9)
    epoch(sync, optimizer, DataLoader(ROWS, 4))
    sync.finish()
    return flat(net), [state["momentum_buffer"] for state in optimizer.state.values()]


def with_ready_batches(*, is_sharded):
    _, optimizer, sync = attached(GradientSync())
    torch.manual_seed(torch.distributed.get_rank())
    ready = list(ROWS.split(4))
    order = {"sampler": DistributedSampler(ready)} if is_sharded else {"shuffle": True}
    loader = DataLoader(ready, batch_size=None, **order)
    epochs = [torch.cat(epoch(sync, optimizer, loader))[:, 0].tolist() for _ in range(2)]
    sync.finish()
    return epochs


def changing_the_collate_function():
    _, optimizer, sync = attached(BatchOrchestration(reduction="mean"))
    loader = DataLoader(ROWS, 4, sampler=DistributedSampler(ROWS))
    epoch(sync, optimizer, loader)
    loader.collate_fn = lambda rows: 0 * torch.stack(rows)
    batches = epoch(sync, optimizer, loader)
    sync.finish()
    return torch.cat(batches)


def zipping_two_loaders():
    _, optimizer, sync = attached(Auto(lossy=True))
    pairs = zip(sync.shard(DataLoader(ROWS, 4)), sync.shard(DataLoader(ROWS[:32], 4)), strict=False)
    first, second = next(pairs)
    sync.model(torch.cat([first, second])).backward()
    optimizer.step()
    with pytest.raises(RuntimeError) as raised:
        next(pairs)
    sync.finish()
    return str(raised.value)


class Prefetching(DataLoader):
    def __iter__(self):
        stock = super().__iter__()
        ahead = deque(islice(stock, 3))
        while ahead:
            yield ahead.popleft()
            ahead.extend(islice(stock, 1))


class BareSampler(DistributedSampler):
    """As some of transformers' are, it is a DistributedSampler by name alone."""

    def __init__(self):
        self.num_replicas = RANKS

    def __len__(self):
        return len(ROWS) // RANKS

    def __iter__(self):
        return iter(range(torch.distributed.get_rank(), len(ROWS), RANKS))


UNUSUAL_LOADERS = {
    "prefetching": lambda sync: sync.shard(Prefetching(ROWS, 4)),
    "bare sampler": lambda sync: sync.shard(DataLoader(ROWS, 4, sampler=BareSampler())),
    "listed": lambda sync: list(sync.shard(DataLoader(ROWS, 4))),
}


def on_an_unusual_loader(batches_of):
    """The rows that this rank trains on under Auto, while rank 1 is slow."""
    _, optimizer, sync = attached(Auto(reduction="mean"))
    taken = []
    for rows in batches_of(sync):
        time.sleep(0.01 * len(rows) * torch.distributed.get_rank())
        sync.model(rows).backward()
        optimizer.step()
        optimizer.zero_grad()
        taken += rows[:, 0].tolist()
    sync.finish()
    return taken


def removing_a_parameter():
    net = Blocks()
    layer = nn.utils.parametrizations.weight_norm(net.blocks[0][0])
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    sync = synclab.attach(net, optimizer, LocalSGD(every=100))
    epoch(sync, optimizer, DataLoader(ROWS, 4))
    with pytest.raises(RuntimeError) as raised, sync.consensus():
        parametrize.remove_parametrizations(layer, "weight")
    return str(raised.value)


def all_habits(context):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    seen = {name: [recomputing(make, on) for on in (False, True)] for name, make in ALGORITHMS.items()}
    seen["replacing"] = replacing_the_optimizer()
    seen["ready"] = {is_sharded: with_ready_batches(is_sharded=is_sharded) for is_sharded in (False, True)}
    seen["zipping"] = zipping_two_loaders()
    seen["unusual"] = {name: on_an_unusual_loader(make) for name, make in UNUSUAL_LOADERS.items()}
    seen["collated"] = changing_the_collate_function()
    seen["removing"] = removing_a_parameter()
    return seen


@pytest.fixture(scope="module")
def ranks():
    return on_ranks(RANKS, all_habits)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_reentrant_checkpointing_changes_no_update(ranks, name):
    plain, recomputed = ranks[0][name]
    assert_close(recomputed, plain)


def test_backup_workers_stay_equal_when_the_loop_replaces_its_optimiser(ranks):
    assert_same_bits([seen["replacing"] for seen in ranks])


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_loader_of_ready_batches_gives_all_data_in_a_new_order(ranks, is_sharded):
    for number in range(2):
        taken = [value for seen in ranks for value in seen["ready"][is_sharded][number]]
        assert sorted(taken) == sorted(ROWS[:, 0].tolist())
    first, second = ranks[0]["ready"][is_sharded]
    assert first != second


def test_two_passes_at_once_are_refused_where_samples_are_dealt(ranks):
    assert "StackDataset" in ranks[0]["zipping"]


@pytest.mark.parametrize("name", UNUSUAL_LOADERS)
def test_auto_trains_on_each_sample_once_where_it_cannot_size_the_batches(ranks, name):
    taken = [value for seen in ranks for value in seen["unusual"][name]]
    assert sorted(taken) == sorted(ROWS[:, 0].tolist())


def test_a_new_collate_function_takes_effect_in_the_next_epoch(ranks):
    assert not ranks[0]["collated"].any()


def test_a_parameter_that_is_removed_during_a_consensus_is_named(ranks):
    assert "blocks.0.0.parametrizations.weight.original0 was removed" in ranks[0]["removing"]
