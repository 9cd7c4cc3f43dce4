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
    """From one agreed model to the next: a step, where gradients are synced."""

    end: float
    steps: dict[int, list[Entry]]
    """Of each rank that took part."""

    @property
    def samples(self) -> int:
        return sum(step.samples for own in self.steps.values() for step in own)


class Blow(BaseModel):
    """A fault as it was carried out, in seconds since the first step."""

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
    faults: list[Blow]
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
        """For MLflow: name, value, seconds and step."""
        rows: list[tuple[str, float | None, float, int]] = [
            ("nodes_by_ms", nodes, seconds, round(seconds * 1e3)) for seconds, nodes in self.members
        ]
        rows += [("next_step_s", each.next_step, each.start, at) for at, each in enumerate(self.faults)]
        return [*rows, ("goodput", self.share, 0.0, 0), ("seconds_lost", self.seconds_lost, 0.0, 0)]


def rounds_of(diaries: Diaries, workers: list[Worker]) -> list[Round]:
    """Those that led to the final model."""
    holders = defaultdict(set)
    born = dict[int, float]()
    for rank, entries in diaries:
        for entry in entries:
            holders[entry.model].add(workers[rank].node)
            born[entry.model] = min(entry.time, born.get(entry.model, math.inf))
    finals = {entry.model for _, entries in diaries for entry in entries if entry.final}
    if len(finals) != 1:
        raise ValueError("The ranks ended with different models." if finals else "No rank finished.")
    agreed = finals | {model for model, nodes in holders.items() if len(nodes) > 1}
    agreed.add(min(born, key=born.__getitem__))

    ways: dict[int, dict[int, dict[int, list[Entry]]]] = defaultdict(lambda: defaultdict(dict))
    for rank, entries in diaries:
        parent = None
        steps = []
        for entry in entries:
            steps += [entry] if entry.samples else []
            if entry.model in agreed:
                if parent is not None and steps and born[parent] < born[entry.model]:
                    ways[entry.model][parent][rank] = steps
                parent = entry.model
                steps = []

    rounds = []
    (model,) = finals
    while model in ways:
        # A node that catches up jumps here from an older model, and brings nothing.
        parent = max(ways[model], key=born.__getitem__)
        rounds.append(Round(born[model], ways[model][parent]))
        model = parent
    return rounds[::-1]


def goodput_of(rounds: list[Round], workers: list[Worker], faults: list[Fault], zero: float) -> Goodput:
    """``zero`` is when the faults' clock began. The first round with all ranks in it ends the start-up."""
    blows = [_blow(fault, rounds, workers, faults, zero) for fault in faults]
    found = Goodput(faults=blows, samples=sum(each.samples for each in rounds))
    for nodes, alike in groupby(rounds, key=lambda each: len({workers[rank].node for rank in each.steps})):
        found.members.append((round(max(0.0, next(alike).end - zero), 3), nodes))
    calm = [
        (after.samples, after.end - before.end)
        for before, after in pairwise(rounds)
        if len(before.steps) == len(after.steps) == len(workers)
        and not any(before.end - zero < fault.until and fault.start < after.end - zero for fault in faults)
    ]
    if not calm:
        return found
    rate = sum(samples for samples, _ in calm) / sum(seconds for _, seconds in calm)
    first = next(each.end for each in rounds if len(each.steps) == len(workers))
    begin = first - zero
    end = rounds[-1].end - zero
    seconds = end - begin
    speed = sum(worker.speed for worker in workers)
    for fault in faults:
        away = max(0.0, min(end, fault.until) - max(begin, fault.start))
        seconds -= away * sum(worker.speed for worker in workers if worker.node == fault.node) / speed
    used = sum(each.samples for each in rounds if each.end > first) / rate
    return found.model_copy(
        update={"calm_rate": rate, "share": used / seconds, "seconds_lost": seconds - used}
    )


def _blow(fault: Fault, rounds: list[Round], workers: list[Worker], faults: list[Fault], zero: float) -> Blow:
    blow = Blow(kind=fault.kind, node=fault.node, start=fault.start, end=fault.end)
    start = zero + fault.start
    back = zero + fault.until
    until = zero + min((other.start for other in faults if other.start > fault.start), default=math.inf)
    away = {other.node for other in faults if other.start <= fault.start < other.until}

    def has_the_node(each: Round) -> bool:
        return any(workers[rank].node == fault.node for rank in each.steps)

    # An exchange that was nearly over may still end well, which shows nothing.
    later = [each for each in rounds if each.end > back or not has_the_node(each)]
    waits = []
    pauses = []
    for rank in (worker.rank for worker in workers if worker.node not in away):
        ends = (step.time for each in later for step in each.steps.get(rank, ()))
        waits += [min((end - start for end in ends if end > start), default=math.inf)]
        kept = (step.time for each in rounds for step in each.steps.get(rank, ()))
        gaps = ((before, after) for before, after in pairwise(kept) if after > start)
        pauses += [after - before for before, after in gaps if after <= until or before <= start]
    blow.next_step = max(filter(math.isfinite, waits), default=None)
    blow.longest_pause = max(pauses, default=None)
    blow.rejoined = next((each.end - back for each in rounds if each.end > back and has_the_node(each)), None)
    return blow


def paced_and_late_seconds(diaries: Diaries, rank: int) -> tuple[float, float]:
    """How long a rank's steps were to take, and by how much the host overran that."""
    paced = 0.0
    late = 0.0
    for entries in (entries for owner, entries in diaries if owner == rank):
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
