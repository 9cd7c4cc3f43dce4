"""The time of a training of any length, from a few timed steps at each bandwidth that its links take."""

import math
from itertools import pairwise

from synclab.lab.cluster.disturbances import link_factor
from synclab.lab.config.slowness import ring_bits, with_bandwidth
from synclab.lab.config.spec import RunSpec
from synclab.lab.quality.trainings import timed
from synclab.lab.runs.folder import Result

_ENOUGH_SECONDS = 2.0
_ENOUGH_STEPS = 24
_LEAST_STEPS = 2


class Timing:
    """The short timed trainings of an algorithm whose steps repeat with ``period`` after ``lead_in``."""

    def __init__(self, spec: RunSpec, lead_in: int, period: int) -> None:
        changes = spec.used_cluster.network.changes
        edges = {0.0, 1.0}
        for change in changes:
            edges |= {change.start, change.end}
        self._lead_in = lead_in
        self.trainings: list[RunSpec] = []
        """One for each phase of the run in which the bandwidth is steady."""
        self._shares: list[float] = []
        for start, end in pairwise(sorted(edges)):
            steady = _with_steady_links(spec, link_factor(changes, start))
            self.trainings.append(timed(steady, lead_in + period * _periods_to_time(steady, period)))
            self._shares.append(end - start)

    def seconds(self, steps: int, results: list[Result]) -> float:
        """The time of a training of ``steps``, given the results of ``trainings`` in their order."""
        lengths = [training.task.steps or 0 for training in self.trainings]
        step_times = [self._step_time(*pair) for pair in zip(lengths, results, strict=True)]
        # Setting up, a warm-up's excess, and the end of fit.
        overhead = results[0].curve[-1].seconds - lengths[0] * step_times[0]
        mean_step_time = sum(share * step for share, step in zip(self._shares, step_times, strict=True))
        return overhead + steps * mean_step_time

    def _step_time(self, steps: int, result: Result) -> float:
        """The mean time of a step after the lead-in."""
        ends = result.step_ends
        end_of_lead_in = ends[self._lead_in * len(ends) // steps - 1]
        return (ends[-1] - end_of_lead_in) / (steps - self._lead_in)


def _with_steady_links(spec: RunSpec, factor: float) -> RunSpec:
    network = spec.cluster.network
    cluster = spec.cluster.model_copy(update={"network": network.model_copy(update={"changes": []})})
    if factor != 1:
        cluster = with_bandwidth(cluster, factor * network.bandwidth)
    return spec.model_copy(update={"cluster": cluster})


def _periods_to_time(spec: RunSpec, period: int) -> int:
    """How many periods to time: few if they are long, as guessed for an uncompressed exchange."""
    task = spec.task
    cluster = spec.used_cluster
    assert task.step_time is not None and task.measured is not None
    slowest = min(worker.speed for worker in cluster.workers)
    batch = task.step_time.fixed + task.step_time.per_sample * spec.batch_size / slowest
    exchange = ring_bits(task.measured.parameters or 0, cluster.nodes) / cluster.network.lowest_rate
    enough = _ENOUGH_SECONDS / max(period * task.batches_in_a_step * batch + exchange, 1e-3)
    return math.ceil(max(_LEAST_STEPS / period, min(enough, _ENOUGH_STEPS / period)))
