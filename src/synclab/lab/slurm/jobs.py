"""What the Snakefile needs for the runs of a study that SLURM schedules."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from synclab.lab.cluster import slurm
from synclab.lab.isolation import isolated
from synclab.lab.slurm import nodes
from synclab.lab.study import Study


class _Wildcards(Protocol):
    """Snakemake's wildcards of a run's job."""

    run: str


class SlurmJobs:
    """Submits a study's runs through Snakemake's SLURM executor, and records the jobs that fail."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._plan = study.root / ".plan"
        self.runs = [name for name, run in study.runs.items() if run.spec.cluster.launcher == "slurm"]
        self._rule = study.slurm_rule
        self._errors: dict[str, str] = {}

    def resource(self, key: str) -> Callable[[_Wildcards], object]:
        """A function for a rule's ``resources``, which gives this resource of a run's job."""
        return lambda wildcards: slurm.resources(self._study.runs[wildcards.run].spec)[key]

    def prepare(self) -> list[str]:
        """Get ready to submit jobs, and return the ``--config`` of the Snakemakes that run inside them."""
        if left := slurm.cancel_jobs_left_behind(f"rule_{self._rule}_wildcards_"):
            print(f"Cancelled the jobs that this study left behind: {', '.join(left)}.", file=sys.stderr)
        specs = [self._study.runs[run].spec for run in self.runs]
        isolated("synclab.lab.runs.fitting:prepare_data", specs)
        nodes.save_plan(self._study, self._plan)
        logging.getLogger("snakemake.logging").addFilter(self._note_error)
        # Snakemake passes --config through a shell without quoting it safely, so no text of the user's may.
        return [f"plan=x{str(self._plan).encode().hex()}"]

    def train(self, run: str) -> None:
        nodes.train(self._study, run, self._plan)

    def publish(self, run: str) -> None:
        """Send a SLURM run to MLflow and print its status, which its nodes could not do."""
        if run in self.runs:
            self._study.publish([run])
            result = self._study.folder(run).read_result()
            print(f"{run}: {result.status}. {result.reason}".strip(), file=sys.stderr)

    def make_up_for_failures(self) -> bool:
        """Record a failed result for each failed job. If that completes the study, report it and say True."""
        study = self._study
        for run, reason in self._errors.items():
            folder = study.folder(run)
            # The job may have been cut off in its last moments, with the training done.
            if not folder.result.exists() or folder.read_result().status == "failed":
                nodes.record_failure(study, run, reason)
            if run not in study.trials:
                study.evaluate(run)
            self.publish(run)
        if self._errors.keys() & study.trials:
            print("A trial failed. Run the study again to race without it, or add --retry.", file=sys.stderr)
        awaited = [study.folder(run).result for run in study.trials]
        awaited += [study.folder(run).evaluation for run in study.reported()]
        complete = bool(self._errors) and all(path.exists() for path in awaited)
        if complete:
            study.report()
        return complete

    def _note_error(self, record: logging.LogRecord) -> bool:
        """A logging filter that keeps why a job failed, which Snakemake tells only to its log."""
        if getattr(record, "event", None) != "job_error" or getattr(record, "rule_name", None) != self._rule:
            return True
        facts = vars(record)
        reason = " ".join(str(facts["rule_msg"]).split("\n")[0].split("Detailed failure")[0].split())
        logs = [log for log in facts["log"] if "slurm_logs" in log and Path(log).exists()]
        run = Path(facts["output"][0]).parent.name
        self._errors[run] = f"{reason} Its output is in {logs[0]}." if logs else reason
        return False
