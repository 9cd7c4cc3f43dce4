"""Contract cases for Lightning's Trainer flags, callbacks and entry points."""

import io
import math
import pickle
from contextlib import redirect_stderr
from datetime import timedelta
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from synclab.testing.case import Rank, case, expect, expect_close, expect_error, rows
from synclab.testing.probe import RATE, Probe, weights


def _in_precision(rank: Rank, precision: str, dtype: torch.dtype) -> None:
    module = rank.module()
    rank.train(module, precision=precision)
    expect({parameter.dtype for parameter in module.parameters()} == {dtype}, f"the weights are not {dtype}")


@case()
def bf16_weights(rank: Rank) -> None:
    _in_precision(rank, "bf16-true", torch.bfloat16)


@case()
def bf16_mixed(rank: Rank) -> None:
    _in_precision(rank, "bf16-mixed", torch.float32)


@case()
def double_precision(rank: Rank) -> None:
    _in_precision(rank, "64-true", torch.float64)


class Overflowing(Probe):
    """Has an infinite loss in rank 1's second batch."""

    def loss(self, rows: Tensor) -> Tensor:
        return super().loss(rows) * (math.inf if self.global_rank == 1 and len(self.seen) == 2 else 1)


@case()
def overflow_on_one_rank(rank: Rank) -> None:
    scaler = torch.amp.GradScaler("cpu", init_scale=256.0)
    rank.train(rank.module(Overflowing), plugins=(rank.pl.plugins.MixedPrecision("16-mixed", "cpu", scaler),))
    expect(scaler.get_scale() >= 128, "one overflow spoilt later steps too")


@case()
def an_exponential_average_of_the_weights(rank: Rank) -> None:
    module = rank.module()
    averaging = rank.pl.callbacks.EMAWeightAveraging(decay=0.5)
    rank.train(module, callbacks=[averaging], val_check_interval=3)
    expect_close(weights(module.net), module.validated[-1], "fit did not end with the average", 1e-6)


@case()
def stochastic_weight_averaging(rank: Rank) -> None:
    averaging = rank.pl.callbacks.StochasticWeightAveraging(RATE, swa_epoch_start=2, device=None)
    rank.train(rank.module(middle=[nn.BatchNorm1d(24)]), callbacks=[averaging], max_epochs=3)


class Reporting(Probe):
    """Logs a value with ``sync_dist=True`` in every step."""

    def loss(self, rows: Tensor) -> Tensor:
        self.log("rank", float(self.global_rank), sync_dist=True, on_step=True, on_epoch=True, batch_size=1)
        return super().loss(rows)


@case()
def logging_with_sync_dist_and_a_stop_in_mid_round(rank: Rank) -> None:
    logger = rank.pl.loggers.CSVLogger(".", version=0)
    trainer = rank.train(
        rank.module(Reporting), max_epochs=2, max_steps=7, logger=logger, log_every_n_steps=2
    )
    expect(trainer.global_step == 7, f"max_steps=7 ended at step {trainer.global_step}")
    rank.expect_same(trainer.callback_metrics["rank_epoch"], "a value logged with sync_dist")


@case()
def early_stopping(rank: Rank) -> None:
    stopper = rank.pl.callbacks.EarlyStopping("score", min_delta=99, patience=1)
    trainer = rank.train(rank.module(), max_epochs=-1, callbacks=[stopper])
    expect(trainer.current_epoch == 2, f"it stopped after {trainer.current_epoch} epochs, not 2")


@case()
def a_time_limit_and_checkpoints_by_time(rank: Rank) -> None:
    moment = timedelta(seconds=0.05)
    saver = rank.pl.callbacks.ModelCheckpoint(".", train_time_interval=moment / 1e3)
    rank.train(rank.module(), max_epochs=-1, max_time=moment, min_steps=8, callbacks=[saver])
    expect(saver.best_model_path, "no checkpoint was saved")


@case()
def fast_dev_run_and_overfit_batches(rank: Rank) -> None:
    rank.train(rank.module(), fast_dev_run=5)
    rank.train(rank.module(), overfit_batches=4)


@case()
def fit_twice(rank: Rank) -> None:
    module = rank.module()
    trainer = rank.train(module)
    trainer.fit_loop.max_epochs = 2
    trainer.fit(module, rows(), rows(4))
    rank.expect_trained(module)
    expect(trainer.global_step == 12, f"two fits of 6 steps ended at step {trainer.global_step}")


@case()
def validate_test_and_predict_after_fit(rank: Rank) -> None:
    module = rank.module()
    saver = rank.pl.callbacks.ModelCheckpoint(".", monitor="score")
    trainer = rank.train(module, max_epochs=2, callbacks=[saver])
    last = float(trainer.callback_metrics["score"])
    (again,) = trainer.validate(module, rows(4), verbose=False)
    expect_close(again["score"], last, "fit ended with another model than it last validated", 1e-5)
    (best,) = trainer.test(module, rows(4), ckpt_path="best", verbose=False)
    expect_close(best["score"], float(saver.best_model_score), "the best checkpoint scores otherwise", 1e-5)
    # Outside fit, a node of an elastic job works by itself.
    batches = 4 if rank.is_elastic else 2
    expect(len(trainer.predict(module, rows(16))) == batches, f"predict did not give {batches} batches")


@case()
def the_learning_rate_finder(rank: Rank) -> None:
    module = rank.module()
    before = weights(module)
    trainer = rank.trainer()
    tuner = import_module(f"{rank.pl.__name__}.tuner").Tuner(trainer)
    with redirect_stderr(io.StringIO()):
        found = tuner.lr_find(module, rows(), num_training=7, max_lr=0.1, update_attr=False)
    expect(found.results["loss"], "it recorded no loss")
    expect_close(weights(module), before, "the search changed the weights")
    trainer.fit(module, rows(), rows(4))
    rank.expect_trained(module)


@case()
def the_learning_rate_finder_as_a_callback(rank: Rank) -> None:
    finder: Any = rank.pl.callbacks.LearningRateFinder(max_lr=0.1, num_training_steps=5, update_attr=False)
    with redirect_stderr(io.StringIO()):
        rank.train(rank.module(), callbacks=[finder])


@case()
def pickled_as_spawn_does(rank: Rank) -> None:
    module = rank.module()
    trainer = pickle.loads(pickle.dumps(rank.trainer()))
    trainer.fit(module, rows(), rows(4))
    rank.expect_trained(module)


@case()
def ranks_with_unlike_flags_stop(rank: Rank) -> None:
    with expect_error("accumulate_grad_batches"):
        rank.fit(rank.module(), accumulate_grad_batches=1 + rank.number)
    expect(not rank.has_trained, "it stopped only after a step")


@case()
def ranks_with_unlike_models_stop(rank: Rank) -> None:
    module = rank.module()
    module.extra = nn.Parameter(torch.zeros(2, 3) if rank.number else torch.zeros(3, 2))
    with expect_error("extra"):
        rank.fit(module)
    expect(not rank.has_trained, "it stopped only after a step")
