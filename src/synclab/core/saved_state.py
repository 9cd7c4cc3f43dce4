"""Saves an algorithm's state with a checkpoint, and restores it when training resumes.

The training loop's checkpoint, which the leader writes, gets an *entry* from synclab. Each rank also has a
state: a part that is the same on all ranks ("shared"), and its own part ("own"), such as its local weights
and codec errors. Tiny states are stored inside the entry. Larger ones go into a file for each rank
(``RankFiles``), which the entry names. ``migration`` upgrades what earlier releases stored.
"""

import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path

from torch import Tensor
from torch.optim import Optimizer

from synclab._tensors import bytes_in, copied_to
from synclab.core import migration
from synclab.core.algorithm import Algorithm, Replica, State
from synclab.core.rank_files import FOLDER, RankFiles
from synclab.core.rng_state import rng_state, set_rng_state
from synclab.core.saving import digests_of
from synclab.core.shares import batch_size_of
from synclab.core.stored_optimizers import keeping_edits, load_optimizer, settings_of, state_holder

STATE_VERSION = 2
_RNG_STATE = "dice"  # its key in the stored format
# States below this fraction of the model's size go into the entry, so that the checkpoint is one file.
_INLINE_FRACTION = 1e-3


class SavedState:
    """Writes and reads this rank's part of checkpoints. All ranks call ``writing`` and ``load`` together.

    Resuming has two stages: ``load`` finds the state, and ``resume`` applies it once the algorithm has
    started.
    """

    def __init__(self, algorithm: Algorithm, replica: Replica) -> None:
        self._algorithm = algorithm
        self._replica = replica
        self._group = replica.group
        self._loaded: tuple[State | None, State] | None = None
        """The shared state and this rank's own, between ``load`` and ``resume``."""
        self._carried_over: State | None = None
        """The shared state alone, of a checkpoint whose ranks' states do not fit this job."""
        self._saved_layout: tuple[int, int | None] | None = None
        """The number of ranks and the batch size of a checkpoint from a job of another size."""

    @property
    def files(self) -> RankFiles:
        return RankFiles(self._group.rank)

    def discard(self, path: Path) -> None:
        """Delete this rank's files for a checkpoint that has been deleted."""
        if self._group.is_in:
            self.files.discard(path)

    @contextmanager
    def writing(
        self,
        path: Path,
        own_weights: dict[str, Tensor] | None,
        stored_weights: Mapping[str, object] | None = None,
        *,
        is_edited: bool = False,
    ) -> Iterator[State]:
        """Save the ranks' states, and yield the entry that the caller stores in the checkpoint at ``path``.

        The ranks' files are complete before the block begins, and those of an older checkpoint at ``path``
        are deleted only after it. So a kill at any moment leaves a checkpoint with all its files.

        ``own_weights`` are this rank's weights that differ from the checkpoint's, or None if training has not
        started. ``stored_weights`` are the checkpoint's, where hooks may have made them differ from the
        module's. ``is_edited`` says that the loop has changed the agreed model, and that the algorithm's
        ``on_load`` is pending.
        """
        group = self._group
        path = path.absolute()
        state = self._collect_state(own_weights)
        entry: State = {"version": STATE_VERSION, "engine": self._algorithm.state_name, "size": group.size}
        entry["job_size"] = group.job_size
        entry["batch_size"] = self._replica.shares.batch_size
        entry["optimizer_settings"] = [settings_of(optimizer) for optimizer in self._replica.optimizers]
        entry["digests"] = {}
        if group.is_leader and self._algorithm.spec().local_optimizers:
            entry["digests"] = digests_of(stored_weights or self._replica.parameters())
        fits_inline = bytes_in(state) <= _INLINE_FRACTION * bytes_in(list(self._replica.module.parameters()))
        state["own"][_RNG_STATE] = rng_state(group.device)
        state["own"]["is_edited"] = is_edited
        offers = group.gather((fits_inline, uuid.uuid4().hex[:12]))
        # A rank that has been evicted writes no file, since another node may have taken its number.
        if not group.is_in or all(offer is None or offer[0] for offer in offers):
            state = copied_to("cpu", state)
            mark = ""
            ranks = group.exchange(partial(self._gather_own_states, state["own"]))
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
        self,
        entry: State | None,
        path: Path,
        optimizers: Sequence[Optimizer],
        stored_weights: Mapping[str, object] | None = None,
        *,
        weights_only: bool = True,
    ) -> None:
        """Find this rank's state for the checkpoint at ``path``, or warn if there is none to use.

        The caller has already loaded the checkpoint's weights, and the leader's optimiser state. It gives
        ``stored_weights`` if it gave them to ``writing``.
        """
        self._loaded = None
        self._carried_over = None
        self._saved_layout = None
        if not self._group.is_in:
            return
        if entry is not None:
            _refuse_newer_format(entry)
            entry = migration.upgraded_entry(entry, self._algorithm.state_name)
        found = self._own_state_or_reason(entry, path, weights_only)
        if entry is not None:
            if entry["job_size"] != self._group.job_size:
                self._saved_layout = entry["job_size"], entry["batch_size"]
            if entry["size"] != self._group.size or entry.get("ranks") == []:
                self._carried_over = self._shared_state_to_carry_over(entry, path, weights_only)
        if isinstance(found, str):
            momentum = "" if self._carried_over else "outer momentum, "
            self._warn(
                f"The checkpoint {found}. All ranks resume from its weights and optimiser state; "
                f"codec errors, {momentum}shares and the place in the round start afresh."
            )
            return
        assert entry is not None
        shared, own = found
        if self._weights_were_edited(entry["digests"], stored_weights or self._replica.tensors()):
            self._warn(
                "The checkpoint's weights have changed since it was saved. All ranks go on from them, "
                "without their own weights, outer momentum and codec errors."
            )
            own = own | {"local": {}, "is_edited": True}
        self._loaded = shared, own
        scale = own["precision"]
        nodes = self._group.nodes
        if nodes is not None and not self._algorithm.spec().unequal_steps:
            # A node's devices are one replica, so all take the loss scale of its first.
            scale = self._group.gather(scale)[nodes.own[0]]
        if scale and self._replica.scaler is not None:
            self._replica.scaler.load_state_dict(scale)
        saved_settings = dict(enumerate(entry["optimizer_settings"]))
        for number, (optimizer, state) in enumerate(zip(optimizers, own.get("optimizers", ()), strict=False)):
            # A learning rate that the user has changed in the checkpoint holds for all ranks.
            with keeping_edits(state_holder(optimizer), saved_settings.get(number, [])):
                load_optimizer(optimizer, state)

    def batches_for_each_saved(self, loader: object) -> Fraction:
        """The checkpoint's global batch size over this job's, by which to convert its place in the epoch."""
        if self._saved_layout is None:
            return Fraction(1)
        saved_ranks, saved_batch_size = self._saved_layout
        ratio = Fraction(saved_ranks, self._group.job_size)
        batch_size = batch_size_of(loader)
        if saved_batch_size and batch_size:
            ratio *= Fraction(saved_batch_size, batch_size)
        return ratio

    def resume(self) -> None:
        """Apply the state that ``load`` has found, if any. Call it once the algorithm has started."""
        if self._carried_over:
            self._algorithm.carry_over(self._carried_over)
        self._carried_over = None
        self._saved_layout = None
        self._replica.edits.load_state_dict({})
        if self._loaded is None:
            return
        shared, own = self._loaded
        self._loaded = None
        if own.get(_RNG_STATE) is not None:
            set_rng_state(own[_RNG_STATE], self._group.device)
        if shared is None:
            return
        self._algorithm.load_state(shared, own)
        self._replica.overwrite(own["local"])
        self._replica.edits.load_state_dict(own["edits"])
        self._replica.shares.load_state_dict(own)
        spec = self._algorithm.spec()
        spec.route.load_state_dict(own["route"])
        if own["codec_name"] == type(spec.codec).__name__ and spec.codec is not None:
            spec.codec.load_state_dict(own["codec"])
        elif own["codec"]:
            self._warn(f"The checkpoint has the codec {own['codec_name']}, whose errors are dropped.")
        if own["is_edited"]:
            self._algorithm.on_load()

    def _collect_state(self, own_weights: dict[str, Tensor] | None) -> State:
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
            "optimizers": [state_holder(optimizer).state_dict() for optimizer in optimizers],
        }
        return {"shared": algorithm.shared_state(), "own": own}

    def _weights_were_edited(self, saved_digests: dict[str, str], weights: Mapping[str, object]) -> bool:
        """Whether the leader has loaded other weights than it saved, which the ranks' own would overwrite."""
        names = saved_digests.keys() & weights.keys() if self._group.is_leader else set()
        loaded = digests_of({name: weights[name] for name in names})
        return any(self._group.gather(any(loaded[name] != saved_digests[name] for name in loaded)))

    def _gather_own_states(self, own: State) -> list[State | None]:
        """On the leader, every rank's own state, with None for a lost rank. Empty on the other ranks."""
        group = self._group
        states = group.gather_present(own, to=group.leader)
        return [states.get(rank) for rank in range(group.size)] if states else []

    def _own_state_or_reason(
        self, entry: State | None, path: Path, weights_only: bool
    ) -> tuple[State | None, State] | str:
        """The shared state and this rank's own, or else a reason that continues "The checkpoint"."""
        group = self._group
        if entry is None or entry["engine"] != self._algorithm.state_name:
            return f"holds no state of {type(self._algorithm).__name__}"
        if entry["size"] != group.size:
            return f"was saved by {entry['size']} ranks, not {group.size}"
        if entry.get("ranks") == []:
            return "holds no state of its ranks"
        if "ranks" in entry:
            own = entry["ranks"][group.rank] or _borrowed(next(filter(None, entry["ranks"])))
            state = {"shared": entry["shared"], "own": own}
        else:
            state = self._read_rank_file(entry, path, weights_only)
            absent = {rank for rank, found in enumerate(group.gather(bool(state))) if not found}
            if missing := sorted(absent - set(entry["lost"])):
                return f"lacks the files of the ranks {missing}, which belong in {FOLDER}/ beside it"
            if absent:
                source = min(set(range(group.size)) - absent)
                received = group.broadcast(state, source, large=True)
                if not state:
                    state = received | {"own": _borrowed(received["own"])}
        shared, own = migration.upgraded_rank_state(state["shared"], state["own"])
        if reason := self._algorithm.incompatibility(shared or {}):
            return reason
        return shared, own

    def _read_rank_file(self, entry: State, path: Path, weights_only: bool) -> State:
        """The contents of this rank's file, or an empty dict if it is missing or damaged."""
        # The folder may have moved, and the checkpoint may have been renamed or linked.
        saved_as = Path(entry["path"])
        places = dict.fromkeys([path.absolute().parent / saved_as.name, saved_as])
        for place in places:
            if state := self.files.read(place, entry["mark"], weights_only=weights_only):
                return state
        return {}

    def _shared_state_to_carry_over(self, entry: State, path: Path, weights_only: bool) -> State | None:
        """The shared state from any rank that has it, for a job whose ranks are not the checkpoint's.

        It may have to be broadcast, so this gives None unless it holds an outer momentum. A sharded model's
        state differs between ranks, and gives None too.
        """
        spec = self._algorithm.spec()
        group = self._group
        if entry["engine"] != self._algorithm.state_name or not spec.momentum or group.sharded:
            return None
        state = entry if "ranks" in entry else self._read_rank_file(entry, path, weights_only)
        shared: State | None = state.get("shared")
        holders = group.gather(bool(shared))
        if all(holders) or not any(holders):
            return shared
        return dict(group.broadcast(shared, holders.index(True), large=True))

    def _warn(self, text: str) -> None:
        if self._group.is_leader:
            warnings.warn(text, stacklevel=3)


def _refuse_newer_format(entry: State) -> None:
    if entry["version"] > STATE_VERSION:
        raise RuntimeError(
            f"This checkpoint has synclab format {entry['version']}, and this synclab reads up to "
            f"{STATE_VERSION}. Upgrade synclab."
        )


def _borrowed(own: State) -> State:
    """Another rank's state, for a rank that was lost before the checkpoint. The RNG state is not shared."""
    return own | {_RNG_STATE: None}
