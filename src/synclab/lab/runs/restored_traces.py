"""The traces of an elastic run, restored from the diaries, since a killed rank returns none."""

from bisect import bisect_right
from dataclasses import replace

from synclab.lab.cluster.description import Worker
from synclab.lab.runs.diary import Diaries, Entry
from synclab.lab.runs.goodput import Round, paced_and_late_seconds
from synclab.lab.runs.trace import Step, Trace


def restore_traces(
    finished: Trace, diaries: Diaries, rounds: list[Round], workers: list[Worker], zero: float
) -> list[Trace]:
    """One trace for each rank, with every step of the cluster and the times counted from ``zero``.

    Only the work in ``rounds``, which reached the final model, counts as computing. ``finished`` is the
    trace of a rank that saw the end, and gives what all ranks have in common.
    """
    final = min((entry for _, entries in diaries for entry in entries if entry.final), key=_time_of)
    by_step = _entries_by_step(rounds, final.step)
    traces = []
    for worker in workers:
        steps = _steps_of(worker.rank, by_step, zero)
        # Where the last step's model is not the final one, a closing exchange followed.
        steps[-1].agreed &= all(entry.model == final.model for entry in by_step[-1].values())
        paced, late = paced_and_late_seconds(diaries, worker.rank)
        traces.append(
            replace(finished, rank=worker.rank, steps=steps, paced_seconds=paced, late_seconds=late)
        )

    last_step_end = max(trace.steps[-1].end for trace in traces)
    end = max(last_step_end, final.time - zero)
    for worker, trace in zip(workers, traces, strict=True):
        trace.closing = Step(end, blocked=end - last_step_end, samples=0, payload=0.0, hops=0, agreed=True)
        if worker.local_rank == 0:
            trace.port_bytes = _port_bytes(diaries, worker.rank, by_step)
    return traces


def _entries_by_step(rounds: list[Round], last_step: int) -> list[dict[int, Entry]]:
    """For each step of the cluster, the entries of the ranks whose work in it counts."""
    by_step: list[dict[int, Entry]] = [{} for _ in range(last_step)]
    for round_ in rounds:
        for rank, entries in round_.steps.items():
            for entry in entries:
                by_step[entry.step - 1][rank] = entry
    return by_step


def _steps_of(rank: int, by_step: list[dict[int, Entry]], zero: float) -> list[Step]:
    """One rank's part in each step. While it is away, it is blocked until the others have ended the step."""
    steps = []
    start = 0.0
    for entries in by_step:
        own = entries.get(rank)
        if own is None:
            own = Entry(time=max(map(_time_of, entries.values()), default=zero), model=0)
        end = max(start, own.time - zero)
        blocked = max(0.0, end - start - own.busy)
        # A step of which nothing counts has no entry to say so, and needs no closing exchange.
        agreed = all(entry.agreed for entry in entries.values())
        steps.append(Step(end, blocked, own.samples, payload=0.0, hops=0, agreed=agreed))
        start = end
    return steps


def _port_bytes(diaries: Diaries, rank: int, by_step: list[dict[int, Entry]]) -> dict[int, int]:
    """What a rank's node had sent by the end of each step. The kernel's count outlives a killed rank."""
    readings = sorted(
        (entry for owner, entries in diaries if owner == rank for entry in entries), key=_time_of
    )
    sent = {}
    ended = readings[0].time
    for step, entries in enumerate(by_step, start=1):
        ended = max([ended, *map(_time_of, entries.values())])
        latest = readings[bisect_right(readings, ended, key=_time_of) - 1]
        sent[step] = latest.port_bytes - readings[0].port_bytes
    # As in any trace, the last count includes the closing exchange.
    sent[len(by_step)] = readings[-1].port_bytes - readings[0].port_bytes
    return sent


def _time_of(entry: Entry) -> float:
    return entry.time
