"""The timing of partial averaging: which fragment leaves after which step, and when its result is due.

An exchange leaves after step s, and is due in step s + lag. One step later, all ranks read the summary that
came with it. That summary tells how an earlier exchange went, and feeds the budget and the observations.
"""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, astuple, replace

import numpy as np
from torch import Tensor

from synclab.balance.solver import Floats
from synclab.balance.stopwatch import Stopwatch
from synclab.core.algorithm import State
from synclab.core.exchange_thread import ExchangeThread
from synclab.core.partial.blocks import Blocks, Fragment
from synclab.core.partial.boost import Boost
from synclab.core.partial.budget import SLACK, Budget, Plan
from synclab.core.partial.exchange import Exchange
from synclab.core.partial.observations import Observations
from synclab.core.partial.quiet_time import QuietTime
from synclab.core.partial.report import Report, Summary
from synclab.core.partial.swaps import Swaps
from synclab.core.partial.theta import Theta
from synclab.core.partial.weights import Weights
from synclab.groups.base import ReplicaGroup
from synclab.routes import Route

USUAL_BITS = 4
"""The bits for each value where ``every`` is fixed and ``bits`` is not, and in most means for validation."""


class Schedule:
    """Sends the model's blocks in turn, with as many exchanges in flight as the link's latency needs.

    Every rank reads an exchange's summary at the same step, and so all make the same plans. Where the model
    is sharded, the plans are for its largest shard, and the other shards send the same share of theirs.

    Args:
        route: Sums over the ranks. Each of its channels carries one exchange at a time.
        group: The ranks.
        budget: The estimate of the link, which makes the plans unless ``every`` is given.
        every: A fixed number of steps in which each value is sent once, or None to follow the link.
        bits: A fixed number of bits for each value, or None to choose.
        site_workers: For mixing inside a site, the number of replicas that ``route`` sums over.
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
        """The share of the replicas' squared drift that is left after mixing inside their sites."""
        self.share_in_swap: float | None = None
        """This rank's weight in the mean of two sites' exchange times, or None unless there are two."""
        self.steps = 0
        self._group = group
        device = group.device
        self._device = device
        self._every = every
        self._bits = bits
        self._channels = route.channels(device)
        self._threads: dict[int, ExchangeThread] = {}
        self._in_flight: deque[Exchange] = deque()
        """The exchanges whose summary has yet to be read, oldest first."""
        self._reported: Exchange | None = None
        """The finished exchange whose time and norms the next report will carry."""
        self._swaps = Swaps(len(self._channels))
        self._sent = 0
        self.step_seconds = 0.0
        """The part of this rank's last step in which the link was free for an exchange."""
        self._last_arrival = 0.0
        self._since_last_arrival = 0.0
        self.stopwatch = Stopwatch(device)
        """Times this rank's steps, without its waits for the link."""
        self.coding = Stopwatch(device)
        """Times the work on fragments that holds up training."""
        self._coding_seconds = 0.0
        """The last such time, divided by its blocks."""
        # A node's devices must apply an exchange in the same step, and a GPU's host runs ahead of it. Their
        # routes have one channel, and so never overrun.
        self.may_overrun = every is None and len(self._channels) > 1
        """Whether an exchange may be ``SLACK`` steps late before training waits for it."""
        self._quiet_time = QuietTime()

    def restart(self, blocks: Blocks) -> None:
        """Drop the exchanges in flight, and begin again at the first of ``blocks``."""
        self.settle()
        self._in_flight.clear()
        self._reported = None
        # A node that joins has seen no earlier swap, and all ranks must feed their budgets the same times.
        self._swaps = Swaps(len(self._channels))
        self._blocks = blocks
        self._next_block = 0
        self._next_departure = self.steps + 1
        self.budget.blocks = int(self._gather_from_shards([blocks.count]).max())
        self.plan = self._fixed_plan() or self.budget.best_plan(self._bits)
        self.stopwatch.forget()
        self.stopwatch.resume()

    @property
    def needs_step_time(self) -> bool:
        """Whether the budget lacks a step's time. Nothing leaves until then: a guess could be far off."""
        return self._every is None and not self.budget.step_seconds

    @contextmanager
    def loop_collective(self) -> Iterator[None]:
        """Wrap a collective of the loop's own, whose wait must not count as a step's work."""
        noted = self._quiet_time.collective() if self.may_overrun else nullcontext()
        with self.stopwatch.paused(), noted:
            yield

    def end_step(self) -> None:
        """Count a training step, and record its time."""
        self.steps += 1
        self._quiet_time.end_step()
        self.stopwatch.lap(1)
        self.stopwatch.resume()
        laps = [lap.busy for lap in self.stopwatch.finished_laps()]
        # The first step pays for compiling and allocating.
        if laps and self.steps > 1:
            self.step_seconds = min(laps) * self._quiet_time.share

    def next_to_arrive(self) -> Exchange | None:
        """The oldest exchange not yet received, if it may be received in the step that is under way."""
        exchange = next((exchange for exchange in self._in_flight if not exchange.is_received), None)
        if exchange is None:
            return None
        return exchange if exchange.due <= self.steps + 1 + SLACK or exchange.has_arrived else None

    def arrivals(self, step: float, *, early: bool = False) -> Iterator[Exchange]:
        """Wait for each exchange that must be received by ``step``, and yield it, oldest first.

        With ``early``, it also yields those that have arrived already. An exchange's buffers are freed when
        the caller asks for the next.
        """
        for exchange in self._in_flight:
            if exchange.is_received:
                continue
            if step < exchange.due + self._slack and not (early and exchange.has_arrived):
                return
            if exchange is self._in_flight[-1]:
                self._quiet_time.begin_now()
            with self.stopwatch.paused():
                exchange.wait()
            yield exchange
            exchange.release()

    def summaries(self, *, may_slow: bool) -> list[Summary]:
        """Read the summaries that are due, learn from them, and return them.

        They arrived a step ago, so reading them does not leave a GPU idle. With ``may_slow``, they may lower
        the pace.
        """
        read = []
        while self._in_flight and self._in_flight[0].due + SLACK <= self.steps:
            exchange = self._in_flight.popleft()
            # Probes are rare, and so must not give way to a later exchange.
            if self._reported is None or self._reported.plan.blocks:
                self._reported = exchange
            self._since_last_arrival = exchange.ended - self._last_arrival
            self._last_arrival = exchange.ended
            read.append(Summary.of_shards(self._gather_from_shards(astuple(exchange.summary()))))
            self._learn(read[-1], exchange, may_slow)
        return read

    def depart(self) -> Fragment | None:
        """Plan the exchange that leaves after this step, and return its fragment for ``send``, or None."""
        if self.steps < self._next_departure or self.needs_step_time:
            return None
        self.plan = self._fixed_plan() or self.budget.next_plan(self._sent, self._bits)
        return self._next_fragment()

    def step_that_frees(self, fragment: Fragment) -> int:
        """The step to pass to ``arrivals`` so that none of the fragment's blocks is in flight any more."""
        other_blocks = self._blocks.count - fragment.count
        for exchange in reversed(self._in_flight):
            other_blocks -= exchange.fragment.count
            if other_blocks < 0:
                return exchange.due + self._slack
        return self._slack

    def send(
        self,
        fragment: Fragment,
        weights: Weights,
        share: float,
        own: Report,
        theta: Theta,
        boost: Boost | None,
        is_progress: Tensor | None = None,
    ) -> None:
        """Start the exchange of ``fragment`` in the background.

        ``share`` is this replica's weight w in the sum. ``own`` is its report, to which this adds the times
        and norms. It sends the distance from ``theta``, and ``boost`` gets the mean of the blocks for
        which ``is_progress``.
        """
        reported = self._reported
        self._reported = None
        self._fill_in_report(own, reported)
        due = max([self.steps + self.plan.lag, *(earlier.due for earlier in self._in_flight)])
        time_unit = self.budget.step * self.plan.lag
        reported_plan = None if reported is None else reported.plan
        exchange = Exchange(fragment, self.plan, due, reported_plan, time_unit, self._unmixed_shortening)
        self._next_block = (self._next_block + fragment.count) % max(self._blocks.count, 1)
        with self.coding.running():
            exchange.shift, theta_square = weights.offer(fragment, theta)
            theta.work_ahead(self._next_fragment())
        self._record_coding_time(self.plan.blocks)
        exchange.channel = self._free_channel()
        exchange.is_progress = is_progress
        route = self._channels[exchange.channel]
        report = own.blocks(share, self._site_workers or route.workers, time_unit, like=theta_square)
        earlier_arrival = self._in_flight[-1].arrival if self._in_flight else None

        wait_for_quiet_time = self._quiet_time.waiter()

        def run() -> None:
            wait_for_quiet_time()
            began = time.thread_time()
            weight = _share_of_sum(route, share, like=report) if self._site_workers else share
            exchange.run(route, weight, report, theta_square)
            # The boost is computed in this thread, to overlap with training. It needs the means in order, and
            # on several channels the earlier exchange may end later.
            if earlier_arrival is not None:
                earlier_arrival.wait()
            if boost is not None:
                exchange.work_out_boosts(boost)
            if report.is_cpu:
                exchange.processor_seconds = time.thread_time() - began

        if exchange.channel not in self._threads:
            self._threads[exchange.channel] = ExchangeThread(self._device, threaded=route.blocks_host)
        # Without a thread, training's own thread launches the exchange's kernels, and a GPU may run dry.
        with nullcontext() if route.blocks_host else self.coding.running():
            exchange.arrival = self._threads[exchange.channel].submit(run, report)
        self._in_flight.append(exchange)
        self._sent += 1
        self._next_departure = self.steps + self.plan.period

    def settle(self) -> None:
        """Wait until the route is free."""
        self._quiet_time.begin_now()
        with self.stopwatch.paused():
            for exchange in self._in_flight:
                exchange.wait()

    def close(self) -> None:
        while self._threads:
            self._threads.popitem()[1].close()

    def state_dict(self) -> State:
        return {
            "budget": asdict(self.budget),
            "observed": asdict(self.observed),
            "plan": asdict(self.plan),
            "place": [self.steps, self._sent, self._next_block, self._next_departure],
            "in_flight": [exchange.state_dict() for exchange in self._in_flight],
            "reported": None if self._reported is None else self._reported.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        saved = Budget(**state["budget"])
        # The saved estimate is finer than a new probe's, but the job may have moved to another network.
        if saved.is_like(self.budget):
            self.budget = replace(saved, between_sites=self.budget.between_sites)
        self.observed = Observations(**state["observed"])
        self.plan = Plan(**state["plan"])
        self.steps, self._sent, self._next_block, self._next_departure = state["place"]
        self._in_flight = deque(Exchange.load(self._blocks, stored) for stored in state["in_flight"])
        self._reported = Exchange.load(self._blocks, state["reported"]) if state["reported"] else None

    @property
    def _slack(self) -> int:
        return SLACK if self.may_overrun else 0

    @property
    def _unmixed_shortening(self) -> float:
        """The boost's k as it would be without mixing, which has removed part of the drift that k goes by."""
        seen = self.observed.shortening
        if self.drift_left == 1:
            return seen
        return max(math.sqrt(min(1 + (seen**2 - 1) / self.drift_left, self._group.replicas)), seen)

    def _fill_in_report(self, own: Report, reported: Exchange | None) -> None:
        """Add this rank's step time to its report, and the time and norms of the ``reported`` exchange."""
        own.step_seconds = self.step_seconds
        own.share_in_swap = self.share_in_swap
        if reported is None:
            return
        # On a single channel, an exchange's clock starts only when the one before it has ended.
        gap = self._since_last_arrival if len(self._channels) > 1 else 0.0
        own.exchange_seconds = self.budget.seconds_to_report(reported.plan, reported.seconds(), gap)
        if self.share_in_swap is not None:
            # Only both sites' whole times together tell of the link.
            own.exchange_seconds = reported.seconds()
        own.squares = reported.squares
        in_its_thread = reported.processor_seconds / max(reported.plan.blocks, 1)
        own.coding_seconds = self._coding_seconds + in_its_thread

    def _next_fragment(self) -> Fragment:
        """The next run of blocks: the plan's number, scaled to the size of this rank's shard."""
        count = self.plan.blocks * self._blocks.count // max(self.budget.blocks, 1)
        return Fragment(
            self._blocks, self._next_block, max(count, min(self.plan.blocks, self._blocks.count, 1))
        )

    def _free_channel(self) -> int:
        """The lowest free channel. Few are used, since the allocator keeps memory for each one's thread."""
        busy = {exchange.channel for exchange in self._in_flight}
        free = (channel for channel in range(len(self._channels)) if channel not in busy)
        return next(free, self._sent % len(self._channels))

    def _record_coding_time(self, blocks: int) -> None:
        self.coding.lap(blocks)
        for lap in self.coding.finished_laps():
            if lap.work:
                self._coding_seconds = lap.busy / lap.work

    def _gather_from_shards(self, numbers: Sequence[float]) -> Floats:
        """A table with a row of ``numbers`` from each shard of the model. Without sharding it has one row."""
        nodes = self._group.nodes
        return nodes.gather_inside(numbers) if nodes and self._group.sharded else np.array([numbers])

    def _fixed_plan(self) -> Plan | None:
        """The plan that a given ``every`` dictates, or None if the plans follow the link."""
        if self._every is None:
            return None
        blocks = math.ceil(self.budget.blocks / self._every)
        return Plan(blocks, self._bits or USUAL_BITS, self.budget.blocks / max(blocks, 1))

    def _learn(self, summary: Summary, exchange: Exchange, may_slow: bool) -> None:
        """Feed the ``summary`` that came with ``exchange`` to the observations and the budget."""
        plan = exchange.plan
        self.observed.is_mixed = self.drift_left < 1
        self.observed.add(summary, plan.period, plan.period / plan.every, may_slow=may_slow)
        if summary.step_seconds > 0:
            self.budget.note_step(summary.step_seconds)
        reported = exchange.reported
        if reported is None:
            return
        if summary.exchange_seconds > 0:
            seconds = summary.exchange_seconds
            if summary.swap_seconds > 0:
                seconds = self._swaps.seconds(self.budget, reported, seconds, summary.swap_seconds)
            self.budget.note_exchange(reported, seconds)
        if summary.coding_seconds > 0:
            self.budget.note_coding(reported, summary.coding_seconds)
        drift_square = summary.sent_square - summary.mean_square
        if drift_square > 0:
            self.budget.note_error(reported.bits, summary.error_square * self.drift_left / drift_square)


def _share_of_sum(route: Route, share: float, like: Tensor) -> float:
    """``share`` divided by its sum over the route's ranks.

    That sum is not quantised, since weights that did not add up to 1 would lengthen or shorten every move.
    """
    total = like.new_full((1,), share)
    route.sum(total)
    return share / float(total)
