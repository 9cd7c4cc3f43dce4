import time
from dataclasses import replace
from itertools import groupby

import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

import synclab
from synclab.lab.cluster.description import Cluster
from tests.clock import on_a_free_link, simulated_devices
from tests.strategies.rows import Regression, Rows, linear, loss_of, rows_of_epoch, train
from tests.support import assert_close, assert_same_bits, on_ranks, weights


class Wide(Regression):
    """Its gradient is 1.2 MB, and its step takes a known time."""

    def __init__(self, norm=False, **arguments):
        super().__init__(**arguments)
        self.ballast = nn.Parameter(torch.zeros(600, 500))
        self.norm = nn.BatchNorm1d(1, affine=False) if norm else None
        self.said = []

    def training_step(self, batch, index):
        return super().training_step(batch, index) + 0 * self.ballast.sum()

    def print(self, text):
        self.said.append(text)


def run(context, strategy, module, rows=192, loader=None, **flags):
    loader = loader or DataLoader(Rows(rows), batch_size=8)
    train(context, strategy, module, loader, **flags)
    return module


@simulated_devices()
def on_unequal_devices(context):
    def unequal(**arguments):
        return Regression(delays=(0.002, 0.016), **arguments)

    def said(lossy, norm=False, **flags):
        module = Wide(norm, delays=(0.002, 0.016))
        return run(context, synclab.AutoStrategy(lossy=lossy), module, 96, **flags).said[0]

    auto = run(context, "synclab", unequal(), max_epochs=2)
    ddp = run(context, "ddp", Regression(), max_epochs=2)
    reasons = said(False, norm=True), said(True, norm=True), said(False, use_distributed_sampler=False)
    return weights(auto.net), weights(ddp.net), auto.seen, reasons


def test_by_default_it_balances_only_where_the_updates_stay_ddps():
    (auto, ddp, fast, (norms, lossy_norms, shard)), (_, _, slow, _) = on_ranks(2, on_unequal_devices)
    assert_close(auto, ddp)
    assert len(fast[-1].rows) > len(slow[-1].rows)
    assert rows_of_epoch([fast, slow], 0) == list(range(192))
    assert "chose GradientSyncStrategy" in norms and "BatchNorm" in norms and "lossy=True would make" in norms
    assert "Batch sizes follow speeds" in lossy_norms
    assert "Batch sizes stay equal" in shard and "balance='steps'" in shard


class Gathering(Wide):
    def training_step(self, batch, index):
        assert self.all_gather(batch["row"]).shape == (2, len(batch["row"]))
        return super().training_step(batch, index)


class Twice(DistributedSampler):
    def __iter__(self):
        return iter(2 * list(super().__iter__()))

    def __len__(self):
        return 2 * super().__len__()


@simulated_devices()
def where_batches_must_stay_as_they_are(context):
    outcomes = []
    for strategy in ("synclab", "ddp"):
        gathering = run(context, strategy, Gathering(delays=(0, 0.01)), rows=101, max_epochs=2)
        repeating = run(
            context, strategy, Regression(), loader=DataLoader(Rows(40), 4, sampler=Twice(Rows(40)))
        )
        outcomes.append((weights(gathering.net), weights(repeating.net)))
    return outcomes


def test_a_step_that_gathers_and_a_sampler_that_repeats_train_as_under_ddp():
    auto, ddp = on_ranks(2, where_batches_must_stay_as_they_are)[0]
    assert_close(auto, ddp)


class Dawdling(synclab.routes.ShardedParameterServer):
    def sum(self, flat):
        time.sleep(0.5)
        super().sum(flat)


class WithLatency(synclab.algorithms.Auto):
    def measure(self):
        return replace(super().measure(), hop_seconds=1.0)


def misled(context):
    synclab.routes.Route.by_name["sharded_ps"] = Dawdling
    return run(context, synclab.SyncStrategy(WithLatency()), Wide(), rows=400).said[0]


def test_a_route_that_only_promises_to_be_faster_is_not_taken():
    assert "route=" not in on_ranks(3, misled)[0].splitlines()[0]


def on_a_slow_link(context):
    def fitted(lossy, epochs, **flags):
        module = Wide(delays=(0.004, 0.004))
        return run(
            context,
            synclab.AutoStrategy(lossy=lossy),
            module,
            64 if not lossy else 192,
            max_epochs=epochs,
            **flags,
        )

    saver = ModelCheckpoint("saved", "{epoch}", save_top_k=-1)
    lossy = fitted(True, 2, callbacks=[saver], enable_checkpointing=True)
    resumed = fitted(True, 2, ckpt_path="saved/epoch=0.ckpt")
    exact = fitted(False, 2, ckpt_path="saved/epoch=0.ckpt")
    return weights(lossy.net), lossy.said, resumed.said, exact.said


def test_on_a_slow_link_it_averages_partly_only_if_allowed_and_keeps_the_choice(emulator):
    results = on_ranks(Cluster(nodes=2, network={"bandwidth": "30 Mbit/s"}), on_a_slow_link)
    assert_same_bits([each[0] for each in results])
    _, (lossy, *_, at_the_end), (resumed, *_), (exact,) = results[0]
    chosen = lossy.splitlines()[0].removeprefix("synclab chose ").removesuffix(".")
    assert "not DDP's" in lossy and "more steps" in lossy and "at step 24: averaging" in at_the_end
    assert isinstance(eval(f"synclab.{chosen}"), synclab.PartialAveragingStrategy)
    assert f"goes on with {chosen}" in resumed
    assert "codec" not in exact.splitlines()[0] and "Averaging" not in exact.splitlines()[0]
    assert "lossy=True would make" in exact and "fastest node alone" in exact


class Jammed(synclab.routes.Native):
    """Takes 4 µs for each byte while it is ``slow``."""

    slow = False

    def delay(self, size):
        time.sleep(4e-6 * size * self.slow)

    def sum(self, flat):
        self.delay(flat.nbytes)
        super().sum(flat)

    def start_sum(self, flat):
        self.delay(flat.nbytes)
        return super().start_sum(flat)

    def sum_encoded(self, flat, residual, encoding):
        self.delay(encoding.encoded_bytes(flat.numel()))
        super().sum_encoded(flat, residual, encoding)


class FreeUnlessJammed(synclab.algorithms.Auto):
    def measure(self):
        setting = super().measure()
        return setting if Jammed.slow else on_a_free_link(setting)


def through_a_jam(context):
    synclab.routes.Native = Jammed
    torch.manual_seed(0)
    net = nn.ModuleDict({"used": linear(), "ballast": nn.Linear(200, 100)})
    algorithm, optimizer = FreeUnlessJammed(lossy=True), torch.optim.Adam(net.parameters(), 0.05)
    net.forward = lambda rows: (
        loss_of(net["used"], rows) + 0 * sum(p.sum() for p in net["ballast"].parameters())
    )
    sync, exact = synclab.attach(net, optimizer, algorithm), []
    # Long steps, and many to spare: to a short step, a busy machine's loopback is no idle link.
    for rows in sync.shard(DataLoader(torch.arange(9600) % 600, 8)):
        exact.append(algorithm.spec().exact)
        # The jam begins once it has settled on DDP's updates, and ends once it has left them.
        Jammed.slow = sync.step > 30 and all(exact[30:])
        time.sleep(0.3)
        sync.model(rows).backward()
        optimizer.step()
        optimizer.zero_grad()
        if not all(exact[30:]) and all(exact[-3:]):
            break
    own = weights(net)
    sync.finish()
    return own, exact


@pytest.mark.slow
def test_it_leaves_ddps_updates_when_the_link_slows_and_returns_to_them():
    (first, exact), (second, _) = on_ranks(2, through_a_jam)
    assert [kind for kind, _ in groupby(exact[30:])] == [True, False, True]
    assert_same_bits([first, second])


def test_it_takes_none_of_the_settings_that_it_chooses():
    with pytest.raises(TypeError, match="chooses codec itself"):
        synclab.AutoStrategy(codec="int8")
