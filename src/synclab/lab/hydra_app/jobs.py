"""The job that Hydra calls for each config of a sweep. It trains one run, wherever the launcher puts it."""

import math
import multiprocessing
import os
import pickle
import tempfile
import threading
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import cast

import psutil
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from synclab.lab.cluster import placement
from synclab.lab.config.catalogue import GROUPS, Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.sweep import Run, algorithms_with, expand
from synclab.lab.errors import UsageError
from synclab.lab.files import exclusively, machine_to_ourselves, replacing
from synclab.lab.hydra_app.words import from_files, is_setting
from synclab.lab.isolation import Crash, isolated
from synclab.lab.runs.progress import Countdown
from synclab.lab.slurm import nodes
from synclab.lab.study import Study


class Stop(BaseException):
    """Ends the whole sweep. It is no Exception, since Hydra would note one and go on to the next job."""


@dataclass
class Jobs:
    """What the jobs of one command share. Launchers pickle it."""

    catalogue: Catalogue
    """The config files as they were read at the start, whatever has become of conf/ since."""
    study: Study
    """The runs that are known beforehand. A searching sweeper asks for others."""
    asked: list[Run]
    """The known runs as the user wrote them."""
    resolved: list[Run] | None
    """The known runs with each ``auto`` settled for this machine, or None if jobs go to other machines."""
    swept: list[str]
    """The keys that vary in the sweep."""
    algorithms: list[str]
    """The algorithms on the command line. An ``algorithm.strategy.KEY`` applies to those that have KEY."""
    ledger: Path
    """A folder with a file for each finished run, so that jobs that come to the same run train it once."""
    parent_pid: int | None
    """The id of the process that started the jobs, if they are on its machine."""
    countdown: Countdown | None = None
    """Prints the time that is left."""
    stop_at_errors: bool = False
    """Whether a job's error ends the whole sweep."""

    def job(self, config: DictConfig) -> float:
        """Train one run. Returns its seconds to the target, or infinity, for a sweeper to minimise."""
        in_worker = self.parent_pid != os.getpid()
        if in_worker:
            _prepare_process(self.parent_pid)
        try:
            asked = self._asked(config)
            # Imports, checks and scoring would take cores from another job's timed run, so they wait too.
            holds_machine_lock = in_worker and asked.spec.cluster.launcher != "slurm"
            with machine_to_ourselves() if holds_machine_lock else nullcontext():
                return self._run(self._resolved(asked), holds_machine_lock=holds_machine_lock)
        except (Crash, UsageError) as error:
            if self.stop_at_errors:
                raise Stop(str(error)) from None
            raise

    def finished_runs(self) -> dict[str, Run]:
        """The finished runs by folder name, in the order of their jobs."""
        entries = sorted(pickle.loads(path.read_bytes()) for path in self.ledger.glob("*.run"))
        return {name: run for _, name, run in entries}

    def _asked(self, config: DictConfig) -> Run:
        """The run that a job's config stands for, without the keys that only other algorithms have."""
        hydra = _hydra()
        catalogue = self.catalogue
        given = override_axes(catalogue, list(filter(is_setting, hydra.overrides.task)))
        axes = from_files(catalogue, config, hydra, given)
        axes |= {key: values for key, values in given.items() if key not in GROUPS}
        name = catalogue.name("algorithm", axes["algorithm"][0])
        algorithms = [name, *self.algorithms]
        own = {key: axes[key] for key in axes if name in algorithms_with(catalogue, algorithms, key)}
        (run,) = expand(catalogue, own)
        return replace(run, swept={key: own[key][0] for key in self.swept if key in own})

    def _resolved(self, asked: Run) -> Run:
        """The run with every ``auto`` settled for this machine."""
        for index, known in enumerate(self.asked):
            if known.spec == asked.spec:
                if self.resolved is not None:
                    return self.resolved[index]
                asked = known
        # The emulated step time lets the CPU keep up with a task's largest cluster, so pass all its clusters.
        alike = {
            repr(run.spec.cluster): run for run in self.asked if run.spec.task.name == asked.spec.task.name
        }
        runs: list[Run] = isolated("synclab.lab.config.resolve:resolve", [asked, *alike.values()])[0]
        return runs[0]

    def _run(self, run: Run, *, holds_machine_lock: bool) -> float:
        name = run.spec.folder_name
        study = replace(self.study, runs=self.study.runs | {name: run})
        entry = self.ledger / f"{name}.run"
        assists = placement.is_other_node()
        with exclusively(entry.with_suffix(".lock")):
            if not entry.exists():
                if assists:
                    _assist(run)
                else:
                    self._train(study, name, holds_machine_lock)
                with replacing(entry) as partial:
                    partial.write_bytes(pickle.dumps((_hydra().job.get("num", 0), name, run)))
        if assists:
            # Only node 0 has the result, and no sweeper runs under torchrun.
            return math.inf
        result = study.folder(name).read_result()
        seconds = result.seconds_to_target
        return seconds if seconds is not None and result.status == "ok" and result.valid else math.inf

    def _train(self, study: Study, name: str, holds_machine_lock: bool) -> None:
        spec = study.runs[name].spec
        if spec.cluster.launcher == "slurm":
            nodes.save_plan(study, self.ledger / f"{name}.plan")
            nodes.train(study, name, self.ledger / f"{name}.plan")
        else:
            study.train(name, self.countdown, holds_machine_lock=holds_machine_lock)
        if spec.cluster.launcher == "torchrun":
            isolated("synclab.lab.cluster.rendezvous:cancel_run", name)
        value = study.evaluate(name).value
        study.publish([name])
        path = study.folder(name).path
        shown = os.path.relpath(path.resolve()) if path.parent.is_symlink() else path
        score = "" if value is None else f" (test {spec.task.metric} {value:.4g})"
        print(f"{shown}{score}", flush=True)


def _hydra() -> DictConfig:
    return cast(DictConfig, HydraConfig.get())


def _assist(run: Run) -> None:
    """Train this host's ranks of a run under torchrun. Node 0 keeps the record and reports failures."""
    if run.spec.used_cluster.spans_hosts:
        with tempfile.TemporaryDirectory() as scratch:
            isolated("synclab.lab.runs.train:assist", run.spec, Path(scratch))


@cache
def _prepare_process(parent_pid: int | None) -> None:
    """Set up a launcher's worker process, once. It exits when its parent does."""
    # joblib sets the start method "loky", which the children of our fork server do not know.
    multiprocessing.set_start_method("forkserver", force=True)

    def exit_with(process: int) -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(process).wait()
        os._exit(1)

    if parent_pid is not None:
        threading.Thread(target=exit_with, args=[parent_pid], daemon=True).start()
