"""Resuming as if never stopped: one checkpoint for all ranks, the place in the epoch, and the dice."""

import itertools
import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import torch
import torch.distributed as dist

from synclab._upstream import before_resuming, with_batch_sampler
from synclab.balance.ledger import has_indices
from synclab.balance.loaders import Redirected
from synclab.server.address import interface_to_peers
from synclab.strategies.common.dice import set_dice
from synclab.strategies.common.launching import Launched
from synclab.strategies.common.replicas import digest, gathered, host_group

_ADVICE = "Give all the same ckpt_path. Only rank 0 needs to have the file."


class Resuming(Launched):
    """Only rank 0 writes checkpoints, so it sends its own to the ranks whose hosts do not have it."""

    _follows_rank_zero: bool | None = None
    """None unless all ranks are loading a checkpoint together."""
    _has_resumed = False
    _resumed_dice: dict[str, Any] | None = None

    def setup_environment(self) -> None:
        super().setup_environment()
        assert self.lightning_module is not None
        self._has_resumed, self._resumed_dice = False, None
        if dist.get_backend() != "gloo":
            self._show_gloo_the_way()
        before_resuming(self.lightning_module.trainer, self._choose_checkpoint)

    def _show_gloo_the_way(self) -> None:
        """Checkpoints and speeds travel on gloo, which would go by the host's name: often loopback."""
        assert self.cluster_environment is not None
        if interface := interface_to_peers(self.node_rank, self.cluster_environment.main_address, gathered):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)

    def load_checkpoint(self, checkpoint_path: Any, weights_only: bool | None = None) -> dict[str, Any]:
        follows, self._follows_rank_zero = self._follows_rank_zero, None
        if follows is None:
            return super().load_checkpoint(checkpoint_path, weights_only)
        checkpoint, failure = {}, None
        try:
            checkpoint = super().load_checkpoint(checkpoint_path, weights_only)
        except Exception as error:
            failure = error
        marks = gathered(repr(failure) if failure else _mark(checkpoint))
        if isinstance(marks[0], str):
            cause = RuntimeError(f"Rank 0 could not load its checkpoint: {marks[0]}")
            raise failure if failure and self.is_global_zero else cause
        for rank, mark in enumerate(marks):
            # An older "last" is left over from an earlier job. A newer one must not be passed over.
            if not isinstance(mark, str) and (mark[0] > marks[0][0] if follows else mark[0] != marks[0][0]):
                raise ValueError(
                    f"Rank 0 would resume from step {marks[0][0]}, but rank {rank} from step {mark[0]}. "
                    + _ADVICE
                )
        if len(set(marks)) > 1:
            parcel = [checkpoint if self.is_global_zero else None]
            with host_group() as group:
                dist.broadcast_object_list(parcel, 0, group)
            checkpoint = parcel[0] or {}
        self._has_resumed = True
        return checkpoint

    def process_dataloader(self, dataloader: object) -> object:
        return self._from_where_it_stopped(super().process_dataloader(dataloader))

    def _from_where_it_stopped(self, dataloader: Any) -> object:
        assert self.lightning_module is not None
        trainer = self.lightning_module.trainer
        # A loader with a state of its own knows where it was.
        usable = has_indices(dataloader) and not hasattr(dataloader, "state_dict")
        if self._has_resumed and trainer.training and usable and hasattr(dataloader.batch_sampler, "__len__"):
            return Redirected(dataloader, _RestOfEpoch(trainer))
        return dataloader

    def on_train_start(self) -> None:
        super().on_train_start()
        if self._resumed_dice is not None:
            set_dice(self._resumed_dice, self.root_device)
        self._resumed_dice = None

    def _choose_checkpoint(self, path: Any) -> Any:
        paths = gathered(str(path) if path else None)
        if not any(paths):
            return None
        follows = paths[0] is not None and self._is_found_by_lightning(paths[0])
        if None in paths and not follows:
            rank = next(rank for rank, each in enumerate(paths) if each)
            raise ValueError(
                f"Rank {rank} would resume from {paths[rank]}, but rank {paths.index(None)} from step 0. "
                + _ADVICE
            )
        self._follows_rank_zero = follows
        return path or paths[0]

    def _is_found_by_lightning(self, path: str) -> bool:
        """Each rank looks on its own disk for the file that ``ckpt_path="last"`` or a requeue stands for."""
        assert self.lightning_module is not None
        savers = self.lightning_module.trainer.checkpoint_callbacks
        names = [getattr(saver, "CHECKPOINT_NAME_LAST", "last") for saver in savers]
        names += [PurePath(saver.ckpt_path).stem for saver in savers if hasattr(saver, "ckpt_path")]
        return PurePath(path).name.startswith(("last", "hpc_ckpt_", *names))


class _RestOfEpoch:
    """Lightning would begin the epoch's order anew. This leaves out what is done, without loading it."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, self._is_first_pass = trainer, True

    def __call__(self, redirected: Redirected) -> Iterator[Any]:
        loader = redirected.loader
        done = (self._trainer.fit_loop.batch_idx + 1) % len(loader) if self._is_first_pass else 0
        self._is_first_pass = False
        if not done:
            return iter(loader)
        # Starting a loader draws a number, which the unbroken run did before the checkpoint.
        with torch.random.fork_rng(devices=[]):
            rest = list(itertools.islice(loader.batch_sampler or (), done, None))
            return iter(with_batch_sampler(loader, rest))


def _mark(checkpoint: dict[str, Any]) -> tuple[int, str]:
    """The step, and enough to tell one run's checkpoint from another's."""
    weights = checkpoint.get("state_dict", {}).values()
    dense = (each for each in weights if type(each) is torch.Tensor and each.layout == torch.strided)
    return checkpoint.get("global_step", 0), "".join(digest(each)[:4] for each in dense)
