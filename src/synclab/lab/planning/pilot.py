"""Short whole trainings, which tell how many steps an algorithm needs for one of DDP's."""

import math

from synclab.lab.config.spec import RunSpec
from synclab.lab.errors import UsageError
from synclab.lab.files import machine_to_ourselves
from synclab.lab.quality import lengths
from synclab.lab.quality.measure import global_batch_size, required_ddp_arguments, stock_ddp
from synclab.lab.quality.trainings import Failure, Trainings, unpaced
from synclab.lab.runs.progress import Progress
from synclab.lab.tasks.sources import fetch_by_name

# A pilot's length, as a share of the task's steps.
_SHARE = 0.25


def steps_multiples(specs: dict[str, RunSpec]) -> dict[str, float]:
    """Each run's steps to DDP's quality as a multiple of DDP's, found at a quarter of the task's length."""
    trainings = Trainings(Progress("pilot"))
    ddp_arguments = required_ddp_arguments(list(specs.values()))
    for dataset in {spec.task.dataset for spec in specs.values() if spec.task.dataset}:
        fetch_by_name(dataset)
    try:
        with machine_to_ourselves():
            return {
                label: _multiple(spec, stock_ddp(spec, ddp_arguments), trainings)
                for label, spec in specs.items()
            }
    except Failure as failure:
        raise UsageError(f"The pilot failed: {failure}") from None


def _multiple(spec: RunSpec, ddp: RunSpec, trainings: Trainings) -> float:
    steps = math.ceil(_SHARE * (spec.task.steps or 0))
    search = spec.task.search
    if (loss := trainings.result(unpaced(ddp, steps)).loss) is None:
        raise Failure("DDP's own training diverged. Lower the task's rate.")

    def gap_at(length: int) -> float:
        return search.gap(trainings.result(unpaced(spec, length)).loss, loss)

    first = round(steps * global_batch_size(ddp) / global_batch_size(spec))
    gaps = lengths.search(gap_at, first, min(first, steps), round(first * search.longest), search.tries)
    miss, hit = lengths.bracket(gaps)
    if hit is None:
        return math.inf
    return (hit if miss is None else lengths.crossing(gaps, miss, hit)) / steps
