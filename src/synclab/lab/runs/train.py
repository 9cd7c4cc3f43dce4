"""The launcher of one training: starts its ranks, watches them, and works out its result.

``train`` races to a target, and scores snapshots on the way. ``train_whole`` trains a fixed number of steps,
and scores only the final model. Both start the same ranks with the same recorder.
"""

import math
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytorch_lightning
import torch

from synclab.lab.cluster.children import RankFailure
from synclab.lab.cluster.faults import Fault
from synclab.lab.cluster.launcher import FaultSchedule, Job
from synclab.lab.cluster.rendezvous import hosting
from synclab.lab.config.components import build, spec_of
from synclab.lab.config.spec import RunSpec
from synclab.lab.errors import UsageError
from synclab.lab.files import replacing
from synclab.lab.runs import validity
from synclab.lab.runs.diary import TrainingClock, first_starts, read_diaries
from synclab.lab.runs.evaluate import Scorer
from synclab.lab.runs.fitting import prepared_data
from synclab.lab.runs.folder import Point, Result, RunFolder
from synclab.lab.runs.goodput import Goodput, goodput_of, rounds_of
from synclab.lab.runs.listing import Listing
from synclab.lab.runs.news import read_news
from synclab.lab.runs.observer import Observer, Score
from synclab.lab.runs.progress import Heading, Progress
from synclab.lab.runs.provenance import own_code, provenance
from synclab.lab.runs.rank import train_rank
from synclab.lab.runs.restored_traces import restore_traces
from synclab.lab.runs.saving import reason_to_skip
from synclab.lab.runs.snapshots import Snapshot, Snapshots
from synclab.lab.runs.timeline import Timeline, predict
from synclab.lab.runs.trace import Trace
from synclab.lab.runs.tracking import Tracker


def train(
    spec: RunSpec, folder: RunFolder, identity: str, listing: Listing | None, label: str | Heading
) -> Result:
    """Train, and leave the checkpoint and the log in the folder's scratch space."""
    with hosting() if spec.used_cluster.launcher == "slurm" else nullcontext():
        return _train(spec, folder, listing, identity, label)


def _train(
    spec: RunSpec, folder: RunFolder, listing: Listing | None, identity: str, label: str | Heading
) -> Result:
    task = spec.task
    progress = Progress(label)
    progress.update("starting")
    result, data = _begin(spec, identity)
    tracker = Tracker(listing)
    tracker.begin(spec, folder, identity, result.environment)
    scorer = Scorer(spec.used_task, data, spec.seed)

    def show(score: Score) -> None:
        tracker.log(score.step, {f"val_{task.metric}": score.value, "train_loss": score.train_loss})
        if score.value is not None:
            progress.update(f"step {score.step}, {task.metric} {score.value:.4g} (target {task.target:g})")

    job = _start(spec, data, folder.scratch, folder.scratch / folder.log.name)
    observer = Observer(spec, scorer, Snapshots(folder.scratch), show)
    try:
        outcomes = job.results()
    except RankFailure as failure:
        return _end(result, spec, {"status": "failed", "reason": str(failure)})
    finally:
        observer.finish()
    traces = [outcome for outcome in outcomes if isinstance(outcome, Trace)]
    goodput = None
    if spec.elastic:
        traces, goodput = _from_diaries(spec, folder.scratch, traces, job.faults)
        _require_final_score(observer.scores, len(traces[0].steps))
    assert observer.last is not None
    _save_checkpoint(observer.last, folder.scratch / folder.checkpoint.name)
    findings = _findings(spec, traces, observer.scores) | {"goodput": goodput}
    notes = (f"The run went on after {lost}." for lost in outcomes if isinstance(lost, RankFailure))
    findings["reason"] = " ".join([str(findings["reason"]), *notes]).strip()
    return _end(result, spec, findings)


def train_whole(spec: RunSpec, folder: RunFolder, identity: str, only_timed: bool) -> Result:
    """Train a task's ``steps``, and score the model at the end unless the run is ``only_timed``."""
    result, data = _begin(spec, identity)
    job = _start(spec, data, folder.scratch, folder.scratch / folder.log.name)
    try:
        outcomes = job.results()
    except RankFailure as failure:
        return _end(result, spec, {"status": "failed", "reason": str(failure)})
    goodput = None
    if spec.elastic:
        # The rank that has been there longest knows the whole training's time.
        traces = [outcome for outcome in outcomes if isinstance(outcome, Trace)]
        traces.sort(key=lambda trace: -trace.fit_seconds)
        outcomes, goodput = _from_diaries(spec, folder.scratch, traces, job.faults)
    for outcome in outcomes:
        if isinstance(outcome, RankFailure):
            return _end(result, spec, {"status": "failed", "reason": str(outcome)})
    (last,) = Snapshots(folder.scratch).collect()
    value = None
    loss = None
    if not only_timed:
        value, loss = Scorer(spec.used_task, data, spec.seed).score_with_loss(last["state_dict"])
        _save_checkpoint(last, folder.scratch / folder.checkpoint.name)
    score = Score(last["step"], last["train_loss"], None if loss is None else value)
    findings = _findings(spec, outcomes, [score], only_timed)
    return _end(result, spec, findings | {"loss": loss, "goodput": goodput})


def _begin(spec: RunSpec, identity: str) -> tuple[Result, pytorch_lightning.LightningDataModule]:
    """A result that holds only the run's provenance so far, and the prepared data."""
    started = time.time()
    # The code is hashed first, so that an edit during the run counts as a change.
    code = own_code(spec)
    data = prepared_data(spec.used_task)
    record = {"id": identity, "started": started, "own_code": code, "environment": provenance(spec.used_task)}
    return Result.model_validate({"status": "ok", **record}), data


def _end(result: Result, spec: RunSpec, findings: dict[str, object]) -> Result:
    """The result with its ``findings``, and with the user's modules that were imported since it began."""
    return result.model_copy(update=findings | {"own_code": own_code(spec) | result.own_code})


def assist(spec: RunSpec, scratch: Path) -> None:
    """Run the ranks of a node that keeps no record. Node 0 hears of whatever goes wrong here."""
    if reason_to_skip(spec):
        return
    try:
        job = _start(spec, prepared_data(spec.used_task), scratch, None)
    except Exception as error:
        job = Job(
            spec.used_cluster, partial(_raise, error), shaped=False, scratch=scratch, name=spec.folder_name
        )
    try:
        job.results()
    except RankFailure as failure:
        raise UsageError(f"This node could not go on with node 0: it {failure}") from None


def _raise(error: Exception, _context: object) -> None:
    raise error


def _start(
    spec: RunSpec, data: pytorch_lightning.LightningDataModule, scratch: Path, log: Path | None
) -> Job:
    """Start this host's ranks, with the schedule of faults if the run is elastic."""
    work = partial(train_rank, spec, data, scratch)
    shaped = spec.timing == "emulated"
    stated = spec_of(build(spec.strategy_config(), "algorithm.strategy"))
    tolerant = stated is not None and stated.has_server
    schedule = None
    if spec.elastic:
        clock = TrainingClock(scratch, len(spec.cluster.workers))
        schedule = FaultSchedule(spec.cluster.faults_in_turn(spec.seed), clock)
    return Job(
        spec.used_cluster,
        work,
        shaped=shaped,
        scratch=scratch,
        log=log,
        name=spec.folder_name,
        tolerant=tolerant,
        elastic=schedule,
        returns=Trace,
    )


def _from_diaries(
    spec: RunSpec, scratch: Path, finished: list[Trace], faults: list[Fault]
) -> tuple[list[Trace], Goodput]:
    """An elastic run's traces and goodput. ``finished`` is what the ranks that saw the end returned."""
    workers = spec.cluster.workers
    diaries = read_diaries(scratch)
    try:
        rounds = rounds_of(diaries, workers)
    except ValueError as error:
        raise UsageError(str(error)) from None
    # The faults were timed from the same moment.
    zero = max(first_starts(scratch).values())
    goodput = goodput_of(rounds, workers, faults, zero)
    goodput.news = read_news(scratch, zero)
    return restore_traces(finished[0], diaries, rounds, workers, zero), goodput


def _require_final_score(scores: list[Score], last_step: int) -> None:
    """Raise unless the scores end with the last step, or earlier with a model that is not finite."""
    if not scores or (scores[-1].step < last_step and scores[-1].value is not None):
        raise UsageError("The leader was lost while it wrote the final model. Train the run again.")


def _findings(
    spec: RunSpec, traces: list[Trace], scores: list[Score], only_timed: bool = False
) -> dict[str, object]:
    """The fields of a result that follow from the ranks' traces and the snapshots' scores."""
    checks: dict[str, float] = {}
    reason = ""
    if spec.elastic:
        checks, reason = validity.check_lateness(traces)
    elif spec.timing == "emulated":
        checks, reason = validity.check(traces, spec.used_cluster, only_timed=only_timed)
    if spec.timing == "predicted":
        assert spec.task.step_time is not None
        traces = predict(traces, spec.used_cluster, spec.task.step_time, spec.speeds_over_time())
    timeline = Timeline(traces, has_faults=spec.cluster.has_faults)
    curve = [
        Point(
            seconds=timeline.seconds(score.step),
            samples=timeline.samples(score.step),
            bytes_sent=timeline.bytes_sent(score.step),
            **vars(score),
        )
        for score in scores
    ]
    steps_at_target = (
        score.step for score in scores if score.value is not None and spec.task.meets_target(score.value)
    )
    findings: dict[str, object] = {
        "curve": curve,
        "target_step": None if spec.task.steps else next(steps_at_target, None),
        "workers": timeline.worker_times(curve[-1].step),
        "timelines": timeline.stretches(curve[-1].step),
        "checks": checks,
        "uplink_bytes": traces[0].uplink_bytes,
        "choice": traces[0].choice,
        "loss_bound": traces[0].loss_bound,
        "devices": [trace.device for trace in traces],
        "valid": not reason,
        "reason": reason,
    }
    warning = "" if only_timed else _warning_of_long_round(spec, len(traces[0].steps))
    if warning:
        findings["reason"] = f"{reason} {warning}".strip()
    if spec.task.steps is not None:
        columns = zip(*(trace.steps for trace in traces), strict=False)
        findings["step_ends"] = [round(max(step.end for step in column), 4) for column in columns]
        if spec.timing != "predicted":
            curve[-1].seconds = max(trace.fit_seconds for trace in traces)
    if curve[-1].value is None and not only_timed:
        reason = f"The model was no longer finite at step {curve[-1].step}. Lower the learning rate."
        findings |= {"status": "diverged", "reason": reason, "target_step": None}
    return findings


def _warning_of_long_round(spec: RunSpec, steps: int) -> str:
    """A warning if the run ended before its first round did, and else an empty text."""
    stated = spec_of(build(spec.strategy_config(), "algorithm.strategy"))
    if stated is None or stated.engine != "round" or not steps < stated.every < math.inf:
        return ""
    return (
        f"Its round of {stated.every:g} steps outlasted the run's {steps}, which makes it one-shot "
        "averaging. Shorten the round, or train longer."
    )


def _save_checkpoint(snapshot: Snapshot, path: Path) -> None:
    """Save the snapshot in the form of Lightning's weights-only checkpoints."""
    checkpoint = {
        "state_dict": snapshot["state_dict"],
        "global_step": snapshot["step"],
        "epoch": snapshot["epoch"],
        "pytorch-lightning_version": pytorch_lightning.__version__,
    }
    with replacing(path, durable=True) as draft:
        torch.save(checkpoint, draft)
