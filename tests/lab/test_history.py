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
from synclab.lab.runs.folder import RunFolder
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


@pytest.mark.parametrize("accumulate", [1, 4])
def test_a_measured_step_is_divided_among_its_batches(accumulate):
    settings = {"cluster": "local", "task.trainer.accumulate_grad_batches": accumulate}
    spec = spec_with(**settings).model_copy(update={"timing": "measured"})
    finish(spec)
    # The run computed for one second in 100 steps.
    assert History(spec.task).batch_seconds(on_gpus=False) == pytest.approx(0.01 / accumulate)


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
