"""A copy of the published files in the working folder, and made-up records to fill it with."""

import shutil
import sys
from pathlib import Path

from benchmarks.results import behaviours, records
from benchmarks.results.__main__ import main
from benchmarks.results.studies import with_one_block
from synclab.lab.runs.folder import Attempt, Evaluation, Point, Quality, Result, Stretch, WorkerTime
from tests.support import ROOT

TINY = [with_one_block("tiny", 10, lambda races: [", ".join(sorted(names_in(races)))])]


def names_in(races):
    return [record.folder for race in races for record in race.records]


def copy_the_published_files():
    """The pages and the revisions, without any record."""
    Path("published").mkdir()
    Path("docs").mkdir()
    shutil.copy(ROOT / behaviours.FILE, behaviours.FILE)
    shutil.copy(ROOT / "docs" / "results.md", "docs")
    shutil.copytree(ROOT / "docs" / "reports", "docs/reports")


def write_made_up_record(spec, seconds):
    """A sound run of 100 steps, which meets its target after that many seconds."""
    curve = [
        Point(
            step=step,
            samples=64 * step,
            seconds=seconds * step / 100,
            bytes_sent=step,
            train_loss=1,
            value=value,
        )
        for step, value in ((25, 0.5), (50, 0.8), (75, 0.87), (100, 0.88))
    ]
    result = Result(id="x", status="ok", valid=True, curve=curve, target_step=100)
    result.workers = [WorkerTime(compute=1, transfer=seconds / 2, waiting=0)]
    result.timelines = {rank: [Stretch(seconds=seconds, blocked=0, samples=1 + rank)] for rank in range(2)}
    result.environment = {"processor": "Made up", "host": "secret-host"}
    if spec.task.steps is not None:
        attempt = Attempt(steps=spec.task.steps, loss=1.0, value=2.7, seconds=seconds, loss_bound=0.1)
        result.quality = Quality(
            reached=True,
            steps=spec.task.steps,
            seconds=seconds,
            obtained="whole",
            attempts=[attempt],
            gap=0.0,
            ddp_loss=1.0,
            ddp_value=2.7,
            ideal_seconds=5.0,
            slowness=spec.cluster.network.slowness,
        )
    revisions = behaviours.Revisions().of(behaviours.used_by(spec))
    records.write(spec, records.PublishedRun(revisions, 30.0, result, Evaluation(value=0.86)))


if __name__ == "__main__":
    # A busy machine makes times invalid, and no test may depend on speed.
    records.unpublishable_reason = lambda result, evaluation: None if result.status == "ok" else result.reason
    sys.exit(main(sys.argv[1:], TINY))
