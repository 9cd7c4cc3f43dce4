"""Predicts the time and traffic of a training step, from the costs that routes and codecs state.

``predict`` starts from the step with a free network, and one function for each kind of algorithm adds its
transfer and coding.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from synclab.balance.solver import split
from synclab.codecs import Int4, Int8, Layout, Requantised
from synclab.codecs.fragments import fragment_count, fragment_layout
from synclab.core.partial import mixing
from synclab.core.partial.blocks import WIDTH
from synclab.core.partial.budget import LEAN_ROOM, ROOM, TRIPS, Budget, Plan
from synclab.core.spec import Spec
from synclab.planner.setting import NodeSite, Setting
from synclab.routes import Cost, Native, ShardedParameterServer
from synclab.routes.native import CHANNELS

# DDP's defaults: a bucket closes once it holds this much.
_FIRST_BUCKET_BYTES = 1 << 20
_BUCKET_BYTES = 25 << 20
# The backward pass's share of both passes.
_BACKWARD_SHARE = 2 / 3
# The size of the message for which a route is asked its cost, to learn the cost of a byte.
_UNIT_VALUES = 1 << 20

# Seconds on one CPU core.
# For each value: filling DDP's buckets and emptying them.
_BUCKET_SECONDS = 1.5e-9
# For each value: the arithmetic of a round, or of an exchange with a server.
_ROUND_SECONDS = 4e-9
# For each call of a codec.
_CODEC_CALL_SECONDS = 2e-3
# Partial averaging's lead at every step: for each value, and for each tensor.
_LEAD_SECONDS = 3e-9
_LEAD_TENSOR_SECONDS = 1e-4
# For each value that partial averaging sends: all its work, and the quantiser's part of that.
_SENDING_SECONDS = 3.5e-8
_QUANTISER_SECONDS = 1e-8

# The seconds on a GPU's bus for each value that partial averaging sends, if it offloads.
_BUS_SECONDS = 0.7e-9
# The small gathers of a whole training outside its steps, as counted in emulated runs of Auto.
_GATHERS_BESIDE_STEPS = 22
# The bytes of such a gather for one pair of ranks, with headers and notices.
_GATHER_BYTES = 450


@dataclass(frozen=True)
class Prediction:
    """The predicted cost of one step, in which each device in use trains on one batch, on average."""

    samples: int
    """The samples that the step trains on."""
    compute: float
    """The seconds of computation, with perfect balance."""
    waiting: float
    """The seconds of waiting for the slowest device."""
    transfer: float = 0.0
    """The seconds on the link that computation does not hide."""
    coding: float = 0.0
    """The seconds of the algorithm's own arithmetic."""
    bytes_sent: float = 0.0
    """The bytes that all nodes send together."""
    latency_share: float = 0.0
    """Latency's share of an exchange's time."""
    starvation: float = 1.0
    """Under mean fusion, the factor by which a full link makes exchanges rarer than was asked for."""
    every: float = 1.0
    """The steps in which each weight is averaged once."""
    bits: int = 32
    """The bits for each value, under partial averaging."""

    @property
    def seconds(self) -> float:
        return self.compute + self.waiting + self.transfer + self.coding

    @property
    def throughput(self) -> float:
        """Samples a second."""
        return self.samples / self.seconds

    @property
    def bottleneck(self) -> str:
        """The name of what slows the step most, or "compute" if little does."""
        if self.starvation > 1.5:
            return f"bandwidth: fuses {self.starvation:,.0f}× less often"
        link = "latency" if self.latency_share > 0.5 else "bandwidth"
        losses = {"slow devices": self.waiting, link: self.transfer, "coding": self.coding}
        return max(losses, key=losses.__getitem__) if self.seconds > 1.15 * self.compute else "compute"


def predict(method: Spec, setting: Setting) -> Prediction:
    """The cost of one step of ``method`` in ``setting``."""
    if method.scope != "cluster":
        setting = setting.fastest(method.scope)
    busy = _busy_seconds(method, setting)
    ideal = min(setting.balanced_seconds, busy)
    no_network = Prediction(setting.batch_size * setting.workers, ideal, busy - ideal, every=method.every)
    if setting.workers == 1 or math.isinf(method.every):
        return no_network
    engines = {
        "gradient": _gradient_sync,
        "round": _model_averaging,
        "partial": _partial_averaging,
        "fusion": _mean_fusion,
        "backup": _backup_workers,
    }
    return engines[method.engine](method, setting, no_network)


def validation_seconds(method: Spec, setting: Setting) -> float:
    """The time on the link in which the replicas agree on one model for a validation in mid-round."""
    if method.scope != "cluster" or setting.workers == 1 or not method.local_optimizers:
        return 0.0
    if method.engine == "fusion":
        return 8 * setting.layout.count * (setting.workers - setting.devices[0]) / setting.bytes_per_second
    if method.engine == "partial" and method.follows_link and setting.sites:
        setting = replace(setting, devices=(1,) * setting.places, sites=())
    method = replace(method, codec=Int4() if method.engine == "partial" else method.round_codec)
    return _link_seconds(_cost(method, setting, setting.layout), setting)


def seconds_beside_steps(method: Spec, setting: Setting) -> float:
    """A whole training's time on the link outside its steps: small gathers, and the final mean."""
    nodes = len(setting.devices)
    if method.scope != "cluster" or nodes == 1:
        return 0.0
    pairs = max((len(site.nodes) * (nodes - len(site.nodes)) for site in setting.sites), default=nodes - 1)
    gather = pairs * _GATHER_BYTES / setting.bytes_per_second + setting.hop_seconds / 2
    final_mean = replace(method, codec=Int8()) if method.validates_roughly else method
    return _GATHERS_BESIDE_STEPS * gather + validation_seconds(final_mean, setting)


def _busy_seconds(method: Spec, setting: Setting) -> float:
    """The time of a step with a free network, under the method's way of balancing."""
    seconds = setting.step_seconds
    if method.engine == "backup":
        return float(np.sort(seconds)[max(setting.workers - method.backups, 1) - 1])
    if method.balance == "batch":
        return setting.balanced_seconds
    if method.engine == "fusion" or (
        method.balance == "steps" and (method.overlap or math.isinf(method.every))
    ):
        return setting.workers / float((1 / seconds).sum())
    if method.balance == "steps":
        turns = int(method.every) * setting.workers
        counts = split(turns, seconds, np.zeros_like(seconds), np.full_like(seconds, turns))
        return float((seconds * counts).max()) / method.every
    return float(seconds.max())


def _cost(method: Spec, setting: Setting, layout: Layout, value_bytes: int = 4) -> Cost:
    """The traffic of one exchange of ``layout``: between the nodes, or a single node's devices."""
    nodes = len(setting.devices)
    codec = method.codec
    workers = setting.workers if nodes == 1 else nodes
    if codec is None:
        cost = method.route.sum_cost(value_bytes * layout.count, workers)
    else:
        cost = codec.cost(layout, method.route, workers)
    if nodes == 1:
        return replace(cost, total_bytes=0.0)
    # On the native route, a requantised codec's reduce-scatter is one all-to-all hop.
    at_once = isinstance(method.route, Native) and isinstance(codec, Requantised)
    if setting.sites and (at_once or isinstance(method.route, ShardedParameterServer)):
        # A ring leaves a site once. Here all of a site's nodes send to all the others, over its one link.
        pairs = max(len(site.nodes) * (nodes - len(site.nodes)) for site in setting.sites)
        cost = replace(cost, port_bytes=cost.port_bytes * pairs / (nodes - 1))
    return replace(cost, hops=workers) if at_once else cost


def _link_seconds(cost: Cost, setting: Setting) -> float:
    return cost.seconds(setting.bytes_per_second, setting.hop_seconds)


def _coding_seconds(method: Spec, setting: Setting, count: int) -> float:
    if method.codec is None:
        return 0.0
    return (_CODEC_CALL_SECONDS + method.codec.seconds_per_value * count) / setting.host_speed


def _with_traffic(no_network: Prediction, cost: Cost, setting: Setting, steps: float) -> Prediction:
    """``no_network`` with the bytes and the latency of an exchange of ``cost`` once in ``steps`` steps."""
    share = cost.hops * setting.hop_seconds / (_link_seconds(cost, setting) or 1.0)
    return replace(no_network, bytes_sent=cost.total_bytes / steps, latency_share=share)


@lru_cache(maxsize=8)
def _buckets(layout: Layout, value_bytes: int) -> list[Layout]:
    """The buckets that DDP makes of these parameters, in the order in which the backward pass fills them."""
    buckets: list[Layout] = []
    start = 0
    size = 0
    names = layout.names[::-1]
    shapes = layout.shapes[::-1]
    for stop, shape in enumerate(shapes, start=1):
        size += value_bytes * math.prod(shape)
        if size >= (_BUCKET_BYTES if buckets else _FIRST_BUCKET_BYTES) or stop == len(shapes):
            buckets.append(Layout(names[start:stop], shapes[start:stop]))
            start = stop
            size = 0
    return buckets


def _gradient_sync(method: Spec, setting: Setting, no_network: Prediction) -> Prediction:
    """A bucket leaves once the slowest device has filled it, and the one before has arrived."""
    passes = no_network.seconds - setting.update_seconds
    count = setting.layout.count
    done = 0.0
    left = count
    total = Cost()
    for bucket in _buckets(setting.layout, setting.value_bytes):
        left -= bucket.count
        cost = _cost(method, setting, bucket, setting.value_bytes)
        ready = passes * (1 - _BACKWARD_SHARE * left / max(count, 1))
        done = (
            max(done, ready) + _link_seconds(cost, setting) + _coding_seconds(method, setting, bucket.count)
        )
        total += cost
    exposed = max(0.0, done - passes)
    coding = min(exposed, _coding_seconds(method, setting, count))
    copying = _BUCKET_SECONDS * count / setting.host_speed
    return replace(
        _with_traffic(no_network, total, setting, 1), transfer=exposed - coding, coding=coding + copying
    )


def _model_averaging(method: Spec, setting: Setting, no_network: Prediction) -> Prediction:
    """A round's cost is spread over its steps. With overlap, only what those steps cannot hide counts."""
    layout = setting.layout
    steps = method.every
    if method.overlap:
        fragments = fragment_count(int(steps), unequal_steps=method.balance == "steps")
        layout = fragment_layout(layout, 0, fragments)
        steps = steps / fragments
    cost = _cost(method, setting, layout)
    if method.balance is not None:
        cost += _cost(replace(method, codec=None), setting, Layout(("weight",), ((1,),)))
    link = _link_seconds(cost, setting)
    coding = _coding_seconds(method, setting, layout.count)
    arithmetic = _ROUND_SECONDS * layout.count / setting.host_speed
    if method.overlap:
        link = max(0.0, link + coding - steps * no_network.seconds)
        coding = 0.0
    sent = _with_traffic(no_network, cost, setting, steps)
    return replace(sent, transfer=link / steps, coding=(coding + arithmetic) / steps)


def _partial_averaging(method: Spec, setting: Setting, no_network: Prediction) -> Prediction:
    """Asks the algorithm's own ``Budget`` for the plan that it would make on this link."""
    shapes = setting.layout.shapes
    blocks = sum(-(-math.prod(shape) // WIDTH) for shape in shapes)
    lead = _LEAD_SECONDS * setting.layout.count / setting.host_speed + _LEAD_TENSOR_SECONDS * len(shapes)
    seconds_a_value = _SENDING_SECONDS / setting.host_speed
    if setting.on_gpus and method.offload:
        seconds_a_value += _BUS_SECONDS
    sites = setting.sites if method.follows_link and isinstance(method.route, Native) else ()
    senders = setting.places if sites else setting.replicas
    among_senders = replace(setting, devices=(1,) * senders, sites=()) if sites else setting
    # Its bytes travel like any requantised codec's, and int8 has about one for each value.
    unit = _cost(replace(method, codec=Int8()), among_senders, Layout(("unit",), ((_UNIT_VALUES,),)))
    per_byte = (
        unit.port_bytes / setting.bytes_per_second / _UNIT_VALUES
        + 2 * _QUANTISER_SECONDS / setting.host_speed
    )
    step = no_network.seconds + lead
    in_messages = (
        isinstance(method.route, Native) and not setting.on_gpus and setting.replicas == setting.workers
    )
    latency = (TRIPS if in_messages else unit.hops) * setting.hop_seconds
    if sites:
        # Between sites, receives are posted ahead, and two sites swap their sums in one trip.
        latency = min(senders - 1, 2) * setting.hop_seconds
    budget = Budget(blocks, senders, CHANNELS if in_messages else 1, 1 / per_byte, latency, [step])
    budget.coding_seconds = WIDTH * seconds_a_value
    budget.between_sites = bool(sites)
    budget.room = ROOM if method.accelerate else LEAN_ROOM
    given = Plan(math.ceil(blocks / method.every), method.bits or 4, method.every)
    plan = budget.best_plan(method.bits) if method.follows_link else given
    sending = budget.coding_seconds * plan.blocks / plan.period
    boosts = mixing.site_boosts(accelerate=method.accelerate, own_data=setting.own_data)
    inside = [_mixing(site, budget, boosts=boosts) for site in sites]
    mixing_seconds = max((seconds for seconds, _ in inside), default=0.0)
    bytes_sent = unit.total_bytes * budget.message_bytes(plan) / _UNIT_VALUES / plan.period
    return replace(
        no_network,
        coding=lead + sending + mixing_seconds,
        transfer=max(0.0, budget.seconds(plan) / plan.lag - step - sending),
        bytes_sent=bytes_sent + sum(nbytes for _, nbytes in inside),
        latency_share=latency / budget.seconds(plan),
        every=plan.every,
        bits=plan.bits,
    )


def _mixing(site: NodeSite, between_sites: Budget, *, boosts: bool) -> tuple[float, float]:
    """The seconds that averaging inside a site adds to a step, and the bytes that its nodes send in one."""
    nodes = len(site.nodes)
    route = ShardedParameterServer()
    budget = Budget.of_link(route, nodes, between_sites.channels, *site.inside)
    budget.blocks = between_sites.blocks
    budget.step_seconds = between_sites.step_seconds
    budget.coding_seconds = between_sites.coding_seconds
    budget.room = between_sites.room
    plan = budget.best_plan(mixing.bits_for(boosts=boosts))
    sent = route.sum_cost(budget.message_bytes(plan), nodes).total_bytes
    return budget.coding_seconds * plan.blocks / plan.period, sent / plan.period


def _one_way_bytes(method: Spec, setting: Setting) -> float:
    """The size of one message between a worker and the server."""
    if method.codec is None:
        return 4 * setting.layout.count
    # Between two workers, each sends the whole payload once.
    return method.codec.cost(setting.layout, Native(), 2).port_bytes


def _mean_fusion(method: Spec, setting: Setting, no_network: Prediction) -> Prediction:
    """Nobody waits: when the interaction node's link is full, exchanges become rarer."""
    size = _one_way_bytes(method, setting)
    remote = setting.workers - setting.devices[0]
    exchanges = min(remote / method.every, no_network.seconds * setting.bytes_per_second / size)
    arithmetic = _ROUND_SECONDS * setting.layout.count / setting.host_speed
    starvation = remote / method.every / exchanges if remote else 1.0
    return replace(
        no_network,
        coding=arithmetic / method.every,
        bytes_sent=2 * size * exchanges,
        starvation=starvation,
        every=method.every * starvation,
    )


def _backup_workers(method: Spec, setting: Setting, no_network: Prediction) -> Prediction:
    """The gradients that count go up one link, and the mean comes down it for everyone."""
    size = _one_way_bytes(method, setting)
    remote = setting.workers - setting.devices[0]
    used = max(setting.workers - method.backups, 1)
    cost = Cost((min(used, remote) / 2 + remote) * size, 2 * remote * size, 2)
    return replace(
        _with_traffic(no_network, cost, setting, 1),
        samples=used * setting.batch_size,
        transfer=_link_seconds(cost, setting),
        coding=_ROUND_SECONDS * setting.layout.count / setting.host_speed,
    )
