"""Detects *edits*: changes to the weights by the user's loop, such as a clamp, a mask or a load.

An algorithm that keeps its own copy of the model must know of them, or it would take them for training
progress, or undo them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from synclab._upstream import writes_to
from synclab.core.fingerprint import Fingerprint

# A clamp does not change a value at every step. So each edit in consecutive steps keeps the parameter
# among the constrained ones for this many more.
_CONSTRAINT_STEPS_PER_REPEAT = 25
# An edit whose norm exceeds that of this many usual updates is a jump.
_JUMP_UPDATES = 8
_UPDATE_WEIGHT = 0.1


class Edits:
    """Tracks which trained parameters the loop has edited on this rank. It does not communicate.

    It is idle until an algorithm calls ``watch``. From then on the synchroniser compares fingerprints around
    each update, and the algorithm makes its own changes to the weights under ``own_changes``.
    """

    def __init__(self) -> None:
        self._parameters: dict[str, Tensor] = {}
        self._fingerprint = Fingerprint({})
        self._writes: dict[str, int] = {}
        """Each parameter's count of in-place writes, just after this step's update."""
        self._pending_comparison: tuple[int, Callable[[], set[str]]] | None = None
        self._step = 0
        self._edited: set[str] = set()
        self._last_edit: dict[str, int] = {}
        self._constrained_until: dict[str, int] = {}
        self.has_jumped = torch.tensor(False)
        """Whether an edit since ``watch`` was far larger than an update, as a load is. On the device."""
        self._usual_update = torch.zeros(())

    def watch(self, parameters: Mapping[str, Tensor]) -> None:
        """Watch these parameters, from their current values on. An empty mapping stops the watching."""
        self._parameters = dict(parameters)
        self._read_comparison()
        self._edited = set()
        self._writes = {}
        self.has_jumped = torch.tensor(False)
        self.mark()

    def edited(self) -> set[str]:
        """The parameters that were edited and not cleared since, and the ``constrained`` ones."""
        return self.constrained() | self._edited

    def constrained(self) -> set[str]:
        """The parameters that the loop edits step after step, as with a clamp or a mask."""
        self._read_comparison()
        return {name for name, until in self._constrained_until.items() if until > self._step}

    def pending(self) -> set[str]:
        """The parameters changed since the last update.

        They count as edited unless undone before the next.
        """
        return self._fingerprint.changed(self._trained())

    def clear(self, names: Iterable[str]) -> None:
        """Forget the edits of these parameters, since the algorithm has handled them."""
        self._read_comparison()
        self._edited.difference_update(names)

    @contextmanager
    def own_changes(self) -> Iterator[None]:
        """Context for the algorithm's own changes, which are no edits.

        Earlier ``pending`` ones become edits.
        """
        self.detect()
        yield
        self.mark()

    def detect(self) -> None:
        """Count all changes since the last ``mark`` as edits. The host does not wait for a GPU."""
        if self._parameters:
            self._read_comparison()
            now = Fingerprint(self._trained())
            self._pending_comparison = self._step, self._fingerprint.start_comparing(now)
            self.has_jumped = self._is_jump(now) | self.has_jumped
            self._fingerprint = now

    def mark(self) -> None:
        """Take the current weights as the baseline."""
        self._fingerprint = Fingerprint(self._trained())

    def after_update(self) -> None:
        """Take the updated weights as the baseline, and learn the usual size of an update."""
        before = self._fingerprint
        self.mark()
        if self._parameters:
            self._note_update(before.distance_to(self._fingerprint))
        self._writes = {name: writes_to(parameter) for name, parameter in self._trained().items()}

    def end_step(self) -> None:
        """Count in-place writes since the update as edits. Call it before the algorithm's ``after_step``."""
        self._step += 1
        # A write counts even if it changed no value: the algorithm's next change could break a clamp that
        # has already run.
        written = [
            name for name, writes in self._writes.items() if writes_to(self._parameters[name]) != writes
        ]
        self._writes = {}
        if written:
            # Edits are recorded in order. Only then is it worth waiting for a GPU to end its backward pass.
            self._read_comparison()
            self._record_edits(written, self._step)

    def state_dict(self, set_aside: Mapping[str, Tensor]) -> dict[str, Any]:
        """The state for a checkpoint. ``set_aside`` has this rank's own values of replaced parameters."""
        self._read_comparison()
        own = {name: set_aside.get(name, parameter) for name, parameter in self._trained().items()}
        now = Fingerprint(own, self._fingerprint.device)
        return {
            "edited": sorted(self._edited | self._fingerprint.start_comparing(now)()),
            "has_jumped": bool(self._is_jump(now) | self.has_jumped),
            "usual_update": float(self._usual_update),
            "last_edit": {name: step - self._step for name, step in self._last_edit.items()},
            "constrained_until": {name: step - self._step for name, step in self._constrained_until.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the state, once the weights are in place. An empty state starts afresh."""
        self.watch(self._parameters)
        self._step = 0
        self._edited = set(state.get("edited", ()))
        self.has_jumped = torch.tensor(state.get("has_jumped", False))
        self._usual_update = torch.tensor(state.get("usual_update", 0.0))
        self._last_edit = dict(state.get("last_edit", {}))
        self._constrained_until = dict(state.get("constrained_until", {}))

    def _trained(self) -> dict[str, Tensor]:
        return {name: parameter for name, parameter in self._parameters.items() if parameter.requires_grad}

    def _is_jump(self, now: Fingerprint) -> Tensor:
        return self._fingerprint.distance_to(now) > _JUMP_UPDATES * self._usual_update

    def _note_update(self, length: Tensor) -> None:
        """Update the usual size, as a geometric running mean, which a few huge updates hardly move."""
        usual = self._usual_update
        mean = torch.where(usual > 0, usual ** (1 - _UPDATE_WEIGHT) * length**_UPDATE_WEIGHT, length)
        self._usual_update = torch.where((length > 0) & length.isfinite(), mean, usual)

    def _read_comparison(self) -> None:
        if self._pending_comparison is not None:
            step, read = self._pending_comparison
            self._pending_comparison = None
            self._record_edits(read(), step)

    def _record_edits(self, names: Iterable[str], step: int) -> None:
        for name in names:
            self._edited.add(name)
            if self._last_edit.get(name) == step - 1:
                until = max(self._constrained_until.get(name, step), step)
                self._constrained_until[name] = until + _CONSTRAINT_STEPS_PER_REPEAT
            self._last_edit[name] = step
