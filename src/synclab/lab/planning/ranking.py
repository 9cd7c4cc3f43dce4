"""Presents the planner's predictions for ``synclab plan``: a table, its findings, and the advice.

The costs and the rule that picks among them are those of ``synclab.planner``, which ``Auto`` uses too. This
module adds what only the laboratory knows: algorithm files, and the steps that runs or a pilot needed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from synclab.core.spec import Spec
from synclab.lab.planning.candidates import Candidate
from synclab.lab.planning.history import History
from synclab.lab.report.python_line import python_for
from synclab.lab.units import format_bytes
from synclab.planner.choice import MARGIN, Constraints, first_near_best
from synclab.planner.explanation import harmful_nodes
from synclab.planner.memory import peak_memory
from synclab.planner.prediction import Prediction, predict, seconds_beside_steps, validation_seconds
from synclab.planner.setting import Setting
from synclab.planner.steps import guessed_step_ratio

# Workers that hardly ever exchange have a fine throughput, and learn nothing together.
_MOST_STARVATION = 4


@dataclass(frozen=True)
class Entry:
    """A candidate with its prediction: one row of the table."""

    candidate: Candidate
    method: Spec
    setting: Setting
    """The cluster as this candidate meets it, with or without own data."""
    prediction: Prediction
    workers: int
    steps: float
    """A guess of its steps to DDP's quality, as a multiple of DDP's."""
    seconds_beside_steps: float = 0.0
    seconds_to_target: float | None = None
    source: Literal["runs", "DDP's", "pilot", "a guess"] = "a guess"
    """Where the number of steps behind ``seconds_to_target`` comes from."""

    @property
    def progress(self) -> float:
        """Its rate of learning, in DDP's steps a second."""
        return 1 / (self.steps * self.prediction.seconds)


def entries_of(candidates: list[Candidate], common: Setting) -> list[Entry]:
    """A prediction for each candidate whose costs are known, in the candidates' order, which breaks ties."""
    entries = []
    for candidate in candidates:
        setting = candidate.adapted(common)
        if (method := candidate.method(setting)) is not None:
            used = setting if method.scope == "cluster" else setting.fastest(method.scope)
            step = predict(method, setting)
            counted = max(used.workers - method.backups, 1)
            steps = guessed_step_ratio(method, step.every, counted, setting)
            beside_steps = seconds_beside_steps(method, setting)
            entries.append(Entry(candidate, method, setting, step, used.workers, steps, beside_steps))
    return entries


def with_times(entry: Entry, history: History, piloted: dict[str, float]) -> Entry:
    """The entry with its time to target, if finished runs or the task's ``steps`` give one."""
    samples = history.samples_to_target(entry.candidate, entry.workers, exact=entry.method.exact)
    if samples is not None:
        return replace(entry, seconds_to_target=samples / entry.prediction.throughput, source="runs")
    if (steps := entry.candidate.spec.task.steps) is None:
        return entry
    if entry.method.exact and entry.method.scope == "cluster":
        entry = replace(entry, source="DDP's")
    elif entry.candidate.label in piloted:
        entry = replace(entry, steps=piloted[entry.candidate.label], source="pilot")
    seconds = steps * entry.steps * entry.prediction.seconds + entry.seconds_beside_steps
    return replace(entry, seconds_to_target=seconds)


def fastest(entries: list[Entry], by: Callable[[Entry], float]) -> Entry:
    """The first entry whose rate ``by`` is about the highest. Starved ones count only if all are."""
    entries = [entry for entry in entries if entry.prediction.starvation <= _MOST_STARVATION] or entries
    return _soonest(entries, [1 / rate if rate else math.inf for rate in map(by, entries)])


def _soonest(entries: list[Entry], seconds: list[float]) -> Entry:
    """The entry that ``Auto``'s rule picks, given each one's seconds."""
    return entries[first_near_best(dict(enumerate(seconds)))]


class Ranking:
    """Entries in order of merit, with the text around them. The terminal and ``plan.html`` both show it.

    The advice is a line of Python for one ``integration``: ``"lightning"``, ``"hf"`` or ``"loop"``.
    """

    def __init__(self, entries: list[Entry], setting: Setting, integration: str) -> None:
        self._integration = integration
        self._entries = entries
        self._setting = setting
        self._timed = [entry for entry in entries if math.isfinite(entry.seconds_to_target or math.inf)]

    @property
    def pick(self) -> Entry:
        """The entry to recommend: by time to target where any has one, and otherwise by progress."""
        if not self._timed:
            untried = [entry for entry in self._entries if entry.seconds_to_target is None]
            return fastest(untried or self._entries, lambda entry: entry.progress)
        return _soonest(self._timed, [entry.seconds_to_target or 0.0 for entry in self._timed])

    @property
    def rows(self) -> list[list[str]]:
        """The table: its header, the pick, and then the others from fastest to slowest."""
        pick = self.pick

        def order(entry: Entry) -> tuple[bool, float, float]:
            return entry is not pick, entry.seconds_to_target or 1e300, -entry.progress

        timed = any(entry.seconds_to_target for entry in self._entries)
        rows = [self._cells(entry, timed) for entry in sorted(self._entries, key=order)]
        return [list(rows[0]), *(list(row.values()) for row in rows)]

    def _cells(self, entry: Entry, timed: bool) -> dict[str, str]:
        """An entry's row, by column. A ``timed`` table shows the time to target."""
        setting = entry.setting
        step = entry.prediction
        copies = peak_memory(entry.method, entry.workers, setting.job_facts)
        memory = 4 * setting.layout.count * (copies.device if setting.on_gpus else copies.total)
        cells = {"algorithm": entry.candidate.label}
        if timed:
            cells["time to target"] = _time_in_words(entry.seconds_to_target)
        cells |= {
            "samples/s": f"{step.throughput:,.{0 if step.throughput >= 100 else 1}f}",
            "step": f"{1e3 * step.seconds:,.0f} ms",
            "sent a step": format_bytes(step.bytes_sent),
            "a validation": f"{validation_seconds(entry.method, setting):,.1f} s",
            "extra memory": format_bytes(memory),
            "bottleneck": step.bottleneck,
            "updates": "DDP's" if entry.method.exact else "lossy",
        }
        if timed:
            cells["steps from"] = "" if entry.seconds_to_target is None else entry.source
        else:
            cells["steps, at a guess"] = f"{entry.steps:.2f}×"
        return cells

    @property
    def basis(self) -> str:
        """A paragraph on what the order rests on, and how far to trust it."""
        if not self._timed:
            return (
                "This ranks throughput over the steps needed, which are a guess: it takes half of the "
                "samples to be lost to the size of the cluster's batch. With finished runs of the task on as "
                "many devices, or with a task that has steps, it predicts time to target."
            )
        if any(entry.source == "a guess" for entry in self._timed):
            return (
                "Times whose steps are a guess may be off by half. --pilot finds the steps of auto, of one "
                "node alone and of the algorithms that you name, in short trainings."
            )
        if any(entry.source != "runs" for entry in self._timed):
            return (
                "Times take DDP's steps, those of finished runs, or those that a pilot suggests. For one "
                "node alone, a pilot may be off by half."
            )
        faster = [
            entry.candidate.label
            for entry in self._entries
            if entry.seconds_to_target is None
            and entry.prediction.throughput > MARGIN * self.pick.prediction.throughput
        ]
        untried = f" Higher in throughput, but never run: {', '.join(faster)}." if faster else ""
        return f"Times to target take the samples that finished runs needed.{untried}"

    @property
    def findings(self) -> list[str]:
        """Sentences on DDP's bottleneck, on whether more machines help, and on what ``Auto`` would choose."""
        ddp = predict(Spec(scope="cluster"), self._setting)
        alone = predict(Spec(scope="node"), self._setting)
        parts = {"waiting": ddp.waiting, "transfer": ddp.transfer}
        shares = " and ".join(f"{seconds / ddp.seconds:.0%} {name}" for name, seconds in parts.items())
        lines = [f"DDP's bottleneck is {ddp.bottleneck}: its step is {shares}."]
        if len(self._setting.devices) > 1 and self.pick.method.scope != "cluster":
            lines.append("More machines would be no faster: train on the fastest node alone.")
        elif len(self._setting.devices) > 1 and alone.throughput > ddp.throughput:
            lines.append("Under DDP, more machines are slower than the fastest node alone.")
        baseline = next((entry for entry in self._entries if entry.method.scope != "cluster"), None)
        if baseline and self.pick.method.scope == "cluster" and self.pick.workers > baseline.workers:
            lines.append(self._gain_over(baseline))
        harm = harmful_nodes(self.pick.setting, Constraints(lossy=not self.pick.method.exact))
        if harm is not None and self.pick.method.scope == "cluster":
            lines.append(harm)
        for entry in self._entries:
            if (choice := entry.candidate.choice(self._setting)) is not None:
                lines.append(f"{entry.candidate.label} would choose {choice.python}.")
        return lines

    def _gain_over(self, alone: Entry) -> str:
        """A sentence that compares the pick with one node or device alone."""
        pick = self.pick
        samples = pick.prediction.throughput / alone.prediction.throughput
        gain = pick.progress / alone.progress
        if pick.seconds_to_target and math.isfinite(alone.seconds_to_target or math.inf):
            gain = (alone.seconds_to_target or 0.0) / pick.seconds_to_target
        caveat = ", at a guess," if "a guess" in (pick.source, alone.source) else ""
        return (
            f"{pick.candidate.label} trains on {samples:.1f}× the samples a second of "
            f"{alone.candidate.label}. A larger batch needs more of them, so{caveat} it finishes "
            f"{gain:.1f}× as fast."
        )

    @property
    def picks(self) -> dict[str, Entry]:
        """The pick and, if that is lossy, the best exact entry, each under the words that recommend it."""
        picks = {"Use": self.pick}
        exact = [
            entry
            for entry in self._entries
            if entry.method.exact and not (entry.candidate.stated and entry.candidate.stated.auto == "lossy")
        ]
        if exact and not self.pick.method.exact:
            picks["To keep DDP's updates, use"] = Ranking(exact, self._setting, self._integration).pick
        return picks

    @property
    def advice(self) -> list[tuple[str, str]]:
        """A sentence and a line of Python for each of ``picks``."""
        return [
            (f"{verb} {entry.candidate.label}:", python_for(self._integration, entry.candidate.spec) or "")
            for verb, entry in self.picks.items()
        ]


def _time_in_words(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return "missed" if math.isinf(seconds) else f"{seconds:,.1f} s"
