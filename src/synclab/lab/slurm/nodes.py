"""Trains one run on SLURM's nodes, none of which opens the tracking store.

``train`` gets an allocation and runs this module in it with ``start``. That calls srun, which runs this
module on each node with ``node``.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from synclab.lab.cluster import slurm
from synclab.lab.errors import UsageError
from synclab.lab.files import DiskFull, replacing
from synclab.lab.isolation import Crash, isolated
from synclab.lab.runs.folder import Result
from synclab.lab.study import Study

_THIS_MODULE = (sys.executable, "-m", "synclab.lab.slurm.nodes")


def save_plan(study: Study, path: Path) -> None:
    """Store the planned study for its jobs, so that a later edit of conf/ does not reach them."""
    with replacing(path) as partial:
        partial.write_bytes(pickle.dumps(study))


def load_plan(path: Path) -> Study:
    study: Study = pickle.loads(path.read_bytes())
    return study


def train(study: Study, run: str, plan: Path) -> Result:
    """Train the run under srun. Its folder gets a result whatever becomes of the nodes."""
    folder = study.folder(run)
    earlier_id = folder.read_result().id if folder.result.exists() else None
    command = [*slurm.allocation(study.runs[run].spec), *_THIS_MODULE, "start", str(plan), run]
    complaints = []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as step:
        try:
            assert step.stderr is not None
            for line in step.stderr:
                print(line, end="", file=sys.stderr, flush=True)
                if line.startswith(("salloc: error", "srun: error", "slurmstepd", "synclab:")):
                    complaints.append(line.strip())
        except BaseException:
            step.send_signal(signal.SIGTERM)
            raise
    # Listing a folder makes NFS forget that a file was missing.
    written = folder.path.is_dir() and folder.result in folder.path.iterdir()
    if not written or folder.read_result().id == earlier_id:
        if DiskFull.shows_in(" ".join(complaints)):
            raise DiskFull.at(folder.path)
        record_failure(study, run, f"srun ended with status {step.returncode}. {' '.join(complaints[:2])}")
    return folder.read_result()


def record_failure(study: Study, run: str, reason: str) -> None:
    """Write a failed result for a job that ended before its first node could write one."""
    folder = study.folder(run)
    for path in (folder.evaluation, folder.checkpoint):
        path.unlink(missing_ok=True)
    if (folder.scratch / folder.log.name).exists():
        (folder.scratch / folder.log.name).replace(folder.log)
    shutil.rmtree(folder.scratch, ignore_errors=True)
    folder.write_spec(study.runs[run].spec)
    folder.write_result(
        Result(id=uuid.uuid4().hex, status="failed", reason=reason.strip(), started=time.time())
    )


def _start_nodes(plan: Path, run: str) -> NoReturn:
    """Become the srun that starts the nodes. Only inside the job is it known what the job was given."""
    command = [*slurm.srun(load_plan(plan).runs[run].spec), *_THIS_MODULE, "node", str(plan), run]
    os.execvp(command[0], command)


def _run_node(plan: Path, run: str) -> int:
    """Run this node's ranks, and return the exit status. Node 0 keeps the record."""
    threading.Thread(target=_exit_with_caller, daemon=True).start()
    study = load_plan(plan)
    spec = study.runs[run].spec
    place = slurm.placement(spec.cluster if spec.used_cluster.nodes > 1 else None)
    place.export()
    if spec.cluster.accelerator == "gpu":
        isolated("synclab.lab.cluster.host:require_gpus", spec.used_cluster.devices[place.node])
    if place.node == 0:
        # A failure makes srun end the other nodes, which may still wait for this one.
        return int(replace(study, tracked=False).train(run).status == "failed")
    with tempfile.TemporaryDirectory() as scratch:
        isolated("synclab.lab.runs.train:assist", spec, Path(scratch))
    return 0


def _exit_with_caller() -> None:
    """Exit when srun's caller has ended, however it did: the kernel then closes our standard input."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main(stage: str, plan: str, run: str) -> NoReturn:
    try:
        if stage == "start":
            _start_nodes(Path(plan), run)
        sys.exit(_run_node(Path(plan), run))
    except (Crash, UsageError) as error:
        sys.exit(f"synclab: {error}")


if __name__ == "__main__":
    _main(*sys.argv[1:])
