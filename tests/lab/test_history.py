"""What the planner takes from earlier runs."""

import json
import math
from pathlib import Path

import pytest

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.sweep import expand
from synclab.lab.errors import UsageError
from synclab.lab.planning.candidates import Candidate
from synclab.lab.planning.history import History
from synclab.lab.runs.folder import Attempt, Quality, RunFolder
from tests.lab.support import made_up


def spec_with(**settings):
    axes = {"task": "digits", "algorithm": "ddp", **settings}
    (run,) = expand(Catalogue(), {key: [value] for key, value in axes.items()})
    return run.spec


def finish(spec, **arguments):
    folder = RunFolder(Path("results", "earlier", "runs", spec.folder_name))
    folder.write_spec(spec)
    made_up(folder, **arguments)
    return folder


def samples_for(spec):
    workers = len(spec.used_cluster.workers)
    return History(spec.task).samples_to_target(Candidate.of("ddp", spec), workers, exact=True)


def test_the_samples_to_ddps_quality_do_not_depend_on_how_many_batches_make_a_step():
    spec = spec_with()
    attempts = [Attempt(steps=steps, loss=1, value=1, seconds=1) for steps in (15, 25, 40)]
    facts = {"ddp_loss": 1, "ddp_value": 1, "ideal_seconds": 1, "slowness": 1, "gap": 0, "obtained": "whole"}
    # The reported training has 25 steps of four batches.
    finish(spec, quality=Quality(reached=True, steps=20, seconds=1, attempts=attempts, **facts))
    assert samples_for(spec) == 25600 * 20 / 25


def test_a_miss_counts_only_against_plans_that_train_no_longer():
    short = spec_with(**{"task.epochs": 1})
    long = spec_with(**{"task.epochs": 9})
    finish(short, seconds=None)
    assert samples_for(short) == math.inf
    assert samples_for(long) is None
    finish(long)
    assert samples_for(long) == 25600


def test_a_result_that_lacks_a_field_is_named_as_damaged_and_stops_no_plan():
    spec = spec_with()
    folder = finish(spec)
    folder.result.write_text(json.dumps({"format": 1}))
    with pytest.raises(UsageError, match="damaged"):
        folder.read_result()
    assert samples_for(spec) is None
