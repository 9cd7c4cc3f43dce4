"""One run's time to DDP's quality: which trainings it needs, and the result that they add up to.

DDP trains the task's ``steps``, and its final loss plus a tolerance is the target. The run's algorithm trains
several lengths, in search of the shortest that ends at the target. By default none is shorter than DDP's.
So a *run* is one result, made from several *trainings*. If a few timed steps tell the time of all its steps,
those lengths are trained *unpaced*, without the emulated devices' and links' delays. Snakemake and ``synclab
train`` follow the same ``Measurement``.
"""

import json
import shutil
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from synclab.lab.config.slowness import slowness_of
from synclab.lab.config.spec import Algorithm, RunSpec
from synclab.lab.config.sweep import ARGUMENTS_FOR_ALL_STRATEGIES
from synclab.lab.isolation import isolated
from synclab.lab.quality import lengths
from synclab.lab.quality.timing import Timing
from synclab.lab.quality.trainings import Failure, Store, failure_of, folder_of, unpaced, whole
from synclab.lab.runs.folder import Attempt, Quality, Result, RunFolder
from synclab.lab.runs.ideal import ideal_seconds
from synclab.lab.runs.progress import Progress

_DDP: dict[str, object] = {"_target_": "pytorch_lightning.strategies.DDPStrategy"}

Find = Callable[[RunSpec], Result | None]
"""Gives a training's result, or None if it has yet to be trained."""
Rhythms = dict[str, tuple[int, int] | None]
"""By the strategy's config: its warm-up steps, and the period with which its steps repeat after those.

It caches ``rhythm_of``, since each answer takes a process.
"""


def required_ddp_arguments(specs: list[RunSpec]) -> dict[str, object]:
    """The arguments, such as ``find_unused_parameters``, that these runs' model needs under DDP too."""
    arguments: dict[str, object] = {}
    for spec in specs:
        strategy = spec.algorithm.strategy or {}
        arguments |= {key: strategy[key] for key in ARGUMENTS_FOR_ALL_STRATEGIES if strategy.get(key)}
    return arguments


def stock_ddp(spec: RunSpec, ddp_arguments: dict[str, object]) -> RunSpec:
    """The same run under Lightning's own DDP strategy, with the arguments ``ddp_arguments``."""
    return spec.model_copy(update={"algorithm": Algorithm(name="ddp", strategy=_DDP | ddp_arguments)})


def global_batch_size(spec: RunSpec) -> int:
    return spec.batch_size * len(spec.cluster.fastest(spec.algorithm.scope))


@dataclass
class SearchState:
    """How far a run's search gets with the results so far. It has ended when nothing is pending."""

    used: dict[str, Result] = field(default_factory=dict)
    """The results that it has read, by the training's name."""
    pending: list[RunSpec] = field(default_factory=list)
    """The trainings that it needs next, in any order."""
    gaps: lengths.Gaps = field(default_factory=dict)
    """For each length that was tried, how far its final loss lies above the target."""
    failure: Failure | None = None


class Measurement:
    """The search for one run's time to DDP's quality, as a function of its trainings' results."""

    def __init__(self, spec: RunSpec, ddp_arguments: dict[str, object], rhythms: Rhythms) -> None:
        steps = spec.task.steps
        assert steps is not None
        self._spec = spec
        self._stock = stock_ddp(spec, ddp_arguments)
        self._ddp = whole(self._stock, steps) if spec.timing == "measured" else unpaced(self._stock, steps)
        rhythm = _rhythm(spec, steps, rhythms)
        self._timing = None if rhythm is None else Timing(spec, *rhythm)
        self._timed = [] if self._timing is None else self._timing.trainings

        # Lengths count in the steps that cover DDP's samples. For a node alone those are more than DDP's
        # steps, and since it may need fewer samples, its search goes down to DDP's number of steps.
        same_samples = steps * global_batch_size(self._stock) / global_batch_size(spec)
        self._first = max(1, round(same_samples * spec.task.search.first))
        if spec.algorithm.name == "ddp" and same_samples == steps:
            # DDP's own length is the definition.
            self._first = steps
        self._shortest = min(self._first, steps)
        self._longest = max(self._first, round(same_samples * spec.task.search.longest))

    def state(self, find: Find) -> SearchState:
        """Follow the search from its start, as far as there are results. Nothing is trained."""
        search = self._spec.task.search
        state = SearchState()
        # The first length does not depend on the target, so these can all be scheduled at once.
        self._read([self._ddp, *self._timed, self._training(self._first)], find, state)
        length: int | None = self._first
        while length is not None and not state.pending and state.failure is None:
            ddp_loss = state.used[self._ddp.folder_name].loss
            assert ddp_loss is not None
            loss = state.used[self._training(length).folder_name].loss
            state.gaps[length] = search.gap(loss, ddp_loss)
            length = lengths.next_length(state.gaps, self._shortest, self._longest, search.tries)
            if length is not None:
                self._read([self._training(length)], find, state)
        return state

    def complete(self, store: Store, folder: RunFolder, progress: Progress) -> Result:
        """Train what is still pending, and give the run's result.

        The files of the training that is reported are copied to the scratch space of the run's ``folder``.
        """
        started = time.time()
        while (state := self.state(store.find)).pending:
            store.train(state.pending[0], progress)
        identity = {
            "id": uuid.uuid4().hex,
            "started": started,
            "trainings": list(state.used),
            "own_code": _oldest_own_code(list(state.used.values())),
        }
        if state.failure is not None:
            return Result.model_validate({"status": "failed", "reason": str(state.failure), **identity})
        reported = folder_of(self._training(_reported_length(state.gaps)))
        for path in (reported.checkpoint, reported.log, reported.partition):
            if path.exists():
                shutil.copyfile(path, folder.scratch / path.name)
        return self._result(state).model_copy(update=identity)

    def _training(self, length: int) -> RunSpec:
        return whole(self._spec, length) if self._timing is None else unpaced(self._spec, length)

    def _read(self, trainings: list[RunSpec], find: Find, state: SearchState) -> None:
        """Add each training to the state's used or pending ones. A failure ends the search."""
        for training in trainings:
            result = find(training)
            if result is None:
                state.pending.append(training)
                continue
            state.used[training.folder_name] = result
            state.failure = failure_of(training, result)
            if state.failure is None and training is self._ddp and result.loss is None:
                state.failure = Failure(
                    f"DDP's own training, which sets the target, diverged. {result.reason}"
                )
            if state.failure is not None:
                state.pending.clear()
                return

    def _result(self, state: SearchState) -> Result:
        """The reported training's result, with what the ended search has found."""
        tried = {length: state.used[self._training(length).folder_name] for length in state.gaps}
        miss, hit = lengths.bracket(state.gaps)
        reported = _reported_length(state.gaps)
        result = tried[reported]
        update: dict[str, object] = {}
        if self._timing is None:
            seconds = {length: tried[length].curve[-1].seconds for length in tried}
            timed = [result]
            if miss is not None and hit is not None:
                timed.append(tried[miss])
        else:
            timed = [state.used[training.folder_name] for training in self._timed]
            seconds = {length: self._timing.seconds(length, timed) for length in tried}
            # The times of an unpaced training mean nothing.
            update |= {"workers": [], "timelines": {}, "step_ends": [], "checks": timed[0].checks}
        end = result.curve[-1].model_copy(update={"seconds": seconds[reported]})
        update["curve"] = [end]
        update["target_step"] = None if hit is None else end.step
        update["quality"] = self._quality(state, tried, seconds)
        if result.status == "ok":
            reasons = dict.fromkeys(source.reason for source in (*timed, result) if source.reason)
            update["reason"] = " ".join(reasons)
            update["valid"] = all(source.valid for source in timed)
        return result.model_copy(update=update)

    def _quality(self, state: SearchState, tried: dict[int, Result], seconds: dict[int, float]) -> Quality:
        ddp = state.used[self._ddp.folder_name]
        ddp_end = ddp.curve[-1]
        assert ddp.loss is not None and ddp_end.value is not None
        miss, hit = lengths.bracket(state.gaps)
        reported = _reported_length(state.gaps)
        needed_steps = float(reported)
        needed_seconds = seconds[reported]
        if miss is not None and hit is not None:
            needed_steps = lengths.crossing(state.gaps, miss, hit)
            share_towards_miss = (needed_steps - hit) / (miss - hit)
            needed_seconds += share_towards_miss * (seconds[miss] - seconds[hit])
        attempts = [
            Attempt(
                steps=length,
                loss=result.loss,
                value=result.curve[-1].value,
                seconds=seconds[length],
                loss_bound=result.loss_bound,
            )
            for length, result in sorted(tried.items())
        ]
        loss = tried[reported].loss
        return Quality(
            reached=hit is not None,
            steps=needed_steps,
            seconds=needed_seconds,
            obtained="whole" if self._timing is None else "unpaced",
            attempts=attempts,
            gap=None if loss is None else loss - ddp.loss,
            ddp_loss=ddp.loss,
            ddp_value=ddp_end.value,
            ideal_seconds=ideal_seconds(self._stock, ddp, ddp_end.step),
            slowness=slowness_of(self._spec),
        )


def _reported_length(gaps: lengths.Gaps) -> int:
    """The shortest length that reached the target, or else the longest that was tried."""
    _, hit = lengths.bracket(gaps)
    return max(gaps) if hit is None else hit


def _oldest_own_code(results: list[Result]) -> dict[str, str]:
    """Each module's oldest hash, so that an edit between two trainings makes their run outdated."""
    hashes: dict[str, str] = {}
    # The newest comes first, so that older hashes overwrite its own.
    for result in sorted(results, key=lambda result: result.started, reverse=True):
        hashes |= result.own_code
    return hashes


def _rhythm(spec: RunSpec, steps: int, rhythms: Rhythms) -> tuple[int, int] | None:
    """The warm-up and period of the run's steps, or None if only a whole training tells its loss or time."""
    cluster = spec.cluster
    if spec.timing == "measured" or spec.algorithm.timing_dependent or cluster.slowdowns or cluster.stalls:
        return None
    key = json.dumps(spec.strategy_config(), sort_keys=True, default=str)
    if key not in rhythms:
        rhythms[key] = isolated("synclab.lab.quality.rhythm:rhythm_of", spec)
    rhythm = rhythms[key]
    return rhythm if rhythm is not None and sum(rhythm) < steps else None
