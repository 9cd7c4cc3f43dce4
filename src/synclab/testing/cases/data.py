"""Contract cases for the kinds of data loader that users have."""

from collections.abc import Iterable, Iterator
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from synclab.testing.case import Rank, StoppedWithCause, case, expect, expect_close, rows
from synclab.testing.probe import ROWS, Probe, one_process, weights


class Stream(IterableDataset[int]):
    """A data set without a length or indices."""

    def __init__(self, numbers: Iterable[int]) -> None:
        self.numbers = numbers

    def __iter__(self) -> Iterator[int]:
        return iter(self.numbers)


def expect_one_process(rank: Rank, module: Probe, clip: float | None = None) -> None:
    """If the subject is exact: each sample was used once, and the weights are those of one process."""
    if not rank.subject.exact:
        return
    seen = rank.gather(module.seen)
    used = sorted(row for of_rank in seen for record in of_rank if record.epoch == 0 for row in record.rows)
    expect(used == list(range(ROWS)), f"an epoch did not use each sample once: {used}")
    expect_close(weights(module.net), one_process(seen, clip), "the updates are not one process's", 1e-5)


@case()
def plain_training(rank: Rank) -> None:
    module = rank.module()
    trainer = rank.train(module, max_epochs=2, num_sanity_val_steps=1, val_check_interval=5)
    expect(trainer.global_step == 12, f"two epochs of 6 batches took {trainer.global_step} steps")
    expect(len(module.validated) == 3, f"it validated {len(module.validated)} times, not 3")
    expect_one_process(rank, module)


@case()
def accumulation_and_clipping(rank: Rank) -> None:
    module = rank.module()
    trainer = rank.train(module, accumulate_grad_batches=3, gradient_clip_val=4.0, max_epochs=2)
    expect(trainer.global_step == 4, f"12 batches in threes took {trainer.global_step} steps")
    expect_one_process(rank, module, clip=4.0)


@case(ranks=1)
def one_device(rank: Rank) -> None:
    module = rank.module()
    # An elastic job may grow, and so asks as much of its loader as a larger one.
    rank.train(module, rows(), use_distributed_sampler=rank.is_elastic)
    expect_one_process(rank, module)
    if not rank.is_elastic:
        rank.train(rank.module(), DataLoader(Stream(range(ROWS)), 4))


@case()
def loader_workers(rank: Rank) -> None:
    module = rank.module()
    rank.train(module, rows(shuffle=True, num_workers=1, multiprocessing_context="fork"), max_epochs=2)
    expect_one_process(rank, module)


@case(refusable=True)
def a_shard_of_its_own(rank: Rank) -> None:
    module = rank.module()
    own = range(24 * rank.number, 24 * (rank.number + 1))
    rank.train(module, DataLoader(own, 4, shuffle=True), use_distributed_sampler=False)  # type: ignore[arg-type]
    expect(
        {row for record in module.seen for row in record.rows} <= set(own), "it trained on another's shard"
    )


@case(refusable=True)
def streams(rank: Rank) -> None:
    rank.train(rank.module(), DataLoader(Stream(range(rank.number, ROWS, 2)), 4), max_epochs=2)


def _finishes_or_names_the_cause(rank: Rank, loader: Any) -> None:
    """With unequal numbers of batches, training must finish, or stop with an error that names them."""
    try:
        rank.train(rank.module(), loader, use_distributed_sampler=False)
    except RuntimeError as error:
        if "batches" not in str(error):
            raise
        raise StoppedWithCause from error


@case(refusable=True)
def five_and_seven_batches(rank: Rank) -> None:
    _finishes_or_names_the_cause(rank, rows(20 + 8 * rank.number))


@case(refusable=True)
def streams_of_five_and_seven_batches(rank: Rank) -> None:
    _finishes_or_names_the_cause(rank, DataLoader(Stream(range(20 + 8 * rank.number)), 4))


@case(refusable=True)
def several_training_loaders(rank: Rank) -> None:
    rank.train(rank.module(), [rows(), rows(12, 2)])


class Reloading(Probe):
    """Has a training loader of another length and batch size in each epoch."""

    def train_dataloader(self) -> Any:
        return rows(24 + 20 * self.current_epoch, 4 + self.current_epoch)

    def val_dataloader(self) -> Any:
        return [rows(5), rows(9)]


@case()
def reloaded_loaders_and_several_for_validation(rank: Rank) -> None:
    module = rank.module(Reloading)
    rank.trainer(max_epochs=2, reload_dataloaders_every_n_epochs=1).fit(module)
    rank.expect_trained(module)
    expect(module.global_step == 3 + 5, f"epochs of 3 and 5 batches took {module.global_step} steps")


class Fetching(Probe):
    """Takes its batch from ``dataloader_iter`` inside the training step."""

    def training_step(self, dataloader_iter: Any) -> Any:  # type: ignore[override]
        return super().training_step(*next(dataloader_iter)[:2])


@case(refusable=True)
def a_step_that_fetches_its_batch(rank: Rank) -> None:
    rank.train(rank.module(Fetching))
