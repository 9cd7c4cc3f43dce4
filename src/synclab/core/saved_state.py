"""What a checkpoint keeps of an algorithm, and how training goes on from it.

Rank 0's checkpoint names the ranks' own files. It holds their states itself if they are tiny, and in
format 1 it always did.
"""

import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from synclab._tensors import bytes_in, copied_to
from synclab.core import sharded
from synclab.core.algorithm import Algorithm, Replica, State
from synclab.core.rank_files import FOLDER, RankFiles
from synclab.core.rng_state import rng_state, set_rng_state
from synclab.core.shares import batch_size_of

STATE_VERSION = 2
_RNG_STATE = "dice"  # its key in the stored format
# Of the model's size. States below it travel to rank 0, so that the checkpoint is one file.
_TINY = 1e-3


class SavedState:
    def __init__(self, algorithm: Algorithm, replica: Replica) -> None:
        self._algorithm = algorithm
        self._replica = replica
        self._group = replica.group
        self._loaded: tuple[State | None, State] | None = None
        self._carried: State | None = None
        self._other_cluster: tuple[int, int | None] | None = None
        """The batches in a global one, and their size, of a checkpoint that had other ranks."""

    @property
    def files(self) -> RankFiles:
        return RankFiles(self._group.rank)

    def discard(self, path: Path) -> None:
        """This rank's files for a checkpoint that has gone."""
        if self._group.is_in:
            self.files.discard(path)

    @contextmanager
    def writing(
        self, path: Path, own_weights: dict[str, Tensor] | None, *, is_edited: bool = False
    ) -> Iterator[State]:
        """Gives the entry for rank 0's checkpoint at ``path``, which is to be whole when the block ends.

        The ranks' files are whole before it begins, and those of an older checkpoint at ``path`` go only
        after it. So a kill at any moment leaves one that has them all.

        ``own_weights`` are those that are not the checkpoint's, and None if training has not started.
        ``is_edited`` says that the loop has changed the agreed model, and the algorithm has yet to hear so.
        """
        group = self._group
        path = path.absolute()
        state = self._state(own_weights)
        entry: State = {"version": STATE_VERSION, "engine": self._algorithm.state_name, "size": group.size}
        entry["job_size"] = group.job_size
        entry["batch_size"] = self._replica.shares.batch_size
        is_tiny = bytes_in(state) <= _TINY * bytes_in(list(self._replica.module.parameters()))
        state["own"][_RNG_STATE] = rng_state(group.device)
        state["own"]["is_edited"] = is_edited
        offers = group.gather((is_tiny, uuid.uuid4().hex[:12]))
        # A rank that is out has no files, since its number may be another's by now.
        if not group.is_in or all(offer is None or offer[0] for offer in offers):
            state = copied_to("cpu", state)
            mark = ""
            ranks = group.exchange(partial(self._states_of_ranks, state["own"]))
            writer = group.leader
            yield entry | {"shared": state["shared"], "ranks": ranks}
        else:
            mark = offers[0][1]
            with group.progress.writing():
                self.files.write(path, mark, state)
            group.gather(None)
            writer = group.leader
            yield entry | {"path": str(path), "mark": mark, "lost": sorted(group.lost)}
        # If the writer was lost meanwhile, the older checkpoint may still be in place.
        if group.is_in and writer not in group.lost:
            self.files.discard(path, but=mark)

    def load(
        self, entry: State | None, path: Path, optimizers: Sequence[Optimizer], *, weights_only: bool = True
    ) -> None:
        """The module holds the checkpoint's weights, and the optimisers rank 0's state."""
        self._loaded = self._carried = self._other_cluster = None
        if not self._group.is_in:
            return
        entry = _migrated(entry, self._algorithm.state_name)
        found = self._find(entry, path, weights_only)
        if entry is not None:
            job_size = entry.get("job_size") or _size_of(entry)
            if job_size != self._group.job_size:
                self._other_cluster = job_size, entry.get("batch_size")
            if _size_of(entry) != self._group.size or entry.get("ranks") == []:
                self._carried = self._shared_of_rank_zero(entry, path, weights_only)
        if isinstance(found, str):
            self._loaded, momentum = None, "" if self._carried else "outer momentum, "
            self._warn(
                f"The checkpoint {found}. All ranks resume from its weights and optimiser state; "
                f"codec errors, {momentum}shares and the place in the round start afresh."
            )
            return
        self._loaded = found
        own = found[1]
        scale = own.get("precision")
        if (nodes := self._group.nodes) is not None and not self._algorithm.spec().unequal_steps:
            # In format 1, a node's devices could have loss scales of their own.
            scale = self._group.gather(scale)[nodes.own[0]]
        if scale and self._replica.scaler is not None:
            self._replica.scaler.load_state_dict(scale)
        for optimizer, state in zip(optimizers, own.get("optimizers", ()), strict=False):
            optimizer.load_state_dict(sharded.for_optimizer(state, optimizer))

    def batches_for_each_saved(self, loader: Any) -> Fraction:
        """How many of this job's batches hold the samples of one of the checkpoint's."""
        (size, before) = self._other_cluster or (self._group.job_size, None)
        now = batch_size_of(loader)
        return Fraction(size, self._group.job_size) * (Fraction(before, now) if before and now else 1)

    def resume(self) -> None:
        """Once the algorithm has started. Does nothing unless ``load`` has found a state."""
        if self._carried:
            self._algorithm.carry_over(self._carried)
        self._carried = self._other_cluster = None
        self._replica.edits.load_state_dict({})
        if self._loaded is None:
            return
        (shared, own) = self._loaded
        self._loaded = None
        if own.get(_RNG_STATE) is not None:
            set_rng_state(own[_RNG_STATE], self._group.device)
        if shared is None:
            return
        self._algorithm.load_state(shared, own)
        self._replica.overwrite(own.get("local", {}))
        self._replica.edits.load_state_dict(own.get("edits", {}))
        self._replica.shares.load_state_dict(own)
        spec = self._algorithm.spec()
        spec.route.load_state_dict(own["route"])
        if own["codec_name"] == type(spec.codec).__name__ and spec.codec is not None:
            spec.codec.load_state_dict(own["codec"])
        elif own["codec"]:
            self._warn(f"The checkpoint has the codec {own['codec_name']}, whose errors are dropped.")
        if own.get("is_edited"):
            self._algorithm.on_load()

    def _state(self, own_weights: dict[str, Tensor] | None) -> State:
        algorithm = self._algorithm
        replica = self._replica
        spec = self._algorithm.spec()
        own: State = {"precision": {} if replica.scaler is None else replica.scaler.state_dict()}
        if own_weights is None:
            return {"shared": None, "own": own}
        # The leader's optimisers are stored where they would be without synclab.
        optimizers = replica.optimizers if spec.local_optimizers and not self._group.is_leader else ()
        own |= algorithm.local_state() | replica.shares.state_dict()
        own |= {
            "local": own_weights,
            "edits": replica.edits.state_dict(own_weights),
            "route": spec.route.state_dict(),
            "codec": {} if spec.codec is None else spec.codec.state_dict(),
            "codec_name": type(spec.codec).__name__,
            "optimizers": [each.state_dict() for each in optimizers],
        }
        return {"shared": algorithm.shared_state(), "own": own}

    def _states_of_ranks(self, own: State) -> list[State | None]:
        """On the leader."""
        group = self._group
        states = group.gather_present(own, to=group.leader)
        return [states.get(rank) for rank in range(group.size)] if states else []

    def _find(self, entry: State | None, path: Path, weights_only: bool) -> tuple[State | None, State] | str:
        """The shared state and this rank's, or else the end of the sentence "The checkpoint ..."."""
        group = self._group
        if entry is not None and entry["version"] > STATE_VERSION:
            raise RuntimeError(
                f"This checkpoint has synclab format {entry['version']}, and this synclab reads up to "
                f"{STATE_VERSION}. Upgrade synclab."
            )
        if entry is None or entry["engine"] != self._algorithm.state_name:
            return f"holds no state of {type(self._algorithm).__name__}"
        if (size := _size_of(entry)) != group.size:
            return f"was saved by {size} ranks, not {group.size}"
        if entry.get("ranks") == []:
            return "holds no state of its ranks"
        if "ranks" in entry:
            # A rank that was lost before the checkpoint takes up another's state, but not its RNG state.
            own = entry["ranks"][group.rank] or {**next(filter(None, entry["ranks"])), _RNG_STATE: None}
            state = {"shared": entry["shared"], "own": own}
        else:
            state = self._read(entry, path, weights_only)
            absent = {rank for rank, found in enumerate(group.gather(bool(state))) if not found}
            if missing := sorted(absent - set(entry["lost"])):
                return f"lacks the files of the ranks {missing}, which belong in {FOLDER}/ beside it"
            if absent:
                first = group.broadcast(state, min(set(range(group.size)) - absent), large=True)
                state = state or first | {"own": first["own"] | {_RNG_STATE: None}}
        return self._algorithm.obstacle_to_loading(state["shared"] or {}) or (state["shared"], state["own"])

    def _read(self, entry: State, path: Path, weights_only: bool) -> State:
        """This rank's file, if it has it."""
        # The folder may have moved, and the checkpoint may have been renamed or linked.
        saved_as = Path(entry["path"])
        places = dict.fromkeys([path.absolute().parent / saved_as.name, saved_as])
        read = (self.files.read(place, entry["mark"], weights_only=weights_only) for place in places)
        return next(filter(None, read), {})

    def _shared_of_rank_zero(self, entry: State, path: Path, weights_only: bool) -> State | None:
        """Only where it holds an outer momentum, since it may have to travel. Shards differ between ranks."""
        spec = self._algorithm.spec()
        group = self._group
        if entry["engine"] != self._algorithm.state_name or not spec.momentum or group.sharded:
            return None
        state = entry if "ranks" in entry else self._read(entry, path, weights_only)
        shared: State | None = state.get("shared")
        holders = group.gather(bool(shared))
        if all(holders) or not any(holders):
            return shared
        return dict(group.broadcast(shared, holders.index(True), large=True))

    def _warn(self, text: str) -> None:
        if self._group.is_leader:
            warnings.warn(text, stacklevel=3)


def _migrated(entry: State | None, engine: str) -> State | None:
    """Elastic jobs once stored an outer momentum and nothing else, whichever algorithm they had."""
    if entry is None or entry.get("engine") != "elastic":
        return entry
    shared = {"agreed": {"momenta": entry["momenta"]}} if entry["momenta"] else None
    return entry | {"engine": "round" if shared else engine, "shared": shared, "ranks": []}


def _size_of(entry: State) -> int:
    return entry.get("size") or len(entry["ranks"])
