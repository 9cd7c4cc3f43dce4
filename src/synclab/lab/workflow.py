"""Between the Snakefile and the laboratory: reads ``--config``, picks a profile, and words the errors."""

import atexit
import logging
import re
import shlex
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synclab.lab.cluster.slurm import check_requests
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.sweep import Run
from synclab.lab.errors import UsageError
from synclab.lab.files import SHIPPED, DiskFull, require_space, write_text
from synclab.lab.interrupts import interrupt_snakemake, note_interrupts
from synclab.lab.job_graph import JobGraph
from synclab.lab.roster import write_roster
from synclab.lab.slurm.nodes import load_plan
from synclab.lab.study import Study

if TYPE_CHECKING:
    from snakemake.workflow import Workflow  # type: ignore[import-untyped]

_SWITCHES = ("retry", "rerun")
# Snakemake's own way to silence these lines, --quiet all, hides its errors too.
_CHATTER = re.compile(
    r"Select jobs|Execute \d|Building DAG|Using shell|Complete log|Elapsed time"
    r"|DAG of jobs will be updated|Updating checkpoint"
    r"|SLURM run ID|Provided remote|No SLURM account|No account was|Unable to guess|No wall time"
    r"|No job memory|--keep-incomplete|Cleaning up SLURM|No partition was"
    r"|You are running snakemake in a SLURM"
)


def open_study(config: dict[str, Any], workflow: "Workflow") -> tuple[Study, JobGraph]:
    """Plan the study that ``--config`` names, and its jobs. A user's mistake exits with one line."""
    logger = logging.getLogger("snakemake.logging")
    logger.addFilter(lambda record: not _CHATTER.match(str(record.msg)))
    leading = workflow.is_main_process
    retry, rerun = (str(config.get(switch)).lower() == "true" for switch in _SWITCHES)
    with _exiting_on_mistakes():
        if "plan" in config and not leading:
            study = load_plan(Path(bytes.fromhex(config["plan"].removeprefix("x")).decode()))
        else:
            study = _plan(config)
        if leading:
            require_space(Path.cwd())
            atexit.register(_mention_full_disk)
            logger.addFilter(lambda record: _explain_lock(record, study.name))
        return study, JobGraph(study, workflow, leading=leading, retry=retry, rerun=rerun)


def begin(study: Study) -> None:
    """Record the study's runs, before its first job."""
    note_interrupts()
    with _exiting_on_mistakes():
        write_roster(study.root, study.runs)


def conclude(study: Study) -> None:
    """Bring MLflow up to date and print the ranking, after the study's last job."""
    if study.stale_report_marker.exists():
        study.report()
        study.stale_report_marker.unlink()
    study.publish_all()
    print(study.ranking(), end="", flush=True)


def profile_for(runs: list[Run]) -> Path:
    """The folder of the Snakemake profile for these runs, once SLURM would accept any that are its own."""
    on_slurm = [run.spec for run in runs if run.spec.cluster.launcher == "slurm"]
    if not on_slurm:
        return SHIPPED / "profiles" / "default"
    if find_spec("snakemake_executor_plugin_slurm") is None:
        raise UsageError("SLURM needs the slurm extra. In synclab's folder: pip install '.[lab,slurm]'")
    check_requests(on_slurm)
    return SHIPPED / "profiles" / "slurm"


@contextmanager
def logged(log: str) -> Iterator[None]:
    """Keep a rule's error in its log, and show the user one that they can put right."""
    try:
        yield
    except KeyboardInterrupt:
        interrupt_snakemake()
        raise
    except Exception as error:
        if isinstance(error, UsageError):
            print(f"synclab: {error}", file=sys.stderr)
        with suppress(DiskFull):
            write_text(Path(log), traceback.format_exc())
        raise
    write_text(Path(log), "done\n")


def _plan(config: dict[str, Any]) -> Study:
    """Every key of ``--config`` that has no meaning of its own overrides the study's setting."""
    settings = {key: value for key, value in config.items() if key not in _SWITCHES}
    name = str(settings.pop("study", "default"))
    overrides = list(settings.pop("overrides", ()))
    overrides += [f"{key}={value}" for key, value in settings.items()]
    catalogue = Catalogue()
    return Study.plan(name, catalogue, study_axes(catalogue, name, overrides))


def _explain_lock(record: logging.LogRecord, study: str) -> bool:
    """A logging filter that names our command in Snakemake's error about its lock."""
    if getattr(record, "exception", None) == "LockException":
        record.msg = (
            f"synclab: The study {study!r}, or one that shares its trainings, is already running in this "
            f"folder. If it was killed, remove its lock with: synclab run {shlex.quote(study)} --unlock"
        )
    return True


@contextmanager
def _exiting_on_mistakes() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        print(f"synclab: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        # Snakemake handles Ctrl-C only once its jobs have begun, and would print a traceback.
        raise SystemExit(130) from None


def _mention_full_disk() -> None:
    """Name a full disk at exit, since Snakemake gives only a traceback if it cannot write its own files."""
    try:
        require_space(Path.cwd())
    except DiskFull as error:
        print(f"synclab: {error}", file=sys.stderr)
