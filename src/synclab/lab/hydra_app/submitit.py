"""Adapts Hydra's submitit launcher to timed runs, which need whole SLURM nodes to themselves."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from omegaconf import DictConfig

from synclab.lab.cluster import slurm
from synclab.lab.config.overrides import quoted
from synclab.lab.config.spec import RunSpec
from synclab.lab.errors import UsageError


def uses_slurm(launcher: DictConfig) -> bool:
    return bool(launcher["_target_"].endswith(".SlurmLauncher"))


def check(launcher: DictConfig, specs: list[RunSpec]) -> None:
    """Raise a UsageError if the launcher cannot start these runs from here."""
    if shutil.which("sbatch") is None:
        raise UsageError("submitit_slurm needs SLURM, and sbatch is not here. Start on a login node.")
    if (launcher.nodes, launcher.tasks_per_node) != (1, 1):
        raise UsageError(
            "A run starts its own ranks, so leave hydra.launcher.nodes and tasks_per_node at 1. "
            "For several nodes, choose a cluster with launcher: slurm."
        )
    if len({(spec.cluster.launcher == "slurm", repr(spec.cluster.slurm)) for spec in specs}) > 1:
        raise UsageError(
            "submitit's jobs all ask for the same, but these clusters differ in launcher or slurm. "
            "Sweep each by itself, or use synclab run."
        )


@contextmanager
def whole_nodes(launcher: DictConfig, specs: list[RunSpec]) -> Iterator[list[str]]:
    """Yield the overrides that ask for whole nodes. Jobs that an error or Ctrl-C leaves are cancelled."""
    mark = f"synclab_{uuid.uuid4().hex}"
    options = ["--exclusive", f"--comment={mark} {launcher.comment or ''}".strip()]
    words = []
    if specs[0].cluster.launcher == "slurm":
        options += slurm.options_for_any_of(specs)
        # The job calls srun itself, whose ranks submitit's warning of the time limit would kill.
        words = ["++hydra.launcher.use_srun=false", "hydra.launcher.signal_delay_s=0"]
    for option in options:
        key, _, value = option.removeprefix("--").partition("=")
        if key not in launcher.additional_parameters:
            words.append(f"++hydra.launcher.additional_parameters.{key}={quoted(value) if value else 'true'}")
    try:
        yield words
    except BaseException:
        with suppress(UsageError):
            slurm.cancel_jobs_left_behind(mark)
        raise
