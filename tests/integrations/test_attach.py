"""Loops as people write them, against one process or against the rule."""

import itertools
import os
import signal
import statistics
import time
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, SubsetRandomSampler

import synclab
from synclab.algorithms import Auto, BackupWorkers, BatchOrchestration, GradientSync, LocalSGD, MeanFusion
from synclab.faults.monitor import Monitor
from synclab.groups.fixed import FixedGroup
from synclab.groups.roll_call import RollCall
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.launcher import Job
from synclab.lab.isolation import Crash, isolated
from tests.clock import compute_for, simulated_devices
from tests.strategies.rows import INPUTS, TARGETS, distance_to_optimum, linear, loss_of
from tests.support import HANG_SECONDS, assert_close, assert_same_bits, on_ranks, weights

UNEQUAL = {
    "steps": partial(LocalSGD, every=4, balance="steps"),
    "fusion": partial(MeanFusion, sample_rate=0.5),
    "backup": BackupWorkers,
}


def attached(algorithm, lr=0.05, **more):
    net = linear()
    optimizer = torch.optim.SGD(net.parameters(), lr)
    return net, optimizer, synclab.attach(net, optimizer, algorithm, **more)


def loss_through(model, rows):
    return (model(INPUTS[rows]) - TARGETS[rows]).square().mean()


def step(sync, optimizer, rows):
    loss_through(sync.model, rows).backward()
    optimizer.step()
    optimizer.zero_grad()


def orchestrated(context):
    outcomes = []
    for algorithm, accumulate in (
        (BatchOrchestration(), 1),
        (BatchOrchestration(), 3),
        (Auto(reduction="mean"), 1),
    ):
        (net, optimizer, sync), seen = attached(algorithm), []
        for _ in range(3):
            # Accumulating without no_sync. The last batch has fewer samples than there are ranks.
            for number, rows in enumerate(sync.shard(DataLoader(range(194), 8, shuffle=True)), start=1):
                time.sleep(len(rows) * (0.004 if context.worker.rank == 2 else 0.0002))
                seen.append(rows.tolist())
                loss_through(sync.model, rows).backward()
                if number % accumulate == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        sync.finish()
        outcomes.append((accumulate, seen, weights(net)))
    return outcomes


def usual_size(batches):
    """In the later half of a run on the real clock, where a pause of the host can sway single shares."""
    return statistics.median(map(len, batches[len(batches) // 2 :]))


def test_unequal_batches_make_the_update_of_one_process():
    *orchestrations, auto = zip(*on_ranks(3, orchestrated), strict=True)
    for ranks in orchestrations:
        (accumulate, *_), seen, final = zip(*ranks, strict=True)
        net = linear()
        optimizer = torch.optim.SGD(net.parameters(), 0.05)
        for number, parts in enumerate(zip(*seen, strict=True), start=1):
            loss_of(net, sorted(set(itertools.chain(*parts)))).backward()
            if number % accumulate == 0:
                optimizer.step()
                optimizer.zero_grad()
        assert_same_bits(final)
        assert_close(final[0], weights(net))
        assert usual_size(seen[2]) < 8
    assert usual_size(auto[2][1]) < 8


def overflowing(context):
    outcomes = {}
    makers = {"rounds": partial(LocalSGD, every=2), "codec": partial(GradientSync, codec="int4"), **UNEQUAL}
    for name, make in makers.items():
        scaler = torch.amp.GradScaler("cpu", init_scale=256.0, growth_interval=5)
        net, optimizer, sync = attached(make(), **{"scaler": scaler} if name == "codec" else {})
        for number, rows in enumerate(itertools.chain(*[sync.shard(DataLoader(range(600), 10))] * 2)):
            optimizer.zero_grad()
            overflows = context.worker.rank == 1 and number in (0, 3)
            scaler.scale(loss_through(sync.model, rows) * (torch.inf if overflows else 1)).backward()
            scaler.step(optimizer)
            scaler.update()
        sync.finish()
        outcomes[name] = sync.step, weights(net)
    return outcomes


def test_a_step_that_one_ranks_scaler_skips_still_counts():
    ranks = on_ranks(2, overflowing)
    assert_same_bits(ranks)
    for steps, final in ranks[0].values():
        assert steps == 60 and distance_to_optimum(final) < 0.5 * distance_to_optimum(weights(linear()))


def with_unequal_steps(context):
    outcomes = {}
    for name, make in UNEQUAL.items():
        net, seen, validated = linear(), [], []
        optimizer = torch.optim.SGD(net.parameters(), 0.05)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
        sync = synclab.attach(net, optimizer, make(), scheduler)
        while sync.step < 30:
            for number, rows in enumerate(sync.shard(DataLoader(range(600), 4, shuffle=True)), start=1):
                time.sleep(0.02 if context.worker.rank == 1 else 0.001)
                seen.append((sync.epoch, sync.step, optimizer.param_groups[0]["lr"], rows.tolist()))
                with sync.no_sync() if number % 2 else nullcontext():
                    loss_through(sync.model, rows).backward()
                if number % 2 == 0:
                    torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
                    optimizer.step()
                    scheduler.step()
                    optimizer.zero_grad()
                    if done := sync.step >= 30:
                        break
            with sync.consensus():
                validated.append((sync.epoch, weights(net)))
        # All have had a turn in which to break, unless the epoch of 25 steps ended first.
        assert done or sync.step == 50
        sync.finish()
        outcomes[name] = seen, (sync.step, weights(net), validated)
    return outcomes


def test_unequal_steps_keep_the_schedule_use_each_sample_once_and_stop_together():
    ranks = on_ranks(3, with_unequal_steps)
    for name in UNEQUAL:
        seen, ends = zip(*(rank[name] for rank in ranks), strict=True)
        assert_same_bits(ends)
        assert 30 <= ends[0][0] <= 60 and len(seen[1]) < len(seen[0])
        assert all(rate == pytest.approx(0.05 * 0.99**at) for _, at, rate, _ in itertools.chain(*seen))
        first_epoch = sorted(row for epoch, *_, rows in itertools.chain(*seen) if epoch == 0 for row in rows)
        assert name == "backup" or first_epoch == list(range(600))


class Stream(IterableDataset):
    def __iter__(self):
        return iter(range(24))


class Buckets(BatchSampler):
    pass


def with_each_loader(context):
    torch.manual_seed(context.worker.rank)
    loaders = [
        DataLoader(range(24), 4),
        DataLoader(range(24), 4, shuffle=True, num_workers=1, multiprocessing_context="fork"),
        DataLoader(range(99), 4, sampler=SubsetRandomSampler(range(24))),
        DataLoader(range(24), batch_sampler=Buckets(SubsetRandomSampler(range(24)), 4, False)),
        DataLoader(Stream(), 4),
        list(torch.arange(24).split(4)),
    ]
    _, optimizer, sync = attached(LocalSGD())
    epochs = [[[batch.tolist() for batch in sync.shard(loader)] for _ in range(2)] for loader in loaders]
    # A prefetcher trains on the last batch after the loader has ended.
    for rows in list(sync.shard(loaders[0])):
        step(sync, optimizer, rows)
    assert len(sync.shard(loaders[0])) == sync.step == 3
    sync.finish()
    return epochs


def test_the_ranks_split_any_loader_between_them_and_shuffle_anew_in_each_epoch():
    for number, (first, second) in enumerate(zip(*on_ranks(2, with_each_loader), strict=True)):
        for epoch in range(2):
            assert sorted(itertools.chain(*first[epoch], *second[epoch])) == list(range(24))
        assert (first[0] != first[1]) == (number in (1, 2, 3))


def misused(context):
    rank, loader = context.worker.rank, DataLoader(range(64), 4)
    net = linear()
    with pytest.raises(ValueError, match=r"already wrapped.*bare model"):
        synclab.attach(DistributedDataParallel(net), torch.optim.SGD(net.parameters()), GradientSync())
    with pytest.raises(ValueError, match="every is 1 on rank 0, but 2 on rank 1"):
        attached(LocalSGD(every=1 + rank))
    with pytest.raises(ValueError, match="an object such as"):
        attached(LocalSGD)
    with pytest.raises(TypeError, match="Did you mean 'find_unused_parameters'"):
        attached(GradientSync(), find_unused=True)

    def fails(algorithm, error, message, misuse):
        net, optimizer, sync = attached(algorithm)
        with pytest.raises(error, match=message):
            misuse(net, optimizer, sync)
        sync.finish()

    def bare(net, optimizer, sync):
        for rows in sync.shard(loader):
            loss_of(net, rows).backward()
            optimizer.step()

    def reading_ahead(_net, optimizer, sync):
        for rows in list(sync.shard(loader)):
            step(sync, optimizer, rows)

    def validating_inside(_net, optimizer, sync):
        for rows in sync.shard(loader):
            step(sync, optimizer, rows)
            sync.save("inside")

    def scheduling(_net, optimizer, sync):
        torch.optim.lr_scheduler.StepLR(optimizer, 1)
        next(iter(sync.shard(loader)))

    fails(MeanFusion(), RuntimeError, r"sync\.shard\(loader\)", lambda _, opt, sync: step(sync, opt, [0, 1]))
    fails(GradientSync(), RuntimeError, "which is sync.model", bare)
    fails(BatchOrchestration(), ValueError, "before you take the next", reading_ahead)
    fails(MeanFusion(), RuntimeError, r"Call save\(\) after it", validating_inside)
    fails(MeanFusion(), ValueError, "as scheduler=", scheduling)
    fails(LocalSGD(), FileNotFoundError, "nowhere", lambda _net, _optimizer, sync: sync.load("nowhere"))
    Path(f"cut{rank}").mkdir()
    Path(f"cut{rank}/checkpoint.pt").write_bytes(b"PK")
    fails(LocalSGD(), ValueError, "cut0.* is damaged", lambda _net, _optimizer, sync: sync.load(f"cut{rank}"))


def test_misuse_gets_an_error_that_names_the_fix():
    on_ranks(2, misused)


def out_of_step(context, algorithm):
    _, optimizer, sync = attached(algorithm)
    for rows in sync.shard(DataLoader(range(64), 4)):
        step(sync, optimizer, rows)
        if context.worker.rank == 0:
            sync.save("alone")
    sync.finish()


@pytest.mark.parametrize("algorithm", [GradientSync(), LocalSGD(every=4)], ids=["gradients", "rounds"])
def test_a_meeting_that_one_rank_holds_alone_is_named_at_once(algorithm):
    with pytest.raises(Crash, match=r"Rank 0 came to save\(\) at step 1, but rank 1 to more training"):
        on_ranks(2, out_of_step, algorithm)


def at_other_calls(context):
    group = FixedGroup(torch.device("cpu"), context.worker.node, "127.0.0.1", timedelta(seconds=HANG_SECONDS))
    roll_call = RollCall(group, lambda: (0, 0))
    if group.rank < 2:
        with pytest.raises(RuntimeError, match=f"but rank {1 - group.rank} to"):
            roll_call.barrier(["save()", "finish()"][group.rank], "")
    group.gather(None)
    roll_call.close()


def test_ranks_at_different_calls_are_told_so_while_a_third_is_blocked():
    on_ranks(3, at_other_calls)


def validating_on_shards(_context):
    for algorithm in (BatchOrchestration(), MeanFusion()):
        net, loader, seen = linear(), DataLoader(range(64), 4), []
        optimizer = torch.optim.SGD(net.parameters())
        # Its rates are NumPy's numbers.
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, np.cos)
        sync = synclab.attach(net, optimizer, algorithm, scheduler)
        for _ in range(2):
            for rows in sync.shard(loader):
                step(sync, optimizer, rows)
            with sync.consensus():
                seen += sync.shard(DataLoader(range(8), 2))
        sync.save("saved")
        sync.load("saved")
        assert (sync.epoch, sync.step, len(seen)) == (2, 16, 4)
        sync.finish()


def test_a_shard_for_validation_is_no_epoch():
    on_ranks(2, validating_on_shards)


def test_so_does_a_script_without_a_launcher(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(RuntimeError, match=r"no process group.*torchrun"):
        attached(GradientSync())


def saved_on_rank_zeros_disk(context, resume):
    net, optimizer, sync = attached(LocalSGD(every=3, outer_momentum=0.5))
    folder, loader = f"host{context.worker.rank}", DataLoader(range(48), 4, shuffle=True)
    if resume:
        with (
            pytest.warns(UserWarning, match="afresh")
            if resume == 3 and not context.worker.rank
            else nullcontext()
        ):
            sync.load(folder)
    while sync.epoch < 2:
        for rows in sync.shard(loader):
            step(sync, optimizer, rows)
            if sync.step == 8 and not resume:
                sync.save(folder)
    sync.finish()
    return weights(net)


def test_only_rank_zero_needs_the_checkpoint_and_other_ranks_may_resume_from_it():
    unbroken = on_ranks(2, saved_on_rank_zeros_disk, None)
    assert_same_bits(unbroken + on_ranks(2, saved_on_rank_zeros_disk, 2))
    assert_same_bits(on_ranks(3, saved_on_rank_zeros_disk, 3))
    linear().load_state_dict(torch.load("host0/checkpoint.pt", weights_only=True)["model"])


def losing_rank_one(context, name):
    os.dup2(os.open(f"rank{context.worker.rank}.log", os.O_WRONLY | os.O_CREAT), 2)
    if name == "rounds":
        # As on a busy machine, where the broken connection is felt before the heartbeat thread speaks.
        Monitor._enforce = lambda *_: None
    net, optimizer, sync = attached(LocalSGD(every="end") if name == "rounds" else UNEQUAL[name]())
    for _ in range(3):
        for rows in sync.shard(DataLoader(range(600), 10)):
            step(sync, optimizer, rows)
            if context.worker.rank == 1 and sync.epoch == 1:
                os.kill(os.getpid(), signal.SIGKILL)
        if name != "rounds":
            sync.save("saved")
    sync.finish()
    sync.save("saved")
    return weights(net)


def launch_tolerantly(name):
    signal.alarm(HANG_SECONDS)
    work = partial(losing_rank_one, name=name)
    try:
        return Job(Cluster(nodes=3), work, shaped=False, scratch=Path.cwd(), tolerant=True).results()
    except Exception as failure:
        return str(failure)


def test_a_killed_rank_is_named_and_with_a_server_the_others_finish():
    isolated("tests.integrations.test_attach:launch_tolerantly", "rounds")
    assert "Rank 1 has ended without warning" in Path("rank0.log").read_text()
    outcomes = isolated("tests.integrations.test_attach:launch_tolerantly", "fusion")
    assert isinstance(outcomes, list), outcomes
    first, _, last = outcomes
    assert_same_bits([first, last])
    assert_close(torch.load("saved/checkpoint.pt")["model"], first)


def with_a_generator_and_a_critic(context, attached, nested=False):
    torch.manual_seed(0)
    maker, critic = nets = torch.nn.Linear(4, 3), torch.nn.Linear(3, 1)
    making, judging = optimizers = [torch.optim.SGD(net.parameters(), 0.1) for net in nets]
    rows = torch.randn(192, 4)
    batches = torch.utils.data.DataLoader(
        rows, 8, sampler=torch.utils.data.DistributedSampler(rows, shuffle=False)
    )
    if attached:
        syncs = [synclab.attach(*pair, Auto(reduction="mean")) for pair in zip(nets, optimizers, strict=True)]
        maker, critic = (sync.model for sync in syncs)
        batches = syncs[1].shard(syncs[0].shard(batches)) if nested else syncs[0].shard(batches)
    else:
        maker, critic = map(torch.nn.parallel.DistributedDataParallel, nets)
    for _ in range(2):
        for noise in batches:
            compute_for(len(noise) * 0.002 * (1 + 2 * context.worker.rank))
            judging.zero_grad()
            critic(maker(noise).detach()).square().mean().backward()
            judging.step()
            making.zero_grad()
            critic(maker(noise)).mean().neg().backward()
            making.step()
    for sync in syncs if attached else ():
        sync.finish()
    return weights(torch.nn.ModuleList(nets))


@simulated_devices()
def two_models_on_one_loader(context):
    stock = with_a_generator_and_a_critic(context, attached=False)
    for nested in (False, True):
        assert_close(with_a_generator_and_a_critic(context, attached=True, nested=nested), stock)


def test_two_attached_models_share_one_loader():
    on_ranks(2, two_models_on_one_loader)


@simulated_devices()
def fetching_before_backward(context):
    net = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(net.parameters(), torch.tensor(0.1))
    algorithm = Auto()
    sync = synclab.attach(net, optimizer, algorithm)
    batches = iter(sync.shard(torch.utils.data.DataLoader(torch.ones(400, 4), 8)))
    rows = next(batches)
    for _ in range(20):
        loss = sync.model(rows).square().mean()
        compute_for(0.15)
        rows = next(batches)
        compute_for(0.09)
        loss.backward()
        optimizer.step()
    sync.finish()
    return algorithm.stats().explanation


def test_a_forward_pass_before_the_next_fetch_is_part_of_the_measured_step():
    assert "take 240 ms to 240 ms" in on_ranks(2, fetching_before_backward)[0]
