"""What loops do besides stepping: recompute activations, change the loader, or replace the optimiser."""

import os
import time
import warnings
from collections import deque
from functools import partial
from itertools import cycle, islice

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector, parametrize
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, DistributedSampler

import synclab
from synclab.algorithms import (
    Auto,
    BackupWorkers,
    BatchOrchestration,
    DiLoCo,
    GradientSync,
    LocalSGD,
    MeanFusion,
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
EXACT = {"gradients": GradientSync, "auto": partial(Auto, reduction="mean")}
LOCAL = {
    "mid-round": partial(DiLoCo, every=3),
    "between rounds": partial(DiLoCo, every=4),
    "overlap": partial(DiLoCo, every=3, overlap=True),
    "partial": partial(PartialAveraging, every=2),
}
FUSIONS = "mean", "delta"
SPARSE_CODECS = "topk", "powersgd"
HEAD_GRADIENT = torch.randn(32, 32, generator=torch.Generator().manual_seed(1))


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


def replacing_it_in_mid_epoch():
    net, optimizer, sync = attached(BackupWorkers(backups=0))
    with pytest.raises(ValueError) as raised:
        for rows in sync.shard(DataLoader(ROWS, 4)):
            if sync.step == 3:
                optimizer = torch.optim.SGD(net.parameters(), 0.05)
            sync.model(rows).backward()
            optimizer.step()
    # Neither may close the interaction node before the other has had its last answer.
    torch.distributed.barrier()
    sync._close(None, finished=True)
    return str(raised.value)


def on_pairs(model, optimizer, pairs):
    """Rank 1 is slow, so that Auto would size a single loader's batches."""
    for first, second in pairs:
        time.sleep(0.004 * len(first) * torch.distributed.get_rank())
        (model(first) + model(first * second)).backward()
        optimizer.step()
        optimizer.zero_grad()


def zipping_two_loaders(make):
    net, optimizer, sync = attached(make())
    loaders = DataLoader(ROWS, 4, shuffle=True), DataLoader(2 * ROWS[:120], 4, shuffle=True)
    for _ in range(2):
        on_pairs(sync.model, optimizer, zip(*map(sync.shard, loaders), strict=False))
    sync.finish()
    return flat(net)


def cycling_a_short_loader():
    _, optimizer, sync = attached(Auto(reduction="mean"))
    short = cycle(sync.shard(DataLoader(ROWS[:32], 4)))
    taken = []
    for first, second in zip(short, sync.shard(DataLoader(ROWS, 4, shuffle=True)), strict=False):
        on_pairs(sync.model, optimizer, [(first, second)])
        taken += second[:, 0].tolist()
    steps = sync.step
    sync.finish()
    return steps, taken


def zipping_under_ddp():
    net = Blocks()
    model = DistributedDataParallel(net)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    loaders = [DataLoader(rows, 4, sampler=DistributedSampler(rows)) for rows in (ROWS, 2 * ROWS[:120])]
    for number in range(2):
        for loader in loaders:
            loader.sampler.set_epoch(number)
        on_pairs(model, optimizer, zip(*loaders, strict=False))
    return flat(net)


def looking_at_another_loader_first():
    _, optimizer, sync = attached(Auto(reduction="mean"))
    kept_alive = iter(sync.shard(DataLoader(ROWS[:32], 4)))
    next(kept_alive)
    batches = epoch(sync, optimizer, DataLoader(ROWS, 4, shuffle=True))
    steps = sync.step
    sync.finish()
    return steps, torch.cat(batches)[:, 0].tolist()


def nesting_two_passes():
    _, optimizer, sync = attached(Auto(lossy=True))
    outer = iter(sync.shard(DataLoader(ROWS, 4)))
    sync.model(next(outer)).backward()
    optimizer.step()
    epoch(sync, optimizer, DataLoader(ROWS[:32], 4))
    with pytest.raises(RuntimeError) as raised:
        next(outer)
    sync.finish()
    return str(raised.value)


def fusing_on_from_loaded_weights(fusion):
    """With a rate of 0 only the server could move the weights. Validation draws NumPy's indices."""
    net, optimizer, sync = attached(MeanFusion(sample_rate=1, fusion=fusion))
    epoch(sync, optimizer, DataLoader(ROWS, 4))
    with sync.consensus(), torch.no_grad():
        for parameter in net.parameters():
            parameter.fill_(1)
    optimizer.param_groups[0]["lr"] = 0
    epoch(sync, optimizer, DataLoader(ROWS, 4))
    sizes = sync.evaluate(DataLoader(ROWS, 4, sampler=np.arange(10)), len)
    sync.finish()
    return flat(net), sizes


def resuming_from_edited_weights(make, folder):
    """With a rate of 0, which is an edit too, the weights must stay as they were edited."""
    _, optimizer, sync = attached(make())
    epoch(sync, optimizer, DataLoader(ROWS, 4))
    sync.save(folder)
    sync.finish()
    if sync.is_leader:
        saved = torch.load(f"{folder}/checkpoint.pt")
        saved["model"] = {name: torch.ones_like(value) for name, value in saved["model"].items()}
        saved["optimizers"][0]["param_groups"][0]["lr"] = 0
        torch.save(saved, f"{folder}/checkpoint.pt")
    torch.distributed.barrier()
    net, optimizer, sync = attached(make())
    with warnings.catch_warnings(record=True, action="always") as caught:
        sync.load(folder)
    epoch(sync, optimizer, DataLoader(ROWS, 4))
    sync.finish()
    return flat(net), " ".join(str(warning.message) for warning in caught)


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


class RareHead(Blocks):
    def __init__(self):
        super().__init__()
        self.head = nn.Parameter(torch.zeros(32, 32))

    def forward(self, rows, *, uses_head):
        loss = super().forward(rows)
        return loss + (self.head * HEAD_GRADIENT).sum() if uses_head else loss


def with_a_rare_head(codec):
    """The head's gradient in the first step, as far as it has been applied or is still to be sent."""
    net = RareHead()
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    algorithm = GradientSync(codec=codec)
    sync = synclab.attach(net, optimizer, algorithm, find_unused_parameters=True)
    for rows in sync.shard(DataLoader(ROWS, 4)):
        sync.model(rows, uses_head=sync.step == 0).backward()
        optimizer.step()
        optimizer.zero_grad()
    unsent = algorithm.codec.state_dict()["errors"]["head"].clone()
    sync.finish()
    return net.head.detach() / -0.1 + unsent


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
    seen["replacing in mid-epoch"] = replacing_it_in_mid_epoch()
    seen["zipping"] = {name: zipping_two_loaders(make) for name, make in EXACT.items()}
    seen["zipping under DDP"] = zipping_under_ddp()
    seen["looking"] = looking_at_another_loader_first()
    seen["cycling"] = cycling_a_short_loader()
    seen["nesting"] = nesting_two_passes()
    seen["fusing"] = {fusion: fusing_on_from_loaded_weights(fusion) for fusion in FUSIONS}
    seen["edited"] = {name: resuming_from_edited_weights(make, name) for name, make in LOCAL.items()}
    seen["unusual"] = {name: on_an_unusual_loader(make) for name, make in UNUSUAL_LOADERS.items()}
    seen["collated"] = changing_the_collate_function()
    seen["rare head"] = {codec: with_a_rare_head(codec) for codec in SPARSE_CODECS}
    seen["removing"] = removing_a_parameter()
    return seen


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("habits"))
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


def test_backup_workers_refuse_a_new_optimiser_in_mid_epoch(ranks):
    assert all("only between epochs" in seen["replacing in mid-epoch"] for seen in ranks)


@pytest.mark.parametrize("name", EXACT)
def test_two_loaders_in_a_zip_give_ddps_model(ranks, name):
    assert_close(ranks[0]["zipping"][name], ranks[0]["zipping under DDP"])


@pytest.mark.parametrize("habit", ["looking", "cycling"])
def test_a_second_loader_that_goes_on_without_the_first_gives_each_sample_once(ranks, habit):
    steps, taken = zip(*(seen[habit] for seen in ranks), strict=True)
    assert steps == (16, 16)
    assert sorted(taken[0] + taken[1]) == sorted(ROWS[:, 0].tolist())


def test_a_training_pass_inside_another_is_refused_where_samples_are_dealt(ranks):
    assert "sync.evaluate" in ranks[0]["nesting"]


@pytest.mark.parametrize("fusion", FUSIONS)
def test_mean_fusion_goes_on_from_weights_that_were_loaded_in_a_validation(ranks, fusion):
    final, _ = ranks[0]["fusing"][fusion]
    assert_close(final, torch.ones_like(final))


def test_an_evaluation_through_the_server_takes_numpys_indices(ranks):
    assert ranks[0]["fusing"]["mean"][1] == [4, 4, 2]


@pytest.mark.parametrize("name", LOCAL)
def test_all_ranks_resume_from_weights_that_were_edited_in_the_checkpoint(ranks, name):
    final, warned = ranks[0]["edited"][name]
    assert_close(final, torch.ones_like(final))
    assert "weights have changed" in warned


@pytest.mark.parametrize("name", UNUSUAL_LOADERS)
def test_auto_trains_on_each_sample_once_where_it_cannot_size_the_batches(ranks, name):
    taken = [value for seen in ranks for value in seen["unusual"][name]]
    assert sorted(taken) == sorted(ROWS[:, 0].tolist())


def test_a_new_collate_function_takes_effect_in_the_next_epoch(ranks):
    assert not ranks[0]["collated"].any()


@pytest.mark.parametrize("codec", SPARSE_CODECS)
def test_a_codec_loses_nothing_in_steps_that_leave_a_parameter_unused(ranks, codec):
    assert_close(sum(seen["rare head"][codec] for seen in ranks) / RANKS, HEAD_GRADIENT, 1e-4)


def test_a_parameter_that_is_removed_during_a_consensus_is_named(ranks):
    assert "blocks.0.0.parametrizations.weight.original0 was removed" in ranks[0]["removing"]
