"""The small regression model that the contract suite trains, and a single-process oracle for it."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule as ModuleBase
else:
    ModuleBase = object

ROWS = 44
"""The number of training samples. On two ranks, an epoch is five batches of 4 and one of 2."""
RATE = 0.05


class Seen(NamedTuple):
    """The record of one training batch: when it came, the learning rate, and its samples."""

    epoch: int
    batch: int
    step: int
    rate: float
    rows: list[int]


@cache
def _table() -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(100, 20, generator=generator)
    return inputs, 3 + inputs @ torch.randn(20, 2, generator=generator) / 5


def network(*middle: nn.Module) -> nn.Sequential:
    """The same two-layer network at every call, with the layers ``middle`` in between."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(20, 24), *middle, nn.Tanh(), nn.Linear(24, 2))


def loss_of(net: nn.Module, rows: Tensor) -> Tensor:
    """The mean squared error on the samples with these row numbers."""
    inputs, targets = (part[rows].to(next(net.parameters()).dtype) for part in _table())
    loss: Tensor = (net(inputs) - targets).square().mean()
    return loss


@cache
def first_loss() -> float:
    """The untrained network's loss on all samples."""
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        return float(loss_of(network(), torch.arange(ROWS)))


def weights(module: nn.Module) -> dict[str, Tensor]:
    """Copies of the tensors in the module's ``state_dict``."""
    return {name: value.clone() for name, value in module.state_dict().items() if isinstance(value, Tensor)}


class Probe(ModuleBase):
    """A model that records the batches that it trains on, and the weights that it validates.

    ``Rank.module`` makes it a LightningModule of the namespace in use.
    """

    def __init__(self, middle: Iterable[nn.Module] = (), momentum: float = 0.0) -> None:
        super().__init__()
        self.net = network(*middle)
        self.momentum = momentum
        self.lr = RATE
        self.seen: list[Seen] = []
        self.validated: list[dict[str, Tensor]] = []

    def training_step(self, batch: Any, index: int) -> Any:
        rows = torch.cat(batch) if isinstance(batch, list) else batch
        rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        self.seen.append(Seen(self.current_epoch, index, self.global_step, rate, rows.tolist()))
        loss = self.loss(rows)
        self.log("loss", loss.detach().float(), batch_size=len(rows))
        return loss

    def loss(self, rows: Tensor) -> Tensor:
        return loss_of(self.net, rows)

    def validation_step(self, batch: Tensor, index: int, dataloader_idx: int = 0) -> None:
        self.validated.append(weights(self.net))
        self.log("score", loss_of(self.net, batch).float(), sync_dist=True, batch_size=len(batch))

    def test_step(self, batch: Tensor, index: int) -> None:
        self.validation_step(batch, index)

    def predict_step(self, batch: Tensor) -> Tensor:
        return loss_of(self.net, batch)

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), self.lr, self.momentum)


def one_process(seen_by_rank: list[list[Seen]], clip: float | None = None) -> dict[str, Tensor]:
    """The weights that plain PyTorch reaches in one process, on the ranks' batches joined step by step."""
    steps: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for records in seen_by_rank:
        for seen in records:
            steps[seen.step][seen.batch] += seen.rows
    net = network()
    optimizer = torch.optim.SGD(net.parameters(), RATE)
    for _, batches in sorted(steps.items()):
        optimizer.zero_grad()
        torch.stack([loss_of(net, torch.tensor(rows)) for rows in batches.values()]).mean().backward()
        if clip is not None:
            nn.utils.clip_grad_norm_(net.parameters(), clip)
        optimizer.step()
    return weights(net)
