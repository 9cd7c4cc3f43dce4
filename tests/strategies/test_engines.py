"""What holds for every strategy, beyond the contract suite."""

import math
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset

import synclab
from synclab.lab.isolation import Crash
from synclab.lab.tasks.language import LSTMLanguageModel
from tests.strategies.rows import train
from tests.support import (
    HANG_SECONDS,
    ROOT,
    Toy,
    assert_close,
    assert_same_bits,
    fit,
    on_ranks,
    weights,
)

STREAMED = {"every": 4, "overlap": True, "outer_momentum": 0.3, "codec": "int8"}
STRATEGIES = {
    "gradient": lambda: synclab.GradientSyncStrategy(codec="powersgd"),
    "round": lambda: synclab.ModelAveragingStrategy(every=3, outer_momentum=0.8, codec="int8"),
    "offloaded": lambda: synclab.ModelAveragingStrategy(
        every=3, outer_momentum=0.8, codec="int8", offload=True
    ),
    "streamed": lambda: synclab.ModelAveragingStrategy(**STREAMED),
    "streamed and offloaded": lambda: synclab.ModelAveragingStrategy(**STREAMED, offload=True),
    "one_shot": lambda: synclab.ModelAveragingStrategy(every="end"),
}


def with_checkpoints(context, name, resume=None):
    module, strategy = Toy("adam"), STRATEGIES[name]()
    saver = ModelCheckpoint("saved", "{epoch}", save_top_k=-1)
    flags = {"max_epochs": 3, "callbacks": [saver], "enable_checkpointing": True, "validate": True}
    fit(context, strategy, module, 4, resume, **flags)
    return weights(module.net)


def with_and_without_offload(context):
    return [with_checkpoints(context, name) for name in list(STRATEGIES)[1:5]]


def test_offloading_changes_no_bit():
    finals = on_ranks(2, with_and_without_offload)[0]
    assert_same_bits([finals[::2], finals[1::2]])


def tied_language_models(context):
    strategies = [
        *(make() for make in STRATEGIES.values()),
        synclab.BatchOrchestrationStrategy(codec=synclab.codecs.TopK(fraction=0.2)),
        synclab.ModelAveragingStrategy(every=4, balance="steps"),
        synclab.MeanFusionStrategy(fusion="delta", codec="powersgd"),
        synclab.BackupWorkersStrategy(),
    ]
    counting = (torch.arange(96)[:, None] + torch.arange(5)) % 20
    windows, outcomes = TensorDataset(counting[:, :-1], counting[:, 1:]), []
    for strategy in strategies:
        torch.manual_seed(0)
        module = LSTMLanguageModel(20, 16, 16, tied=True, lr=0.03)
        train(context, strategy, module, DataLoader(windows, 4), max_epochs=3)
        assert module.output.weight is module.embedding.weight
        loss = torch.nn.functional.cross_entropy(module(counting[:, :-1]).transpose(1, 2), counting[:, 1:])
        outcomes.append((weights(module), loss.item()))
    return outcomes


@pytest.mark.slow
def test_every_strategy_trains_a_language_model_with_tied_embeddings():
    for first, second in zip(*on_ranks(2, tied_language_models), strict=True):
        assert_same_bits([first[0], second[0]])
        assert first[1] < 0.5 * math.log(20)


def test_a_newer_checkpoint_format_is_refused():
    on_ranks(2, with_checkpoints, "round")
    checkpoint = torch.load("saved/epoch=0.ckpt")
    checkpoint["synclab"]["version"] = 99
    torch.save(checkpoint, "newer.ckpt")
    with pytest.raises(Crash, match="Upgrade synclab"):
        on_ranks(2, with_checkpoints, "round", "newer.ckpt")


class Manual(Toy):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch, index):
        self.optimizers().zero_grad()
        self.manual_backward(super().training_step(batch, index))
        self.optimizers().step()


def manual_and_automatic(context, name):
    modules = Manual(), Toy()
    for module in modules:
        fit(context, STRATEGIES[name](), module).validate(module, DataLoader(range(2)), verbose=False)
    return [weights(module) for module in modules]


@pytest.mark.parametrize("name", ["gradient", "round"])
def test_manual_optimisation_trains_the_same_model(name):
    assert_close(*on_ranks(2, manual_and_automatic, name)[0])


@pytest.mark.parametrize(
    ("strategy", "arguments", "message"),
    [
        ("GradientSyncStrategy", {"codec": "int9"}, "Did you mean 'int8'"),
        ("GradientSyncStrategy", {"route": "nativ"}, "Did you mean 'native'"),
        ("GradientSyncStrategy", {"ddp_comm_hook": print}, "Use codec="),
        ("GradientSyncStrategy", {"model_averaging_period": 4}, "Use ModelAveragingStrategy"),
        ("ModelAveragingStrategy", {"evry": 3}, "Did you mean 'every'"),
        ("ModelAveragingStrategy", {"every": "epochs"}, "Did you mean 'epoch'"),
        ("ModelAveragingStrategy", {"every": 0}, "1 or more"),
        ("ModelAveragingStrategy", {"every": 2.5}, "1 or more"),
        ("ModelAveragingStrategy", {"outer_lr": float("nan")}, "above 0"),
        ("ModelAveragingStrategy", {"outer_momentum": 1}, "below 1"),
        ("ModelAveragingStrategy", {"balance": "step"}, "Did you mean 'steps'"),
        ("BatchOrchestrationStrategy", {"max_batch_size": [4, 0]}, "1 or more"),
        ("BatchOrchestrationStrategy", {"batch_weight": "tokens"}, "a function"),
        ("MeanFusionStrategy", {"sample_rate": 0}, "above 0"),
        ("MeanFusionStrategy", {"fusion": "deltas"}, "Did you mean 'delta'"),
        ("MeanFusionStrategy", {"max_staleness": -1}, "0 or more"),
        ("MeanFusionStrategy", {"route": "ring"}, "takes no route"),
        ("BackupWorkersStrategy", {"codec": "int8"}, "takes no codec"),
        ("BackupWorkersStrategy", {"backups": -1}, "0 or more"),
    ],
)
def test_wrong_arguments_are_refused_at_once(strategy, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(synclab, strategy)(**arguments)


@pytest.mark.slow
def test_the_example_runs_under_lightnings_own_launcher():
    script = [sys.executable, ROOT / "examples" / "drop_in.py"]
    output = subprocess.run(script, capture_output=True, text=True, timeout=HANG_SECONDS, check=True).stdout
    assert float(output.rpartition("accuracy")[2]) > 0.9


@pytest.mark.slow
def test_the_other_namespace_by_name_and_spawned():
    script = [sys.executable, Path(__file__).with_name("unified_namespace_script.py")]
    finished = subprocess.run(script, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert finished.stdout.split()[-1:] == ["3.0"], finished.stderr


class Noting(Toy):
    def training_step(self, batch, index):
        self.validated.append([part.tolist() for part in batch])
        return super().training_step(batch, index)


def resumed_with_a_cycling_loader(context):
    modules = Noting(), Noting()
    for module, path in zip(modules, (None, "saved/step=2.ckpt"), strict=True):
        saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=2, save_top_k=-1)
        loaders = [DataLoader(range(18), 1), DataLoader(range(6), 1)]
        flags = {"callbacks": [saver], "enable_checkpointing": True, "ckpt_path": path}
        train(context, synclab.GradientSyncStrategy(), module, loaders, **flags)
    return [module.validated for module in modules]


def test_a_short_loader_skips_what_was_done_only_in_its_first_cycle():
    unbroken, resumed = on_ranks(2, resumed_with_a_cycling_loader)[0]
    assert resumed == unbroken[2:]


def saved_at_the_end(context):
    saver = ModelCheckpoint("saved", save_last=True, every_n_train_steps=500)
    trainer = fit(context, STRATEGIES["round"](), Toy(), callbacks=[saver], enable_checkpointing=True)
    pickle.dumps(trainer)


def test_a_checkpoint_from_the_end_of_fit_keeps_the_outer_momentum():
    on_ranks(2, saved_at_the_end)
    assert torch.load(next(Path("saved").rglob("rank0*")))["shared"]["agreed"]["momenta"]
