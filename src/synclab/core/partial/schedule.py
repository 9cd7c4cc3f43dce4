"""The exchanges that are on their way: when each leaves and arrives, and what the ranks learn from it."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, astuple
from typing import Any

import numpy as np
from torch import Tensor

from synclab.balance.solver import Floats
from synclab.balance.stopwatch import Stopwatch
from synclab.core.exchange_thread import ExchangeThread
from synclab.core.partial.blocks import Blocks, Fragment
from synclab.core.partial.budget import SLACK, Budget, Plan
from synclab.core.partial.exchange import Exchange
from synclab.core.partial.observations import Observations
from synclab.core.partial.quiet_time import QuietTime
from synclab.core.partial.report import Report, Summary
from synclab.core.partial.weights import Weights
from synclab.groups.base import ReplicaGroup
from synclab.routes import Route

USUAL_BITS = 4


class Schedule:
    """Sends the model's blocks in turn, with as many exchanges in flight as the link's latency needs.

    Every rank reads an exchange's summary at the same step, and so all make the same plans. With ``every``
    the plans are fixed, and else they follow the ``budget``.

    Where the model is sharded, the plans are for its largest shard, and the others go at the same rhythm.

    With ``site_workers``, the route sums among so many ranks of one site, and there is no boost.
    """

    def __init__(
        self,
        route: Route,
        group: ReplicaGroup,
        budget: Budget,
        every: float | None,
        bits: int | None,
        site_workers: int | None = None,
    ) -> None:
        self._site_workers = site_workers
        self.budget = budget
        self.observed = Observations()
        self.drift_left = 1.0
        """The share of the replicas' squared drift that exchanges inside their sites leave to these."""
        self.share_in_swap: float | None = None
        """See ``Report``."""
        self.steps = 0
        self._group = group
        self._device = device = group.device
        self._every = every
        self._bits = bits
        self._channels = route.channels(device)
        self._threads: dict[int, ExchangeThread] = {}
        self._in_flight: deque[Exchange] = deque()
        """Those whose summary has yet to be read."""
        self._reported: Exchange | None = None
        """The last whose summary has been read, until a report has told of it."""
        self._last_swap: tuple[Plan, float] | None = None
        """With the sites' mean time."""
        self._sent = 0
        self.step_seconds = 0.0
        """Of this rank's last step, as far as the link is free for an exchange."""
        self._last_arrival = 0.0
        self._since_last_arrival = 0.0
        self.stopwatch = Stopwatch(device)
        """Of this rank's steps, without its waits for the link."""
        self.coding = Stopwatch(device)
        """Of the work on fragments that training waits for."""
        self._coding_seconds = 0.0
        """Of that, for each block."""
        self.is_patient = every is None and len(self._channels) > 1
        """Whether an exchange may run over by a step. A node's devices must take it up in the same step,
        and a GPU's host runs ahead, so theirs may not."""
        self._quiet = QuietTime()

    def restart(self, blocks: Blocks) -> None:
        """Drop what is on its way, and begin at the first of these blocks."""
        self.settle()
        self._in_flight.clear()
        self._reported = None
        self._blocks = blocks
        self._first = 0
        self._next_departure = self.steps + 1
        self.budget.blocks = int(self._of_all_shards([blocks.count]).max())
        self.plan = self._fixed_plan() or self.budget.best_plan(self._bits)
        self.stopwatch.forget()
        self.stopwatch.resume()

    @property
    def needs_step_time(self) -> bool:
        """Nothing leaves until the budget knows it. A plan made on a guess could last for dozens of steps."""
        return self._every is None and not self.budget.step_seconds

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a collective of the loop's. Taken for work, a wait would make the next exchange larger."""
        with self.stopwatch.paused(), self._quiet.collective() if self.is_patient else nullcontext():
            yield

    def end_step(self) -> None:
        self.steps += 1
        self._quiet.end_step()
        self.stopwatch.lap(1)
        self.stopwatch.resume()
        laps = [lap.busy for lap in self.stopwatch.finished_laps()]
        # The first step pays for compiling and allocating.
        if laps and self.steps > 1:
            self.step_seconds = min(laps) * self._quiet.share

    def next_to_arrive(self) -> Exchange | None:
        """If it may do so in the step that is under way."""
        exchange = next((each for each in self._in_flight if not each.is_taken_up), None)
        if exchange is None:
            return None
        return exchange if exchange.due <= self.steps + 1 + SLACK or exchange.has_arrived else None

    def arrivals(self, step: float, *, early: bool = False) -> Iterator[Exchange]:
        """Those to take up in that step, in order.

        A patient rank lets one run over by a step before it waits. With ``early``, it also takes those
        that are here before it need wait.
        """
        for exchange in self._in_flight:
            if exchange.is_taken_up:
                continue
            if step < exchange.due + self.is_patient * SLACK and not (early and exchange.has_arrived):
                return
            if exchange is self._in_flight[-1]:
                self._quiet.begin_now()
            with self.stopwatch.paused():
                exchange.wait()
            yield exchange
            exchange.release()

    def summaries(self, *, may_slow: bool) -> list[Summary]:
        """Read those that are due. On a GPU they arrived a step ago, so the device keeps its work."""
        read = []
        while self._in_flight and self._in_flight[0].due + SLACK <= self.steps:
            exchange = self._in_flight.popleft()
            # Probes are rare, and so must not give way to a later exchange.
            if self._reported is None or self._reported.plan.blocks:
                self._reported = exchange
            self._since_last_arrival = exchange.ended - self._last_arrival
            self._last_arrival = exchange.ended
            read.append(Summary.of_shards(self._of_all_shards(astuple(exchange.summary()))))
            self._learn(read[-1], exchange, may_slow)
        return read

    def depart(self) -> Fragment | None:
        """The fragment to ``send`` after this step, if there is one."""
        if self.steps < self._next_departure or self.needs_step_time:
            return None
        self.plan = self._fixed_plan() or self.budget.next_plan(self._sent, self._bits)
        return self._next_fragment()

    def last_in_the_way(self, fragment: Fragment) -> int:
        """The step in which the last exchange is due that holds one of the fragment's blocks, or 0."""
        room = self._blocks.count - fragment.count
        for exchange in reversed(self._in_flight):
            room -= exchange.fragment.count
            if room < 0:
                return exchange.due
        return 0

    def send(self, fragment: Fragment, weights: Weights, weight: float, own: Report) -> None:
        """``own`` is this rank's report, to which the schedule adds what it knows of times and exchanges."""
        reported = self._reported
        self._reported = None
        self._complete(own, reported)
        due = max([self.steps + self.plan.lag, *(earlier.due for earlier in self._in_flight)])
        unit = self.budget.step * self.plan.lag
        reported_plan = None if reported is None else reported.plan
        exchange = Exchange(fragment, self.plan, due, reported_plan, unit, self._unmixed_shortening)
        self._first = (self._first + fragment.count) % max(self._blocks.count, 1)
        with self.coding.running():
            exchange.shift, theta_square = weights.offer(fragment)
            weights.theta.work_ahead(self._next_fragment())
        self._read_coding(self.plan.blocks)
        exchange.channel = self._free_channel()
        exchange.is_swap = self.share_in_swap is not None
        route = self._channels[exchange.channel]
        report = own.blocks(weight, self._site_workers or route.workers, unit, like=theta_square)
        boost = None if self._site_workers else weights.boost
        earlier_arrival = self._in_flight[-1].arrival if self._in_flight else None

        await_quiet = self._quiet.waiter()

        def run() -> None:
            await_quiet()
            began = time.thread_time()
            share = _share_of_sum(route, weight, like=report) if self._site_workers else weight
            exchange.run(route, share, report, theta_square)
            # Here it overlaps with training. On several channels, the earlier exchange may end later.
            if earlier_arrival is not None:
                earlier_arrival.wait()
            if boost is not None:
                exchange.work_out_boosts(boost)
            if report.is_cpu:
                exchange.processor_seconds = time.thread_time() - began

        if exchange.channel not in self._threads:
            self._threads[exchange.channel] = ExchangeThread(self._device, threaded=route.blocks_host)
        exchange.arrival = self._threads[exchange.channel].submit(run, report)
        self._in_flight.append(exchange)
        self._sent += 1
        self._next_departure = self.steps + self.plan.period

    def settle(self) -> None:
        """Wait until the route is free."""
        self._quiet.begin_now()
        with self.stopwatch.paused():
            for exchange in self._in_flight:
                exchange.wait()

    def close(self) -> None:
        while self._threads:
            self._threads.popitem()[1].close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "budget": asdict(self.budget),
            "observed": asdict(self.observed),
            "plan": asdict(self.plan),
            "place": [self.steps, self._sent, self._first, self._next_departure],
            "in_flight": [exchange.state_dict() for exchange in self._in_flight],
            "reported": self._reported and self._reported.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if (saved := Budget(**state["budget"])).is_like(self.budget):
            self.budget = saved
        self.observed = Observations(**state["observed"])
        self.plan = Plan(**state["plan"])
        self.steps, self._sent, self._first, self._next_departure = state["place"]
        self._in_flight = deque(Exchange.load(self._blocks, each) for each in state["in_flight"])
        self._reported = state["reported"] and Exchange.load(self._blocks, state["reported"])

    @property
    def _unmixed_shortening(self) -> float:
        """The factor by which averaging shortens a replica's move, with what its site has done to it."""
        seen = self.observed.shortening
        if self.drift_left == 1:
            return seen
        return max(math.sqrt(min(1 + (seen**2 - 1) / self.drift_left, self._group.replicas)), seen)

    def _complete(self, own: Report, reported: Exchange | None) -> None:
        own.step_seconds = self.step_seconds
        own.share_in_swap = self.share_in_swap
        if reported is None:
            return
        # On a single channel, an exchange's clock starts only when the one before it has ended.
        gap = self._since_last_arrival if len(self._channels) > 1 else 0.0
        own.exchange_seconds = self.budget.seconds_to_report(reported.plan, reported.seconds(), gap)
        if self.share_in_swap is not None:
            # Only the mean of both sites' whole times tells of the link.
            own.exchange_seconds = reported.seconds()
        own.squares = reported.squares
        in_its_thread = reported.processor_seconds / max(reported.plan.blocks, 1)
        own.coding_seconds = self._coding_seconds + in_its_thread

    def _next_fragment(self) -> Fragment:
        count = self.plan.blocks * self._blocks.count // max(self.budget.blocks, 1)
        return Fragment(self._blocks, self._first, max(count, min(self.plan.blocks, self._blocks.count, 1)))

    def _free_channel(self) -> int:
        """The lowest, since the allocator keeps memory for every thread that has been used."""
        busy = {exchange.channel for exchange in self._in_flight}
        free = (channel for channel in range(len(self._channels)) if channel not in busy)
        return next(free, self._sent % len(self._channels))

    def _read_coding(self, blocks: int) -> None:
        self.coding.lap(blocks)
        for lap in self.coding.finished_laps():
            if lap.work:
                self._coding_seconds = lap.busy / lap.work

    def _of_all_shards(self, numbers: Sequence[float]) -> Floats:
        """A row for each shard of the model."""
        nodes = self._group.nodes
        return nodes.gather_inside(numbers) if nodes and self._group.sharded else np.array([numbers])

    def _fixed_plan(self) -> Plan | None:
        if self._every is None:
            return None
        blocks = math.ceil(self.budget.blocks / self._every)
        return Plan(blocks, self._bits or USUAL_BITS, self.budget.blocks / max(blocks, 1))

    def _seconds_of_swap(self, plan: Plan, seconds: float) -> float:
        """Its time on the link, from the sites' mean of its whole time and of the swap's before it."""
        since_last_arrival = 0.0
        step = self.budget.step
        # Once training waits for the link, swaps no longer leave at their period.
        if self._last_swap is not None and seconds < (plan.lag + SLACK) * step:
            earlier, earlier_seconds = self._last_swap
            since_last_arrival = earlier.period * step + seconds - earlier_seconds
        self._last_swap = plan, seconds
        return self.budget.seconds_to_report(plan, seconds, since_last_arrival)

    def _learn(self, summary: Summary, exchange: Exchange, may_slow: bool) -> None:
        plan = exchange.plan
        self.observed.is_mixed = self.drift_left < 1
        self.observed.add(summary, plan.period, plan.period / plan.every, may_slow=may_slow)
        if summary.step_seconds > 0:
            self.budget.note_step(summary.step_seconds)
        if exchange.reported is not None and summary.exchange_seconds > 0:
            seconds = summary.exchange_seconds
            if exchange.is_swap:
                seconds = self._seconds_of_swap(exchange.reported, seconds)
            self.budget.note_exchange(exchange.reported, seconds)
        if exchange.reported is not None and summary.coding_seconds > 0:
            self.budget.note_coding(exchange.reported, summary.coding_seconds)
        if exchange.reported is not None and (drift_square := summary.sent_square - summary.mean_square) > 0:
            self.budget.note_error(
                exchange.reported.bits, summary.error_square * self.drift_left / drift_square
            )


def _share_of_sum(route: Route, weight: float, like: Tensor) -> float:
    """Summed exactly, since shares that did not add up to 1 would lengthen or shorten every move."""
    total = like.new_full((1,), weight)
    route.sum(total)
    return weight / float(total)
