"""Contract cases for the kinds of module, optimiser and scheduler that users have."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from synclab.testing.case import Rank, case, expect, expect_close, rows
from synclab.testing.probe import RATE, Probe, loss_of, network, weights


class Branching(Probe):
    """Has a parameter that only rank 1 uses, and one that no rank does."""

    def __init__(self) -> None:
        super().__init__()
        self.branch = nn.Parameter(torch.zeros(()))
        self.unused = nn.Parameter(torch.ones(2))

    def loss(self, rows: Tensor) -> Tensor:
        return super().loss(rows) + ((self.branch - 1).square() if self.global_rank == 1 else 0)


@case()
def a_branch_of_one_rank_and_an_unused_parameter(rank: Rank) -> None:
    module = rank.module(Branching)
    rank.train(module, strategy=rank.subject.make(find_unused_parameters=True))
    expect(module.unused.grad is None and module.unused.eq(1).all(), "the unused parameter was touched")
    expect(module.branch > 0 or not rank.subject.repeatable, "the branch of rank 1 was not trained")


class Thawing(Probe):
    """Unfreezes its first layer in the second epoch."""

    def __init__(self) -> None:
        super().__init__()
        self.net[0].requires_grad_(False)

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.net[-1].parameters(), RATE)

    def on_train_epoch_start(self) -> None:
        if self.current_epoch == 1:
            self.net[0].requires_grad_(True)
            self.trainer.optimizers[0].add_param_group({"params": list(self.net[0].parameters())})


@case()
def a_backbone_unfrozen_in_mid_training(rank: Rank) -> None:
    module = rank.module(Thawing)
    rank.train(module, max_epochs=2)
    first, last = (validated["0.weight"] for validated in module.validated)
    expect_close(first, weights(network())["0.weight"], "the frozen backbone moved")
    expect(not torch.equal(first, last), "the unfrozen backbone did not move")


@case()
def batch_norm_and_a_last_batch_of_three(rank: Rank) -> None:
    module = rank.module(middle=[nn.BatchNorm1d(24)])
    rank.train(module, rows(43))
    state = weights(module.net)
    rank.expect_same(state, "their statistics")
    expect(state["1.running_mean"].any() and state["1.num_batches_tracked"] > 0, "no statistics were kept")
    expect(state["1.num_batches_tracked"].dtype == torch.int64, "the counter is no integer")


class Odd(Probe):
    """Has parameters and buffers of unusual shapes, layouts and dtypes."""

    def __init__(self) -> None:
        super().__init__()
        self.tied = self.net[0].weight
        self.scalar = nn.Parameter(torch.zeros(()))
        self.phase = nn.Parameter(torch.zeros(2, dtype=torch.complex64))
        self.wide = nn.Parameter(torch.zeros(3, 5, dtype=torch.float64).T)
        self.empty = nn.Parameter(torch.zeros(0))
        self.kernel = nn.Parameter(torch.zeros(2, 3, 2, 2).to(memory_format=torch.channels_last))
        self.codes = nn.Parameter(torch.arange(3, dtype=torch.int8), requires_grad=False)
        self.register_buffer("mask", torch.tensor([0.5, -math.inf]))
        self.register_buffer("flags", torch.tensor([True, False]))
        self.register_buffer("cache", torch.zeros(2), persistent=False)

    def get_extra_state(self) -> dict[str, int]:
        return {"answer": 42}

    def set_extra_state(self, state: dict[str, int]) -> None:
        pass

    def loss(self, rows: Tensor) -> Tensor:
        odd = self.scalar, self.phase, self.wide, self.empty, self.kernel
        pull = sum((parameter - 1 - self.global_rank).abs().square().sum().float() for parameter in odd)
        return super().loss(rows) + pull / 10


@case()
def odd_parameters(rank: Rank) -> None:
    module = rank.module(Odd)
    before = weights(module)
    rank.train(module)
    after = weights(module)
    expect(module.tied is module.net[0].weight, "tied weights came apart")
    expect(all(after[name].dtype == before[name].dtype for name in before), "a dtype changed")
    for name in ("codes", "mask", "flags"):
        expect_close(after[name], before[name], f"the constant {name} changed")
    if rank.subject.exact:
        for name in ("scalar", "phase", "wide", "kernel"):
            expect(after[name].real.gt(0).all(), f"{name} was not trained")


class Sparse(Probe):
    """Has an embedding with sparse gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(100, 2, sparse=True)

    def loss(self, rows: Tensor) -> Tensor:
        return super().loss(rows) + self.table(rows).square().mean()  # type: ignore[no-any-return]


@case(refusable=True)
def sparse_gradients(rank: Rank) -> None:
    rank.train(rank.module(Sparse))


class Recomputing(Probe):
    """Builds its network late, and recomputes the activations in the backward pass."""

    def __init__(self) -> None:
        super().__init__()
        del self.net

    def configure_model(self) -> None:
        self.net = network()

    def loss(self, rows: Tensor) -> Tensor:
        return checkpoint(loss_of, self.net, rows, use_reentrant=False)  # type: ignore[no-any-return]


@case()
def configure_model_and_activation_checkpoints(rank: Rank) -> None:
    strategy = rank.subject.make(static_graph=True, gradient_as_bucket_view=True)
    rank.train(rank.module(Recomputing), strategy=strategy)


@case()
def compiled(rank: Rank) -> None:
    module = rank.module()
    module.net = torch.compile(module.net, backend="eager")
    rank.train(module, rows(40))


@case()
def weights_loaded_before_fit(rank: Rank) -> None:
    module = rank.module()
    bias = dict(module.named_parameters())["net.0.bias"]
    bias.data[0] = 50.0 + rank.number
    rank.train(module)
    expect(abs(bias[0] - 50) < 0.1, f"rank 0's weight of 50 became {bias[0]:.3g}")


class Manual(Probe):
    """Steps two optimisers itself."""

    automatic_optimization = False

    def configure_optimizers(self) -> Any:
        return [torch.optim.SGD(self.net[index].parameters(), RATE) for index in (0, -1)]

    def training_step(self, batch: Any, index: int) -> None:
        optimizers: Any = self.optimizers()
        self.zero_grad()
        self.manual_backward(super().training_step(batch, index))
        for optimizer in optimizers:
            optimizer.step()


@case(refusable=True)
def manual_optimisation_with_two_optimisers(rank: Rank) -> None:
    rank.train(rank.module(Manual))


class Toggling(Manual):
    """As a GAN does, it freezes one half while it trains the other."""

    def training_step(self, batch: Any, index: int) -> None:
        optimizers: Any = self.optimizers()
        for optimizer in optimizers:
            with self.toggled_optimizer(optimizer):
                optimizer.zero_grad()
                self.manual_backward(Probe.training_step(self, batch, index))
                optimizer.step()


@case(refusable=True)
def optimisers_that_take_turns(rank: Rank) -> None:
    rank.train(rank.module(Toggling), strategy=rank.subject.make(find_unused_parameters=True))


class Sharded(Probe):
    """Shards its optimiser's state over the ranks."""

    def configure_optimizers(self) -> Any:
        from torch.distributed.optim import ZeroRedundancyOptimizer

        return ZeroRedundancyOptimizer(self.parameters(), torch.optim.SGD, lr=RATE, momentum=0.5)


@case(refusable=True)
def a_sharded_optimiser(rank: Rank) -> None:
    rank.train(rank.module(Sharded), callbacks=[rank.pl.callbacks.ModelCheckpoint(".")])


def _warm_up_and_decay(step: int, steps: int) -> float:
    return min((step + 1) / 3, (1 + math.cos(math.pi * step / steps)) / 2)


class Scheduled(Probe):
    """Warms its learning rate up, and then decays it."""

    def configure_optimizers(self) -> Any:
        optimizer = super().configure_optimizers()
        steps = int(self.trainer.estimated_stepping_batches)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: _warm_up_and_decay(step, steps))
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


@case()
def warm_up_and_cosine_decay(rank: Rank) -> None:
    module = rank.module(Scheduled)
    rank.train(module, max_epochs=2)
    wanted = [RATE * _warm_up_and_decay(seen.step, 12) for seen in module.seen]
    expect_close([seen.rate for seen in module.seen], wanted, "the rates do not follow the schedule", 1e-12)


class Plateau(Probe):
    """Lowers its learning rate by the validation score."""

    def configure_optimizers(self) -> Any:
        optimizer = super().configure_optimizers()
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=1.0)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": "score"}}


@case()
def a_scheduler_that_watches_validation(rank: Rank) -> None:
    rate = rank.train(rank.module(Plateau), max_epochs=2).optimizers[0].param_groups[0]["lr"]
    rank.expect_same(rate, "their rates")
    expect(rate < RATE, "the rate was never lowered")
