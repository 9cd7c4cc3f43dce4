"""What the Snakefile needs besides the study's own steps."""

import atexit
import logging
import re
import shutil
import sys
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from synclab.lab.cluster.slurm import check_requests
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.sweep import Run
from synclab.lab.errors import UsageError
from synclab.lab.files import SHIPPED, DiskFull, require_space, write_text
from synclab.lab.roster import write_roster
from synclab.lab.runs.reuse import Outdated
from synclab.lab.slurm.nodes import load_plan
from synclab.lab.study import Study

_SWITCHES = "retry", "rerun"
_held_until_exit: list[object] = []
# Snakemake's own way to silence these lines, --quiet all, hides its errors too.
_CHATTER = re.compile(
    r"Select jobs|Execute \d|Building DAG|Using shell|Complete log|Elapsed time"
    r"|DAG of jobs will be updated|Updating checkpoint"
)
_SLURM_CHATTER = re.compile(
    r"SLURM run ID|Provided remote|No SLURM account|No account was|Unable to guess|No wall time|No job memory"
    r"|--keep-incomplete|Cleaning up SLURM|No partition was|You are running snakemake in a SLURM"
)


def open_study(config: dict[str, Any], *, leading: bool) -> Study:
    """Plan the study that ``--config`` names. ``leading`` is false in a Snakemake that runs one job."""
    logging.getLogger("snakemake.logging").addFilter(
        lambda record: not (_CHATTER.match(str(record.msg)) or _SLURM_CHATTER.match(str(record.msg)))
    )
    if "plan" in config and not leading:
        return load_plan(Path(bytes.fromhex(config["plan"].removeprefix("x")).decode()))
    settings = dict(config)
    name = str(settings.pop("study", "default"))
    for switch in _SWITCHES:
        settings.pop(switch, None)
    overrides = [*settings.pop("overrides", ()), *(f"{key}={value}" for key, value in settings.items())]
    with _exiting_on_mistakes():
        catalogue = Catalogue()
        return Study.plan(name, catalogue, study_axes(catalogue, name, overrides))


class Start:
    """What a study does before its first job. Until ``carry_out`` it changes nothing, as a dry run needs."""

    def __init__(self, study: Study, config: dict[str, Any], *, leading: bool) -> None:
        self._study = study
        self._leading = leading
        retry, rerun = (str(config.get(switch)).lower() == "true" for switch in _SWITCHES)
        folders = {run: study.folder(run) for run in study.runs if leading}
        with _exiting_on_mistakes():
            if leading:
                require_space(Path.cwd())
                atexit.register(_mention_full_disk)
            self.outdated = Outdated(folders, retry=retry, everything=rerun)
        for line in self.outdated.lines():
            print(line, file=sys.stderr)
        self._tunes = leading and not all(map(self.is_finished, study.trials))
        # No earlier command can have left files of these names.
        token = uuid.uuid4().hex
        self._signs = study.root / ".signs"
        self.sign_of_forgetting = f"{self._signs}/forgotten-{token}"
        self.before_training = [self.sign_of_forgetting] if self.outdated.runs else []
        """Inputs of the runs that are not finished. By them Snakemake knows that an outdated one is due."""
        self.signs_of_tuning = [f"{self._signs}/tuned-{token}"] if self._tunes else []
        """Further outputs of the tuning stage. Snakemake takes a stage whose outputs all exist for ended."""

    def is_finished(self, run: str) -> bool:
        return self._study.folder(run).result.exists() and run not in self.outdated.runs

    def carry_out(self) -> None:
        if not self._leading:
            return
        with _exiting_on_mistakes():
            claim(self._study)
            write_roster(self._study.root, self._study.runs)
            shutil.rmtree(self._signs, ignore_errors=True)
            if self._tunes:
                (self._study.root / "tuning.csv").unlink(missing_ok=True)


@contextmanager
def _exiting_on_mistakes() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        print(f"synclab: {error}", file=sys.stderr)
        raise SystemExit(2) from None


def profile_for(runs: list[Run]) -> Path:
    if not any(run.spec.cluster.launcher == "slurm" for run in runs):
        return SHIPPED / "profiles" / "default"
    if find_spec("snakemake_executor_plugin_slurm") is None:
        raise UsageError("SLURM needs the slurm extra. In synclab's folder: pip install '.[lab,slurm]'")
    check_requests([run.spec for run in runs if run.spec.cluster.launcher == "slurm"])
    return SHIPPED / "profiles" / "slurm"


@contextmanager
def logged(log: str) -> Iterator[None]:
    """Keep a rule's error in its log, and show the user one that they can put right."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UsageError):
            print(f"synclab: {error}", file=sys.stderr)
        with suppress(DiskFull):
            write_text(Path(log), traceback.format_exc())
        raise
    write_text(Path(log), "done\n")


def conclude(study: Study) -> None:
    if study.foreign_report.exists():
        study.report()
        study.foreign_report.unlink()
    study.publish_all()
    print(study.ranking(), end="", flush=True)


def _mention_full_disk() -> None:
    """Snakemake ends with a traceback if it cannot write a file of its own."""
    try:
        require_space(Path.cwd())
    except DiskFull as error:
        print(f"synclab: {error}", file=sys.stderr)


def claim(study: Study) -> None:
    """Stands in for Snakemake's own lock, which stays behind after a SIGKILL."""
    lock = FileLock(study.root / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UsageError(f"The study {study.name!r} is already running in this folder.") from None
    _held_until_exit.append(lock)
