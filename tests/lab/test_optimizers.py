"""The optimisers that a task can name, under Lightning's loop."""

import copy

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from schedulefree import AdamWScheduleFree
from torch.utils.data import DataLoader

from synclab.lab.runs.fitting import QUIET
from synclab.lab.runs.snapshots import in_eval_mode
from synclab.lab.tasks.classifiers import MLP, ResNet
from synclab.lab.tasks.optimizers import OPTIMIZERS
from synclab.lab.tasks.parts import rate_factor
from synclab.lab.tasks.transformer import Transformer
from tests.support import Hook, assert_close, weights

STEPS = 8
LR = 0.01
WARMUP = 0.25
TOKENS = torch.arange(5)[None]
BATCH = (TOKENS[:, :-1], TOKENS[:, 1:])


def model_with(optimizer):
    torch.manual_seed(0)
    return Transformer(5, 4, 8, 1, 2, clip=None, optimizer=optimizer, lr=LR, warmup=WARMUP)


def fit(model, ckpt_path=None, callbacks=(), **flags):
    """Saves half-way, in 4.ckpt."""
    saver = ModelCheckpoint(
        ".", "{step}", auto_insert_metric_name=False, every_n_train_steps=4, save_top_k=-1
    )
    flags = {**QUIET, "enable_checkpointing": True, "limit_val_batches": 0, "num_sanity_val_steps": 0} | flags
    trainer = Trainer(accelerator="cpu", devices=1, max_steps=STEPS, callbacks=[saver, *callbacks], **flags)
    loader = DataLoader([BATCH] * 4, batch_size=None, collate_fn=tuple)
    trainer.fit(model, loader, loader, ckpt_path=ckpt_path)
    return weights(model)


def step_by_hand(model, *optimizers):
    model.zero_grad()
    model.training_step(BATCH).backward()
    for optimizer in optimizers:
        optimizer.step()


@pytest.mark.filterwarnings("ignore:Checkpoint directory", "ignore:You're resuming")
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_lowers_the_loss_and_resumes_where_it_was(name):
    model = model_with(name)
    before = model.training_step(BATCH)
    unbroken = fit(model)
    assert model.training_step(BATCH) < before
    assert_close(fit(model_with(name), "4.ckpt"), unbroken)


def test_muon_takes_the_hidden_matrices_and_adamw_the_rest_under_one_schedule(monkeypatch):
    # PyTorch's Muon, without its rounding.
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    model = model_with("muon")
    block = model.blocks[0]
    hidden = [layer.weight for layer in (block.qkv, block.mix, block.up, block.down)]
    rest = [weight for weight in model.parameters() if weight not in set(hidden)]
    muon = torch.optim.Muon(hidden, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    adamw = torch.optim.AdamW(rest, betas=(0.9, 0.95), weight_decay=0.1, fused=True)
    for step in range(STEPS):
        for optimizer in (muon, adamw):
            optimizer.param_groups[0]["lr"] = LR * rate_factor(step, STEPS, WARMUP)
        step_by_hand(model, muon, adamw)
    assert_close(fit(model_with("muon")), weights(model))


def test_a_copy_of_muon_steps_the_copy_of_its_model():
    model = model_with("muon")
    optimizer = model.configure_optimizers()
    twin, twins_optimizer = copy.deepcopy((model, optimizer))
    step_by_hand(twin, twins_optimizer)
    step_by_hand(model, optimizer)
    assert_close(weights(twin), weights(model), 0)


def test_muon_refuses_a_model_without_a_hidden_matrix():
    with pytest.raises(ValueError, match="Use optimizer: adamw"):
        MLP([4, 2], optimizer="muon").configure_optimizers()


def test_schedule_free_shows_its_eval_weights_to_validation_checkpoints_and_the_end():
    model = model_with("schedule_free")
    optimizer = AdamWScheduleFree(model.parameters(), LR, (0.9, 0.95), weight_decay=0.1, warmup_steps=2)
    expected = {}
    for step in range(1, STEPS + 1):
        optimizer.train()
        step_by_hand(model, optimizer)
        optimizer.eval()
        expected[step] = weights(model)

    validated = {}
    watch = Hook(on_validation_end=lambda trainer, own: validated.update({trainer.global_step: weights(own)}))
    final = fit(model_with("schedule_free"), callbacks=[watch], limit_val_batches=1, val_check_interval=3)
    assert_close(validated[3], expected[3])
    assert_close(dict(torch.load("4.ckpt")["state_dict"]), expected[4])
    assert_close(final, expected[STEPS])


def test_a_snapshot_has_schedule_frees_eval_weights_and_leaves_training_alone():
    model = model_with("schedule_free")
    optimizer = AdamWScheduleFree(model.parameters(), LR)
    optimizer.train()
    for _ in range(STEPS):
        step_by_hand(model, optimizer)
    trained = weights(model)
    judged = in_eval_mode({}, [optimizer])
    assert_close(weights(model), trained, 0)
    optimizer.eval()
    assert_close([judged[parameter] for parameter in model.parameters()], list(model.parameters()), 0)


def test_schedule_free_refuses_batch_norm():
    with pytest.raises(ValueError, match="BatchNorm's running statistics"):
        ResNet([4], optimizer="schedule_free").configure_optimizers()
