"""One algorithm's time to DDP's quality, with one seed on one cluster."""

import math
import shutil
import time
import uuid
from typing import Any

from synclab.lab.config.slowness import slowness_of
from synclab.lab.config.spec import Algorithm, RunSpec
from synclab.lab.config.sweep import ABOUT_THE_MODEL
from synclab.lab.isolation import isolated
from synclab.lab.quality import lengths
from synclab.lab.quality.timing import Timing
from synclab.lab.quality.trainings import Failure, Trainings, folder_of, unpaced, whole
from synclab.lab.runs.folder import Attempt, Quality, Result, RunFolder
from synclab.lab.runs.ideal import ideal_seconds
from synclab.lab.runs.progress import Progress

_DDP = {"_target_": "pytorch_lightning.strategies.DDPStrategy"}


def about_the_model(specs: list[RunSpec]) -> dict[str, Any]:
    """The arguments of DDP that a task's runs say that its model needs."""
    given = (spec.algorithm.strategy or {} for spec in specs)
    return {key: each[key] for each in given for key in ABOUT_THE_MODEL & each.keys() if each[key]}


def stock_ddp(spec: RunSpec, of_ddp: dict[str, Any]) -> RunSpec:
    return spec.model_copy(update={"algorithm": Algorithm(name="ddp", strategy=_DDP | of_ddp)})


def time_to_quality(spec: RunSpec, of_ddp: dict[str, Any], folder: RunFolder, progress: Progress) -> Result:
    """Trains only what no earlier run has. The folder's scratch space gets the deciding training's files."""
    trainings = Trainings(progress)
    own: dict[str, Any] = {"id": uuid.uuid4().hex, "started": time.time(), "trainings": trainings.used}
    try:
        result, deciding = _measure(spec, of_ddp, trainings)
    except Failure as failure:
        return Result(status="failed", reason=str(failure), **own)
    for path in filter(lambda each: each.exists(), (deciding.checkpoint, deciding.log, deciding.partition)):
        shutil.copyfile(path, folder.scratch / path.name)
    return result.model_copy(update=own)


def _measure(spec: RunSpec, of_ddp: dict[str, Any], trainings: Trainings) -> tuple[Result, RunFolder]:
    steps = spec.task.steps
    search = spec.task.search
    assert steps is not None
    stock = stock_ddp(spec, of_ddp)
    ddp = trainings.result((whole if spec.timing == "measured" else unpaced)(stock, steps))
    if ddp.loss is None or (ddp_value := ddp.curve[-1].value) is None:
        raise Failure(f"DDP's own training, which sets the target, diverged. {ddp.reason}")
    target = ddp.loss + math.log1p(search.tolerance)

    rhythm = _rhythm(spec, steps)
    timing = None if rhythm is None else Timing(spec, *rhythm, trainings)
    training = whole if timing is None else unpaced
    results: dict[int, Result] = {}

    def gap_at(length: int) -> float:
        result = results[length] = trainings.result(training(spec, length))
        return math.inf if result.loss is None else result.loss - target

    def seconds(length: int) -> float:
        return results[length].curve[-1].seconds if timing is None else timing.seconds(length)

    # A node alone starts from DDP's samples. Its smaller batches may need fewer, so it also looks below.
    unit = steps * samples_in_a_step(stock) / samples_in_a_step(spec)
    # DDP's own length is the definition.
    first = steps if spec.algorithm.name == "ddp" and unit == steps else max(1, round(unit * search.first))
    longest = max(first, round(unit * search.longest))
    gaps = lengths.search(gap_at, first, min(first, steps), longest, search.tries)

    miss, hit = lengths.bracket(gaps)
    deciding = hit or max(gaps)
    needed = float(deciding)
    took = seconds(deciding)
    timed = [results[deciding]]
    if miss is not None and hit is not None:
        needed = lengths.crossing(gaps, miss, hit)
        took += (needed - hit) / (miss - hit) * (seconds(miss) - took)
        timed.append(results[miss])
    result = results[deciding]
    quality = Quality(
        reached=hit is not None,
        steps=needed,
        seconds=took,
        obtained="whole" if timing is None else "unpaced",
        attempts=[
            Attempt(
                steps=length,
                loss=each.loss,
                value=each.curve[-1].value,
                seconds=seconds(length),
                loss_bound=each.loss_bound,
            )
            for length, each in sorted(results.items())
        ],
        gap=None if result.loss is None else result.loss - ddp.loss,
        ddp_loss=ddp.loss,
        ddp_value=ddp_value,
        ideal_seconds=ideal_seconds(stock, ddp, ddp.curve[-1].step),
        slowness=slowness_of(spec),
    )
    end = result.curve[-1].model_copy(update={"seconds": seconds(deciding)})
    update: dict[str, Any] = {"quality": quality, "curve": [end], "target_step": hit and end.step}
    if timing is not None:
        timed = timing.results
        update |= {"workers": [], "timelines": {}, "step_ends": [], "checks": timed[0].checks}
    if result.status == "ok":
        reasons = dict.fromkeys(each.reason for each in (*timed, result) if each.reason)
        update |= {"valid": all(each.valid for each in timed), "reason": " ".join(reasons)}
    return result.model_copy(update=update), folder_of(training(spec, deciding))


def _rhythm(spec: RunSpec, steps: int) -> tuple[int, int] | None:
    """None where only a whole timed training tells the loss, or the time."""
    cluster = spec.cluster
    if spec.timing == "measured" or spec.algorithm.timing_dependent or cluster.slowdowns or cluster.stalls:
        return None
    rhythm: tuple[int, int] | None = isolated("synclab.lab.quality.rhythm:rhythm_of", spec)
    return rhythm if rhythm is not None and sum(rhythm) < steps else None


def samples_in_a_step(spec: RunSpec) -> int:
    return spec.batch_size * len(spec.cluster.fastest(spec.algorithm.scope))
