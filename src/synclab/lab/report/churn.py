"""What faults cost each algorithm: a table, and their marks on the timelines."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from synclab.lab.plain_tables import aligned
from synclab.lab.report.records import Record
from synclab.lab.runs.folder import Result

NOTE = (
    "Goodput is the samples in the final model, over what the living nodes could have done at the run's own "
    "rate between faults. Next step is the longest time from a fault to the survivors' next useful step. "
    "Undisturbed is the same run on the same cluster without faults. Emulated; medians over seeds."
)
_COLOURS = {"kill": "#D7191C", "freeze": "#F0E442", "cut": "#6A3D9A"}
_WORDS = {"kill": "killed", "freeze": "frozen", "cut": "cut off"}


def rows(records: list[Record]) -> list[list[str]]:
    """A header, then a row for each algorithm and setting with faults. Empty if there is none."""
    usable = [record for record in records if record.counts and record.result.goodput]
    calm = {
        _but_for_faults(each): each.evaluation.value for each in usable if not each.spec.cluster.has_faults
    }
    struck: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in usable:
        if record.spec.cluster.has_faults:
            task, cluster, _, *swept = record.setting
            struck[", ".join([f"{task} on {cluster}", *swept]), record.label].append(record)
    table = []
    for names, own in struck.items():
        found = [record.result.goodput for record in own if record.result.goodput]
        waits = ([fault.next_step for fault in each.faults if fault.next_step is not None] for each in found)
        table.append(
            [
                *names,
                _median((len(each.faults) for each in found), "g"),
                _median((each.share for each in found), ".1%"),
                _median((each.seconds_lost for each in found), ".1f"),
                _median((max(each, default=None) for each in waits), ".1f"),
                _median((record.evaluation.value for record in own), ".4f"),
                _median((calm.get(_but_for_faults(record)) for record in own), ".4f"),
            ]
        )
    metric = "/".join(sorted({record.spec.task.metric for record in usable}))
    header = ["", "algorithm", "faults", "goodput", "seconds lost", "next step, s", f"test {metric}"]
    return [[*header, "undisturbed"], *table] if table else []


def lines(records: list[Record]) -> list[str]:
    table = rows(records)
    return ["", "Under faults (emulated):", "", *aligned(table)] if table else []


def columns(result: Result) -> dict[str, Any]:
    """For the summary."""
    found = result.goodput
    if found is None:
        return {}
    return {"faults": len(found.faults), "goodput": found.share, "seconds_lost": found.seconds_lost}


def mark_faults(axes: Axes, record: Record) -> dict[str, Artist]:
    """Cover the rows of each node while it was away. Returns the marks, for a legend."""
    marks: dict[str, Artist] = {}
    for fault in record.result.goodput.faults if record.result.goodput else ():
        end = record.result.curve[-1].seconds if fault.end is None else fault.end
        ranks = [worker.rank for worker in record.spec.cluster.workers if worker.node == fault.node]
        span = [(fault.start, end - fault.start)]
        height = (ranks[0] - 0.4, len(ranks) - 0.2)
        marks[_WORDS[fault.kind]] = axes.broken_barh(span, height, color=_COLOURS[fault.kind], linewidth=0)
        axes.axvline(fault.start, color=_COLOURS[fault.kind], linewidth=0.8)
    return marks


def _but_for_faults(record: Record) -> str:
    return record.spec.model_dump_json(exclude={"cluster": {"name", "faults", "churn", "coordinator"}})


def _median(values: Iterable[float | None], form: str) -> str:
    known = [value for value in values if value is not None]
    return format(statistics.median(known), form) if known else ""
