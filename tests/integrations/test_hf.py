"""Language models under the Trainer. One pair of ranks runs all cases, since importing takes the longest."""

import inspect
import traceback
from functools import cached_property
from pathlib import Path

import peft
import pytest
import torch
import torch.distributed as dist
import transformers
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils.rnn import pad_sequence

import synclab.hf
from synclab.algorithms import Auto, BatchOrchestration, GradientSync, LocalSGD, MeanFusion
from synclab.integrations.hf import versions
from synclab.integrations.hf.patches.agreed_model import UsesOfAgreedModel
from synclab.integrations.hf.patches.totals import Totals
from synclab.integrations.hf.patches.training import Training
from tests.clock import compute_for, simulated_devices
from tests.docs.manual import OTHER_INTEGRATIONS, blocks
from tests.integrations.doors import quietly, training_arguments
from tests.support import assert_close, assert_same_bits, eventually, on_ranks, weights

TEXTS = [(torch.arange(2 + row % 11) * (1 + row % 3)) % 20 for row in range(97)]
ROWS = [{"input_ids": text, "labels": text} for text in TEXTS]
PLAIN_SGD = {"optim": "sgd", "learning_rate": 0.1, "lr_scheduler_type": "constant", "max_grad_norm": 0.0}


def language_model():
    """In fp64: timing decides where a batch is cut, and in fp32 that alone moves the weights by 2e-5."""
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=20, tie_word_embeddings=True, **shape)
    ).double()


def collate(rows):
    texts = [row["input_ids"] for row in rows]
    labels = pad_sequence(texts, True, -100)
    return {
        "input_ids": pad_sequence(texts, True),
        "attention_mask": labels.ne(-100).long(),
        # Nothing predicts the first token, but older Trainers would count it.
        "labels": labels.index_fill(1, torch.tensor(0), -100),
    }


def trainer_for(context, algorithm, model=None, kind=synclab.hf.Trainer, rows=ROWS, callbacks=(), **more):
    arguments = training_arguments(
        context, **{"per_device_train_batch_size": 4, "num_train_epochs": 1, **more}
    )
    own = {} if algorithm is None else {"algorithm": algorithm}
    model = language_model() if model is None else model
    return quietly(kind(model, arguments, collate, rows, ROWS[:20], callbacks=list(callbacks), **own))


def trained(*arguments, resume=None, **keywords):
    trainer = trainer_for(*arguments, **keywords)
    trainer.train(resume)
    return weights(trainer.model)


class Unequal(synclab.hf.Trainer):
    """Rank 1 is slow. A subclass that replaces a method without calling it keeps working, too."""

    def training_step(self, model, inputs, num_items_in_batch=None):
        self.sizes = [*getattr(self, "sizes", ()), len(inputs["labels"])]
        compute_for(0.012 * len(inputs["labels"]) * dist.get_rank())
        return transformers.Trainer.training_step(self, model, inputs, num_items_in_batch)


class MeanOfRows(Unequal):
    """Its loss ignores the count of tokens, as many do."""

    def compute_loss(self, model, inputs, **_):
        return model(input_ids=inputs["input_ids"][:, :2]).logits.square().mean()


def one_process(accumulate, by_rows=False):
    model = language_model()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for epoch in range(2):
        for rows in torch.randperm(97, generator=torch.Generator().manual_seed(epoch)).split(8 * accumulate):
            batch = collate([ROWS[row] for row in rows])
            (
                model(batch["input_ids"][:, :2]).logits.square().mean() if by_rows else model(**batch).loss
            ).backward()
            optimizer.step()
            optimizer.zero_grad()
    return weights(model)


@simulated_devices()
def with_unequal_batches(context):
    cases = [(Unequal, 2, True), (Unequal, 1, False), (MeanOfRows, 1, True)]
    for kind, accumulate, across in cases:
        flags = {"gradient_accumulation_steps": accumulate, "average_tokens_across_devices": across}
        trainer = trainer_for(
            context, BatchOrchestration(), kind=kind, num_train_epochs=2, **flags, **PLAIN_SGD
        )
        trainer.train()
        assert_close(weights(trainer.model), one_process(accumulate, kind is MeanOfRows))
        assert trainer.sizes[-2] != 4, trainer.sizes


@simulated_devices()
def with_micro_batches(context):
    for kind, accumulate in ((Unequal, 2), (MeanOfRows, 1)):
        flags = {"gradient_accumulation_steps": accumulate, "include_num_input_tokens_seen": "non_padding"}
        algorithm = BatchOrchestration(max_batch_size=[2, 3])
        trainer = trainer_for(context, algorithm, kind=kind, num_train_epochs=2, **flags, **PLAIN_SGD)
        trainer.train()
        assert_close(weights(trainer.model), one_process(accumulate, kind is MeanOfRows))
        assert max(trainer.sizes) <= 2 + context.worker.rank
        # A rank without a share of the last batch trains on two samples, at a weight of 0.
        assert 0 <= trainer.state.num_input_tokens_seen - 2 * sum(map(len, TEXTS)) <= 2 * 2 * 12


def on_the_real_clock(context):
    """If DDP's wait for rank 1 before a forward pass were taken for work, both would seem equally slow."""
    trainer = trainer_for(context, BatchOrchestration(), kind=Unequal, rows=ROWS[:96], num_train_epochs=2)
    trainer.train()
    assert context.worker.rank == 0 or min(trainer.sizes) == 2, trainer.sizes


def as_the_stock_trainer(context):
    flags = {"rows": ROWS[:48], "gradient_accumulation_steps": 2, "num_train_epochs": 2, **PLAIN_SGD}
    stock = trained(context, None, kind=transformers.Trainer, **flags)
    for algorithm in (None, GradientSync(), Auto()):
        assert_close(trained(context, algorithm, **flags), stock)


def out_of_lockstep(context):
    class HoldingBack(transformers.TrainerCallback):
        def on_step_begin(self, _arguments, state, *_, **__):
            if context.worker.rank == 0 and state.global_step == 0:
                eventually(Path("ahead").exists, 30)
            if context.worker.rank == 1 and state.global_step == 7:
                Path("ahead").touch()

    flags = {"rows": ROWS[:96], "callbacks": [HoldingBack()], "include_num_input_tokens_seen": "non_padding"}
    trainer = trainer_for(context, LocalSGD(every=8), **flags)
    trainer.train()
    assert trainer.state.num_input_tokens_seen == sum(map(len, TEXTS[:96]))
    assert [each["step"] for each in trainer.state.log_history if "loss" in each] == list(range(1, 13))


def opened_and_resumed(context):
    def lora():
        return peft.get_peft_model(
            language_model(), peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"])
        )

    opens = {
        language_model: transformers.AutoModelForCausalLM.from_pretrained,
        lora: lambda folder: peft.PeftModel.from_pretrained(language_model(), folder),
    }
    for make, opened in opens.items():
        flags = {"folder": make.__name__, "learning_rate": 0.01, "save_strategy": "steps", "save_steps": 5}
        rule = {"every": 3, "outer_momentum": 0.5, "codec": "int8"}
        unbroken = trained(context, LocalSGD(**rule), make(), **flags)
        dist.barrier()
        assert_close(weights(opened(f"{make.__name__}/checkpoint-13")), unbroken, 1e-6)
        assert not torch.equal(
            *(torch.cat([*map(torch.flatten, each.values())]) for each in (unbroken, weights(make())))
        )
        resume = f"{make.__name__}/checkpoint-5"
        assert_close(
            trained(context, LocalSGD(**rule), make(), resume=resume, **flags | {"folder": "again"}),
            unbroken,
            0,
        )


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(ROWS[:40])


def on_a_stream(context):
    for algorithm in (LocalSGD(every=2), MeanFusion(), Auto()):
        trainer = trainer_for(context, algorithm, rows=Stream(), max_steps=12, gradient_accumulation_steps=2)
        trainer.train()
        dist.all_gather_object(ranks := [None, None], weights(trainer.model))
        assert_same_bits(ranks)
        assert trainer.state.global_step == 12


def with_a_curious_callback(context):
    class Curious(transformers.TrainerCallback):
        def on_train_begin(self, *_, train_dataloader, **__):
            next(iter(train_dataloader))

        def on_step_end(self, *_, **__):
            len(trainer.get_train_dataloader())

    trainer = trainer_for(context, Auto(), callbacks=[Curious()], **PLAIN_SGD)
    trainer.train()
    assert_close(weights(trainer.model), trained(context, Auto(), **PLAIN_SGD))


def evaluated(context):
    flags = {"learning_rate": 0.0, "eval_strategy": "epoch", "eval_on_start": True, "rows": ROWS[:25]}
    losses = []
    for algorithm in (None, BatchOrchestration(), LocalSGD(every=3, balance="steps")):
        trainer = trainer_for(context, algorithm, **flags)
        trainer.train()
        losses += [each["eval_loss"] for each in trainer.state.log_history if "eval_loss" in each]
    assert losses == pytest.approx([losses[0]] * 6)


def as_in_the_manual(context):
    examples = list(filter(OTHER_INTEGRATIONS.search, blocks("python")))
    assert len(examples) == 2
    for code in examples:
        model, rows = language_model(), [ROWS[3]] * 8
        given = {"synclab": synclab, "model": model, "args": training_arguments(context), "data": rows}
        given |= {"optimizer": torch.optim.SGD(model.parameters()), "epochs": 2, "validate": weights}
        given |= {
            "loader": torch.utils.data.DataLoader(rows, 2),
            "loss_of": lambda net, batch: net(**batch).loss,
        }
        exec(code, given)
        if "sync" in given:
            given["sync"].finish()
        trains = "backward" in code or ".train()" in code
        assert trains != torch.equal(model.lm_head.weight, language_model().lm_head.weight)


def misused(context):
    with pytest.raises(ValueError, match="already wrapped"):
        trained(context, LocalSGD(), DistributedDataParallel(language_model()))
    with pytest.raises(ValueError, match="an object such as"):
        trainer_for(context, "diloco")


CASES = [
    with_unequal_batches,
    with_micro_batches,
    on_the_real_clock,
    as_the_stock_trainer,
    out_of_lockstep,
    opened_and_resumed,
    on_a_stream,
    with_a_curious_callback,
    evaluated,
    as_in_the_manual,
    misused,
]


def all_cases(context):
    for case in CASES:
        try:
            case(context)
        except Exception:
            Path(f"failure{context.worker.rank}").write_text(traceback.format_exc())
            raise


@pytest.mark.slow
def test_tokens_checkpoints_adapters_and_streams():
    try:
        on_ranks(2, all_cases)
    finally:
        print(*(path.read_text() for path in Path().glob("failure*")))


def rows_trained_on(context, resume=None):
    seen = []

    class Noting(synclab.hf.Trainer):
        def training_step(self, model, inputs, *more):
            seen.append((self.state.global_step, inputs.pop("row").tolist()))
            return super().training_step(model, inputs, *more)

    rows = [each | {"row": row} for row, each in enumerate(ROWS[:96])]
    flags = {"num_train_epochs": 2, "save_strategy": "steps", "save_steps": 4, "remove_unused_columns": False}
    trainer = trainer_for(context, LocalSGD(every=2), kind=Noting, rows=rows, **flags)
    trainer.data_collator = lambda some: collate(some) | {"row": torch.tensor([each["row"] for each in some])}
    trainer.train(resume and f"{trainer.args.output_dir}/{resume}")
    return seen


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 4])
def test_a_restart_on_another_number_of_ranks_keeps_the_place_in_the_data(ranks):
    before = [rows for own in on_ranks(2, rows_trained_on) for step, rows in own if step < 8]
    after = [rows for own in on_ranks(ranks, rows_trained_on, "checkpoint-8") for _, rows in own]
    assert sorted(row for rows in (*before, *after) for row in rows) == sorted(2 * list(range(96)))


def test_the_trainer_still_has_what_is_wrapped():
    replaced = [*Training.REPLACES, *Totals.REPLACES, *UsesOfAgreedModel.REPLACES]
    assert all(
        callable(getattr(transformers.Trainer, name))
        for name in [*replaced, "_prepare_context_parallel_inputs"]
    )
    assert callable(transformers.Trainer.create_accelerator_and_postprocess)
    assert isinstance(transformers.TrainingArguments._setup_devices, cached_property)
    given = inspect.signature(transformers.Trainer._run_epoch).parameters
    assert {"epoch", "epochs_trained", "steps_trained_in_current_epoch", "train_dataloader"} <= given.keys()
    assert (
        list(inspect.signature(transformers.Trainer._maybe_log_save_evaluate).parameters)[-2] == "start_time"
    )


def test_an_untested_version_gets_a_warning(monkeypatch):
    monkeypatch.setattr(versions.transformers, "__version__", "6.0.0")
    with pytest.warns(UserWarning, match=r"tested with transformers 5\.3 to 5\.27, and this is 6\.0\.0"):
        versions.warn_if_untested()


def test_a_version_that_is_too_old_is_refused_in_one_line(monkeypatch):
    monkeypatch.setattr(versions.transformers, "__version__", "4.57.6")
    with pytest.raises(ImportError, match=r"needs transformers 5\.3 to 5\.27, and this is 4\.57\.6.*wrap"):
        synclab.hf.Trainer(algorithm=Auto())
