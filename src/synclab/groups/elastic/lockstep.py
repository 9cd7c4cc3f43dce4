"""Finds a member that does not make the same calls as the others, which would otherwise wait for ever."""

from typing import Any, NoReturn

from synclab.groups.elastic.attempt import Attempt
from synclab.groups.elastic.transactions import MAIN_LANE, Transactions
from synclab.groups.elastic.views import rank_of

_ADVICE = (
    "Give all nodes equally many batches, freeze the same layers on all, and decide on every node alike, "
    "from the cluster's step or epoch."
)
_TRAINED_ON = "it trained on, while the others came to"


def refuse_to_rejoin(end: Exception | None) -> None:
    """If the member was left behind for being out of step, as it would be again."""
    if str(end).startswith(_TRAINED_ON):
        raise RuntimeError(f"The others have gone on without this node, since {end}. {_ADVICE}")


class Lockstep:
    """Those that are not where most are leave the job. Of two equal halves, the oldest member's stays."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._membership = transactions.membership
        self._begun = 0, 0
        """The generation, and the exchanges in its main lane, of the last that this member has come to."""
        self._membership.position = self._position

    def watch(self, attempt: Attempt, call: str, step: int) -> None:
        """An attempt in the main lane."""
        transactions = self._transactions
        self._begun = transactions.generation, transactions.commits[MAIN_LANE] + 1
        attempt.label = [call, transactions.gates]
        attempt.on_labels = lambda labels: self._compare(attempt, labels, step)
        attempt.on_waiting = lambda: self._look_ahead(attempt, call, step)

    def _position(self) -> list[int]:
        transactions = self._transactions
        begun = self._begun[1] if self._begun[0] == transactions.generation else 0
        return [transactions.generation, transactions.gates + transactions.is_at_gate, begun]

    def _compare(self, attempt: Attempt, labels: dict[str, Any], step: int) -> None:
        own = labels[attempt.name]
        if all(label == own for label in labels.values()):
            return
        oldest_first = [name for name in attempt.view.names if name in labels]
        usual = max(oldest_first, key=lambda name: list(labels.values()).count(labels[name]))
        if own != labels[usual]:
            call, gates = labels[usual]
            self._leave(own[0], step, usual, f"{call} at step {step + gates - own[1]}")
        stray = next(name for name in labels if labels[name] != own)
        attempt.receive(stray, "its leave")

    def _look_ahead(self, attempt: Attempt, call: str, step: int) -> None:
        """Heartbeats tell which members have begun a further step without coming to this exchange."""
        generation, gates, begun = self._position()
        positions = {name: self._membership.positions.get(name, [0, 0, 0]) for name in attempt.names}
        positions[attempt.name] = [generation, gates, begun]
        current = {name: rest for name, (theirs, *rest) in positions.items() if theirs == generation}
        here = [name for name, (_, theirs) in current.items() if theirs >= begun]
        gone_on = [name for name, (passed, _) in current.items() if passed > gates and name not in here]
        oldest = next(name for name in attempt.view.names if name in attempt.names)

        def are_most(names: list[str]) -> bool:
            return 2 * len(names) + (oldest in names) > len(attempt.names)

        if are_most(gone_on):
            self._leave(call, step, gone_on[0], "more training")
        if are_most(here):
            for name in gone_on:
                self._membership.accuse(name, f"{_TRAINED_ON} {call}")

    def _leave(self, call: str, step: int, other: str, other_call: str) -> NoReturn:
        self._membership.withdraw("it is out of step with the others")
        raise RuntimeError(
            f"This node came to {call} at step {step}, but rank {rank_of(other)} to {other_call}. {_ADVICE}"
        )
