"""The doctor's picture of unequal links, against the cluster files that made them."""

import random
from itertools import permutations
from pathlib import Path

import pytest
import torch.distributed as dist
import yaml

from synclab.lab.cluster.description import Cluster
from synclab.lab.doctor import sites
from tests.lab.support import write_conf
from tests.lab.test_doctor import as_a_node
from tests.support import on_ranks

OFFICE = {"nodes": [0, 1], "bandwidth": "100 Mbit/s", "latency": "5 ms"}
HOME = {"nodes": [3], "up": "5 Mbit/s", "down": "20 Mbit/s", "latency": "15 ms", "loss": "2%"}
SHAPES = {
    "alike": (4, []),
    "one slow link": (4, [HOME]),
    "office, server and home": (4, [OFFICE, HOME]),
    "a pair": (2, [HOME | {"nodes": [1]}]),
    "two sites": (6, [OFFICE | {"nodes": [0, 2, 4]}, OFFICE | {"nodes": [1, 3, 5]}]),
    "only far": (4, [{"nodes": [2, 3], "latency": "40 ms"}]),
    "three homes": (3, [HOME | {"nodes": [node], "up": f"{3**node} Mbit/s"} for node in range(3)]),
}


def cluster_of(shape):
    nodes, listed = SHAPES[shape]
    return Cluster(nodes=nodes, network={"bandwidth": "1 Gbit/s", "latency": "0.1 ms", "sites": listed})


def paths_of(cluster, seed=0):
    """As a measurement gives them, each off by up to 3%."""
    draw = random.Random(seed)
    paths = {}
    for pair in permutations(range(cluster.nodes), 2):
        link = cluster.network.path(*pair)
        exact = (link.up, link.latency, link.loss)
        paths[pair] = sites.Measurement(*(value * draw.uniform(0.97, 1.03) for value in exact))
    return paths


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(5))
def test_the_suggested_file_has_the_paths_of_the_true_one(shape, seed):
    true = cluster_of(shape)
    entries = sites.describe_network(paths_of(true, seed), [f"host{node}" for node in range(true.nodes)])
    found = Cluster(nodes=true.nodes, network=entries).network
    assert bool(found.sites) == bool(true.network.sites)
    for pair in permutations(range(true.nodes), 2):
        link = true.network.path(*pair)
        assert found.path(*pair).up == pytest.approx(link.up, rel=0.1)
        assert found.path(*pair).latency == pytest.approx(link.latency, rel=0.1, abs=0.001)
        assert found.path(*pair).loss == pytest.approx(link.loss, abs=0.003)


def test_only_the_paths_that_differ_from_the_file_are_named():
    hosts = ["a", "b", "c", "d"]
    paths = paths_of(cluster_of("one slow link"))
    assert [finding.level for finding in sites.compare(paths, cluster_of("one slow link"), hosts)] == ["ok"]
    notes = sites.compare(paths, cluster_of("alike"), hosts)
    assert len(notes) == 6
    assert all("d (node 3)" in note.text for note in notes)


def examined_to_the_end(context):
    """The doctor's last checks start a process group of their own."""
    dist.destroy_process_group()
    outcome = as_a_node(context, "10.100.0.1", 60, force=True)
    dist.init_process_group("gloo", f"file://{Path.cwd()}/store", rank=context.worker.rank, world_size=3)
    object.__setattr__(context, "control_group", dist.group.WORLD)
    return outcome


@pytest.mark.slow
def test_it_finds_and_names_a_slow_host(emulator):
    home = {"nodes": [2], "up": "2 Mbit/s", "down": "4 Mbit/s", "latency": "5 ms", "loss": "3%"}
    true = Cluster(nodes=3, network={"bandwidth": "100 Mbit/s", "sites": [home]})
    write_conf("cluster/measured", "nodes: 3")
    (status, said), *_ = on_ranks(true, examined_to_the_end)
    assert status == 0, said
    assert "(node 2): " in said.partition("The slowest link is that of")[2]
    assert "The file says 100 Mbit/s" in said
    assert "tcp_congestion_control=bbr" in said
    found = Cluster.checked(yaml.safe_load(Path("conf/cluster/measured.yaml").read_text())).network
    assert [site.nodes for site in found.sites] == [[2]]
    path = found.path(2, 0)
    # A busy machine makes a link slower, and nothing makes it much faster.
    assert path.up < 2.3e6
    assert path.down < 4.6e6
    assert path.latency > 0.003
    assert 0.02 < path.loss < 0.04
