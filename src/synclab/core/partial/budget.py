"""The bytes that the link carries during a step, and how they are best spent."""

import math
from dataclasses import dataclass, field, replace

from synclab.core.partial.quantiser import DISTORTION, block_bytes
from synclab.routes import Route

# Of a step. An exchange that runs over makes all wait, and one that ends early costs far less.
_BUSY_SHARE = 0.78
# A rate this far from the estimate is a new link. Nearer ones are noise, and count by _WEIGHT.
_JUMP, _MOST_GROWTH, _WEIGHT = 2.0, 4.0, 0.25
_FIRST_STEP_SECONDS, _STEP_MEMORY, _MOST_LATENCY = 0.05, 3, 0.9
# Fewer blocks would be mostly headers.
_LEAST_BLOCKS = 48
_PROBE_PERIOD, _PROBE_SHARE = 24, 4
# Rounding errs in all directions alike, while drift lies where the loss is steep, and so costs more.
_ERROR_COST, _MOST_ERROR, _LEAST_GAIN = 0.3, 0.8, 1.05


@dataclass(frozen=True)
class Plan:
    """Of one exchange."""

    blocks: int
    bits: int
    lag: int = 1
    """The steps for which it travels."""
    usual_blocks: int = 0
    """Where it is short, in order to tell latency from bandwidth."""


@dataclass
class Budget:
    """All ranks feed it the same numbers, and so make the same plans."""

    blocks: int
    """Of the whole model."""
    extra_blocks: int
    bytes_per_second: float
    """Of a message that is being summed, with coding."""
    latency: float
    step_seconds: list[float] = field(default_factory=list)
    error: float = 0.3
    """The squared error of two bits, as a share of the squared drift that an exchange removes."""
    bits: int = 2

    @classmethod
    def of_link(cls, blocks: int, route: Route, workers: int, rate: float, hop_seconds: float) -> "Budget":
        cost = route.sum_cost(1 << 20, workers)
        per_byte = max(cost.port_bytes, 1) / (1 << 20)
        return cls(blocks, extra_blocks(workers), rate / per_byte, cost.hops * hop_seconds)

    @property
    def step(self) -> float:
        """A pause for validation makes a step look long, and nothing makes one look short."""
        return max(min(self.step_seconds, default=_FIRST_STEP_SECONDS), 1e-4)

    def plan(self, bits: int | None = None) -> Plan:
        """With the ``bits`` that leave the least of a replica's progress unsent, unless they are given."""
        if bits is None:
            best = min(DISTORTION, key=self._unsent_steps)
            bits = self.bits = (
                best if _LEAST_GAIN * self._unsent_steps(best) < self._unsent_steps(self.bits) else self.bits
            )
        least = Plan(min(_LEAST_BLOCKS, self.blocks), bits)
        lag = math.ceil((self.latency + self.seconds(least)) / (_BUSY_SHARE * self.step))
        room = (_BUSY_SHARE * lag * self.step - self.latency) * self.bytes_per_second
        return Plan(
            max(least.blocks, min(self.blocks, int(room / block_bytes(bits)) - self.extra_blocks)), bits, lag
        )

    def now_and_then_short(self, plan: Plan, number: int) -> Plan:
        """Messages of one size would let a longer latency pass for a narrower link, and shrink for ever."""
        if plan.blocks == self.blocks or number % _PROBE_PERIOD != _PROBE_PERIOD - 1:
            return plan
        return replace(plan, blocks=plan.blocks // _PROBE_SHARE, usual_blocks=plan.blocks)

    def is_like(self, other: "Budget") -> bool:
        """Whether both take the link to be about the same."""
        plan = replace(self).plan()
        return 1 / _JUMP < other.seconds(plan) / self.seconds(plan) < _JUMP

    def every(self, plan: Plan) -> float:
        """The steps in which each value travels once."""
        return plan.lag * max(self.blocks, 1) / max(plan.usual_blocks or plan.blocks, 1)

    def seconds(self, plan: Plan) -> float:
        return self.latency + self.message_bytes(plan) / self.bytes_per_second

    def message_bytes(self, plan: Plan) -> int:
        return (plan.blocks + self.extra_blocks) * block_bytes(plan.bits)

    def note_step(self, seconds: float) -> None:
        self.step_seconds = [*self.step_seconds, seconds][-_STEP_MEMORY:]

    def note_exchange(self, plan: Plan, seconds: float) -> None:
        if plan.usual_blocks:
            self._note_short_exchange(plan, seconds)
            return
        self.latency = min(self.latency, _MOST_LATENCY * seconds)
        ratio = min(self.message_bytes(plan) / (seconds - self.latency) / self.bytes_per_second, _MOST_GROWTH)
        self.bytes_per_second *= ratio**_WEIGHT if 1 / _JUMP < ratio < _JUMP else ratio

    def note_error(self, bits: int, share: float) -> None:
        self.error += _WEIGHT**2 * (min(share * DISTORTION[2] / DISTORTION[bits], 4.0) - self.error)

    def _note_short_exchange(self, plan: Plan, seconds: float) -> None:
        usual = replace(plan, blocks=plan.usual_blocks)
        size, more, usual_seconds = self.message_bytes(plan), self.message_bytes(usual), self.seconds(usual)
        intercept = seconds - size * (usual_seconds - seconds) / (more - size)
        self.latency = (self.latency + min(max(intercept, 0.0), _MOST_LATENCY * usual_seconds)) / 2
        self.bytes_per_second = more / (usual_seconds - self.latency)

    def _unsent_steps(self, bits: int) -> float:
        """On average. What rounding leaves behind waits for another turn, and part of that again."""
        plan, error = self.plan(bits), min(self.error * DISTORTION[bits] / DISTORTION[2], _MOST_ERROR)
        return plan.lag + self.every(plan) * (0.5 + _ERROR_COST * error / (1 - error))


def extra_blocks(workers: int) -> int:
    """For what the ranks tell each other: four sums, and two times for each."""
    return 4 + 2 * workers
