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
        self._period = period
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
        # A last round that is cut short still ends with a whole exchange.
        untrained_share = (self._lead_in - steps) % self._period / self._period
        closing = untrained_share * self._exchange_time(lengths[-1], results[-1]) if untrained_share else 0.0
        return overhead + steps * mean_step_time + closing

    def _exchange_time(self, steps: int, result: Result) -> float:
        """How much longer the last step of the last round took than the mean of its other steps."""
        start = _end_of_step(steps - self._period, steps, result)
        before_last = _end_of_step(steps - 1, steps, result)
        ordinary = (before_last - start) / (self._period - 1)
        return max(result.step_ends[-1] - before_last - ordinary, 0.0)

    def _step_time(self, steps: int, result: Result) -> float:
        """The mean time of a step after the lead-in."""
        end_of_lead_in = _end_of_step(self._lead_in, steps, result)
        return (result.step_ends[-1] - end_of_lead_in) / (steps - self._lead_in)


def _end_of_step(step: int, steps: int, result: Result) -> float:
    """When optimiser step number ``step`` of ``steps`` ended. The result has a time for each batch."""
    return result.step_ends[step * len(result.step_ends) // steps - 1]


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
    rate = cluster.network.lowest_rate(cluster.nodes)
    exchange = ring_bits(task.measured.parameters or 0, cluster.nodes) / rate
    enough = _ENOUGH_SECONDS / max(period * task.batches_in_a_step * batch + exchange, 1e-3)
    return math.ceil(max(_LEAST_STEPS / period, min(enough, _ENOUGH_STEPS / period)))
