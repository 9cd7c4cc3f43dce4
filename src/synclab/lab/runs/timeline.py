"""Turns the ranks' traces into a run's times and bytes, and predicts the times of a run over loopback."""

import math
import statistics
from dataclasses import replace

from synclab.lab.cluster.description import PAYLOAD_SHARE, Cluster
from synclab.lab.cluster.disturbances import SpeedOverTime, link_factor
from synclab.lab.config.task import StepTime
from synclab.lab.runs.folder import Stretch, WorkerTime
from synclab.lab.runs.trace import Step, Trace

MAX_STRETCHES = 120


class Timeline:
    """What it cost to get the agreed model of a given step. Steps are counted from 1.

    Where the ranks were in mid-round then (one-shot averaging, or the end of training), the model
    exists only after one more round, so the closing round's time and bytes are charged.
    """

    def __init__(self, traces: list[Trace], *, has_faults: bool = False) -> None:
        self._traces = traces
        self._has_faults = has_faults
        self._closings = [trace.closing for trace in traces if trace.closing is not None]

    def seconds(self, step: int) -> float:
        has_server = self._traces[0].has_server and not self._needs_closing(step)
        needed = self._traces[:1] if has_server else self._traces
        return max(trace.steps[step - 1].end for trace in needed) + self._closing_seconds(step)

    def samples(self, step: int) -> int:
        return sum(taken.samples for trace in self._traces for taken in trace.steps[:step])

    def stretches(self, step: int) -> dict[int, list[Stretch]]:
        """Each rank's steps, joined into at most ``MAX_STRETCHES`` for the report's timeline."""
        size = math.ceil(step / MAX_STRETCHES)
        cuts = [slice(start, min(start + size, step)) for start in range(0, step, size)]
        return {trace.rank: [_joined(trace.steps[cut]) for cut in cuts] for trace in self._traces}

    def bytes_sent(self, step: int) -> int:
        """The kernel's count on an emulated cluster, and the payload elsewhere."""
        counting = [trace for trace in self._traces if trace.port_bytes]
        if counting:
            # The last step's count includes the closing round.
            counted_at = len(self._traces[0].steps) if self._needs_closing(step) else step
            return sum(trace.port_bytes[counted_at] for trace in counting)
        payload = sum(taken.payload for trace in self._traces for taken in trace.steps[:step])
        if self._needs_closing(step):
            payload += sum(closing.payload for closing in self._closings)
        return round(payload)

    def worker_times(self, step: int) -> list[WorkerTime]:
        """Each rank's time, split into computing, transfer and waiting.

        The last rank to reach an exchange waits for nobody, so its blocked time is the transfer.
        """
        transfers: dict[int, float] = {}
        blocked = [0.0] * len(self._traces)
        for index, steps in enumerate(zip(*(trace.steps[:step] for trace in self._traces), strict=True)):
            blocked = [so_far + taken.blocked for so_far, taken in zip(blocked, steps, strict=True)]
            if steps[0].agreed:
                transfers[index] = min(blocked)
                blocked = [0.0] * len(self._traces)
        times = []
        for trace in self._traces:
            compute = trace.steps[step - 1].end - sum(taken.blocked for taken in trace.steps[:step])
            transfer = self._transfer_seconds(trace, transfers) + self._closing_seconds(step)
            waiting = max(0.0, self.seconds(step) - compute - transfer)
            times.append(WorkerTime(compute=compute, transfer=transfer, waiting=waiting))
        return times

    def _transfer_seconds(self, trace: Trace, transfers: dict[int, float]) -> float:
        """One rank's time in transfers. ``transfers`` has each exchange's, by the index of its step."""
        if not self._has_faults or not transfers:
            return sum(transfers.values())
        # The pause after a fault is waiting, and so is a rank's time away.
        attended = sum(trace.steps[index].samples > 0 for index in transfers)
        return attended * statistics.median(transfers.values())

    def _needs_closing(self, step: int) -> bool:
        return not self._traces[0].steps[step - 1].agreed

    def _closing_seconds(self, step: int) -> float:
        return min(closing.blocked for closing in self._closings) if self._needs_closing(step) else 0.0


def _joined(steps: list[Step]) -> Stretch:
    blocked = sum(step.blocked for step in steps)
    samples = sum(step.samples for step in steps)
    return Stretch(seconds=round(steps[-1].end, 4), blocked=round(blocked, 4), samples=samples)


def predict(
    traces: list[Trace], cluster: Cluster, step_time: StepTime, speeds: list[SpeedOverTime]
) -> list[Trace]:
    """Replace times taken over loopback with those that the cluster's devices and links would need."""
    network = cluster.network

    def transfer_seconds(steps: tuple[Step, ...]) -> float:
        if cluster.nodes == 1:
            return 0.0
        payload = max(step.payload for step in steps)
        hops = max(step.hops for step in steps)
        done = len(predicted[0].steps)
        total = len(traces[0].steps)
        rate = network.bytes_per_second * link_factor(network.changes, min(done, total - 1) / total)
        return payload / (traces[0].ports * rate * PAYLOAD_SHARE) + hops * network.latency

    predicted = [replace(trace, steps=[]) for trace in traces]
    clocks = [0.0] * len(traces)
    # When the exchange that overlaps the next steps will have ended.
    arrival = 0.0
    columns = zip(*([*trace.steps, trace.closing] for trace in traces), strict=True)
    for column in columns:
        steps = tuple(step for step in column if step is not None)
        ready = [
            clock + (step_time.seconds(step.samples, [speed], clock) if step.samples else 0.0)
            for clock, step, speed in zip(clocks, steps, speeds, strict=True)
        ]
        if traces[0].overlaps and steps[0].samples:
            clocks = ready
            if any(step.payload for step in steps):
                clocks = [max(moment, arrival) for moment in ready]
                arrival = max(clocks) + transfer_seconds(steps)
        else:
            starts = [max(*ready, arrival)] * len(ready) if steps[0].agreed else ready
            clocks = [moment + transfer_seconds(steps) for moment in starts]
        for trace, step, before, end in zip(predicted, steps, ready, clocks, strict=True):
            trace.steps.append(replace(step, end=end, blocked=end - before))
    for trace in predicted:
        trace.closing = trace.steps.pop()
    return predicted
