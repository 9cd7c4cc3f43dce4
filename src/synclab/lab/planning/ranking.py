"""Ranks candidates by what the planner predicts, and says what follows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from synclab.core.spec import Spec
from synclab.lab.planning.candidates import Candidate
from synclab.lab.planning.history import History
from synclab.lab.report.python_line import python_for
from synclab.lab.report.races import TIE
from synclab.lab.units import format_bytes
from synclab.planner.choice import Constraints
from synclab.planner.explanation import harmful_nodes
from synclab.planner.memory import peak_memory
from synclab.planner.prediction import Prediction, predict, seconds_beside_steps, validation_seconds
from synclab.planner.setting import Setting
from synclab.planner.steps import guessed_steps

# Workers that hardly ever exchange have a fine throughput, and learn nothing together.
_MOST_STARVATION = 4


@dataclass(frozen=True)
class Entry:
    candidate: Candidate
    method: Spec
    prediction: Prediction
    workers: int
    steps: float
    """A guess of its steps to DDP's quality, as a multiple of DDP's."""
    seconds_beside_steps: float = 0.0
    seconds_to_target: float | None = None
    source: Literal["runs", "DDP's", "pilot", "a guess"] = "a guess"
    """Of the steps behind that time."""

    @property
    def progress(self) -> float:
        """DDP's steps that a second is worth."""
        return 1 / (self.steps * self.prediction.seconds)


def entries_of(candidates: list[Candidate], setting: Setting) -> list[Entry]:
    """In the candidates' order, which breaks ties."""
    entries = []
    for candidate in candidates:
        if (method := candidate.method(setting)) is not None:
            used = setting if method.scope == "cluster" else setting.fastest(method.scope)
            step = predict(method, setting)
            counted = max(used.workers - method.backups, 1)
            steps = guessed_steps(method, step.every, counted, setting)
            entries.append(
                Entry(candidate, method, step, used.workers, steps, seconds_beside_steps(method, setting))
            )
    return entries


def with_times(entry: Entry, history: History, piloted: dict[str, float]) -> Entry:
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
    entries = [entry for entry in entries if entry.prediction.starvation <= _MOST_STARVATION] or entries
    best = max(map(by, entries))
    return next(entry for entry in entries if by(entry) * (1 + TIE) >= best)


class Ranking:
    """Its advice is for one ``door``: ``"lightning"``, ``"hf"`` or ``"loop"``."""

    def __init__(self, entries: list[Entry], setting: Setting, door: str) -> None:
        self._door = door
        self._entries = entries
        self._setting = setting
        self._timed = [entry for entry in entries if math.isfinite(entry.seconds_to_target or math.inf)]

    @property
    def pick(self) -> Entry:
        if not self._timed:
            untried = [entry for entry in self._entries if entry.seconds_to_target is None]
            return fastest(untried or self._entries, lambda entry: entry.progress)
        best = min(entry.seconds_to_target or 0.0 for entry in self._timed)
        return next(entry for entry in self._timed if (entry.seconds_to_target or 0.0) <= (1 + TIE) * best)

    @property
    def rows(self) -> list[list[str]]:
        def order(entry: Entry) -> tuple[bool, float, float]:
            return entry is not self.pick, entry.seconds_to_target or 1e300, -entry.progress

        timed = any(entry.seconds_to_target for entry in self._entries)
        rows = [["algorithm", *["time to target"] * timed, "samples/s", "step", "sent a step"]]
        rows[0] += [
            "a validation",
            "extra memory",
            "bottleneck",
            "updates",
            "steps from" if timed else "steps, at a guess",
        ]
        for entry in sorted(self._entries, key=order):
            step = entry.prediction
            seconds = entry.seconds_to_target
            need = peak_memory(entry.method, entry.workers, self._setting.value_bytes)
            memory = 4 * self._setting.layout.count * (need.device if self._setting.on_gpus else need.total)
            target = "" if seconds is None else "missed" if math.isinf(seconds) else f"{seconds:,.1f} s"
            rows.append(
                [
                    entry.candidate.label,
                    *[target] * timed,
                    f"{step.throughput:,.{0 if step.throughput >= 100 else 1}f}",
                    f"{1e3 * step.seconds:,.0f} ms",
                    format_bytes(step.bytes_sent),
                    f"{validation_seconds(entry.method, self._setting):,.1f} s",
                    format_bytes(memory),
                    step.bottleneck,
                    "DDP's" if entry.method.exact else "lossy",
                    entry.source * (seconds is not None) if timed else f"{entry.steps:.2f}×",
                ]
            )
        return rows

    @property
    def basis(self) -> str:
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
            and entry.prediction.throughput > (1 + TIE) * self.pick.prediction.throughput
        ]
        untried = f" Higher in throughput, but never run: {', '.join(faster)}." if faster else ""
        return f"Times to target take the samples that finished runs needed.{untried}"

    @property
    def findings(self) -> list[str]:
        ddp, alone = (predict(Spec(scope=scope), self._setting) for scope in ("cluster", "node"))
        parts = {"waiting": ddp.waiting, "transfer": ddp.transfer}
        shares = " and ".join(f"{seconds / ddp.seconds:.0%} {name}" for name, seconds in parts.items())
        lines = [f"DDP's bottleneck is {ddp.bottleneck}: its step is {shares}."]
        if len(self._setting.devices) > 1 and self.pick.method.scope != "cluster":
            lines.append("More machines would be no faster: train on the fastest node alone.")
        elif len(self._setting.devices) > 1 and alone.throughput > ddp.throughput:
            lines.append("Under DDP, more machines are slower than the fastest node alone.")
        if lone := [each for each in self._entries if each.method.scope != "cluster"]:
            lines += self._gain_over(lone[0]) if self.pick.method.scope == "cluster" else []
        harm = harmful_nodes(self._setting, Constraints(lossy=not self.pick.method.exact))
        if harm is not None and self.pick.method.scope == "cluster":
            lines.append(harm)
        for entry in self._entries:
            if (choice := entry.candidate.choice(self._setting)) is not None:
                lines.append(f"{entry.candidate.label} would choose {choice.python}.")
        return lines

    def _gain_over(self, alone: Entry) -> list[str]:
        pick = self.pick
        samples = pick.prediction.throughput / alone.prediction.throughput
        gain = pick.progress / alone.progress
        if pick.seconds_to_target and math.isfinite(alone.seconds_to_target or math.inf):
            gain = (alone.seconds_to_target or 0.0) / pick.seconds_to_target
        doubt = ", at a guess," if "a guess" in (pick.source, alone.source) else ""
        return [
            f"{pick.candidate.label} trains on {samples:.1f}× the samples a second of "
            f"{alone.candidate.label}. A larger batch needs more of them, so{doubt} it finishes "
            f"{gain:.1f}× as fast."
        ] * (pick.workers > alone.workers)

    @property
    def picks(self) -> dict[str, Entry]:
        """Each under the words that recommend it."""
        picks = {"Use": self.pick}
        exact = [
            each
            for each in self._entries
            if each.method.exact and not (each.candidate.stated and each.candidate.stated.auto == "lossy")
        ]
        if exact and not self.pick.method.exact:
            picks["To keep DDP's updates, use"] = Ranking(exact, self._setting, self._door).pick
        return picks

    @property
    def advice(self) -> list[tuple[str, str]]:
        """Sentences, each with its line of Python."""
        return [
            (f"{verb} {each.candidate.label}:", python_for(self._door, each.candidate.spec) or "")
            for verb, each in self.picks.items()
        ]
