"""What the ranks compare before the first step, and what they do about checkpoints that differ."""

import os
import shutil
import time
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint, Timer

import synclab
from synclab.codecs import Int8, PowerSGD
from synclab.groups import preflight
from synclab.integrations.lightning import timed_hooks
from synclab.routes import Striped
from tests.support import Toy, assert_same_bits, fit, on_ranks, weights

Sync, Averaging = synclab.GradientSyncStrategy, synclab.ModelAveragingStrategy


def with_unlike_settings(context):
    rank = context.worker.rank
    frozen, lazy, hasty = Toy(), Toy(), Toy()
    frozen.net[0].bias.requires_grad_(rank == 0)
    lazy.late = torch.nn.LazyLinear(2)
    hasty.configure_optimizers = lambda: torch.optim.SGD(hasty.parameters(), 0.1 * (2 + rank))
    attempts = [
        ([Sync, Averaging][rank](), Toy(), {}, "strategy is GradientSyncStrategy on rank 0, but ModelAv"),
        (Averaging(**[{}, {"every": 5}][rank]), Toy(), {}, "every is 32 on rank 0, but 5 on rank 1"),
        (
            Sync(codec=PowerSGD(rank=2 + rank)),
            Toy(),
            {},
            r"PowerSGD\(rank=2\) on rank 0, but PowerSGD\(rank=3",
        ),
        (Sync(route=["ring", "ps"][rank]), Toy(), {}, r"route is Ring\(\) on rank 0"),
        (Sync(route=Striped(interfaces=["lo"] * (1 + rank))), Toy(), {}, "1 names.*2 names"),
        (Sync(bucket_cap_mb=1 + rank), Toy(), {}, "bucket_cap_mb"),
        (Sync(), Toy(), {"max_epochs": 1 + rank}, "Trainer's max_epochs"),
        (Sync(), Toy(), {"precision": ["32-true", "64-true"][rank]}, "precision of the weights"),
        (Sync(), Toy(), {"enable_checkpointing": rank == 0}, "number of checkpoint callbacks"),
        (Averaging(), Toy(norm=rank == 1), {}, "models: net.2.weight is float32.33, 48. on rank 0.* more"),
        (Sync(), frozen, {}, r"net.0.bias is float32\[48\] on rank 0, but float32\[48\] \(frozen\)"),
        (Averaging(), lazy, {}, "late.weight has no shape yet"),
        (Sync(), hasty, {}, r"SGD with lr \[0.2\] on rank 0"),
    ]
    for strategy, module, flags, message in attempts:
        with pytest.raises(ValueError, match=message):
            fit(context, strategy, module, **flags)
        assert module.global_step == 0
    # Other ways to say the same, and what is each host's own business.
    same = [{"codec": "int8"}, {"codec": Int8(), "outer_lr": 1, "offload": True}][rank]
    return fit(context, Averaging(**same), Toy(), precision=["32-true", "bf16-mixed"][rank]).global_step


def test_ranks_that_differ_all_stop_with_the_difference():
    assert on_ranks(2, with_unlike_settings) == [8, 8]


def test_hosts_may_name_their_interfaces_as_they_like():
    facts = [preflight.of_algorithm(synclab.algorithms.BML(interfaces=[name])) for name in ("eth0", "ens5")]
    assert facts[0] == facts[1]


def on_disks_of_their_own(context):
    rank, root = context.worker.rank, Path.cwd()
    (root / str(rank)).mkdir()
    os.chdir(root / str(rank))

    def run(path, epochs=3, codec="int8"):
        module, saver = Toy("adam"), ModelCheckpoint("saved", "{step}", save_top_k=-1, save_last=True)
        flags = {"max_epochs": epochs, "callbacks": [saver], "enable_checkpointing": True}
        fit(context, Averaging(every=3, codec=codec), module, 2, path, **flags)
        return weights(module)

    def leave_behind(step):
        if rank == 1:
            Path("saved").mkdir(exist_ok=True)
            shutil.copy(root / f"0/saved/step={step}.ckpt", "saved/last.ckpt")

    unbroken = run(None)
    results = [unbroken, run("saved/step=2.ckpt")]
    leave_behind(2)
    results.append(run("last"))
    leave_behind(6)
    with pytest.raises(ValueError, match="from step 4, but rank 1 from step 6"):
        if rank == 0:
            shutil.copy("saved/step=4.ckpt", "saved/last.ckpt")
        run("saved/last.ckpt")
    with pytest.raises([FileNotFoundError, RuntimeError][rank], match=r"missing\.ckpt"):
        run("missing.ckpt")
    with (
        pytest.warns(UserWarning, match="codec Int8, whose errors are dropped")
        if rank == 0
        else nullcontext()
    ):
        run("saved/step=4.ckpt", codec="powersgd")
    return results


def test_rank_zeros_checkpoint_reaches_the_others_unless_they_hold_a_newer_one():
    first, second = on_ranks(2, on_disks_of_their_own)
    assert_same_bits(first + second)


def test_a_time_limit_is_kept_with_few_broadcasts(monkeypatch):
    clock, broadcasts = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    strategy = SimpleNamespace(broadcast=lambda value: broadcasts.append(value) or value)
    trainer, timer = (
        SimpleNamespace(strategy=strategy, should_stop=False),
        Timer(timedelta(hours=1), verbose=False),
    )
    timer.on_train_start(trainer, None)
    ((_, hook),) = timed_hooks.thin_timed_hooks([timer, ModelCheckpoint()], timers=True)
    while not trainer.should_stop:
        # Batches get three times slower half-way.
        clock[0] += 0.125 if clock[0] < 1800 else 0.375
        hook(trainer, None)
    assert clock[0] == 3600 and len(broadcasts) < 150


def test_a_rate_that_is_a_tensor_is_compared_by_its_value():
    class OnAnotherDevice(torch.Tensor):
        def __repr__(self):
            return "tensor(0.5000, device='cuda:1')"

    def facts(rate):
        return preflight.of_optimizers([torch.optim.SGD([torch.zeros(1)], rate)])

    assert facts(torch.tensor(0.5).as_subclass(OnAnotherDevice)) == facts(torch.tensor(0.5)) != facts(0.25)
