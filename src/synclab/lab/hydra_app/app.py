"""The body of ``synclab train``: checks every run, has Hydra launch the jobs, and reports on them."""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.types import RunMode
from omegaconf import DictConfig

from synclab.lab.cluster import placement, slurm
from synclab.lab.config.catalogue import GROUPS, Catalogue
from synclab.lab.config.overrides import override_axes, parse_override, quoted
from synclab.lab.config.sweep import Run, expand
from synclab.lab.config.without_effect import refuse_overrides_without_effect
from synclab.lab.errors import UsageError
from synclab.lab.files import explaining_full_disk, replacing
from synclab.lab.hydra_app import source, submitit
from synclab.lab.hydra_app.jobs import Jobs, Stop
from synclab.lab.hydra_app.words import for_hydra, from_files, is_setting, without_sweeps
from synclab.lab.isolation import isolated
from synclab.lab.roster import write_roster
from synclab.lab.runs.progress import Countdown
from synclab.lab.study import LOOSE_RUNS, Study, resolved_here
from synclab.lab.tasks.sources import fetch_by_name

_MOVE_DDPS_LOSS = (
    "task.model",
    "task.data",
    "task.trainer",
    "task.steps",
    "task.search.tolerance",
    "task.partition",
    "cluster.nodes",
    "cluster.devices",
)


@dataclass(frozen=True)
class _Request:
    """What one command line asks for."""

    words: list[str]
    """The overrides, in Hydra's form."""
    hydra: DictConfig
    """Hydra's own settings."""
    multirun: bool
    runs: list[Run]
    """The runs. For a searching sweeper, only those at the ends of its ranges."""
    swept: list[str]
    """The keys that vary, other than the groups and the seed."""
    algorithms: list[str]
    """The algorithms that the command line names."""

    @property
    def remote(self) -> bool:
        """Whether submitit sends the jobs to other machines."""
        return submitit.uses_slurm(self.hydra.launcher)

    @property
    def plain(self) -> bool:
        """Whether Hydra's built-in launcher and sweeper run the jobs, in turn and in this process."""
        return _is_basic(self.hydra.launcher) and _is_basic(self.hydra.sweeper)


def train(words: list[str], *, multirun: bool) -> int:
    """Train the runs of a command line. Returns the exit status."""
    catalogue = Catalogue()
    request = _read(catalogue, words, multirun)
    _check_place(request)
    if placement.is_spare():
        return 0
    planned = _prepare(request)
    # Under torchrun, only node 0 keeps records. The others assist in training.
    assists = placement.is_other_node()
    with ExitStack() as stack:
        if assists:
            name = "train"
            root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        else:
            name, root = _folder(request)
        study = Study(name, {run.spec.folder_name: run for run in planned or request.runs}, root)
        with explaining_full_disk(root):
            ledger = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".jobs-", dir=root)))
        parent_pid = None if request.remote else os.getpid()
        for_jobs = replace(study, tracked=not request.remote)
        jobs = Jobs(
            catalogue, for_jobs, request.runs, planned, request.swept, request.algorithms, ledger, parent_pid
        )
        if request.plain:
            jobs.stop_at_errors = True
            jobs.countdown = Countdown(study.runs.keys) if len(study.runs) > 1 else None
        try:
            _launch(request, jobs)
        except Exception:
            # A job that was lost, or a value that a search should not have tried, costs no other its row.
            if not assists:
                _conclude(request, replace(study, runs=jobs.finished_runs()))
            raise
        return 0 if assists else _conclude(request, replace(study, runs=jobs.finished_runs()))


def _is_basic(plugin: DictConfig) -> bool:
    return not plugin["_target_"].startswith("hydra_plugins.")


def _read(catalogue: Catalogue, given: list[str], multirun: bool) -> _Request:
    """Compose and validate all that the command line asks for, without starting a job."""
    source.register(catalogue)
    words = for_hydra(catalogue, given)
    configs = [source.composed(line) for line in without_sweeps(words)]
    hydra = configs[0].hydra
    multirun = multirun or hydra.mode == RunMode.MULTIRUN
    searches = not _is_basic(hydra.sweeper)
    params = []
    if multirun:
        params = [f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()]
    axes = override_axes(catalogue, [*filter(is_setting, params + given)], only_ends=searches)
    several = [key for key, values in axes.items() if len(values) > 1]
    if not multirun:
        sweeps = [override for override in map(parse_override, words) if override.is_sweep_override()]
        if keys := [*several, *(override.key_or_group for override in sweeps)]:
            raise UsageError(f"{keys[0]} has several values. Add -m to sweep them, or write a list as [a,b].")
        if searches or not _is_basic(hydra.launcher):
            raise UsageError("Hydra uses a launcher or a sweeper only in a sweep. Add -m.")
    if searches and "seed" in several:
        raise UsageError(
            "The sweeper would search for a lucky seed. Give one, then race its choice on others."
        )
    if hydra.job.chdir:
        raise UsageError(
            "Runs find conf/, data/ and your classes in the working folder. Drop hydra.job.chdir."
        )
    parts = [from_files(catalogue, config, config.hydra, axes) for config in configs]
    runs = expand(catalogue, {"parts": parts, **axes})
    refuse_overrides_without_effect(axes, runs)
    if searches:
        _refuse_moving_target(several, runs)
    varying = dict.fromkeys([*several, *(key for run in runs for key in run.swept)])
    swept = [key for key in varying if key not in ("seed", *GROUPS)]
    algorithms = [catalogue.name("algorithm", name) for name in axes.get("algorithm", [])]
    return _Request(words, hydra, multirun, runs, swept, algorithms)


def _refuse_moving_target(searched: list[str], runs: list[Run]) -> None:
    """Refuse a search over keys that change DDP's final loss, if that is the target. The worst wins."""
    moving = [key for key in searched if key.startswith(_MOVE_DDPS_LOSS)]
    if moving and any(run.spec.task.steps is not None for run in runs):
        raise UsageError(
            f"{moving[0]} would move DDP's final loss, which is the finish line of this task. "
            "Sweep it without a searching sweeper, or search keys under algorithm."
        )


def _check_place(request: _Request) -> None:
    """Refuse runs that do not go with the way this command was started: by hand, torchrun or srun."""
    launchers = {run.spec.cluster.launcher for run in request.runs}
    if placement.under_torchrun() and launchers != {"torchrun"}:
        raise UsageError(
            "Under torchrun, choose a cluster with launcher: torchrun. Others start their own ranks."
        )
    if "torchrun" in launchers and not request.plain:
        raise UsageError(
            "Under torchrun, every host must come to the same runs in the same order. "
            "Drop hydra/launcher and hydra/sweeper."
        )
    if placement.under_srun() and "slurm" in launchers and os.environ.get("SLURM_STEP_NUM_TASKS") != "1":
        raise UsageError("synclab train calls srun itself. Start it once, inside a job or outside.")
    if request.remote:
        submitit.check(request.hydra.launcher, [run.spec for run in request.runs])


def _prepare(request: _Request) -> list[Run] | None:
    """Check the runs and fetch their data.

    Returns the runs with each ``auto`` settled, or None if their jobs go to other machines and do that there.
    """
    specs = [run.spec for run in request.runs]
    on_slurm = [spec for spec in specs if spec.cluster.launcher == "slurm"]
    planned = None
    if request.remote and not on_slurm:
        isolated("synclab.lab.config.resolve:check", request.runs)
    else:
        planned = resolved_here(request.runs)
    if "SLURM_JOB_ID" not in os.environ:
        slurm.check_requests(on_slurm)
    if placement.under_torchrun() and planned:
        clusters = [run.spec.cluster for run in planned]
        names = [run.spec.folder_name for run in planned]
        isolated("synclab.lab.cluster.rendezvous:agree_on_runs", clusters, names)
        if placement.Placement.here().node > 0:
            return planned
    for dataset in {spec.task.dataset for spec in specs} - {None}:
        fetch_by_name(str(dataset))
    elsewhere = specs if request.remote else on_slurm
    if elsewhere:
        isolated("synclab.lab.runs.fitting:prepare_data", elsewhere)
    return planned


def _folder(request: _Request) -> tuple[str, Path]:
    """Make the folder for the results. Returns the study's name and that folder.

    A sweep's default folder holds only its report, and a link to the runs that all such sweeps share.
    """
    root = Path(str(request.hydra.sweep.dir if request.multirun else request.hydra.run.dir))
    try:
        with explaining_full_disk(root):
            if root.parent != source.SWEEPS:
                root.mkdir(parents=True, exist_ok=True)
                return root.resolve().name, root
            while root.exists():
                root = root.with_name(f"{root.name}+")
            root.mkdir(parents=True)
            (LOOSE_RUNS / "runs").mkdir(exist_ok=True)
            (root / "runs").symlink_to(Path("..", "..", "runs"))
    except OSError as error:
        raise UsageError(
            f"{root} cannot be made ({error.strerror}). Name another as hydra.sweep.dir."
        ) from None
    return LOOSE_RUNS.name, root


def _launch(request: _Request, jobs: Jobs) -> None:
    """Have Hydra run the jobs, and turn its launchers' errors into one line."""
    root = quoted(str(jobs.study.root).replace("${", r"\${"))
    words = [*request.words, f"hydra.sweep.dir={root}", f"hydra.run.dir={root}"]
    if request.multirun:
        words.append("-m")
    try:
        if not request.remote:
            source.run_hydra(words, jobs.job)
            return
        with submitit.whole_nodes(request.hydra.launcher, [run.spec for run in request.runs]) as more:
            source.run_hydra([*more, *words], jobs.job)
    except Stop as stop:
        raise UsageError(str(stop)) from None
    except Exception as error:
        launcher = type(error).__module__.partition(".")[0]
        if launcher not in ("joblib", "submitit"):
            raise
        raise UsageError(f"{launcher} says: {' '.join(str(error).split())[:1000]}") from None


def _conclude(request: _Request, study: Study) -> int:
    """Report on a sweep's finished runs. Returns the exit status, which is 1 if any run failed."""
    if request.multirun and study.runs:
        write_roster(study.root, study.runs)
        study.stale_report_marker.touch()
        study.report()
        study.publish_all()
        if study.root.parent == source.SWEEPS:
            for name in ("report.html", "summary.csv", "ranking.txt"):
                with replacing(LOOSE_RUNS / name) as partial:
                    shutil.copyfile(study.root / name, partial)
        sys.stdout.write(study.ranking())
    return int(any(study.folder(name).read_result().status == "failed" for name in study.runs))
