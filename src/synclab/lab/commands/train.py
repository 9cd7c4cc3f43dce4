"""``synclab train``."""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

from synclab.lab.errors import UsageError


def add_to(commands: Any) -> None:
    train = commands.add_parser("train", help="train and evaluate one run, or a sweep")
    train.add_argument("words", nargs="*", metavar="key=value", help="such as task=digits algorithm=ddp")
    train.add_argument("-m", "--multirun", action="store_true", help="sweep values such as seed=0,1,2")
    train.set_defaults(command=_train)


def _train(arguments: argparse.Namespace, overrides: list[str]) -> int:
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.sweep import override_axes
    from synclab.lab.isolation import Crash, isolated
    from synclab.lab.study import Study
    from synclab.lab.tasks.sources import fetch_by_name

    catalogue = Catalogue()
    axes = override_axes(catalogue, overrides)
    swept = [key for key, values in axes.items() if len(values) > 1]
    if swept and not arguments.multirun:
        raise UsageError(f"{swept[0]} has several values. Add -m to sweep them, or write a list as [a,b].")
    study = Study.plan("train", catalogue, axes)
    for dataset in {run.spec.task.dataset for run in study.runs.values()} - {None}:
        fetch_by_name(str(dataset))

    failures = 0
    for name, run in study.runs.items():
        if run.spec.cluster.launcher == "torchrun" and os.environ["RANK"] != "0":
            if run.spec.used_cluster.launcher == "torchrun":
                with tempfile.TemporaryDirectory() as scratch:
                    try:
                        isolated("synclab.lab.runs.train:assist", run.spec, Path(scratch))
                    except Crash as crash:
                        raise UsageError(str(crash)) from None
            continue
        failures += study.train(name).status == "failed"
        value = study.evaluate(name).value
        study.publish([name])
        score = "" if value is None else f" (test {run.spec.task.metric} {value:.4g})"
        print(f"{study.folder(name).path}{score}")
    return 1 if failures else 0
