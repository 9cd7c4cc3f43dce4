"""Which work reached the final model, and what the faults cost.

It is read from the checksums in the ranks' diaries, and takes no algorithm's word. A model that two nodes
have held is *agreed*. The final model's ancestors are found by going back from one agreed model to the one
before, and only steps on that line count: not a dropped round, nor what a restart rolled back.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby, pairwise

from pydantic import BaseModel

from synclab.lab.cluster.description import Worker
from synclab.lab.cluster.faults import Fault, Kind
from synclab.lab.runs.diary import Diaries, Entry


@dataclass(frozen=True)
class Round:
    """The work between two models that all nodes share. Under gradient sync, that is one step."""

    end: float
    steps: dict[int, list[Entry]]
    """The diary's entries for its steps, by each rank that took part."""

    @property
    def samples(self) -> int:
        return sum(step.samples for steps in self.steps.values() for step in steps)


class FaultCost(BaseModel):
    """A fault as it was carried out, in seconds since the first step, and how long recovery took."""

    kind: Kind
    node: int
    start: float
    end: float | None
    next_step: float | None = None
    """Seconds until each survivor had ended a step that counts."""
    longest_pause: float | None = None
    """Between two such steps of a survivor, until the next fault. It covers the node's return."""
    rejoined: float | None = None
    """Seconds from the return until the node's work was in an agreed model again."""


class Goodput(BaseModel):
    """How much of an elastic run's work reached its final model."""

    faults: list[FaultCost]
    samples: int
    """In the final model."""
    calm_rate: float | None = None
    """Samples a second, in the rounds that all ranks took part in and no fault touched."""
    share: float | None = None
    """The samples that count, over what the living nodes could have done at that rate."""
    seconds_lost: float | None = None
    """Of the whole cluster. The time that nodes were away is not among them."""
    members: list[tuple[float, int]] = []
    """When the number of nodes whose work counted changed, and to what."""
    news: list[str] = []
    """What the strategy logged."""

    def metrics(self) -> list[tuple[str, float | None, float, int]]:
        """Rows for MLflow, each with a name, a value, seconds and a step."""
        rows: list[tuple[str, float | None, float, int]] = [
            ("nodes_by_ms", nodes, seconds, round(seconds * 1e3)) for seconds, nodes in self.members
        ]
        rows += [
            ("next_step_s", fault.next_step, fault.start, index) for index, fault in enumerate(self.faults)
        ]
        return [*rows, ("goodput", self.share, 0.0, 0), ("seconds_lost", self.seconds_lost, 0.0, 0)]


def rounds_of(diaries: Diaries, workers: list[Worker]) -> list[Round]:
    """The rounds that led to the final model, in order. Models go by their checksums."""
    nodes_of = defaultdict(set)
    first_seen: dict[int, float] = {}
    for rank, entries in diaries:
        for entry in entries:
            nodes_of[entry.model].add(workers[rank].node)
            first_seen[entry.model] = min(entry.time, first_seen.get(entry.model, math.inf))
    finals = {entry.model for _, entries in diaries for entry in entries if entry.final}
    if len(finals) != 1:
        raise ValueError("The ranks ended with different models." if finals else "No rank finished.")
    initial = min(first_seen, key=first_seen.__getitem__)
    agreed = {initial, *finals} | {model for model, nodes in nodes_of.items() if len(nodes) > 1}

    # steps_to[model][parent][rank] holds that rank's steps from one agreed model to the other.
    steps_to: dict[int, dict[int, dict[int, list[Entry]]]] = defaultdict(lambda: defaultdict(dict))
    for rank, entries in diaries:
        parent = None
        steps = []
        for entry in entries:
            if entry.samples:
                steps.append(entry)
            if entry.model in agreed:
                if parent is not None and steps and first_seen[parent] < first_seen[entry.model]:
                    steps_to[entry.model][parent][rank] = steps
                parent = entry.model
                steps = []

    rounds = []
    (model,) = finals
    while model in steps_to:
        # A node that catches up jumps here from an older model, and brings nothing.
        parent = max(steps_to[model], key=first_seen.__getitem__)
        rounds.append(Round(first_seen[model], steps_to[model][parent]))
        model = parent
    return rounds[::-1]


def goodput_of(rounds: list[Round], workers: list[Worker], faults: list[Fault], zero: float) -> Goodput:
    """A run's goodput since its first round with all ranks. The faults' clock began at ``zero``."""
    costs = [_cost_of(fault, rounds, workers, faults, zero) for fault in faults]
    goodput = Goodput(faults=costs, samples=sum(round_.samples for round_ in rounds))
    for nodes, alike in groupby(rounds, key=lambda round_: len(_nodes_in(round_, workers))):
        since = max(0.0, next(alike).end - zero)
        goodput.members.append((round(since, 3), nodes))
    rate = _calm_rate(rounds, len(workers), faults, zero)
    if rate is None:
        return goodput
    first_full_end = next(round_.end for round_ in rounds if len(round_.steps) == len(workers))
    begin = first_full_end - zero
    end = rounds[-1].end - zero
    # Both are in seconds of the whole cluster.
    available = end - begin
    used = sum(round_.samples for round_ in rounds if round_.end > first_full_end) / rate
    total_speed = sum(worker.speed for worker in workers)
    for fault in faults:
        away = max(0.0, min(end, fault.until) - max(begin, fault.start))
        available -= away * sum(worker.speed for worker in workers if worker.node == fault.node) / total_speed
    return goodput.model_copy(
        update={"calm_rate": rate, "share": used / available, "seconds_lost": available - used}
    )


def _nodes_in(round_: Round, workers: list[Worker]) -> set[int]:
    return {workers[rank].node for rank in round_.steps}


def _calm_rate(rounds: list[Round], ranks: int, faults: list[Fault], zero: float) -> float | None:
    """Samples a second in the rounds that had all ranks and no fault, or None if there was no such round."""
    calm = [
        (after.samples, after.end - before.end)
        for before, after in pairwise(rounds)
        if len(before.steps) == len(after.steps) == ranks
        and not any(before.end - zero < fault.until and fault.start < after.end - zero for fault in faults)
    ]
    if not calm:
        return None
    return sum(samples for samples, _ in calm) / sum(seconds for _, seconds in calm)


def _cost_of(
    fault: Fault, rounds: list[Round], workers: list[Worker], faults: list[Fault], zero: float
) -> FaultCost:
    start = zero + fault.start
    returned = zero + fault.until
    next_fault = zero + min((other.start for other in faults if other.start > fault.start), default=math.inf)
    away = {other.node for other in faults if other.start <= fault.start < other.until}
    survivors = [worker.rank for worker in workers if worker.node not in away]

    def has_the_node(round_: Round) -> bool:
        return fault.node in _nodes_in(round_, workers)

    def step_ends(rank: int, among: list[Round]) -> list[float]:
        return [step.time for round_ in among for step in round_.steps.get(rank, ())]

    # An exchange that was nearly over may still end well, which shows no recovery.
    recovered = [round_ for round_ in rounds if round_.end > returned or not has_the_node(round_)]
    waits = []
    pauses = []
    for rank in survivors:
        if later_ends := [end for end in step_ends(rank, recovered) if end > start]:
            waits.append(min(later_ends) - start)
        for before, after in pairwise(step_ends(rank, rounds)):
            if after > start and (after <= next_fault or before <= start):
                pauses.append(after - before)
    after_return = (round_.end for round_ in rounds if round_.end > returned and has_the_node(round_))
    rejoined_at = next(after_return, None)
    return FaultCost(
        kind=fault.kind,
        node=fault.node,
        start=fault.start,
        end=fault.end,
        next_step=max(waits, default=None),
        longest_pause=max(pauses, default=None),
        rejoined=None if rejoined_at is None else rejoined_at - returned,
    )


def paced_and_late_seconds(diaries: Diaries, rank: int) -> tuple[float, float]:
    """How long a rank's steps were to take, and by how much the host overran that."""
    paced = 0.0
    late = 0.0
    for owner, entries in diaries:
        if owner != rank:
            continue
        # PyTorch sets itself up in a process's first step.
        for step in [entry for entry in entries if entry.samples][1:]:
            paced += step.busy
            # A step that was frozen is not the host's fault, so none counts beyond its length.
            late += min(step.late, step.busy)
    return paced, late


def lateness_of(diaries: Diaries) -> float:
    """The share by which the worst rank's steps ran late."""
    totals = (paced_and_late_seconds(diaries, rank) for rank in {rank for rank, _ in diaries})
    return max((late / paced for paced, late in totals if paced), default=0.0)
