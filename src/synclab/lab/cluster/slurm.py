"""Turns a run into a SLURM resource request, and wraps the SLURM commands that the workflow calls."""

import math
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from synclab.lab.cluster.description import Cluster, Slurm
from synclab.lab.cluster.placement import Placement
from synclab.lab.config.spec import RunSpec
from synclab.lab.errors import UsageError

_COMMAND_SECONDS = 60
# A job's rendezvous port follows from its id, and lies below the kernel's ephemeral ports.
_FIRST_PORT = 20_000
_PORTS = 10_000
# srun would inherit these limits for a task. Our one task on a node runs all its ranks, so they are unset.
_PER_TASK_VARIABLE = re.compile(
    r"S(LURM|RUN)_((CPUS|GPUS|TRES)_PER_TASK|CPUS_PER_GPU|NTASKS_PER_(CORE|GPU|SOCKET)|(GPU|TRES)_BIND|EXACT)"
)


def resources(spec: RunSpec) -> dict[str, Any]:
    """The run's job, in the terms of Snakemake's SLURM executor. None leaves a choice to the site."""
    cluster = spec.used_cluster
    settings = spec.cluster.slurm or Slurm()
    gpus = cluster.accelerator == "gpu"
    extra = "--exclusive"
    if settings.hosts:
        nodes = dict.fromkeys(worker.node for worker in spec.cluster.fastest(spec.algorithm.scope))
        extra += f" --nodelist={','.join(settings.hosts[node] for node in nodes)}"
    return {
        "nodes": cluster.nodes,
        # A core for each rank. The executor refuses a job that calls srun itself and has only one task.
        "tasks": max(2, len(cluster.workers)),
        # GPUs for each node, since SLURM may spread a total unevenly. A job with whole nodes gets all theirs.
        "gres": f"gpu:{min(cluster.devices)}" if gpus else None,
        "runtime": settings.time_limit and math.ceil(settings.time_limit / 60),
        "slurm_partition": settings.partition,
        "slurm_account": settings.account,
        "slurm_extra": extra,
    }


def options(spec: RunSpec) -> list[str]:
    """The run's resources as options of sbatch and salloc, without the number of tasks."""
    asked = resources(spec)
    flags = {"nodes": "nodes", "gres": "gres", "runtime": "time"}
    flags |= {"slurm_partition": "partition", "slurm_account": "account"}
    given = [f"--{flag}={asked[key]}" for key, flag in flags.items() if asked[key] is not None]
    return [*given, *asked["slurm_extra"].split()]


def options_for_any_of(specs: list[RunSpec]) -> list[str]:
    """The ``options`` of a job that can hold each of these runs: the most nodes, and the most GPUs on one."""
    widest = max(specs, key=lambda spec: spec.used_cluster.nodes)
    others = [option for option in options(widest) if not option.startswith("--gres=")]
    gpus = [min(spec.used_cluster.devices) for spec in specs if spec.used_cluster.accelerator == "gpu"]
    return [*others, f"--gres=gpu:{max(gpus)}"] if gpus else others


def _request(spec: RunSpec) -> tuple[str, ...]:
    return (*options(spec), f"--ntasks={resources(spec)['tasks']}")


def allocation(spec: RunSpec) -> list[str]:
    """What to put before a command to run it in a job, if this process is in none.

    srun could make the job itself, but its ``--exclusive`` also holds each task to one CPU.
    """
    return [] if "SLURM_JOB_ID" in os.environ else ["salloc", *_request(spec)]


def srun(spec: RunSpec) -> list[str]:
    """The command prefix that starts one task on each node of the job, with all its CPUs and GPUs."""
    cluster = spec.used_cluster
    step = [f"--nodes={cluster.nodes}", f"--ntasks={cluster.nodes}", "--ntasks-per-node=1", "--cpu-bind=none"]
    step += [option for option in options(spec) if option.startswith("--nodelist")]
    uses_all_nodes = os.environ.get("SLURM_JOB_NUM_NODES") == str(cluster.nodes)
    if cluster.accelerator == "gpu" and len(set(cluster.devices)) > 1 and uses_all_nodes:
        # Unless it asks for more, a step gets on each node what the job asked for.
        job = ask("scontrol", "--details", "show", "job", os.environ["SLURM_JOB_ID"])
        held = "".join(re.findall(r"JOB_GRES=(\S+)", job))
        if gpus := sum(map(int, re.findall(r"\bgpu:(?:[^:,]+:)?(\d+)", held))):
            step.append(f"--gpus={gpus}")
    unset = []
    for name in os.environ:
        if _PER_TASK_VARIABLE.fullmatch(name):
            unset += ["-u", name]
    return ["env", *unset, "srun", *step, "--kill-on-bad-exit=1", "--wait=0"]


def check_requests(specs: list[RunSpec]) -> None:
    """Ask whether the jobs would be accepted, before any is submitted."""
    requests = {_request(spec): spec.cluster for spec in specs}
    for request, cluster in requests.items():
        if shutil.which("sbatch") is None:
            raise UsageError(
                f"The cluster {cluster.name!r} needs SLURM, and sbatch is not here. Start on a login node, "
                "or use launcher: torchrun."
            )
        try:
            ask("sbatch", "--test-only", *request, "--wrap=true")
        except UsageError as error:
            raise UsageError(
                f"SLURM would refuse the cluster {cluster.name!r} ({' '.join(request)}). {error} "
                "sinfo lists partitions and nodes."
            ) from None


def cancel_jobs_left_behind(comment: str) -> list[str]:
    """Cancel the jobs that a killed Snakemake left in this folder, and return their ids.

    They are the ones whose comment starts with ``comment``. They would overwrite their successors' results.
    """
    rows = (
        line.split("|", 2) for line in ask("squeue", "--me", "--noheader", "--format=%F|%k|%Z").split("\n")
    )
    jobs = [row[0] for row in rows if row[2:] == [str(Path.cwd())] and row[1].startswith(comment)]
    if jobs:
        ask("scancel", *jobs)
    return jobs


def step_hosts() -> list[str]:
    """The host names of the current srun step, in SLURM's order."""
    return ask("scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]).split()


def placement(cluster: Cluster | None = None) -> Placement:
    """The placement of this srun task. Nodes are numbered as in the cluster file, or else as by SLURM."""
    hosts = cluster.slurm.hosts if cluster and cluster.slurm and cluster.slurm.hosts else step_hosts()
    port = os.environ.get("MASTER_PORT") or _FIRST_PORT + int(os.environ["SLURM_JOB_ID"]) % _PORTS
    return Placement(hosts.index(os.environ["SLURMD_NODENAME"]), hosts[0], int(port))


def ask(*command: str) -> str:
    """Run a SLURM command and return its output. A failure or time-out raises UsageError."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_COMMAND_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"{command[0]} gave no answer: {error}.") from None
    if done.returncode != 0:
        raise UsageError(f"{command[0]} says: {' '.join(done.stderr.split()).removesuffix('.')}.")
    return done.stdout
