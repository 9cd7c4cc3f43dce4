"""A planned set of runs, and the steps that the workflow's rules and ``synclab train`` take on it."""

import shutil
import sys
import time
import uuid
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.sweep import Axes, Run, expand
from synclab.lab.errors import UsageError
from synclab.lab.files import DiskFull, explaining_full_disk, machine_to_ourselves, require_space, write_text
from synclab.lab.isolation import Crash, isolated
from synclab.lab.runs.folder import Evaluation, Result, RunFolder
from synclab.lab.runs.progress import Progress
from synclab.lab.tasks.sources import fetch_by_name


@dataclass(frozen=True)
class Study:
    name: str
    runs: dict[str, Run]
    """By the name of the run's folder."""

    @classmethod
    def plan(cls, name: str, catalogue: Catalogue, axes: Axes) -> "Study":
        """Check every run before any starts."""
        runs, obstacle = isolated("synclab.lab.config.resolve:resolve", expand(catalogue, axes))
        if obstacle is not None:
            print(f"Times will be predicted, not emulated. {obstacle}", file=sys.stderr)
        return cls(name, {run.spec.folder_name: run for run in runs})

    @property
    def root(self) -> Path:
        return Path("results", self.name)

    def folder(self, run: str) -> RunFolder:
        return RunFolder(self.root / "runs" / run)

    def fetch_data(self, dataset: str, receipt: Path) -> None:
        with explaining_full_disk(Path("data")):
            write_text(receipt, f"{fetch_by_name(dataset)}\n")

    def train(self, run: str) -> Result:
        """Unless it is interrupted or the disk is full, the run's folder gets a result."""
        spec, folder = self.runs[run].spec, self.folder(run)
        with machine_to_ourselves(), explaining_full_disk(folder.path):
            shutil.rmtree(folder.scratch, ignore_errors=True)
            require_space(folder.path)
            folder.scratch.mkdir(parents=True)
            try:
                result = self._attempt(spec, folder, self._labels[run])
                _blame_the_disk(folder, result.reason, failed=result.status == "failed")
                # The result goes first and comes last, so that it never stands beside another run's files.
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
        self.publish([run])
        Progress(self._labels[run]).finish(_outcome(spec, result))
        return result

    def evaluate(self, run: str) -> Evaluation:
        folder = self.folder(run)
        try:
            evaluation: Evaluation = isolated("synclab.lab.runs.evaluate:evaluate", folder.path)
        except (Crash, UsageError) as error:
            _blame_the_disk(folder, str(error), failed=True)
            evaluation = Evaluation(reason=f"Evaluation failed: {error}")
        folder.write_evaluation(evaluation)
        return evaluation

    def publish(self, runs: list[str]) -> None:
        isolated("synclab.lab.runs.train:publish", [self.folder(run) for run in runs], self.name)

    def report(self) -> None:
        entries = [(self.folder(name), run) for name, run in self.runs.items()]
        isolated("synclab.lab.report.build:build_report", self.name, entries, self.root)

    def forget_bad_runs(self) -> None:
        """Make failed and invalid runs train again."""
        for folder in map(self.folder, self.runs):
            if folder.result.exists():
                result = folder.read_result()
                if result.status == "failed" or (result.status == "ok" and not result.valid):
                    folder.result.unlink()
                    folder.evaluation.unlink(missing_ok=True)

    @cached_property
    def _labels(self) -> dict[str, str]:
        varied = [
            group
            for group in ("task", "cluster")
            if len({getattr(run.spec, group).name for run in self.runs.values()}) > 1
        ]
        labels = {}
        for name, run in self.runs.items():
            words = [run.spec.algorithm.name, *(getattr(run.spec, group).name for group in varied)]
            words += [f"{key}={value}" for key, value in run.swept.items()]
            labels[name] = f"{', '.join(words)}, seed {run.spec.seed}"
        return labels

    def _attempt(self, spec: RunSpec, folder: RunFolder, label: str) -> Result:
        identity, started = uuid.uuid4().hex, time.time()
        if spec.timing == "predicted" and spec.algorithm.timing_dependent:
            reason = "Its course depends on timing, which a run over loopback does not have."
            return Result(id=identity, status="skipped", reason=reason)
        try:
            result: Result = isolated(
                "synclab.lab.runs.train:train", spec, folder, self.name, identity, label
            )
        except (Crash, UsageError) as error:
            with (folder.scratch / folder.log.name).open("a", encoding="utf-8") as log:
                print(error, *getattr(error, "__notes__", ()), sep="\n", file=log)
            return Result(id=identity, status="failed", reason=str(error), started=started)
        return result


def _blame_the_disk(folder: RunFolder, reason: str, *, failed: bool) -> None:
    if DiskFull.shows_in(reason):
        raise DiskFull.at(folder.path)
    if failed:
        require_space(folder.path)


def _outcome(spec: RunSpec, result: Result) -> str:
    if result.status != "ok":
        return f"{result.status}: {result.reason}"
    point, task = result.at_target, spec.task
    if point is None:
        best = (max if task.higher_is_better else min)(p.value for p in result.curve if p.value is not None)
        text = f"missed {task.metric} {task.target:g}; its best was {best:.4g}"
    else:
        text = (
            f"{task.metric} {task.target:g} after {point.seconds:.1f} s ({spec.timing}), at step {point.step}"
        )
    return text if result.valid else f"{text}. INVALID: {result.reason}"
