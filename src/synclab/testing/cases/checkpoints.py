"""Contract cases for saving checkpoints and resuming from them."""

import os
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synclab.testing.case import Rank, case, expect, expect_close, expect_error
from synclab.testing.probe import Probe, weights


class Noisy(Probe):
    """Draws from every generator, as dropout and augmentation do."""

    def loss(self, rows: Tensor) -> Tensor:
        return super().loss(rows) * (0.7 + (torch.rand(()) + random.random() + np.random.rand()) / 5)


def _module(rank: Rank, seed: int = 0) -> Probe:
    module: Probe = rank.module(Noisy if rank.subject.repeatable else Probe, momentum=0.5)
    for set_seed in (torch.manual_seed, random.seed, np.random.seed):
        set_seed(10 * seed + rank.number)
    return module


def _saving(rank: Rank, **when: Any) -> dict[str, Any]:
    """Trainer flags that keep every checkpoint as ``saved/step=N.ckpt``."""
    return {"callbacks": [rank.pl.callbacks.ModelCheckpoint("saved", "{step}", save_top_k=-1, **when)]}


def _resume(rank: Rank, step: int, **when: Any) -> None:
    """Train two epochs, train again from the checkpoint at ``step``, and compare the two."""
    unbroken = _module(rank)
    rank.train(unbroken, max_epochs=2, **_saving(rank, **when))
    resumed = _module(rank, seed=1)
    rank.train(resumed, max_epochs=2, ckpt_path=f"saved/step={step}.ckpt")
    expect((resumed.seen[0].step, resumed.global_step) == (step, 12), "it did not go on from the saved step")
    if rank.subject.repeatable or rank.subject.exact:
        tolerance = 0.0 if rank.subject.repeatable else 1e-5
        expect_close(
            weights(resumed), weights(unbroken), "the resumed run is not the unbroken one", tolerance
        )


@case()
def resume_from_an_epochs_end(rank: Rank) -> None:
    _resume(rank, 6)


@case()
def resume_in_mid_epoch_and_mid_round(rank: Rank) -> None:
    _resume(rank, 9, every_n_train_steps=9)


def _save_in_mid_epoch(rank: Rank) -> None:
    rank.fit(_module(rank), **_saving(rank, every_n_train_steps=5))


@case(ranks=1, setup=_save_in_mid_epoch)
def a_checkpoint_loads_in_plain_lightning(rank: Rank) -> None:
    saved = torch.load("saved/step=5.ckpt", weights_only=True)
    module = _module(rank)
    module.load_state_dict(saved["state_dict"])
    rank.train(module, strategy=rank.pl.strategies.DDPStrategy(), ckpt_path="saved/step=5.ckpt")


@contextmanager
def _says_what_was_reset(rank: Rank) -> Iterator[None]:
    """Context in which rank 0 must warn that some state starts afresh."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    has_warned = any("afresh" in str(warning.message) for warning in caught)
    expect(rank.number > 0 or has_warned, "no word of the reset")


@case(ranks=3, setup=_save_in_mid_epoch)
def resume_on_more_ranks(rank: Rank) -> None:
    with _says_what_was_reset(rank):
        rank.train(_module(rank), max_epochs=2, ckpt_path="saved/step=5.ckpt")


@case()
def resume_from_ddp(rank: Rank) -> None:
    rank.fit(_module(rank), strategy=rank.pl.strategies.DDPStrategy(), **_saving(rank))
    module = _module(rank)
    with _says_what_was_reset(rank):
        rank.train(module, max_epochs=2, ckpt_path="saved/step=6.ckpt")
    expect(module.seen[0].step == 6, "it did not go on from the saved step")


@case()
def resume_from_last_without_a_shared_disk(rank: Rank) -> None:
    Path(f"host{rank.number}").mkdir()
    os.chdir(f"host{rank.number}")
    rank.fit(_module(rank), **_saving(rank, save_last=True))
    module = _module(rank)
    rank.train(module, max_epochs=2, ckpt_path="last", **_saving(rank, save_last=True))
    expect(module.seen[0].step == 6, "this rank did not resume from rank 0's checkpoint")


@case()
def ranks_that_resume_from_unlike_steps_stop(rank: Rank) -> None:
    """A fixed group must stop with an error. In an elastic job, all go on from the furthest checkpoint."""
    rank.fit(_module(rank), **_saving(rank, every_n_train_steps=3))
    for other in ("saved/step=3.ckpt", None):
        module = _module(rank)
        path = other if rank.number else "saved/step=6.ckpt"
        if rank.is_elastic:
            rank.train(module, max_epochs=2, ckpt_path=path)
            expect(module.seen[0].step == 6, "this rank did not go on from the furthest checkpoint")
            continue
        with expect_error("resume", "step"):
            rank.fit(module, ckpt_path=path)
        expect(not module.seen, "it stopped only after a step")
