"""Makes the elastic group's exchanges atomic: each takes effect on all surviving members, or on none.

An exchange has two phases, both within one view:

1. All members run its work, which computes the result with collectives.
2. All members tell each other that they hold the result. A member that has heard this from all *commits*: it
   counts the exchange, and returns the result to its caller.

If the view changes while a member is in phase 1, nobody can have committed, and it retries. If it changes
in phase 2, some members may have committed already. So on every new view, each member sends all others its
``Standing``, which counts its commits. If any survivor has committed, then all hold the result, and all
commit. Otherwise all roll back and retry. A commit and the sending of a standing exclude each other through
the mesh's lock, so no member commits in an old view after it has reported that it had not.

The standings also tell the members at which step to take in newcomers: see ``stops_at_gate``.
"""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from synclab.groups.base import Undoable
from synclab.groups.elastic.attempt import Attempt, ViewChanged
from synclab.groups.elastic.membership import Finished, Membership
from synclab.groups.elastic.views import View, rank_of

Result = TypeVar("Result")
Note = TypeVar("Note")
MAIN_LANE = ""
"""The lane of the training thread."""
_ROSTER_LANE = "roster"
_STANDING = "standing"


class Standing(NamedTuple):
    """How far a member had come when it learnt of a new view."""

    generation: int
    """How many rosters the job has had. ``gates`` and ``commits`` restart at 0 with each."""
    gates: int
    """How many boundaries between two steps it has passed."""
    commits: dict[str, int]
    """How many exchanges it has committed, by lane."""


class Transactions:
    """Runs one member's exchanges, and keeps the *roster*: the members that train together.

    An exchange is made by the members that are both on the roster and in the current view. So a member that
    leaves the view drops out at once, while one that enters it takes part only after ``renew_roster``.

    Exchanges of one *lane* follow one another, and those of different lanes may run at once.

    Args:
        membership: The source of views.
        roster: The first roster. Empty for a member that joins a running job.
        current: Is set to the attempt while its work runs, so that routes can find it.
    """

    def __init__(self, membership: Membership, roster: list[str], current: ContextVar[Attempt | None]):
        self.membership = membership
        self.roster = roster
        self.generation = 1 if roster else 0
        self.gates = 0
        self.is_at_gate = False
        """Whether this member has stopped at the next gate, to renew the roster."""
        self.commits = Counter[str]()
        self._current = current
        self._roster_view: View | None = membership.first_view if roster else None
        """The view from which the roster was made. While it is current, there is nothing to renew."""

    def run(
        self,
        work: Callable[[], Result],
        lane: str,
        undo: Callable[[], None],
        prepare: Callable[[Attempt], None],
        among: Sequence[Sequence[int]] | None = None,
    ) -> tuple[Result, list[str]] | None:
        """Attempt ``work`` until it commits, and return its result and the names of those who took part.

        Returns None if this member's stay ends first, as when the others have evicted it.

        Args:
            work: Computes the result.
            lane: The sequence of exchanges to which this one belongs.
            undo: Called after each attempt that does not commit.
            prepare: Called with each attempt before its work.
            among: If given, only these job ranks take part. It must be the same for every exchange of the
                lane.
        """
        roster = self.roster
        if among is not None:
            roster = [name for name in roster if any(rank_of(name) in site for site in among)]

        def has_committed(other: Standing) -> bool:
            return (other.generation, other.commits.get(lane, 0)) > (self.generation, self.commits[lane])

        while (attempt := self._begin(lane, roster)) is not None:
            attempt.sites = among
            prepare(attempt)
            outcome = self._try(attempt, work)
            if outcome and self._commit(attempt, has_committed, lambda: self.commits.update([lane])):
                return outcome[0], attempt.names
            undo()
        return None

    def stops_at_gate(self) -> bool:
        """Between two steps: whether to renew the roster here. If not, this member has passed the gate.

        After a change of view, all members stop at the first gate that none had passed when it sent its
        standing. For that to hold, a member that has sent its standing passes no gate until it has those of
        all others.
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

    def renew_roster(self, note: Note) -> dict[str, Note] | None:
        """Make all members of the view the roster, in a transaction that also gathers their notes.

        Returns the notes by name, oldest member first, or None if this member's stay ends first.
        """
        while (attempt := self._begin(_ROSTER_LANE, None)) is not None:
            if (notes := self._try_renewing(attempt, note)) is not None:
                return notes
        return None

    def narrow_roster(self, names: list[str]) -> None:
        """Cut the roster down to ``names``. The view's other members join it again at the next gate."""
        with self.membership.mesh.changed:
            self.roster = names
            self._roster_view = None

    def announce(self, view: View) -> None:
        """Send this member's standing to all members of a new view.

        The thread that adopts the view calls this under the mesh's lock, so nobody waits for a step to end.
        """
        attempt = Attempt(self.membership, view, view.names, self.membership.name, _STANDING)
        for name in view.names:
            attempt.send(name, "", [self.generation, self.gates, dict(self.commits)])

    def _begin(self, lane: str, among: list[str] | None) -> Attempt | None:
        """A new attempt in the current view, limited to ``among``. None if this member's stay has ended."""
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
        """Phase 1. Returns the result in a tuple (it may be None itself), or None if the view changed."""
        token = self._current.set(attempt)
        try:
            result = work()
            attempt.compare_labels()
            return (result,)
        except Exception:
            # Not ``except ViewChanged``, because a future may have wrapped that in another error.
            if attempt.is_given_up:
                return None
            raise
        finally:
            self._current.reset(token)

    def _try_renewing(self, attempt: Attempt, note: Note) -> dict[str, Note] | None:
        """One attempt at ``renew_roster``. Returns the notes, or None if it did not commit."""
        # A newcomer has no note. It waits for the others' next step, however long they validate before it.
        attempt.may_accuse = note is not None
        outcome = self._try(attempt, lambda: attempt.gather([self.generation, note]))
        if outcome is None:
            return None
        (gathered,) = outcome
        generation = 1 + max(their_generation for their_generation, _ in gathered.values())

        def adopt() -> None:
            self.roster = attempt.names
            self._roster_view = attempt.view
            self.generation = generation
            self.gates = 0
            self.is_at_gate = False
            self.commits.clear()

        if not self._commit(attempt, lambda other: other.generation >= generation, adopt):
            return None
        return {name: their_note for name, (_, their_note) in gathered.items()}

    def _commit(
        self, attempt: Attempt, has_committed: Callable[[Standing], bool], record: Callable[[], None]
    ) -> bool:
        """Phase 2. Returns whether the attempt's result counts.

        Args:
            attempt: An attempt whose work this member has completed.
            has_committed: Whether a member with that standing has committed this exchange.
            record: Records the commit. It runs under the mesh's lock, so the next standing includes it.
        """
        lock = self.membership.mesh.changed
        with suppress(ViewChanged):
            attempt.gather(None, "holds")
            with lock:
                attempt.check_view()
                record()
                return True
        # The view has changed before all confirmations came. Do as the survivors' standings say.
        with lock:
            while (later := self._begin(attempt.lane, attempt.names)) is not None:
                with suppress(ViewChanged):
                    is_kept = any(map(has_committed, self._standings(later)))
                    if is_kept:
                        record()
                    return is_kept
        # A member announces the job's end only after committing its last exchange, so that one counts.
        return isinstance(self.membership.end, Finished)

    def _last_gate(self, attempt: Attempt) -> int:
        """The most gates that any member of this roster had passed when it learnt of the attempt's view."""
        standings = self._standings(attempt)
        return max((other.gates for other in standings if other.generation == self.generation), default=0)

    def _standings(self, attempt: Attempt) -> list[Standing]:
        """Wait for the standings of the attempt's members, under the mesh's lock.

        Raises ``ViewChanged`` unless the attempt's view is still current at the end.
        """
        mesh = self.membership.mesh
        standings = []
        for name in attempt.names:
            key = attempt.view.number, name, f"{_STANDING}:"
            attempt.wait_until(lambda: mesh.has(*key), name)  # noqa: B023
            standings.append(Standing(*mesh.unpack(mesh.peek(*key))))
        attempt.check_view()
        return standings


def restorer(parts: Sequence[Undoable | None]) -> Callable[[], None]:
    """Take a snapshot of these tensors and stateful objects, and return a function that restores it."""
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
