"""Subclasses of Hugging Face's Trainer with the habits of popular ones, and Lightning's DDP strategies."""

import os
import pickle
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist
import transformers
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DDPStrategy

import synclab
from synclab.algorithms import Auto, BatchOrchestration, LocalSGD, MeanFusion
from synclab.integrations.hf import versions
from tests.clock import compute_for, simulated_devices
from tests.integrations.test_hf import PLAIN_SGD, ROWS, trainer_for
from tests.support import Toy, assert_close, assert_same_bits, eventually, fit, on_ranks, weights
from tests.wrap.test_ddp_scripts import of_all_ranks, told


class KeepsTheModel(transformers.Trainer):
    """As in sentence-transformers, the loss holds the model, and takes the wrapper once that is passed in."""

    kept = None

    def compute_loss(self, model, inputs, **_):
        if self.kept is None and model == self.model_wrapped:
            self.kept = model
        return (self.kept or self.model)(**inputs).loss


class RanksAnswers(transformers.Trainer):
    """As in GRPO, a prompt comes several times in a row, and the loss depends on all ranks' rewards."""

    def _get_train_sampler(self, *_):
        return [row for row in range(3, 27) for _ in range(2)]

    def compute_loss(self, model, inputs, **_):
        assert self.accelerator.unwrap_model(model) is self.model
        lengths = inputs["attention_mask"].sum(1).double()
        assert torch.equal(lengths[::2], lengths[1::2])
        return model(**inputs).loss * lengths.mean() / self.accelerator.gather(lengths).mean()


class GathersMetrics(transformers.Trainer):
    """As TRL's SFT and DPO trainers, whose metrics are a count and a value for each sample."""

    slowness = 0.0

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.metrics = defaultdict(list)

    def training_step(self, *arguments, **keywords):
        return super().training_step(*arguments, **keywords)

    def compute_loss(self, model, inputs, num_items_in_batch=None):
        output = model(**inputs)
        losses = torch.nn.functional.cross_entropy(
            output.logits[:, :-1].mT, inputs["labels"][:, 1:], reduction="sum"
        )
        loss = losses / torch.as_tensor(num_items_in_batch) * self.accelerator.num_processes
        compute_for(len(inputs["labels"]) * 0.004 * (1 + self.slowness * dist.get_rank()))
        self.metrics["own"].append(len(inputs["labels"]))
        self.metrics["rows"].append(len(self.accelerator.gather(inputs["attention_mask"].sum(1))))
        self.metrics["tokens"].append(
            int(self.accelerator.gather_for_metrics(inputs["attention_mask"].sum()).sum())
        )
        return loss


class Slow(GathersMetrics):
    slowness = 2.0


class MixesBatches(Slow):
    def training_step(self, model, inputs, *more):
        return super().training_step(model, inputs | {"input_ids": inputs["input_ids"].flip(0)}, *more)


class PassesTheWrapperBy(transformers.Trainer):
    def compute_loss(self, _model, inputs, **_):
        return self.model(**inputs).loss


def built(context, kind=transformers.Trainer, **flags):
    return trainer_for(context, None, kind=kind, **{"rows": ROWS[:96], **PLAIN_SGD, **flags})


def trained_twice(context, kind, **flags):
    trainer = built(context, kind, rows=ROWS[:43], **flags)
    trainer.train()
    # The order of the samples follows the latest seed.
    torch.manual_seed(5)
    trainer.train()
    return weights(trainer.model)


GROUPED = {"train_sampling_strategy": "group_by_length"}
HABITS = [
    (transformers.Trainer, {}),
    (transformers.Trainer, {"accelerator_config": {"split_batches": True}, "per_device_train_batch_size": 8}),
    (transformers.Trainer, GROUPED),
    (KeepsTheModel, {}),
    (RanksAnswers, {}),
]


def as_the_stock_trainers(context):
    stock = [trained_twice(context, kind, **flags) for kind, flags in HABITS]
    unbalanced = built(context, GathersMetrics, num_train_epochs=3)
    unbalanced.train()
    synclab.enable()
    for (kind, flags), expected in zip(HABITS, stock, strict=True):
        result, text = told(lambda kind=kind, flags=flags: trained_twice(context, kind, **flags))
        assert_close(result, expected)
        assert (f"{kind.__name__} now synchronises with Auto()" in text) == (context.worker.rank == 0)
    with simulated_devices():
        balanced = built(context, Slow, num_train_epochs=3)
        balanced.train()
        mixed = built(context, MixesBatches, num_train_epochs=2)
        mixed.train()
    assert_close(weights(balanced.model), weights(unbalanced.model))
    assert balanced.metrics["own"][-1] == (6, 2)[context.worker.rank]
    assert balanced.metrics["tokens"][-12:] == unbalanced.metrics["tokens"][-12:]
    assert set(balanced.metrics["rows"]) == {8}
    assert set(mixed.metrics["own"]) == {4}
    with pytest.raises(RuntimeError, match="not synchronised"):
        built(context, PassesTheWrapperBy).train()


def where_samples_must_move(context):
    synclab.enable(MeanFusion())
    built(context, GathersMetrics).train()
    with pytest.raises(RuntimeError, match="gathers from all ranks"):
        built(context, RanksAnswers).train()


def with_batches_that_may_not_be_cut(context):
    synclab.enable(BatchOrchestration(reduction="mean"))
    with simulated_devices(), pytest.raises(ValueError, match="gathers from all ranks"):
        built(context, RanksAnswers).train()


def without_waiting_for_metrics(context):
    class HoldingBack(transformers.TrainerCallback):
        def on_step_begin(self, _arguments, state, *_, **__):
            if context.worker.rank == 0 and state.global_step == 1:
                eventually(Path("ahead").exists, 30)
            if context.worker.rank == 1 and state.global_step == 7:
                Path("ahead").touch()

    synclab.enable(LocalSGD(every=8))
    built(context, GathersMetrics, callbacks=[HoldingBack()]).train()


def on_hosts_without_a_common_disk(context):
    host = Path(f"host{context.worker.rank}")
    host.mkdir()
    os.chdir(host)
    synclab.enable(LocalSGD(every=3, outer_momentum=0.5))
    flags = {"save_strategy": "steps", "save_steps": 5, "eval_strategy": "steps", "eval_steps": 5}
    unbroken = built(context, max_steps=8, **flags)
    unbroken.train()
    assert Path("out/checkpoint-5/trainer_state.json").exists() == (context.worker.rank == 0)
    resumed = built(context, max_steps=8, **flags)
    resumed.train("out/checkpoint-5")
    assert_close(weights(resumed.model), weights(unbroken.model), 0)
    newest = built(context, max_steps=10, **flags)
    newest.train(True)
    assert [each["step"] for each in newest.state.log_history if "loss" in each] == list(range(1, 11))
    assert not list(Path("out").glob("synclab-*"))
    # The highest loss counts as the best, so that it is not the last model's.
    best = built(context, folder="best", load_best_model_at_end=True, greater_is_better=True, **flags)
    best.train()
    assert_same_bits(of_all_ranks(weights(best.model)))
    assert best.evaluate()["eval_loss"] == pytest.approx(best.state.best_metric)
    assert best.state.best_global_step == 5
    os.chdir("..")


def with_an_old_trainer(context):
    synclab.enable(Auto())
    with patch.object(versions.transformers, "__version__", "4.57.6"):
        _, text = told(lambda: built(context).train())
    assert ("only the Trainer's DistributedDataParallel" in text) == (context.worker.rank == 0)
    assert ("DistributedDataParallel(LlamaForCausalLM) now" in text) == (context.worker.rank == 0)


def all_cases(context):
    as_the_stock_trainers(context)
    without_waiting_for_metrics(context)
    on_hosts_without_a_common_disk(context)
    with_an_old_trainer(context)
    with_batches_that_may_not_be_cut(context)


@pytest.mark.slow
def test_subclasses_of_the_trainer_keep_their_habits():
    on_ranks(2, all_cases)


@pytest.mark.slow
def test_ranks_that_take_unequal_steps_may_gather_metrics_but_no_loss():
    on_ranks(2, where_samples_must_move)


def with_a_secret_and_no_process_group(_context):
    dist.destroy_process_group()
    os.environ.update(SYNCLAB_SECRET="0" * 16, RANK="0", LOCAL_RANK="0", WORLD_SIZE="2")
    arguments = transformers.TrainingArguments("out", use_cpu=True)
    assert not dist.is_initialized()
    synclab.enable()
    with (
        patch.object(dist, "init_process_group", side_effect=InterruptedError),
        pytest.raises(InterruptedError),
    ):
        os.environ.update(MASTER_ADDR="127.0.0.1", LOCAL_WORLD_SIZE="2")
        transformers.TrainingArguments("out", use_cpu=True)
    return arguments.parallel_mode.value


def test_a_secret_leaves_the_arguments_as_a_stock_script_expects_them():
    assert on_ranks(1, with_a_secret_and_no_process_group) == ["distributed"]


class OwnStrategy(DDPStrategy):
    steps = 0

    def training_step(self, *arguments, **keywords):
        self.steps += 1
        return super().training_step(*arguments, **keywords)


def under_lightning(context):
    stock = Toy()
    fit(context, "ddp", stock)
    synclab.enable()
    for strategy in ("ddp_find_unused_parameters_true", OwnStrategy()):
        module = Toy()
        trainer, text = told(fit, context, strategy, module)
        assert_close(weights(module), weights(stock))
        assert ("Strategy now synchronises with Auto()" in text) == (context.worker.rank == 0)
    assert trainer.strategy.steps == 8
    synclab.enable(LocalSGD(every=4))
    module = Toy()
    fit(context, "ddp", module)
    explicit = Toy()
    fit(context, synclab.LocalSGDStrategy(every=4), explicit)
    assert_close(weights(module), weights(explicit), 0)
    # A launcher that spawns its ranks pickles the strategy.
    spawning = Trainer(strategy=OwnStrategy(start_method="spawn"), accelerator="cpu", devices=1).strategy
    twin = pickle.loads(pickle.dumps(spawning))
    assert isinstance(twin, OwnStrategy) and twin.algorithm.every == 4


def test_lightnings_ddp_strategies_are_taken_over():
    on_ranks(2, under_lightning)
