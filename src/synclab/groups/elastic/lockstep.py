"""Detects members of an elastic job that do not make the same calls as the others, which would hang.

There are two cases. If members reach *different* exchanges, the labels on their first messages differ. If
some *skip* an exchange and train on, their heartbeats show a later step. In both, the minority leaves the job
with an error, and the majority goes on. In a tie, the side with the oldest member stays.
"""

from typing import NoReturn

from synclab.groups.elastic.attempt import Attempt, Label
from synclab.groups.elastic.transactions import MAIN_LANE, Transactions
from synclab.groups.elastic.views import rank_of

_ADVICE = (
    "Give all nodes equally many batches, freeze the same layers on all, and decide on every node alike, "
    "from the cluster's step or epoch."
)
_TRAINED_ON = "it trained on, while the others came to"


def refuse_to_rejoin(end: Exception | None) -> None:
    """Raise if ``end`` is an eviction for being out of step, which would only happen again."""
    if str(end).startswith(_TRAINED_ON):
        raise RuntimeError(f"The others have gone on without this node, since {end}. {_ADVICE}")


class Lockstep:
    """Checks each exchange of the main lane, and publishes this member's position in its heartbeats."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._membership = transactions.membership
        self._begun = 0, 0
        """The generation and the number of the latest main-lane exchange that this member has begun."""
        self._membership.position = self._position

    def watch(self, attempt: Attempt, call: str, step: int) -> None:
        """Attach both checks to an attempt. ``call`` names the exchange, and ``step`` is for errors."""
        transactions = self._transactions
        self._begun = transactions.generation, transactions.commits[MAIN_LANE] + 1
        attempt.label = [call, transactions.gates]
        attempt.on_labels = lambda labels: self._compare(attempt, labels, step)
        attempt.on_waiting = lambda: self._look_ahead(attempt, call, step)

    def _position(self) -> list[int]:
        """This member's generation, and how many gates it has reached and exchanges begun in that."""
        transactions = self._transactions
        generation, exchanges = self._begun
        begun = exchanges if generation == transactions.generation else 0
        return [transactions.generation, transactions.gates + int(transactions.is_at_gate), begun]

    def _compare(self, attempt: Attempt, labels: dict[str, Label], step: int) -> None:
        """Leave if this member's label is not the majority's. If another's is not, wait for it to leave."""
        own = labels[attempt.name]
        if all(label == own for label in labels.values()):
            return
        oldest_first = [name for name in attempt.view.names if name in labels]
        # Of equal counts, max returns the first, and so the oldest member.
        typical = max(oldest_first, key=lambda name: list(labels.values()).count(labels[name]))
        if own != labels[typical]:
            own_call, own_gates = own
            their_call, their_gates = labels[typical]
            self._leave(own_call, step, typical, f"{their_call} at step {step + their_gates - own_gates}")
        stray = next(name for name in labels if labels[name] != own)
        # Nobody sends this message. The wait ends with ViewChanged when the stray member has left.
        attempt.receive(stray, "its leave")

    def _look_ahead(self, attempt: Attempt, call: str, step: int) -> None:
        """While waiting, find from the heartbeats the members that have skipped this exchange.

        If they are the majority, this member leaves. If the majority is waiting here, they are evicted.
        """
        generation, gates, begun = self._position()
        positions = {name: self._membership.positions.get(name, [0, 0, 0]) for name in attempt.names}
        positions[attempt.name] = [generation, gates, begun]
        current = {name: rest for name, (theirs, *rest) in positions.items() if theirs == generation}
        arrived = [name for name, (_, theirs) in current.items() if theirs >= begun]
        gone_on = [name for name, (passed, _) in current.items() if passed > gates and name not in arrived]
        oldest = next(name for name in attempt.view.names if name in attempt.names)

        def are_majority(names: list[str]) -> bool:
            half = len(attempt.names) / 2
            return len(names) > half or (len(names) == half and oldest in names)

        if are_majority(gone_on):
            self._leave(call, step, gone_on[0], "more training")
        if are_majority(arrived):
            for name in gone_on:
                self._membership.accuse(name, f"{_TRAINED_ON} {call}")

    def _leave(self, call: str, step: int, other: str, other_call: str) -> NoReturn:
        self._membership.withdraw("it is out of step with the others")
        raise RuntimeError(
            f"This node came to {call} at step {step}, but rank {rank_of(other)} to {other_call}. {_ADVICE}"
        )
