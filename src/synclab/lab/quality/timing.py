"""The time of a training of any length, from a few timed steps at each rate that its links take."""

import math
from itertools import pairwise

from synclab.lab.cluster.disturbances import link_factor
from synclab.lab.config.slowness import ring_bits, with_bandwidth
from synclab.lab.config.spec import RunSpec
from synclab.lab.quality.trainings import Trainings, timed
from synclab.lab.runs.folder import Result

_ENOUGH_SECONDS = 2.0
_ENOUGH_STEPS = 24
_LEAST_STEPS = 2


class Timing:
    def __init__(self, spec: RunSpec, lead_in: int, period: int, trainings: Trainings) -> None:
        changes = spec.used_cluster.network.changes
        edges = sorted({0.0, 1.0, *(edge for change in changes for edge in (change.start, change.end))})
        self.results: list[Result] = []
        self._step = self._once = 0.0
        for start, end in pairwise(edges):
            steady = _with_steady_links(spec, link_factor(changes, start))
            steps = lead_in + period * _periods(steady, period)
            result = trainings.result(timed(steady, steps))
            ends = result.step_ends
            step = (ends[-1] - ends[lead_in * len(ends) // steps - 1]) / (steps - lead_in)
            if start == 0:
                # Setting up, a warm-up's excess, and the end of fit.
                self._once = result.curve[-1].seconds - steps * step
            self._step += (end - start) * step
            self.results.append(result)

    def seconds(self, steps: int) -> float:
        return self._once + steps * self._step


def _with_steady_links(spec: RunSpec, factor: float) -> RunSpec:
    network = spec.cluster.network
    cluster = spec.cluster.model_copy(update={"network": network.model_copy(update={"changes": []})})
    if factor != 1:
        cluster = with_bandwidth(cluster, factor * network.bandwidth)
    return spec.model_copy(update={"cluster": cluster})


def _periods(spec: RunSpec, period: int) -> int:
    """Few where they are long. The guess is for an exchange that is not compressed."""
    task = spec.task
    cluster = spec.used_cluster
    assert task.step_time is not None and task.measured is not None
    slowest = min(worker.speed for worker in cluster.workers)
    batch = task.step_time.fixed + task.step_time.per_sample * spec.batch_size / slowest
    exchange = ring_bits(task.measured.parameters or 0, cluster.nodes) / cluster.network.lowest_rate
    enough = _ENOUGH_SECONDS / max(period * task.batches_in_a_step * batch + exchange, 1e-3)
    return math.ceil(max(_LEAST_STEPS / period, min(enough, _ENOUGH_STEPS / period)))
