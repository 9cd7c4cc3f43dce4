"""What faults cost each elastic algorithm: a table of goodput, and the faults' marks on the timelines."""

import statistics
from collections import defaultdict
from collections.abc import Iterable

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from synclab.lab.plain_tables import aligned
from synclab.lab.report.races import title_of
from synclab.lab.report.records import Record
from synclab.lab.runs.folder import Result
from synclab.lab.runs.goodput import Goodput

NOTE = (
    "Goodput is the samples in the final model, over what the living nodes could have done at the run's own "
    "rate between faults. Next step is the longest time from a fault to the survivors' next useful step. "
    "Undisturbed is the same run on the same cluster without faults. Emulated; medians over seeds."
)
_COLOURS = {"kill": "#D7191C", "freeze": "#F0E442", "cut": "#6A3D9A"}
_WORDS = {"kill": "killed", "freeze": "frozen", "cut": "cut off"}


def rows(records: list[Record]) -> list[list[str]]:
    """A header, then a row for each algorithm and setting with faults. Empty if there is none."""
    usable = [record for record in records if record.is_rankable and record.result.goodput]
    undisturbed_scores = {}
    with_faults: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in usable:
        if record.spec.cluster.has_faults:
            with_faults[title_of(record.setting), record.label].append(record)
        else:
            undisturbed_scores[_settings_without_faults(record)] = record.evaluation.value
    table = []
    for (title, label), seeds in with_faults.items():
        goodputs = [record.result.goodput for record in seeds if record.result.goodput]
        undisturbed = (undisturbed_scores.get(_settings_without_faults(record)) for record in seeds)
        table.append(
            [
                title,
                label,
                _median((len(goodput.faults) for goodput in goodputs), "g"),
                _median((goodput.share for goodput in goodputs), ".1%"),
                _median((goodput.seconds_lost for goodput in goodputs), ".1f"),
                _median(map(_longest_wait, goodputs), ".1f"),
                _median((record.evaluation.value for record in seeds), ".4f"),
                _median(undisturbed, ".4f"),
            ]
        )
    metric = "/".join(sorted({record.spec.task.metric for record in usable}))
    header = ["", "algorithm", "faults", "goodput", "seconds lost", "next step, s", f"test {metric}"]
    return [[*header, "undisturbed"], *table] if table else []


def lines(records: list[Record]) -> list[str]:
    """The same table for the terminal."""
    table = rows(records)
    return ["", "Under faults (emulated):", "", *aligned(table)] if table else []


def columns(result: Result) -> dict[str, object]:
    """The columns that an elastic run adds to summary.csv."""
    found = result.goodput
    if found is None:
        return {}
    return {"faults": len(found.faults), "goodput": found.share, "seconds_lost": found.seconds_lost}


def mark_faults(axes: Axes, record: Record) -> dict[str, Artist]:
    """Cover the rows of each node while it was away. Returns the marks, for a legend."""
    marks: dict[str, Artist] = {}
    if record.result.goodput is None:
        return marks
    for fault in record.result.goodput.faults:
        end = record.result.curve[-1].seconds if fault.end is None else fault.end
        ranks = [worker.rank for worker in record.spec.cluster.workers if worker.node == fault.node]
        span = [(fault.start, end - fault.start)]
        height = (ranks[0] - 0.4, len(ranks) - 0.2)
        marks[_WORDS[fault.kind]] = axes.broken_barh(span, height, color=_COLOURS[fault.kind], linewidth=0)
        axes.axvline(fault.start, color=_COLOURS[fault.kind], linewidth=0.8)
    return marks


def _longest_wait(goodput: Goodput) -> float | None:
    """The most seconds from a fault to the survivors' next useful step."""
    return max((fault.next_step for fault in goodput.faults if fault.next_step is not None), default=None)


def _settings_without_faults(record: Record) -> str:
    """A key that a run with faults shares with the same run without them."""
    return record.spec.model_dump_json(exclude={"cluster": {"name", "faults", "churn", "coordinator"}})


def _median(values: Iterable[float | None], form: str) -> str:
    known = [value for value in values if value is not None]
    return format(statistics.median(known), form) if known else ""
