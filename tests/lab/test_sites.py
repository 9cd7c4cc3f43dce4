"""Sites in a cluster file, and their emulated links. No host, however fast, can beat a link."""

import itertools
import os
import socket
import threading
import time
from contextlib import suppress

import pytest

from synclab.lab.cluster import namespaces, network
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.sites import Link
from synclab.lab.config.slowness import slowness_of, with_bandwidth
from synclab.lab.errors import UsageError
from synclab.lab.isolation import isolated
from synclab.lab.runs.folder import RunFolder
from tests.lab.support import plan
from tests.lab.test_written_files import spec_of

# With this option one send makes a batch of packets, as TCP does.
UDP_SEGMENT = 103
OFFICE = {"name": "office", "nodes": [0, 1], "bandwidth": "8 Mbit/s", "latency": "5 ms"}
HOME = {"nodes": [3], "up": "4 Mbit/s", "down": "400 Mbit/s", "latency": "15 ms"}
POOL = Cluster(nodes=4, network={"latency": "1 ms", "sites": [OFFICE, HOME]})


def test_a_path_has_its_narrowest_rate_and_the_sum_of_its_latencies():
    path = POOL.network.path
    assert path(0, 1) == Link(100e6, 100e6, 0.001)
    assert path(0, 2) == Link(8e6, 8e6, 0.006)
    assert path(3, 2) == Link(4e6, 100e6, 0.016)
    assert path(0, 3) == Link(8e6, 4e6, 0.021)
    lossy = Cluster(nodes=2, network={"loss": "10%", "sites": [{"nodes": [1], "loss": "50 %"}]})
    assert lossy.network.path(0, 1).loss == pytest.approx(0.55)


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ({"sites": [{"nodes": [0, 1]}, {"nodes": [1]}]}, "node 1 twice"),
        ({"sites": [{"nodes": [4]}]}, "run from 0 to 3"),
        ({"sites": [{"nodes": []}]}, "needs a node"),
        ({"sites": [{"nodes": [0, 1, 2, 3]}]}, "holds every node"),
        ({"sites": [{"nodes": [0], "name": "a"}, {"nodes": [1], "name": "a"}]}, "Two sites are named"),
        ({"sites": [{"nodes": [0], "up": "1 Mbit/s"}]}, "both up and down"),
        ({"sites": [HOME | {"slowness": 5}]}, "same as slowness"),
        ({"sites": [{"nodes": [0], "los": "1%"}]}, "loss"),
        ({"sites": [OFFICE], "topology": "bcube", "ports": 2}, "BCube"),
        ({"sites": [OFFICE], "ports": 2}, "one port"),
        ({"loss": 1}, "'1%'"),
        ({"loss": "100%"}, "50% at most"),
    ],
)
def test_nonsense_is_refused_with_its_cause(links, message):
    with pytest.raises(UsageError, match=message):
        Cluster.checked({"nodes": 4, "network": links})


def test_a_real_cluster_may_describe_its_sites_but_not_set_them():
    real = Cluster(nodes=4, launcher="torchrun", network={"loss": 0.01, "sites": [OFFICE, HOME]})
    assert Cluster.checked(real.model_dump()) == real
    assert "node 3 behind a link (4 Mbit/s up and 400 Mbit/s down, 15 ms latency)" in real.in_words()
    with pytest.raises(ValueError, match="not a slowness"):
        Cluster(nodes=4, launcher="slurm", network={"sites": [{"nodes": [0], "slowness": 5}]})


def test_sites_follow_their_cluster_when_it_changes():
    assert POOL.with_node_in_front().network.path(1, 4) == POOL.network.path(0, 3)
    assert POOL.with_node_in_front().network.site_of(0) is None
    assert POOL.restricted("node").network.sites == []
    assert with_bandwidth(POOL, 10e6).network.path(0, 3) == Link(0.8e6, 0.4e6, 0.021)


def test_the_lowest_rate_is_that_of_the_narrowest_path():
    homes = [{"nodes": [node], "bandwidth": "1 Gbit/s"} for node in range(2)]
    for cluster in (POOL, *(Cluster(nodes=nodes, network={"sites": homes}) for nodes in (2, 3))):
        links = cluster.network
        paths = [links.path(*pair) for pair in itertools.permutations(range(cluster.nodes), 2)]
        assert links.lowest_rate(cluster.nodes) == min(path.up for path in paths)


def test_a_sites_slowness_sets_its_rate_until_a_bandwidth_overrides_it(emulator):
    (run,) = plan("task=transformer", "cluster=two_sites", "algorithm=ddp").runs.values()
    # Each of eight nodes sends 7/4 of 109,184 floats, and a step takes 148 ms.
    at_one = 7 / 4 * 32 * 109_184 / 0.148
    links = run.spec.cluster.network
    assert links.path(0, 3).up == pytest.approx(at_one, rel=1e-3)
    assert links.path(0, 4).up == pytest.approx(at_one / 200, rel=1e-3)
    assert links.path(0, 4).latency == 0.148
    assert slowness_of(run.spec) == 200
    (site,) = spec_of(
        "cluster=one_slow_link", "cluster.network.sites.0.bandwidth=1Mbps"
    ).cluster.network.sites
    assert site.slowness is None


@pytest.mark.parametrize(
    ("setting", "message"), [("timing=predicted", "need emulated links"), ("algorithm=bml", "several ports")]
)
def test_a_run_that_would_ignore_the_sites_is_refused(setting, message):
    with pytest.raises(UsageError, match=message):
        plan("task=transformer", "cluster=one_slow_link", "algorithm=ddp", setting)


class Wires:
    """An emulated network whose nodes are sockets of this process."""

    def __init__(self, cluster, seed=0):
        self.cluster = cluster
        self.hosts, relay, self.set_bandwidth = network.build(cluster.nodes, cluster.network, seed)
        self.switches = namespaces.current_network()
        threading.Thread(target=relay.serve, daemon=True).start()

    def socket(self, node, kind):
        with namespaces.inside_network(self.hosts[node]):
            made = socket.socket(type=kind)
        made.bind((network.node_address(node, self.cluster.nodes, self.cluster.network), 0))
        made.settimeout(60)
        return made

    def transfer(self, source, target, size):
        """The seconds that TCP takes for so many bytes, once it is connected."""
        listener = self.socket(target, socket.SOCK_STREAM)
        listener.listen()
        sender = self.socket(source, socket.SOCK_STREAM)
        sender.connect(listener.getsockname())
        receiver, _ = listener.accept()
        began = time.monotonic()
        threading.Thread(target=sender.sendall, args=(bytes(size),)).start()
        while size:
            size -= len(receiver.recv(size))
        return time.monotonic() - began

    def uplinks(self):
        return network.uplink_bytes(self.cluster.network, self.switches)


def uses_the_pool():
    wires = Wires(POOL)
    wires.transfer(0, 1, 500_000)
    assert wires.uplinks()["office"]["up"] < 1000
    assert wires.transfer(1, 2, 100_000) > 0.9 * 100_000 / 1e6
    assert 100_000 < wires.uplinks()["office"]["up"] < 150_000
    assert wires.uplinks()["office"]["down"] < 10_000
    assert wires.transfer(3, 2, 100_000) > 0.9 * 100_000 / 0.5e6
    assert 100_000 < wires.uplinks()["node 3"]["up"] < 150_000
    for source, target in itertools.permutations(range(4), 2):
        assert wires.transfer(source, target, 1) > POOL.network.path(source, target).latency
    wires.set_bandwidth(10e6)
    assert wires.transfer(2, 0, 20_000) > 0.8 * 20_000 / 0.1e6


def test_uplinks_are_shaped_delayed_and_counted(emulator):
    isolated(f"{__name__}:uses_the_pool")


def pulls_cables():
    wires = Wires(POOL)
    for node in (1, 3):
        network.plug(node, 4, POOL.network, connected=False)
        receiver = wires.socket(node, socket.SOCK_DGRAM)
        receiver.settimeout(0.1)
        wires.socket(0, socket.SOCK_DGRAM).sendto(b"lost", receiver.getsockname())
        with pytest.raises(TimeoutError):
            receiver.recv(10)
        wires.transfer(0, 2, 1)
        network.plug(node, 4, POOL.network, connected=True)
    # Node 1 is back on its own site's switch, not on the main one.
    wires.transfer(1, 0, 100_000)
    assert wires.uplinks()["office"]["down"] < 10_000
    wires.transfer(3, 0, 1)


def test_a_cut_takes_one_node_from_its_site_and_puts_it_back(emulator):
    isolated(f"{__name__}:pulls_cables")


def lost_packets(seed):
    """Which of 1,000 numbered packets do not arrive. The sender hands them to its kernel four at a time."""
    # Each core has a queue of its own, so on two of them packets could overtake each other.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    site = {"nodes": [0, 1], "loss": "20%"}
    wires = Wires(Cluster(nodes=3, network={"bandwidth": "1 Gbit/s", "sites": [site]}), seed)
    receiver = wires.socket(2, socket.SOCK_DGRAM)
    receiver.setblocking(False)
    sender = wires.socket(0, socket.SOCK_DGRAM)
    sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 2)
    missing = set(range(1000))
    first = 0
    # Packets keep their order, so once one past the thousand has come, no more of those will.
    latest = -1
    while latest < 1000:
        if first < latest + 60:
            numbers = range(first, first + 4)
            sender.sendto(b"".join(number.to_bytes(2, "big") for number in numbers), receiver.getsockname())
            first += 4
        with suppress(BlockingIOError):
            latest = int.from_bytes(receiver.recv(2), "big")
            missing.discard(latest)
    return missing


def test_loss_is_seeded_and_strikes_single_packets(emulator):
    lost, again, other = (isolated(f"{__name__}:lost_packets", seed) for seed in (0, 0, 1))
    assert lost == again != other
    assert 160 < len(lost) < 240
    # If the kernel's batches were lost whole, these would be a fifth of the 250.
    assert sum(lost.issuperset(range(first, first + 4)) for first in range(0, 1000, 4)) < 5


@pytest.mark.slow
def test_a_run_records_the_bytes_between_its_sites(emulator, tmp_path):
    sites = "cluster.network.sites=[{name:east,nodes:[0,1],latency:1ms,loss:0.01},{nodes:[3]}]"
    (run,) = plan("task=transformer", "task.steps=10", "algorithm=ddp", sites).runs.values()
    folder = RunFolder(tmp_path / "run")
    folder.scratch.mkdir(parents=True)
    result = isolated("synclab.lab.runs.train:train_whole", run.spec, folder, "id", True)
    assert "sent" not in result.reason
    # The ring leaves each site once, with 3/2 of the gradient at each step.
    ring = 10 * 1.5 * 4 * 109_184
    assert result.uplink_bytes.keys() == {"east", "node 3"}
    for counts in result.uplink_bytes.values():
        assert ring < counts["up"] < 1.25 * ring
        assert ring < counts["down"] < 1.25 * ring
