"""Predicts a method's memory on its busiest rank, beyond the model, its gradient and the optimiser.

All sizes are in fp32 copies of the trained parameters. ``benchmarks/memory.py`` compares them with runs.
"""

import math
from dataclasses import dataclass, replace

from synclab.codecs.fragments import fragment_count
from synclab.core.partial.budget import LEAN_ROOM, ROOM
from synclab.core.partial.mixing import site_boosts
from synclab.core.spec import Spec

# DDP's buckets, and partial averaging's workspace on the device, as multiples of the weights' own size.
_BUCKETS = 1.1
_WORKSPACE = 0.2
# The boost's state, in fp32 copies: its moves in bf16, and three sums for each block.
_BOOST = 0.55
# The correction of the gradients with own data, in bf16.
_CORRECTION = 0.5


@dataclass(frozen=True)
class JobFacts:
    """The facts about a job on which a method's memory depends."""

    value_bytes: int
    """The size of a weight."""
    in_sites: bool
    own_data: bool

    @property
    def weights(self) -> float:
        """The size of the trained parameters, in fp32 copies of them."""
        return self.value_bytes / 4


@dataclass(frozen=True)
class Memory:
    """An amount of memory on the device and on the host, in fp32 copies of the trained parameters."""

    device: float
    host: float = 0.0

    @property
    def total(self) -> float:
        """Both together, which is what counts where the device is a CPU."""
        return self.device + self.host


@dataclass(frozen=True)
class Room:
    """What one rank has free beside the model, its gradient, the optimiser and the activations.

    It counts as ``Memory`` does. ``host`` is None where the device is a CPU, and so has no memory of its own.
    """

    device: float = math.inf
    host: float | None = None

    def holds(self, memory: Memory) -> bool:
        if self.host is None:
            return memory.total <= self.device
        return memory.device <= self.device and memory.host <= self.host

    def placed(self, method: Spec, workers: int, job: JobFacts) -> Spec | None:
        """The method in a form that fits, or None. Partial averaging stops offloading if only that fits."""
        ways = [method, replace(method, offload=False)] if method.engine == "partial" else [method]
        return next((way for way in ways if self.holds(peak_memory(way, workers, job))), None)

    def offloads(self, method: Spec, job: JobFacts) -> bool:
        """Whether partial averaging keeps its copies on the host. If neither fits, the roomier wins."""
        placed = self.placed(method, 1, job)
        return placed.offload if placed else self.host is None or self.host > self.device

    def with_more(self, memory: Memory) -> "Room":
        if self.host is None:
            return Room(self.device + memory.total)
        return Room(self.device + memory.device, self.host + memory.host)

    def at_least_ddps(self, value_bytes: int) -> "Room":
        """This room, raised to DDP's buckets and a small workspace, since the job fits under DDP."""
        least = (1 + _WORKSPACE) * value_bytes / 4
        return Room(max(self.device, least), None if self.host is None else max(self.host, 0.0))


def peak_memory(method: Spec, workers: int, job: JobFacts) -> Memory:
    """The most memory in a step, a validation or a checkpoint."""
    if method.scope == "device":
        return Memory(0.0)
    coding = 0.0 if method.codec is None else method.codec.extra_models
    if method.engine == "gradient":
        # When DDP rearranges its buckets, a codec's errors exist twice.
        return Memory(_BUCKETS * job.weights + coding + min(coding, 1))
    if method.engine == "partial":
        return _of_partial_averaging(method, job)
    if method.engine == "round":
        return _of_rounds(method, coding)
    if method.engine == "fusion":
        # The server keeps two copies for each worker, and under the paper's rule its latest model too.
        return Memory(8.2 + 2 * workers if method.momentum else 7.2 + 3 * workers)
    # The server of backup workers may hold a gradient from each.
    return Memory(1.6 + workers)


def held_memory(method: Spec, job: JobFacts) -> Memory:
    """The memory that gradient sync or partial averaging holds between two steps."""
    if method.engine != "partial":
        codec_error = 0 if method.codec is None else 1
        return Memory(job.weights + codec_error)
    device = job.weights if method.accelerate else 0.0
    stored = 1 + _BOOST if method.accelerate else 1.0
    if method.accelerate and job.own_data:
        device += _CORRECTION
    mixes = job.in_sites and method.follows_link
    if mixes and site_boosts(accelerate=method.accelerate, own_data=job.own_data):
        # A site has a θ and a boost of its own.
        stored *= 2
    return Memory(device, stored) if method.offload else Memory(device + stored)


def _of_partial_averaging(method: Spec, job: JobFacts) -> Memory:
    held = held_memory(method, job)
    room = ROOM if method.accelerate else LEAN_ROOM
    share = min(2 / method.every, room if method.follows_link else 1)
    # For its share of the model, an exchange has a mean, a correction and perhaps a boost, each in bf16.
    in_flight = share * (1.5 if method.accelerate else 1.0)
    device = held.device + _WORKSPACE * job.weights
    # A validation sets the replica's own weights aside.
    set_aside = job.weights if method.accelerate else 0.0
    if method.offload:
        return Memory(device, held.host + in_flight + set_aside)
    return Memory(device + in_flight, set_aside)


def _of_rounds(method: Spec, coding: float) -> Memory:
    workspace = coding
    if method.overlap:
        # The codec's error is whole, and its workspace is a fragment's.
        fragments = fragment_count(int(method.every), unequal_steps=method.balance == "steps")
        workspace = min(coding, 1) + 2 / fragments
    # θ, and the outer momentum.
    stored = 2 if method.momentum else 1
    return Memory(1.2 + workspace, stored) if method.offload else Memory(1.2 + workspace + stored)
