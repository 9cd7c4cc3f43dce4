"""Copies of the agreed model, passed from the ranks to the launcher as files."""

import copy
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim import Optimizer

from synclab.core.optimizer_modes import modes_of
from synclab.lab.files import replacing


class Snapshot(TypedDict):
    """A copy of the model after one step."""

    step: int
    epoch: int
    train_loss: float | None
    state_dict: dict[str, Tensor]


class Snapshots:
    """A run's scratch folder as a queue: ranks put snapshots in, and the launcher takes them out."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._stop_file = scratch / "stop"
        self._writer: ThreadPoolExecutor | None = None
        self._writes: dict[Path, Future[None]] = {}
        self._held_back: list[Path] = []

    def take(
        self,
        module: nn.Module,
        instead: dict[Tensor, Tensor],
        *,
        step: int,
        epoch: int,
        train_loss: float | None,
        of_rank: int | None = None,
    ) -> None:
        """Copy the model now, and write it from a thread.

        ``instead`` maps parameters to the values to store for them. A snapshot ``of_rank`` is that rank's
        alone, and is held back until ``publish_means``.
        """
        state = {
            name: instead.get(value, value).detach().to("cpu", copy=True)
            for name, value in module.state_dict(keep_vars=True).items()
        }
        path = self._path(step, of_rank)
        if of_rank is not None:
            self._held_back.append(path)
        self._writer = self._writer or ThreadPoolExecutor(max_workers=1)
        snapshot = Snapshot(step=step, epoch=epoch, train_loss=train_loss, state_dict=state)
        self._writes[path] = self._writer.submit(_save, snapshot, path)

    def flush(self) -> None:
        """Wait until all snapshots are written."""
        while self._writes:
            _, write = self._writes.popitem()
            write.result()

    def publish_means(self, group: dist.ProcessGroup) -> None:
        """Average the ranks' own snapshots, as a round at each of those moments would have."""
        self.flush()
        for path in self._held_back:
            snapshot = torch.load(path, weights_only=True)
            path.unlink()
            for tensor in snapshot["state_dict"].values():
                if tensor.is_floating_point():
                    dist.reduce(tensor.div_(group.size()), dst=0, group=group)
            if group.rank() == 0:
                _save(snapshot, self._path(snapshot["step"]))
        self._held_back = []

    def collect(self) -> Iterator[Snapshot]:
        """The snapshots that have arrived, oldest first. Each is given once."""
        for path in sorted(self._scratch.glob("agreed-*.pt")):
            snapshot = torch.load(path, weights_only=True)
            path.unlink()
            yield snapshot

    def backlog(self) -> int:
        """How many snapshots wait for scoring, on the disk or still in memory."""
        unwritten = {path for path, write in self._writes.items() if not write.done()}
        return len(unwritten.union(self._scratch.glob("agreed-*.pt")))

    def await_scoring(self) -> None:
        self.flush()
        while self.backlog() and not self.asked_to_stop():
            time.sleep(0.02)

    def ask_to_stop(self) -> None:
        self._stop_file.touch()

    def asked_to_stop(self) -> bool:
        return self._stop_file.exists()

    def _path(self, step: int, rank: int | None = None) -> Path:
        owner = "agreed" if rank is None else f"rank{rank}"
        return self._scratch / f"{owner}-{step:012d}.pt"


def in_eval_mode(weights: dict[Tensor, Tensor], optimizers: Sequence[Optimizer]) -> dict[Tensor, Tensor]:
    """``weights``, moved as the ``eval()`` of any schedule-free optimiser would move the parameters.

    ``weights`` maps parameters to the values that replace them in a snapshot. Training is left untouched.
    """
    moved = dict(weights)
    for optimizer, is_training in modes_of(optimizers):
        if not is_training:
            continue
        twin = copy.deepcopy(optimizer)
        twin.eval()
        for group, twin_group in zip(optimizer.param_groups, twin.param_groups, strict=True):
            for parameter, judged in zip(group["params"], twin_group["params"], strict=True):
                value = weights.get(parameter, parameter).to(parameter.device)
                moved[parameter] = (judged + (value - parameter)).detach()
    return moved


def _save(snapshot: Snapshot, path: Path) -> None:
    with replacing(path) as partial:
        torch.save(snapshot, partial)
