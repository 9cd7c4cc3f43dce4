"""The launcher of one run: starts its ranks, watches them, and works out its result."""

import os
import platform
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytorch_lightning
import torch

from synclab.lab.cluster.launcher import Job, RankFailure, cores
from synclab.lab.config.components import build
from synclab.lab.config.spec import RunSpec
from synclab.lab.runs import validity
from synclab.lab.runs.evaluate import Scorer
from synclab.lab.runs.folder import Point, Result, RunFolder
from synclab.lab.runs.observer import Observer, Score
from synclab.lab.runs.progress import Progress
from synclab.lab.runs.rank import train_rank
from synclab.lab.runs.snapshots import Snapshot, Snapshots
from synclab.lab.runs.timeline import Timeline, predict
from synclab.lab.runs.trace import Trace
from synclab.lab.runs.tracking import Tracker
from synclab.strategies.served import Served


def train(spec: RunSpec, folder: RunFolder, study: str, identity: str, label: str) -> Result:
    """Train, and leave the checkpoint and the log in the folder's scratch space."""
    task, progress = spec.task, Progress(label)
    progress.update("starting")
    result = Result(id=identity, status="ok", started=time.time(), environment=_environment())
    data = _prepared_data(spec)
    tracker = Tracker(study)
    tracker.begin(spec, folder, identity, result.environment)
    scorer = Scorer(task, data)

    def tell(score: Score) -> None:
        tracker.log(score.step, {f"val_{task.metric}": score.value, "train_loss": score.train_loss})
        if score.value is not None:
            progress.update(f"step {score.step}, {task.metric} {score.value:.4g} (target {task.target:g})")

    job = _start(spec, data, folder.scratch, folder.scratch / folder.log.name)
    observer = Observer(spec, scorer, Snapshots(folder.scratch), tell)
    try:
        outcomes = job.results()
    except RankFailure as failure:
        return result.model_copy(update={"status": "failed", "reason": str(failure)})
    finally:
        observer.finish()
    assert observer.last is not None
    _save_checkpoint(observer.last, folder.scratch / folder.checkpoint.name)
    traces = [trace for outcome in outcomes if not isinstance(outcome, RankFailure) for trace in outcome]
    findings = _findings(spec, traces, observer.scores)
    losses = (f"The run went on after {each}." for each in outcomes if isinstance(each, RankFailure))
    findings["reason"] = " ".join([str(findings["reason"]), *losses]).strip()
    return result.model_copy(update=findings)


def assist(spec: RunSpec, scratch: Path) -> None:
    """Under torchrun, be one of the ranks that keep no record."""
    _start(spec, _prepared_data(spec), scratch, None).results()


def publish(folders: list[RunFolder], study: str) -> None:
    tracker = Tracker(study)
    for folder in folders:
        tracker.publish(folder)


def _prepared_data(spec: RunSpec) -> pytorch_lightning.LightningDataModule:
    data: pytorch_lightning.LightningDataModule = build(spec.used_task.data, "task.data")
    data.prepare_data()
    return data


def _start(
    spec: RunSpec, data: pytorch_lightning.LightningDataModule, scratch: Path, log: Path | None
) -> Job:
    work = partial(train_rank, spec, data, scratch)
    shaped = spec.timing == "emulated"
    tolerant = isinstance(build(spec.strategy_config(), "algorithm.strategy"), Served)
    return Job(
        spec.used_cluster,
        work,
        shaped=shaped,
        scratch=scratch,
        log=log,
        name=spec.folder_name,
        tolerant=tolerant,
    )


def _findings(spec: RunSpec, traces: list[Trace], scores: list[Score]) -> dict[str, object]:
    checks, reason = validity.check(traces, spec.used_cluster) if spec.timing == "emulated" else ({}, "")
    if spec.timing == "predicted":
        assert spec.task.step_time is not None
        traces = predict(traces, spec.used_cluster, spec.task.step_time, spec.speeds_over_time())
    timeline = Timeline(traces)
    curve = [
        Point(
            seconds=timeline.seconds(score.step),
            samples=timeline.samples(score.step),
            bytes_sent=timeline.bytes_sent(score.step),
            **vars(score),
        )
        for score in scores
    ]
    met = (score.step for score in scores if score.value is not None and spec.task.meets_target(score.value))
    findings: dict[str, object] = {
        "curve": curve,
        "target_step": next(met, None),
        "workers": timeline.worker_times(curve[-1].step),
        "timelines": timeline.stretches(curve[-1].step),
        "checks": checks,
        "valid": not reason,
        "reason": reason,
    }
    if curve[-1].value is None:
        reason = f"The model was no longer finite at step {curve[-1].step}. Lower the learning rate."
        findings |= {"status": "diverged", "reason": reason, "target_step": None}
    return findings


def _save_checkpoint(snapshot: Snapshot, path: Path) -> None:
    """In the form of Lightning's weights-only checkpoints."""
    checkpoint = {
        "state_dict": snapshot["state_dict"],
        "global_step": snapshot["step"],
        "epoch": snapshot["epoch"],
        "pytorch-lightning_version": pytorch_lightning.__version__,
    }
    torch.save(checkpoint, path)


def _environment() -> dict[str, str]:
    versions = {f"version.{name}": version(name) for name in ("synclab", "torch", "pytorch-lightning")}
    host = {"platform": platform.platform(), "cores": str(cores()), "host": os.uname().nodename}
    return {**versions, "version.python": platform.python_version(), **host}
