"""Chooses partial averaging's ``every`` and ``bits`` where it follows the link.

A ``Budget`` estimates the link's rate and latency from the times of past exchanges, much as congestion
control does. It then makes the ``Plan`` that keeps the link busy without making training wait, and that gets
a replica's progress to the others soonest. It changes how much is averaged when, and nothing else in the
rule.
"""

import math
from dataclasses import dataclass, field, replace

from synclab.core.partial.blocks import LEAST_PART
from synclab.core.partial.quantiser import DISTORTION, block_bytes
from synclab.core.partial.report import REPORT_BLOCKS
from synclab.core.partial.stalls import Stalls
from synclab.routes import Route

SLACK = 1
"""The steps by which an exchange may run over before training waits for it."""
TRIPS = 3
"""The one-way trips of an exchange in point-to-point messages: the receiver's notice, the parts, the sums."""
ROOM = 0.5
"""The share of a large model that may be in flight at once, which bounds the memory for exchanges."""
LEAN_ROOM = 0.125
"""The same share with ``accelerate=False``."""

# Planning

# This many blocks may be in flight whatever their share of the model, since they take little memory.
_LEAST_ROOM = 4 * LEAST_PART
# The share of the link's time that a plan fills.
_BUSY_SHARE = 0.9
# The same for two sites. Their times show a queue only once it is long, so they plan further below the rate.
_BUSY_SHARE_OF_SWAPS = 0.7
# The fewest steps between two exchanges among sites. However small, each takes two more stages inside a site.
_LEAST_PERIOD_OF_SITES = 2
# What each message adds on the wire: headers, acknowledgements and the receiver's notice.
_MESSAGE_BYTES = 350
# The share of the link's time that the ranks' reports of their speeds may take.
_GATHER_SHARE = 0.03
# The time of a step that is assumed until one has been reported.
_FIRST_STEP_SECONDS = 0.05
# A step's time is the least of this many reports.
_STEP_MEMORY = 3
# The bits and the timing are chosen anew once in this many exchanges.
_REPLAN_PERIOD = 8
# One plan is better than another only if its staleness is lower by this factor.
_LEAST_GAIN = 1.04
# The cost of rounding error, relative to drift of the same size. Rounding errs in all directions alike, while
# drift lies where the loss is steep.
_ERROR_COST = 0.3
# The upper limit on rounding error's share of the drift in a plan's staleness, which keeps that finite.
_MOST_ERROR = 0.8
# The share by which a training grows longer with each step between two averages, for each other node. On the
# laboratory's transformer, AdamW's has been 0.0015 to 0.0036.
_DRIFT_COST = 0.002

# Estimating the link

# The size of the all-reduce for which a route is asked its cost, to learn the cost of a byte.
_UNIT_BYTES = 1 << 20
# A rate that differs from the estimate by this factor is taken for another link.
_NEW_LINK_FACTOR = 2.0
# The weight of a new reading in the moving averages.
_SMOOTHING = 0.25
# The factor by which the estimate of the rate may rise in a step. Near the ceiling it is the careful one,
# since a token-bucket shaper looks fast until its bucket is empty.
_GROWTH = 1.2
_CAREFUL_GROWTH = 1.02
# The most steps of growth for one exchange. Its time is known only after the next few have left.
_MOST_GROWTH_STEPS = 4
# An exchange has run over if its rate was below the estimate by this factor.
_OVERRUN = 1.15
# The steps for which the estimate is held at the ceiling after a shaper's bucket ran empty: at first, the
# factor on that for each repeat, and at most.
_FIRST_PATIENCE = 8
_MORE_PATIENCE = 3
_MOST_PATIENCE = 200
# An exchange that takes this many times as long as planned may have stalled on a lost packet.
_STALL_FACTOR = 1.5
# Stalls may follow one another, so one is confirmed by an exchange on time within this many after it.
_STALL_EXCHANGES = 3
# One exchange in this many is a probe: it carries no blocks, and so measures the latency.
_PROBE_PERIOD = 48
# After the rate has fallen, a probe follows within this many exchanges, by when the queue is gone.
_QUEUE_EXCHANGES = 4


@dataclass(frozen=True)
class Plan:
    """The size and the timing of one exchange."""

    blocks: int
    """The blocks that it carries. A probe has none, so that its time is the link's latency."""
    bits: int
    every: float
    """The steps in which each value travels once."""
    period: int = 1
    """The steps until the next exchange leaves."""
    lag: int = 1
    """The steps for which it travels."""
    may_stall: bool = False
    """Whether it was planned for a link that stalls, so that its whole time is reported."""

    @property
    def age(self) -> float:
        """The lead's a: the steps until a replica's progress has reached the others, on average."""
        return self.lag + self.every / 2


@dataclass
class Budget:
    """Estimates the link, and plans exchanges that fill it.

    All ranks feed it the same numbers through the ``note_`` methods, and so get the same plans. Its fields
    are stored in checkpoints under their names.
    """

    blocks: int
    """The blocks of the whole model."""
    nodes: int
    """The nodes, or sites, that send."""
    channels: int
    """How many exchanges the route can carry at once."""
    bytes_per_second: float
    """The estimated rate: the bytes of one rank's message that are all-reduced in a second, with coding."""
    latency: float
    """The estimated seconds of an all-reduce that carries nothing."""
    step_seconds: list[float] = field(default_factory=list)
    """The last reports of the slowest rank's step."""
    error: float = 0.3
    """The squared rounding error in two bits, as a share of the squared drift that an exchange removes."""
    ceiling: float = math.inf
    """The rate at which exchanges last ran over."""
    patience: int = _FIRST_PATIENCE
    """The steps for which the estimate was last held at the ceiling."""
    held_for: int = 0
    """The steps for which the estimate is still not to rise above the ceiling."""
    since_too_fast: int = _FIRST_PATIENCE
    """The exchanges since one was far faster than the estimate, as it is while a bucket has tokens."""
    until_probe: int = 0
    """The exchanges until the next probe."""
    rate_at_probe: float = math.inf
    """The estimated rate when the last probe left."""
    suspected_latency: float | None = None
    """A far longer latency that one probe has found. The next must confirm that it was no queue."""
    shape: tuple[int, int, int] | None = None
    """The bits, the period and the lag of the last plan."""
    coding_seconds: float = 0.0
    """The time that sending one block takes from training."""
    room: float = ROOM
    """The share of the model that may be in flight at once."""
    between_sites: bool = False
    """Whether the link joins sites, which ``nodes`` then counts."""
    stalls_below: float = math.inf
    """Late exchanges are taken for stalls only while the estimated rate is below this."""
    stalls: Stalls | None = None
    """Takes over the estimate while exchanges stall, as on a far link that loses packets."""
    rates_before_delays: list[float] = field(default_factory=list)
    """For each of the last exchanges: the estimate before it if it may have stalled, and else 0."""

    def __post_init__(self) -> None:
        # A checkpoint holds plain values.
        if isinstance(self.stalls, dict):
            self.stalls = Stalls(**self.stalls)

    @classmethod
    def of_link(cls, route: Route, nodes: int, channels: int, rate: float, hop_seconds: float) -> "Budget":
        """A first estimate for ``route``, from a port's ``rate`` and a hop's time. ``blocks`` is 0."""
        cost = route.sum_cost(_UNIT_BYTES, nodes)
        summed_rate = rate * _UNIT_BYTES / max(cost.port_bytes, 1)
        trips = TRIPS if channels > 1 else cost.hops
        # On a narrow link, a hop's time is mostly that of the headers, which every plan counts.
        latency = max(trips * hop_seconds - nodes * _MESSAGE_BYTES / summed_rate, 0.0)
        return cls(0, nodes, channels, summed_rate, latency, ceiling=summed_rate)

    def change_nodes(self, route: Route, nodes: int) -> None:
        """Rescale the rate for another number of nodes, whose all-reduce loads the same link differently."""
        before = route.sum_cost(_UNIT_BYTES, max(self.nodes, 2)).port_bytes
        now = route.sum_cost(_UNIT_BYTES, max(nodes, 2)).port_bytes
        self.bytes_per_second *= before / now
        self.ceiling *= before / now
        self.stalls_below *= before / now
        if self.stalls is not None:
            self.stalls.rate = self.bytes_per_second
        self.nodes = nodes

    @property
    def step(self) -> float:
        """The seconds of a step: the least of the last reports, since pauses make a step look long."""
        return max(min(self.step_seconds, default=_FIRST_STEP_SECONDS), 1e-4)

    @property
    def joins_two_sites(self) -> bool:
        """Whether the exchanges are swaps, in which each of two sites sends its sum to the other."""
        return self.between_sites and self.nodes <= 2

    @property
    def allowance(self) -> float:
        """The seconds that a plan leaves an exchange beside its time on the link."""
        return self.latency + (self.stalls.margin if self.stalls else 0.0)

    def best_plan(self, bits: int | None = None) -> Plan:
        """The plan of least staleness among a few periods and lags, with these ``bits`` or the best."""
        shortest = max(1, math.floor(self._message_bytes(0, 2) / self.bytes_per_second / self.step))
        latency_steps = math.floor(self.allowance / self.step)
        least_period = max(shortest, latency_steps // self.channels)
        if self.between_sites:
            least_period = max(least_period, _LEAST_PERIOD_OF_SITES)
        periods = {math.ceil(least_period * factor) + more for factor in (1, 2, 4, 8) for more in (0, 1, 2)}
        plans = [
            self._plan(width, period, lag)
            for width in ([bits] if bits else DISTORTION)
            for period in sorted(periods)
            for lag in (period + latency_steps, period + latency_steps + 1, period)
            if math.ceil(lag / period) <= self.channels
        ]
        # Smaller messages take less coding, and make a step wait less if the link falls.
        limit = _LEAST_GAIN * min(map(self._staleness, plans))
        good = [plan for plan in plans if self._staleness(plan) <= limit]
        return min(good, key=lambda plan: (plan.period, plan.bits, self._staleness(plan)))

    def next_plan(self, number: int, bits: int | None = None) -> Plan:
        """The plan for exchange ``number``, or a probe. Bits and timing change only for a clear gain."""
        plan = None if self.shape is None else self._plan(*self.shape)
        if plan is None or number % _REPLAN_PERIOD == 0 or self._is_outgrown(plan):
            best = self.best_plan(bits)
            if plan is None or _LEAST_GAIN * self._staleness(best) < self._staleness(plan):
                plan = best
        self.shape = plan.bits, plan.period, plan.lag
        # Exchanges of one size would let a longer latency pass for a narrower link, and shrink for ever.
        if self.bytes_per_second < self.rate_at_probe / _NEW_LINK_FACTOR:
            self.until_probe = min(self.until_probe, _QUEUE_EXCHANGES)
        self.until_probe -= 1
        if self.until_probe <= 0:
            self.until_probe = _PROBE_PERIOD
            self.rate_at_probe = self.bytes_per_second
            return replace(plan, blocks=0, period=1)
        return plan

    def steps_between_gathers(self, plan: Plan, messages: int) -> int:
        """The steps between gathers of so many ``messages``, so that they take little of the link."""
        gather_seconds = messages * _MESSAGE_BYTES / 2 / self.bytes_per_second
        return max(math.ceil(gather_seconds / _GATHER_SHARE / self.step), plan.lag + SLACK)

    def is_like(self, other: "Budget") -> bool:
        """Whether both budgets take the link to be about the same."""
        plan = self.best_plan()
        return (
            self.channels == other.channels
            and 1 / _NEW_LINK_FACTOR < other.seconds(plan) / self.seconds(plan) < _NEW_LINK_FACTOR
        )

    def seconds(self, plan: Plan) -> float:
        """The expected time of an exchange with this plan."""
        return self.allowance + self.message_bytes(plan) / self.bytes_per_second

    def message_bytes(self, plan: Plan) -> int:
        return self._message_bytes(plan.blocks, plan.bits)

    def seconds_to_report(self, plan: Plan, seconds: float, since_last_arrival: float) -> float:
        """The time to report for an exchange that took ``seconds``.

        That is its time on the link, without latency or queueing. A probe, and an exchange that may stall,
        report their whole time.
        """
        if not plan.blocks or plan.may_stall:
            return seconds
        on_the_link = max(seconds - self.latency, (1 - _BUSY_SHARE) * seconds)
        return min(on_the_link, since_last_arrival) if since_last_arrival > 0 else on_the_link

    def note_step(self, seconds: float) -> None:
        self.step_seconds = [*self.step_seconds, seconds][-_STEP_MEMORY:]

    def note_exchange(self, plan: Plan, seconds: float) -> None:
        """Update the estimate of the link from the reported time of an exchange."""
        if plan.may_stall or self.stalls is not None:
            self._note_among_stalls(plan, seconds)
            return
        size = self.message_bytes(plan)
        if not plan.blocks:
            self._note_latency(max(seconds - size / self.bytes_per_second, 0.0))
            return
        rate = size / seconds
        if self._shows_a_stall(size, seconds):
            return
        self.held_for = max(self.held_for - plan.period, 0)
        self.since_too_fast = (
            0 if rate > _NEW_LINK_FACTOR * self.bytes_per_second else self.since_too_fast + 1
        )
        if rate >= self.bytes_per_second:
            self._raise_rate(rate, plan.period)
        else:
            self._lower_rate(rate)

    def note_error(self, bits: int, share: float) -> None:
        """Update ``error`` from an exchange whose rounding error was that ``share`` of the drift."""
        self.error += _SMOOTHING**2 * (min(share * DISTORTION[2] / DISTORTION[bits], 4.0) - self.error)

    def note_coding(self, plan: Plan, seconds: float) -> None:
        """Update the coding time of a block. Small exchanges are ignored, since their time goes to calls."""
        if 2 * plan.blocks >= LEAST_PART:
            before = self.coding_seconds or seconds
            self.coding_seconds = before + _SMOOTHING * (min(seconds, _NEW_LINK_FACTOR * before) - before)

    def _is_outgrown(self, plan: Plan) -> bool:
        """Whether a plan sends nothing, or the margin for stalls has left it less than half of the link."""
        on_the_link = _BUSY_SHARE * plan.lag * self.step - self.allowance
        return not plan.blocks or (plan.may_stall and on_the_link < plan.period * self.step / 2)

    def _shows_a_stall(self, size: int, seconds: float) -> bool:
        """Whether a recent exchange was far too late and this one is on time. If so, ``stalls`` takes over.

        Where a link has narrowed, or a shaper's bucket is empty, the next exchanges are late as well.
        """
        before = max(self.rates_before_delays, default=0.0)
        if 0 < before <= size / seconds:
            self.stalls = Stalls(before)
            self.bytes_per_second = before
            self.rates_before_delays = []
            self.until_probe = 0
            return True
        expected = size / self.bytes_per_second
        # On a near link a lost packet is sent again within the slack.
        is_far = self.channels > 1 and self.latency > self.step / 2
        is_delayed = seconds > _STALL_FACTOR * expected and seconds - expected > self.latency / TRIPS
        is_suspect = is_far and is_delayed and self.bytes_per_second < self.stalls_below
        rate = self.bytes_per_second if is_suspect else 0.0
        self.rates_before_delays = [*self.rates_before_delays, rate][-_STALL_EXCHANGES:]
        return False

    def _note_among_stalls(self, plan: Plan, seconds: float) -> None:
        """Pass an exchange's time on to ``stalls``, and adopt its estimate."""
        stalls = self.stalls
        # An exchange that left before the change has reported another kind of time.
        if stalls is None or not plan.may_stall:
            return
        if plan.blocks:
            in_flight = math.ceil((plan.lag + SLACK) / plan.period)
            stalls.note_exchange(self.message_bytes(plan), seconds, plan.period, self.step, in_flight)
        else:
            stalls.note_probe(seconds)
        self.bytes_per_second = stalls.rate
        self.ceiling = stalls.rate
        if stalls.latency < math.inf:
            self.latency = stalls.latency
        if stalls.have_ceased:
            self.stalls = None

    def _note_latency(self, found: float) -> None:
        """Adopt a probe's latency: at once if it is not far longer, and else once a second probe agrees."""
        if self.suspected_latency is None and found > self.latency + self.step / 2:
            self.suspected_latency = found
            self.until_probe = 0
        else:
            self.latency = min(found, self.suspected_latency or math.inf)
            self.suspected_latency = None

    def _raise_rate(self, rate: float, steps: int) -> None:
        """Move the estimate towards a higher ``rate``, by no more than ``steps`` of growth allow."""
        before = self.bytes_per_second
        growth = (
            _CAREFUL_GROWTH if self.ceiling / _OVERRUN < before < self.ceiling * _NEW_LINK_FACTOR else _GROWTH
        )
        if self.held_for:
            most = max(before, self.ceiling)
        else:
            most = growth ** min(steps, _MOST_GROWTH_STEPS) * before
        self.bytes_per_second = min(math.sqrt(rate * before), most)

    def _lower_rate(self, rate: float) -> None:
        """Move the estimate towards a lower ``rate``, or straight to it if the link has clearly changed.

        An overrun soon after a very fast exchange shows a token-bucket shaper. Its true rate becomes the
        ceiling, which is tried ever more rarely.
        """
        before = self.bytes_per_second
        has_emptied_a_bucket = rate < before / _OVERRUN and self.since_too_fast < _FIRST_PATIENCE
        if has_emptied_a_bucket:
            if not self.ceiling / _NEW_LINK_FACTOR < rate < self.ceiling * _NEW_LINK_FACTOR:
                self.patience = _FIRST_PATIENCE
            elif not self.held_for:
                self.patience = min(_MORE_PATIENCE * self.patience, _MOST_PATIENCE)
            self.held_for = self.patience
            self.ceiling = rate
        is_new_link = has_emptied_a_bucket or rate < before / _NEW_LINK_FACTOR
        self.bytes_per_second = rate if is_new_link else before * (rate / before) ** _SMOOTHING

    def _message_bytes(self, blocks: int, bits: int) -> int:
        return (blocks + REPORT_BLOCKS) * block_bytes(bits) + self.nodes * _MESSAGE_BYTES

    def _plan(self, bits: int, period: int, lag: int) -> Plan:
        """The plan with this timing and as many blocks as the link, the memory and the coding time allow."""
        busy_share = _BUSY_SHARE_OF_SWAPS if self.joins_two_sites else _BUSY_SHARE
        seconds = min(busy_share * period * self.step, _BUSY_SHARE * lag * self.step - self.allowance)
        fitting = (seconds * self.bytes_per_second - self._message_bytes(0, bits)) / block_bytes(bits)
        # No block may be in two of the exchanges that are on their way.
        in_flight = math.ceil((lag + SLACK) / period)
        room = min(max(int(self.room * self.blocks), _LEAST_ROOM), self.blocks)
        blocks = max(
            0, int(min(fitting, self._blocks_worth_coding(period), max(room // in_flight, 1), self.blocks))
        )
        every = period * self.blocks / blocks if blocks else math.inf
        return Plan(blocks, bits, every, period, lag, may_stall=self.stalls is not None)

    def _blocks_worth_coding(self, period: int) -> float:
        """The blocks in an exchange beyond which coding costs more time than the lower drift saves.

        A training's time grows as (1 + drift · every) (1 + coding / every), which is least at every =
        √(coding / drift).
        """
        coding = self.coding_seconds * self.blocks / self.step
        every = math.sqrt(coding / (_DRIFT_COST * max(self.nodes - 1, 1)))
        return max(period * self.blocks / every, LEAST_PART) if every else math.inf

    def _staleness(self, plan: Plan) -> float:
        """What plans are compared by: the mean steps until progress reaches the others, with rounding.

        What rounding leaves behind waits for another turn, and part of that for yet another.
        """
        error = min(self.error * DISTORTION[plan.bits] / DISTORTION[2], _MOST_ERROR)
        return plan.age + plan.every * _ERROR_COST * error / (1 - error)
