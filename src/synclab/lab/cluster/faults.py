"""The ``faults`` and ``churn`` of a cluster file: when emulated nodes are killed, frozen or cut off.

This module describes and validates them. ``nodes.Nodes`` carries them out.
"""

import itertools
import math
import random
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from synclab.lab.config.schema import Description, Whole
from synclab.lab.units import Duration

Kind = Literal["kill", "freeze", "cut"]


class Fault(Description):
    """Takes a node away at ``start``, and brings it back at ``end`` if there is one."""

    kind: Kind = "kill"
    node: Whole
    start: Duration
    end: Duration | None = None

    @model_validator(mode="after")
    def _check_end(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise ValueError("A fault's end, when the node returns, must lie after its start.")
        return self

    @property
    def until(self) -> float:
        """The time at which the node returns. Infinite if it never does."""
        return math.inf if self.end is None else self.end


class Churn(Description):
    """Random faults: in each period of ``every`` seconds, one node is away for ``lasting`` seconds.

    The nodes in ``spare`` are never chosen.
    """

    kind: Kind = "kill"
    every: Annotated[Duration, Field(ge=0.1)]
    lasting: Annotated[Duration, Field(gt=0)]
    spare: list[Whole] = []  # noqa: RUF012 - pydantic copies it
    seed: Whole = 0

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        if self.lasting >= self.every:
            raise ValueError("lasting must be shorter than every. For faults that overlap, list them.")
        return self

    def faults(self, nodes: int, run_seed: int = 0) -> Iterator[Fault]:
        """Yield faults without end. None is near the edge of its period, so a node has time to catch up."""
        draws = random.Random(f"{self.seed} {run_seed}")
        exposed = [node for node in range(nodes) if node not in self.spare]
        for period in itertools.count():
            start = round(period * self.every + draws.uniform(0.25, 0.75) * (self.every - self.lasting), 3)
            node = draws.choice(exposed)
            yield Fault.model_construct(kind=self.kind, node=node, start=start, end=start + self.lasting)


def check_faults(faults: list[Fault], churn: Churn | None, nodes: int) -> None:
    """Raise a ValueError if the faults name unknown nodes, could overlap on a node, or leave none."""
    named = {"faults": [fault.node for fault in faults], "churn.spare": churn.spare if churn else []}
    for key, numbers in named.items():
        if max(numbers, default=0) >= nodes:
            raise ValueError(f"{key} names node {max(numbers)}, but they run from 0 to {nodes - 1}.")
    for first, second in itertools.pairwise(sorted(faults, key=lambda fault: (fault.node, fault.start))):
        if first.node == second.node and second.start < first.until:
            raise ValueError(
                f"Node {first.node} is still away at its next fault. Give the first an earlier end."
            )
    lost = {fault.node for fault in faults if fault.end is None}
    if len(lost) == nodes:
        raise ValueError("No node would be left. Give one of the faults an end.")
    if churn and len(set(churn.spare)) == nodes:
        raise ValueError("churn.spare names every node. Leave one out, or remove churn.")
    if churn and (both := {fault.node for fault in faults} - set(churn.spare)):
        raise ValueError(
            f"Node {min(both)} has listed faults, and churn could strike it too. Add it to spare."
        )
