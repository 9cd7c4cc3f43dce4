"""Exchanges that count for all members that live on, or for none."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from synclab.groups.base import Undoable
from synclab.groups.elastic.attempt import Attempt, ViewChanged
from synclab.groups.elastic.membership import Finished, Membership
from synclab.groups.elastic.views import View, rank_of

Result = TypeVar("Result")
MAIN_LANE = ""
_ROSTER_LANE = "roster"
_STANDING = "standing"


class Standing(NamedTuple):
    """How far a member has come. It tells the others as soon as it learns of a new view."""

    generation: int
    """How many rosters the job has had. The other fields count from the latest."""
    gates: int
    """The places between two steps that it has passed."""
    commits: dict[str, int]
    """The exchanges that it has acted on, in each lane."""


class Transactions:
    """The *roster* is the members that train together. Those of it that are in the view make the exchanges.

    An exchange has two parts: all do its work, and all confirm that they hold the result. A member acts on
    the result only then. If the view changes first, the members compare their standings. A result on which
    any has acted is held by all, and is kept. Any other is dropped by all, and the work is done again.

    Exchanges of one *lane* follow one another, and those of different lanes may run at once.
    """

    def __init__(self, membership: Membership, roster: list[str], current: ContextVar[Attempt | None]):
        """``roster`` is empty for a member that joins a running job. ``current`` gets each attempt."""
        self.membership = membership
        self.roster = roster
        self.generation = int(bool(roster))
        self.gates = 0
        self.is_at_gate = False
        """Whether it has stopped at the next one."""
        self.commits = Counter[str]()
        self._current = current
        self._roster_view: View | None = membership.first_view if roster else None
        """The view whose members are all in the roster, if there is one."""

    def run(
        self,
        work: Callable[[], Result],
        lane: str,
        undo: Callable[[], None],
        prepare: Callable[[Attempt], None],
        among: Sequence[Sequence[int]] | None = None,
    ) -> tuple[Result, list[str]] | None:
        """The result, and the members whose it is. None if the others have gone on without this one.

        With ``among``, only the members with those ranks take part, in this and every exchange of the lane.
        """
        roster = self.roster
        if among is not None:
            roster = [name for name in roster if any(rank_of(name) in site for site in among)]

        def is_ahead(other: Standing) -> bool:
            return (other.generation, other.commits.get(lane, 0)) > (self.generation, self.commits[lane])

        while (attempt := self._begin(lane, roster)) is not None:
            attempt.sites = among
            prepare(attempt)
            outcome = self._try(attempt, work)
            if outcome and self._commit(attempt, is_ahead, lambda: self.commits.update([lane])):
                return outcome[0], attempt.names
            undo()
        return None

    def stops_at_gate(self) -> bool:
        """Whether the roster is to be renewed here. If not, the member has passed this gate.

        All stop at the first gate that none had passed when it learnt of the view. So that this stays true,
        a member passes none until it has heard from the others.
        """
        with self.membership.mesh.changed:
            while (attempt := self._begin(_ROSTER_LANE, self.roster)) is not None:
                with suppress(ViewChanged):
                    if attempt.view is not self._roster_view and self.gates >= self._last_gate(attempt):
                        self.is_at_gate = True
                        return True
                    self.gates += 1
                    return False
        return True

    def renew_roster(self, note: Any) -> dict[str, Any] | None:
        """All members of the view become the roster. Returns the note of each, or None as ``run`` does."""
        while (attempt := self._begin(_ROSTER_LANE, None)) is not None:
            if (notes := self._try_renewing(attempt, note)) is not None:
                return notes
        return None

    def narrow_roster(self, names: list[str]) -> None:
        """The other members are taken in again at the next gate."""
        with self.membership.mesh.changed:
            self.roster = names
            self._roster_view = None

    def announce(self, view: View) -> None:
        """Under the mesh's lock, and at once, so that nobody waits for this member's step to end."""
        attempt = Attempt(self.membership, view, view.names, self.membership.name, _STANDING)
        for name in view.names:
            attempt.send(name, "", [self.generation, self.gates, dict(self.commits)])

    def _begin(self, lane: str, among: list[str] | None) -> Attempt | None:
        membership = self.membership
        with membership.mesh.changed:
            view = membership.view
            names = view.names if among is None else [name for name in among if name in view.names]
            attempt = Attempt(membership, view, names, membership.name, lane)
            with suppress(ViewChanged):
                attempt.check_view()
                return attempt
        return None

    def _try(self, attempt: Attempt, work: Callable[[], Result]) -> tuple[Result] | None:
        token = self._current.set(attempt)
        try:
            result = work()
            attempt.compare_labels()
            return (result,)
        except Exception:
            # A future may have wrapped the error in another.
            if attempt.is_given_up:
                return None
            raise
        finally:
            self._current.reset(token)

    def _try_renewing(self, attempt: Attempt, note: Any) -> dict[str, Any] | None:
        outcome = self._try(attempt, lambda: attempt.gather([self.generation, note]))
        if outcome is None:
            return None
        generation = 1 + max(theirs for theirs, _ in outcome[0].values())

        def adopt() -> None:
            self.roster = attempt.names
            self._roster_view = attempt.view
            self.generation = generation
            self.gates = 0
            self.is_at_gate = False
            self.commits.clear()

        is_kept = self._commit(attempt, lambda other: other.generation >= generation, adopt)
        return {name: theirs for name, (_, theirs) in outcome[0].items()} if is_kept else None

    def _commit(
        self, attempt: Attempt, is_ahead: Callable[[Standing], bool], act: Callable[[], None]
    ) -> bool:
        """Whether the result counts. ``act`` runs under the lock, so the next standing tells of it."""
        lock = self.membership.mesh.changed
        with suppress(ViewChanged):
            attempt.gather(None, "holds")
            with lock:
                attempt.check_view()
                act()
                return True
        with lock:
            while (later := self._begin(attempt.lane, attempt.names)) is not None:
                with suppress(ViewChanged):
                    is_kept = any(map(is_ahead, self._standings(later)))
                    if is_kept:
                        act()
                    return is_kept
        # A member says that it has finished after its last exchange, which all therefore hold.
        return isinstance(self.membership.end, Finished)

    def _last_gate(self, attempt: Attempt) -> int:
        standings = self._standings(attempt)
        return max((other.gates for other in standings if other.generation == self.generation), default=0)

    def _standings(self, attempt: Attempt) -> list[Standing]:
        """Under the mesh's lock. The view is still the attempt's when this returns."""
        mesh = self.membership.mesh
        standings = []
        for name in attempt.names:
            place = attempt.view.number, name, f"{_STANDING}:"
            attempt.wait_until(lambda: mesh.has(*place), name)  # noqa: B023
            standings.append(Standing(*mesh.unpack(mesh.peek(*place))))
        attempt.check_view()
        return standings


def restorer(parts: Sequence[Undoable | None]) -> Callable[[], None]:
    """What it returns puts these tensors, and these objects' states, back as they are now."""
    tensors = [(part, part.detach().clone()) for part in parts if isinstance(part, Tensor)]
    stateful = [part for part in parts if part is not None and not isinstance(part, Tensor)]
    states = [copy.deepcopy(part.state_dict()) for part in stateful]

    @torch.no_grad()
    def restore() -> None:
        for tensor, values in tensors:
            tensor.copy_(values)
        for part, state in zip(stateful, states, strict=True):
            part.load_state_dict(copy.deepcopy(state))

    return restore
