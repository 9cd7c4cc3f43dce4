"""What Lightning's users do besides fitting: validate by the clock, count steps early, edit checkpoints."""

import time
import warnings
from datetime import timedelta
from pathlib import Path

import pytest
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import synclab
from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.runs.fitting import QUIET
from tests.support import Hook, Toy, assert_same_bits, fit, on_ranks, weights


def rounds():
    return synclab.LocalSGDStrategy(every=4)


def validating_by_the_clock(context):
    steps = []
    hooks = Hook(
        on_train_batch_start=lambda *_: time.sleep(0.02 * context.worker.rank),
        on_validation_start=lambda trainer, _: steps.append(trainer.global_step),
    )
    interval = timedelta(seconds=0.1)
    fit(context, rounds(), Toy(), batches=30, validate=True, val_check_interval=interval, callbacks=[hooks])
    return steps


class CountsEarly(Toy):
    def setup(self, stage):
        self.expected_steps = self.trainer.estimated_stepping_batches
        self.rows = []

    def training_step(self, rows, index):
        self.rows += rows.tolist()
        return super().training_step(rows, index)


def counting_early(context):
    module = CountsEarly()
    trainer = Trainer(
        strategy=synclab.BatchOrchestrationStrategy(reduction="mean"),
        accelerator="cpu",
        devices=1,
        num_nodes=context.cluster.nodes,
        plugins=[RankEnvironment(context)],
        max_epochs=1,
        limit_val_batches=0,
        **QUIET,
    )
    trainer.fit(module, DataLoader(range(32), 4))
    return module.expected_steps, trainer.global_step, module.rows


class Scored(Toy):
    def training_step(self, rows, index):
        self.log("score", float(self.global_rank))
        return super().training_step(rows, index)


class Slower(Toy):
    def on_load_checkpoint(self, checkpoint):
        checkpoint["optimizer_states"][0]["param_groups"][0] |= {"lr": 1e-5, "betas": (0.5, 0.75)}


class Zeroed(Toy):
    def on_load_checkpoint(self, checkpoint):
        checkpoint["state_dict"] = {name: 0 * value for name, value in checkpoint["state_dict"].items()}


def resuming_from_edited_weights(context):
    (path,) = Path("saved").glob("*.ckpt")
    module = Zeroed("adam")
    hook = Hook(on_train_batch_start=lambda *_: module.validated.append(weights(module)))
    with warnings.catch_warnings(action="ignore"):
        fit(context, rounds(), module, ckpt_path=path, callbacks=[hook])
    return module.validated[0]


def resuming(context):
    """A mid-round checkpoint has a name that each rank spells with a score of its own."""
    saver = ModelCheckpoint("saved", "{step}-{score:.0f}", every_n_train_steps=6, save_top_k=-1)
    unbroken = Scored("adam")
    fit(context, rounds(), unbroken, callbacks=[saver], enable_checkpointing=True)
    (path,) = Path("saved").glob("*.ckpt")
    resumed = Toy("adam")
    with warnings.catch_warnings(action="ignore"):
        fit(context, rounds(), resumed, ckpt_path=path)
        trainer = fit(context, rounds(), Slower("adam"), ckpt_path=path)
    (settings,) = trainer.optimizers[0].param_groups
    return weights(unbroken), weights(resumed), (settings["lr"], settings["betas"])


def all_habits(context):
    return {
        "validated": validating_by_the_clock(context),
        "counted": counting_early(context),
        "resumed": resuming(context),
        "edited": resuming_from_edited_weights(context),
    }


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("habits"))
        return on_ranks(2, all_habits)


def test_replicas_that_train_alone_validate_by_the_clock_at_the_same_steps(ranks):
    assert len(ranks[0]["validated"]) >= 2
    assert ranks[0]["validated"] == ranks[1]["validated"]


def test_steps_can_be_counted_in_setup_and_the_samples_are_still_dealt(ranks):
    expected, taken, rows = zip(*(seen["counted"] for seen in ranks), strict=True)
    assert expected == taken == (4, 4)
    assert sorted(rows[0] + rows[1]) == list(range(32))


def test_a_checkpoint_with_a_score_in_its_name_resumes_to_the_unbroken_run(ranks):
    unbroken, resumed, _ = ranks[0]["resumed"]
    assert_same_bits([unbroken, resumed])


def test_weights_that_are_edited_in_the_checkpoint_reach_all_ranks(ranks):
    assert not any(value.any() for seen in ranks for value in seen["edited"].values())


def test_settings_that_are_edited_in_the_checkpoint_reach_all_ranks(ranks):
    assert [seen["resumed"][2] for seen in ranks] == [(1e-5, (0.5, 0.75))] * 2
