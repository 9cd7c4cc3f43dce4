"""Runs a training, and saves all of its files or none. A failure is saved as a result too."""

import shutil
import time
import uuid
from collections.abc import Callable

from synclab.lab.config.spec import RunSpec
from synclab.lab.errors import UsageError
from synclab.lab.files import DiskFull, require_space
from synclab.lab.isolation import Crash, isolated
from synclab.lab.runs.folder import Result, RunFolder


def run_and_save(spec: RunSpec, folder: RunFolder, work: Callable[[], Result]) -> Result:
    """Call ``work``, move the files that it leaves in the folder's scratch space, and write its result."""
    shutil.rmtree(folder.scratch, ignore_errors=True)
    if not folder.result.exists():
        # Snakemake deletes an outdated result before its job, and leaves the evaluation.
        folder.evaluation.unlink(missing_ok=True)
    require_space(folder.path)
    folder.scratch.mkdir(parents=True)
    try:
        reason = reason_to_skip(spec)
        result = Result(id=uuid.uuid4().hex, status="skipped", reason=reason) if reason else work()
        blame_the_disk(folder, result.reason, failed=result.status == "failed")
        # The old result is deleted first and the new one written last, so neither has the other's files.
        for path in (folder.result, folder.evaluation):
            path.unlink(missing_ok=True)
        for path in (folder.checkpoint, folder.log, folder.partition):
            path.unlink(missing_ok=True)
            if (folder.scratch / path.name).exists():
                (folder.scratch / path.name).replace(path)
    finally:
        shutil.rmtree(folder.scratch, ignore_errors=True)
    folder.write_spec(spec)
    folder.write_result(result)
    return result


def reason_to_skip(spec: RunSpec) -> str | None:
    """Why a run cannot be measured, or None. That is no error, so a sweep over all algorithms goes on."""
    if spec.timing == "predicted" and spec.algorithm.timing_dependent:
        return "Its course depends on timing, which a run over loopback does not have."
    if spec.mismatch_of_data or not spec.elastic:
        return spec.mismatch_of_data
    if spec.timing != "emulated" or spec.algorithm.scope != "cluster" or spec.algorithm.wiring:
        return "The laboratory runs an elastic algorithm only on a whole emulated cluster, as that is wired."
    if spec.task.steps is None and spec.task.stop_at_target:
        return "An elastic run trains all of a task's epochs. Set task.stop_at_target=false."
    return None


def train_isolated(function: str, spec: RunSpec, folder: RunFolder, *arguments: object) -> Result:
    """Call a function of ``runs/train.py`` in a process of its own. Whatever goes wrong is its result."""
    identity = uuid.uuid4().hex
    started = time.time()
    try:
        result: Result = isolated(f"synclab.lab.runs.train:{function}", spec, folder, identity, *arguments)
    except (Crash, UsageError) as error:
        with (folder.scratch / folder.log.name).open("a", encoding="utf-8") as log:
            print(error, *getattr(error, "__notes__", ()), sep="\n", file=log)
        return Result(
            id=identity, status="failed", reason=str(error), started=started, own_code=_own_code(spec)
        )
    return result


def _own_code(spec: RunSpec) -> dict[str, str]:
    """The hashes of the user's modules behind a failed run, so that an edit of one trains it again."""
    try:
        hashes: dict[str, str] = isolated("synclab.lab.runs.provenance:own_code", spec)
    except (Crash, UsageError):
        return {}
    return hashes


def blame_the_disk(folder: RunFolder, reason: str, *, failed: bool) -> None:
    """Raise ``DiskFull`` if a full disk is the likely cause of a run's failure or warning."""
    if DiskFull.shows_in(reason):
        raise DiskFull.at(folder.path)
    if failed:
        require_space(folder.path)
