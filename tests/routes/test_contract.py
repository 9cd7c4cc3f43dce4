"""What every route must do, between real processes."""

import time
from collections import Counter

import pytest
import torch
import torch.distributed as dist

import synclab
from synclab import routes
from synclab.codecs import Codec, Layout
from synclab.lab.cluster.counters import port_bytes
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.rank_context import LOOPBACK
from synclab.lab.isolation import Crash
from synclab.routes.base import Place
from tests.support import Toy, assert_close, assert_same_bits, check, fit, on_ranks, one_process, weights
from tests.traffic import Traffic

NAMES = [*routes.Route.by_name, "striped", "bml"]
each_route = pytest.mark.parametrize("name", NAMES)
DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.int64]


def make(name, interfaces=(LOOPBACK, LOOPBACK)):
    with_ports = {"bml": routes.BML, "striped": routes.Striped}
    return with_ports[name](interfaces=interfaces) if name in with_ports else routes.resolve(name)


def connected(name, node, *interfaces):
    route = make(name, *interfaces)
    route.connect(Place(torch.device("cpu"), node))
    return route


def whole_numbers(count, rank, dtype):
    """Small enough for every sum to be exact in every dtype."""
    return torch.randint(-8, 8, (count,), generator=torch.Generator().manual_seed(count + rank)).to(dtype)


def sums_and_gathers(context, name, nodes):
    rank, ranks = context.worker.rank, range(len(nodes))
    route = connected(name, nodes[rank])
    cases = [(count, dtype) for count in (0, 1, 7, 1001) for dtype in DTYPES] + [(1_500_001, torch.float32)]
    for count, dtype in cases:
        rows = torch.stack([whole_numbers(count, other, dtype) for other in ranks])
        for flat in (rows[rank].clone(), rows[rank].repeat_interleave(2)[::2]):
            gathered = torch.empty_like(rows)
            route.all_gather(flat, gathered)
            route.sum(flat)
            assert torch.equal(gathered, rows) and torch.equal(flat, rows.sum(dim=0).to(dtype))
    rounded = torch.randn(100_003, generator=torch.Generator().manual_seed(rank))
    route.sum(rounded)
    return rounded


@each_route
@pytest.mark.parametrize("nodes", [[0, 1, 2, 3], [0, 0, 1, 2, 3, 2], [0, 0]], ids=["4", "uneven", "one node"])
@pytest.mark.slow(keep="4-(native|ps|bml)|uneven-ring|one node-ring")
def test_sums_and_gathers_equal_one_process(name, nodes):
    assert_same_bits(on_ranks(len(nodes), sums_and_gathers, name, nodes))


@pytest.mark.parametrize("name", ["native", "sharded_ps"])
@pytest.mark.slow
def test_the_contract_suite(name):
    assert check(name, only=["sums", "odd_parameters"])


def with_every_codec(context, name, nodes):
    route, outcomes = connected(name, nodes[context.worker.rank]), {}
    for codec_name, kind in Codec.by_name.items():
        for shape in ((1,), (0,), (999, 1003)):
            codec, layout = kind(), Layout(("part",), (shape,))
            given = torch.randn(layout.count, generator=torch.Generator().manual_seed(context.worker.rank))
            flat, owed = given.clone(), given.flip(0) / 8
            codec.load_state_dict({"errors": {"part": owed.view(shape)}})
            codec.average(flat, layout, route)
            sent = given + owed - codec.state_dict()["errors"]["part"].flatten()
            dist.all_reduce(sent)
            assert_close(flat, sent / route.workers, {"fp16": 4e-3, "bf16": 3e-2}.get(codec_name, 1e-5))
            outcomes[codec_name, shape] = flat[::97].clone()
    return outcomes


@each_route
@pytest.mark.parametrize("nodes", [[0, 1, 2, 3, 3], [0, 0]], ids=["4", "one node"])
@pytest.mark.slow(keep="4-(native|bml)|one node-ring")
def test_every_codec_leaves_the_same_bits_and_loses_nothing(name, nodes):
    assert_same_bits(on_ranks(len(nodes), with_every_codec, name, nodes))


class MixedTypes(Toy):
    def __init__(self):
        super().__init__()
        self.wide = torch.nn.Parameter(torch.zeros(3, 5, dtype=torch.float64).T)

    def training_step(self, batch, index):
        return super().training_step(batch, index) + (self.wide * self.global_rank).sum().float()


def trained(context, name):
    gradient = synclab.GradientSyncStrategy(route=make(name), bucket_cap_mb=0.002)
    if name == "bml":
        gradient = synclab.BMLStrategy(interfaces=[LOOPBACK] * 2, bucket_cap_mb=0.002)
    modules = MixedTypes(), MixedTypes()
    fit(context, gradient, modules[0])
    fit(context, synclab.ModelAveragingStrategy(every=1, route=make(name)), modules[1])
    return [(weights(module.net), module.wide.detach()) for module in modules]


@each_route
@pytest.mark.slow(keep="ps|striped|bml")
def test_both_engines_equal_one_process_on_the_whole_batch(name):
    results = on_ranks(4, trained, name)
    assert_same_bits(results)
    for net, wide in results[0]:
        assert_close(net, one_process(4, 8))
        assert_close(wide, torch.full((5, 3), -8 * 0.1 * 1.5, dtype=torch.float64))


def buffers(context, name):
    route, held = connected(name, context.worker.node), []
    for count in (10_000, 10_000, 2_000_000, 2_000_000):
        route.sum(torch.zeros(count))
        slots = route._pipeline._slots.values()
        tensors = [buffer for slot in slots for buffer in slot.buffers.values()]
        held.append(
            (sum(each.nbytes for each in tensors) / (4 * count), [each.data_ptr() for each in tensors])
        )
    return held


@pytest.mark.parametrize("name", NAMES[1:])
@pytest.mark.slow
def test_buffers_are_reused_and_smaller_than_the_gradient(name):
    for held in on_ranks(4, buffers, name)[name == "ps" :]:
        assert held[0] == held[1] and held[2] == held[3] and all(share <= 1 for share, _ in held)


def bytes_on_ports(context, name):
    route = connected(name, context.worker.node, context.cluster.network.port_names)
    flat = torch.ones(500_000)
    before = port_bytes()
    # A node's devices share its ports, so none may send before all have read the counters.
    dist.barrier(group=context.control)
    with Traffic() as traffic:
        route.sum(flat)
        dist.barrier(group=context.control)
        payload = traffic.sent()
    assert flat.eq(len(context.cluster.workers)).all()
    return payload, {port: count - before[port] for port, count in port_bytes().items()}


@pytest.mark.parametrize(
    ("name", "nodes", "devices", "topology", "shares"),
    [
        ("ring", 4, 1, "switch", [1.5, 0]),
        ("sharded_ps", 3, 2, "switch", [4 / 3, 0]),
        ("striped", 4, 1, "switch", [0.75, 0.75]),
        ("bml", 4, 2, "bcube", [0.75, 0.75]),
        ("bml", 9, 1, "bcube", [8 / 9, 8 / 9]),
        ("bml", 8, 1, "bcube", [7 / 12] * 3),
    ],
)
def test_each_port_carries_what_theory_gives_once_for_each_node(
    emulator, name, nodes, devices, topology, shares
):
    network = {"topology": topology, "ports": len(shares), "bandwidth": "200 Mbit/s"}
    ranks = on_ranks(Cluster(nodes=nodes, devices_per_node=devices, network=network), bytes_on_ports, name)
    for first in range(0, len(ranks), devices):
        payloads, on_ports = zip(*ranks[first : first + devices], strict=True)
        payload = sum(payloads, Counter())
        assert not payload["forwarded"]
        for number, share in enumerate(shares):
            port = f"eth{number}"
            assert payload[port] == pytest.approx(share * 2e6, rel=0.01)
            assert on_ports[0][port] >= share * 2e6


def round_trip(context):
    dist.barrier(group=context.control)
    start, token = time.monotonic(), torch.zeros(1)
    for source in (0, 3):
        dist.broadcast(token.add_(1), source)
    return time.monotonic() - start, float(token)


def test_latency_delays_each_hop_and_a_bcube_forwards_other_traffic(emulator):
    network = {"topology": "bcube", "ports": 2, "latency": "30 ms"}
    seconds, token = on_ranks(Cluster(nodes=4, network=network), round_trip)[0]
    # Nodes 0 and 3 share no switch, so there and back is four hops or more.
    assert seconds > 4 * 0.03 and token == 2


def refused(context, interfaces):
    with pytest.raises(ValueError) as refusal:
        fit(context, synclab.BMLStrategy(interfaces=interfaces[context.worker.rank]), Toy())
    return str(refusal.value)


def test_a_node_count_that_is_no_power_is_refused_with_those_that_are():
    assert all("such as 4, 9, 16, 25, not 3" in text for text in on_ranks(3, refused, [[LOOPBACK] * 2] * 3))


def test_an_unknown_interface_on_one_rank_stops_all_with_the_real_names(emulator):
    for text in on_ranks(Cluster(nodes=2), refused, [["eth0"], ["eht0"]]):
        assert "On rank 1" in text and "Did you mean 'eth0'? Choices: ctl0, eth0, lo." in text


def deserted(context, name):
    route = connected(name, context.worker.node)
    if context.worker.rank == 2:
        route.close()
    else:
        route.sum(torch.ones(1_000_000))


@pytest.mark.parametrize("name", ["ring", "bml"])
def test_a_peer_that_leaves_is_an_error_not_a_hang(name):
    with pytest.raises(Crash, match=r"rank \d failed"):
        on_ranks(4, deserted, name)
