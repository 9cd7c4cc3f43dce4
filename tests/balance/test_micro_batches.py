"""A share that does not fit runs in parts, with the update of one process on the whole batch."""

import os

import pytest
import torch
from torch.utils.data import DataLoader

import synclab
from synclab.algorithms import Auto, BatchOrchestration, ModelAveraging, PartialAveraging
from synclab.balance import memory
from synclab.core import speed_balance
from tests.clock import simulated_devices
from tests.strategies.rows import Regression, Rows, linear, loss_of, train
from tests.support import assert_close, on_ranks, weights

ROWS, BATCH, CAPS = 61, 8, [3, 4]
ALGORITHMS = {
    "orchestration": lambda: BatchOrchestration(max_batch_size=CAPS),
    "tokens": lambda: BatchOrchestration(max_batch_size=CAPS, batch_weight=lambda rows: rows["tokens"].sum()),
    "auto": lambda: Auto(max_batch_size=CAPS),
    "rounds": lambda: ModelAveraging(every=1, balance="batch", max_batch_size=CAPS),
}


def one_process(steps, by_tokens):
    net = linear()
    for rows in steps:
        net.zero_grad()
        loss_of(
            net, rows, torch.tensor([Rows(ROWS)[row]["tokens"] for row in rows]) if by_tokens else None
        ).backward()
        torch.optim.SGD(net.parameters(), 0.05).step()
    return weights(net)


class Logging(Regression):
    def training_step(self, batch, index):
        self.log("rows", float(len(batch["row"])), sync_dist=True, batch_size=1)
        return {"loss": super().training_step(batch, index)}

    def on_after_backward(self):
        self.log("backward", 1.0, sync_dist=True, batch_size=1)


def in_lightning(context, name):
    module = Logging(by_tokens=name == "tokens")
    train(context, synclab.SyncStrategy(ALGORITHMS[name]()), module, DataLoader(Rows(ROWS), BATCH))
    return [(each.step, each.rows) for each in module.seen], weights(module.net)


def in_a_loop(_context, name):
    net, seen = linear(), []
    optimizer = torch.optim.SGD(net.parameters(), 0.05)
    sync = synclab.attach(net, optimizer, ALGORITHMS[name]())
    sync.model.weight = net.weight
    for parts in sync.shard(DataLoader(Rows(ROWS), BATCH), micro_batches=True):
        for part in parts:
            seen.append((sync.step, part["row"].tolist()))
            loss_of(sync.model, part["row"], part["tokens"] if name == "tokens" else None).backward()
        optimizer.step()
        optimizer.zero_grad()
    sync.finish()
    return seen, weights(net)


def through_both(context):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    return {
        (door.__name__, name): door(context, name)
        for door in (in_lightning, in_a_loop)
        for name in ALGORITHMS
    }


def test_no_batch_passes_its_cap_and_the_updates_are_those_of_the_whole():
    first, second = on_ranks(2, through_both)
    for (door, name), (seen, final) in first.items():
        both = [seen, second[door, name][0]]
        assert all(len(rows) <= cap for own, cap in zip(both, CAPS, strict=True) for _, rows in own)
        steps = [[row for own in both for at, rows in own if at == step for row in rows] for step in range(4)]
        assert {row for rows in steps for row in rows} == set(range(ROWS)) and len(steps[0]) == 2 * BATCH
        assert_close(final, one_process(steps, name == "tokens"))


def alone(context):
    module = Regression()
    train(context, synclab.AutoStrategy(max_batch_size=3), module, DataLoader(Rows(8), BATCH))
    return [len(each.rows) for each in module.seen], weights(module.net)


def test_a_device_alone_keeps_to_its_cap_too():
    ((sizes, final),) = on_ranks(1, alone)
    assert sizes == [2, 3, 3]
    assert_close(final, one_process([list(range(8))], by_tokens=False))


@simulated_devices()
def on_a_fast_but_small_device(context):
    speed_balance.batches_that_fit = lambda *_: [1.0, 9.0][context.worker.rank]
    module = Regression(delays=(0.001, 0.012))
    train(context, synclab.BatchOrchestrationStrategy(), module, DataLoader(Rows(320), BATCH))
    return [len(each.rows) for each in module.seen if each.step == module.global_step - 1]


def test_a_share_that_outgrows_the_estimated_memory_is_split():
    fast, slow = on_ranks(2, on_a_fast_but_small_device)
    assert max(fast) <= BATCH < sum(fast) == 2 * BATCH - sum(slow)


def refused(context):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    net = linear()
    sync = synclab.attach(net, torch.optim.SGD(net.parameters()), ALGORITHMS["orchestration"]())
    with pytest.raises(ValueError, match="micro_batches=True"):
        list(sync.shard(DataLoader(Rows(ROWS), BATCH)))
    sync.finish()
    with pytest.raises(ValueError, match="batches stay whole"):
        train(context, synclab.AutoStrategy(max_batch_size=4), Regression(), DataLoader(Stream(), BATCH))


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return (Rows(ROWS)[row] for row in range(ROWS))


def test_what_cannot_be_split_is_refused_with_the_fix():
    on_ranks(2, refused)
    with pytest.raises(ValueError, match="needs balance='batch'"):
        PartialAveraging(max_batch_size=4)


def test_the_host_s_spare_memory_is_shared_and_keeps_to_a_container_s_limit(monkeypatch, workdir):
    monkeypatch.setattr(memory, "_CGROUP", workdir)
    (workdir / "memory.max").write_text("3000\n")
    (workdir / "memory.stat").write_text("anon 1000\nfile 5\n")
    monkeypatch.setattr(memory, "_STATUS", workdir / "status")
    (workdir / "status").write_text("VmHWM:\t 5 kB\nVmRSS:\t 5 kB\n")
    assert memory.spare_host_bytes(2) == 800
    # The activations have been freed, and will be needed again.
    (workdir / "status").write_text("VmHWM:\t 5 kB\nVmRSS:\t 4 kB\n")
    assert memory.spare_host_bytes(2) == 800 - 1024
