"""Shared trainings: of a fixed length, and kept apart from any study so that all runs can use them."""

from functools import partial
from pathlib import Path

from synclab.lab.cluster.description import Cluster, Network
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.task import Search, StepTime
from synclab.lab.errors import UsageError
from synclab.lab.files import exclusively, explaining_full_disk
from synclab.lab.runs.fingerprints import SOURCE, Changes, of_synclab
from synclab.lab.runs.folder import Result, RunFolder
from synclab.lab.runs.progress import Progress
from synclab.lab.runs.reuse import inputs_of
from synclab.lab.runs.saving import run_and_save, train_isolated

STORE = Path("results", "trainings")


def whole(spec: RunSpec, steps: int) -> RunSpec:
    """A training of ``steps`` on the run's cluster. Settings without effect are reset, for more sharing."""
    cluster = spec.cluster
    if not (cluster.slowdowns or cluster.stalls):
        cluster = cluster.restricted(spec.algorithm.scope)
    network = cluster.network.model_copy(update={"slowness": None})
    cluster = cluster.model_copy(update={"name": "whole", "network": network})
    alone = spec.task.alone if spec.algorithm.scope == "device" else {}
    task = spec.task.model_copy(update={"steps": steps, "search": Search(), "target": None, "alone": alone})
    return spec.model_copy(update={"task": task, "cluster": cluster})


def unpaced(spec: RunSpec, steps: int) -> RunSpec:
    """A training with the arithmetic of ``whole``, over loopback and at the CPU's speed: for its loss."""
    used = spec.used_cluster
    spec = whole(spec, steps)
    network = Network(topology=used.network.topology, ports=used.network.ports)
    cluster = Cluster(name="unpaced", nodes=used.nodes, devices_per_node=used.devices, network=network)
    task = spec.task.model_copy(update={"step_time": StepTime.model_validate({"fixed": 0, "per_sample": 0})})
    return spec.model_copy(update={"task": task, "cluster": cluster, "timing": "predicted"})


def timed(spec: RunSpec, steps: int) -> RunSpec:
    """A training of a few steps on the run's cluster: for its step time, which all seeds share."""
    spec = whole(spec, steps)
    return spec.model_copy(update={"cluster": spec.cluster.model_copy(update={"name": "timed"}), "seed": 0})


def folder_of(spec: RunSpec) -> RunFolder:
    return RunFolder(STORE / spec.folder_name)


class Failure(Exception):
    """A training gave nothing to go on with."""


def failure_of(spec: RunSpec, result: Result) -> Failure | None:
    """Why a training has neither a loss nor a time, or None. One that diverged has not failed."""
    if result.status in ("failed", "skipped"):
        return Failure(f"{result.reason} (see {folder_of(spec).log})")
    return None


class Store:
    """The shared trainings as one command sees them. It trains each at most once.

    An earlier command's training is used unless it failed, or synclab, the user's code or the data has
    changed since. With ``retry`` an invalid one is not used either, and with ``rerun`` none is.
    """

    def __init__(self, *, retry: bool = False, rerun: bool = False) -> None:
        self._retry = retry
        self._rerun = rerun
        self._source = of_synclab()
        self._changes = Changes()
        self._accepted: dict[Path, Result] = {}

    def find(self, spec: RunSpec) -> Result | None:
        """The training's result, or None if it has yet to be trained."""
        folder = folder_of(spec)
        if folder.path not in self._accepted and not self._rerun:
            try:
                result = folder.read_result()
            except UsageError:
                return None
            if self._is_current(result):
                self._accepted[folder.path] = result
        return self._accepted.get(folder.path)

    def accept(self, spec: RunSpec) -> None:
        """Use the result that a job of this command has written, even a failure."""
        folder = folder_of(spec)
        if folder.path not in self._accepted:
            self._accepted[folder.path] = folder.read_result()

    def train(self, spec: RunSpec, progress: Progress) -> Result:
        """Train, unless ``find`` has a result. The caller has the machine to itself."""
        folder = folder_of(spec)
        # A sweep's jobs on other machines may need the same training at the same time.
        with explaining_full_disk(folder.path), exclusively(folder.path / ".lock"):
            result = self.find(spec)
            if result is None or not folder.result.exists():
                kind = spec.cluster.name
                progress.update(f"{spec.task.steps} steps of {spec.algorithm.name}, {kind}")
                work = partial(train_isolated, "train_whole", spec, folder, kind == "timed")
                result = run_and_save(spec, folder, work)
                self._accepted[folder.path] = result
        return result

    def _is_current(self, result: Result) -> bool:
        if result.status == "failed" or (self._retry and not result.valid):
            return False
        # Otherwise one figure would mix step times and targets of two versions, or of two data sets.
        return result.environment.get(SOURCE) == self._source and not self._changes.among(inputs_of(result))


class Trainings:
    """Trains one shared training after another, for a caller that has the machine to itself."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._store = Store()

    def result(self, spec: RunSpec) -> Result:
        """The training's result, old or new. Raises ``Failure`` if it failed."""
        result = self._store.train(spec, self._progress)
        if failure := failure_of(spec, result):
            raise failure
        return result
