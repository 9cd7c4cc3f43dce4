"""Whole trainings, kept apart from any study so that all that need one share it."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from synclab.lab.cluster.description import Cluster, Network
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.task import Search, StepTime
from synclab.lab.errors import UsageError
from synclab.lab.files import exclusively
from synclab.lab.runs.fingerprints import SOURCE, Changes, of_synclab
from synclab.lab.runs.folder import Result, RunFolder
from synclab.lab.runs.keeping import attempt, keep
from synclab.lab.runs.progress import Progress

STORE = Path("results", "trainings")


def whole(spec: RunSpec, steps: int) -> RunSpec:
    """One training on the run's cluster, without the settings that leave it as it is."""
    cluster = spec.cluster
    if not (cluster.slowdowns or cluster.stalls):
        cluster = cluster.restricted(spec.algorithm.scope)
    network = cluster.network.model_copy(update={"slowness": None})
    cluster = cluster.model_copy(update={"name": "whole", "network": network})
    alone = spec.task.alone if spec.algorithm.scope == "device" else {}
    task = spec.task.model_copy(update={"steps": steps, "search": Search(), "target": None, "alone": alone})
    return spec.model_copy(update={"task": task, "cluster": cluster})


def unpaced(spec: RunSpec, steps: int) -> RunSpec:
    """The same arithmetic over loopback, at the CPU's speed. Its times mean nothing."""
    spec, used = whole(spec, steps), spec.used_cluster
    network = Network(topology=used.network.topology, ports=used.network.ports)
    cluster = Cluster(name="unpaced", nodes=used.nodes, devices_per_node=used.devices, network=network)
    task = spec.task.model_copy(update={"step_time": StepTime.model_validate({"fixed": 0, "per_sample": 0})})
    return spec.model_copy(update={"task": task, "cluster": cluster, "timing": "predicted"})


def timed(spec: RunSpec, steps: int) -> RunSpec:
    """A few steps, which stand for all seeds."""
    spec = whole(spec, steps)
    return spec.model_copy(update={"cluster": spec.cluster.model_copy(update={"name": "timed"}), "seed": 0})


def folder_of(spec: RunSpec) -> RunFolder:
    return RunFolder(STORE / spec.folder_name)


class Failure(Exception):
    """A training gave nothing to go on with."""


class Trainings:
    """Those that one run asks for. The caller has the machine to itself."""

    def __init__(self, progress: Progress) -> None:
        self.used: list[str] = []
        self._progress = progress
        self._source = of_synclab()

    def result(self, spec: RunSpec) -> Result:
        # A sweep's jobs on other machines may need the same training at the same time.
        with exclusively(folder_of(spec).path / ".lock"):
            return self._result(spec)

    def _result(self, spec: RunSpec) -> Result:
        folder = folder_of(spec)
        kind = spec.cluster.name
        if folder.path.name not in self.used:
            self.used.append(folder.path.name)
        if folder.result.exists():
            result = folder.read_result()
            # Another synclab's step times or target would make one figure of two versions.
            is_current = result.environment.get(SOURCE) == self._source and not Changes().among(
                result.own_code
            )
            if result.status != "failed" and is_current:
                return result
        self._progress.update(f"{spec.task.steps} steps of {spec.algorithm.name}, {kind}")
        result = keep(spec, folder, partial(attempt, "train_whole", spec, folder, kind == "timed"))
        if result.status == "failed":
            raise Failure(f"{result.reason} (see {folder.log})")
        return result


def forget_invalid(names: list[str]) -> None:
    for folder in (RunFolder(STORE / name) for name in names):
        with suppress(UsageError):
            if not folder.read_result().valid:
                folder.result.unlink()
