"""``synclab train``."""

import argparse
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synclab.lab.errors import UsageError
from synclab.lab.runs.progress import Countdown

if TYPE_CHECKING:
    from synclab.lab.runs.folder import Result
    from synclab.lab.study import Study


def add_to(commands: Any) -> None:
    train = commands.add_parser("train", help="train and evaluate one run, or a sweep")
    train.add_argument("words", nargs="*", metavar="key=value", help="such as task=digits algorithm=ddp")
    train.add_argument("-m", "--multirun", action="store_true", help="sweep values such as seed=0,1,2")
    train.set_defaults(command=_train)


def _train(arguments: argparse.Namespace, overrides: list[str]) -> int:
    from synclab.lab.cluster import placement, slurm
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.overrides import override_axes
    from synclab.lab.config.sweep import expand
    from synclab.lab.isolation import Crash, isolated
    from synclab.lab.study import Study
    from synclab.lab.tasks.sources import fetch_by_name

    catalogue = Catalogue()
    axes = override_axes(catalogue, overrides)
    swept = [key for key, values in axes.items() if len(values) > 1]
    if swept and not arguments.multirun:
        raise UsageError(f"{swept[0]} has several values. Add -m to sweep them, or write a list as [a,b].")
    launchers = {run.spec.cluster.launcher for run in expand(catalogue, axes)}
    if placement.under_torchrun() and launchers != {"torchrun"}:
        raise UsageError(
            "Under torchrun, choose a cluster with launcher: torchrun. Others start their own ranks."
        )
    if placement.under_srun() and "slurm" in launchers and os.environ.get("SLURM_STEP_NUM_TASKS") != "1":
        raise UsageError("synclab train calls srun itself. Start it once, inside a job or outside.")
    if placement.is_spare():
        return 0

    study = Study.plan("train", catalogue, axes)
    specs = [run.spec for run in study.runs.values()]
    if "SLURM_JOB_ID" not in os.environ:
        slurm.check_requests([spec for spec in specs if spec.cluster.launcher == "slurm"])
    try:
        if placement.under_torchrun():
            clusters = [spec.cluster for spec in specs]
            isolated("synclab.lab.cluster.meeting:agree_on_runs", clusters, list(study.runs))
            if placement.Placement.here().node > 0:
                return _assist(study)
        for dataset in {spec.task.dataset for spec in specs} - {None}:
            fetch_by_name(str(dataset))
        failures, countdown = 0, Countdown(study.runs.keys)
        for name, run in study.runs.items():
            failures += _train_one(study, name, countdown if len(study.runs) > 1 else None).status == "failed"
            value = study.evaluate(name).value
            study.publish([name])
            score = "" if value is None else f" (test {run.spec.task.metric} {value:.4g})"
            print(f"{study.folder(name).path}{score}")
        if len(study.runs) > 1:
            study.report()
            print(study.ranking(), end="")
    except Crash as crash:
        raise UsageError(str(crash)) from None
    return 1 if failures else 0


def _train_one(study: "Study", name: str, countdown: Countdown | None) -> "Result":
    from synclab.lab.isolation import isolated
    from synclab.lab.slurm import nodes

    launcher = study.runs[name].spec.cluster.launcher
    if launcher == "slurm":
        isolated("synclab.lab.runs.fitting:prepare_data", [study.runs[name].spec])
        study.root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".plan-", dir=study.root) as shared:
            nodes.save_plan(study, Path(shared, "plan"))
            return nodes.train(study, name, Path(shared, "plan"))
    result = study.train(name, countdown)
    if launcher == "torchrun":
        isolated("synclab.lab.cluster.meeting:call_off", name)
    return result


def _assist(study: "Study") -> int:
    """Node 0 keeps the record, and its exit status tells of failed runs."""
    from synclab.lab.isolation import isolated

    for run in study.runs.values():
        if run.spec.used_cluster.spans_hosts:
            with tempfile.TemporaryDirectory() as scratch:
                isolated("synclab.lab.runs.train:assist", run.spec, Path(scratch))
    return 0
