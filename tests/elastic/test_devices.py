"""Nodes of two devices. The oracles are one process, and the same job on a fixed group."""

from dataclasses import replace

import pytest
import torch

from tests.elastic.jobs import Job
from tests.elastic.lives import Cluster, wait_until
from tests.elastic.test_doors import DOORS, assert_ddps_model
from tests.strategies.variants import OnASlowLink

METHODS = {
    "diloco": ("DiLoCo", {"every": 4, "codec": "int8"}),
    "partial": ("PartialAveraging", {"every": 2.5}),
    "sparse": ("SparseLoCo", {"every": 3}),
    "auto": (OnASlowLink, {"lossy": True}),
}


@pytest.mark.slow(keep="lightning")
@pytest.mark.parametrize("door", DOORS)
def test_a_node_is_lost_with_one_device_and_comes_back_whole(tmp_path, door):
    with Cluster(Job(tmp_path, door, ranks=4, devices=2, epochs=3)) as cluster:
        cluster.found(hold=14, rank_1=("kill", "data", 30))
        cluster.reach(2, 14)
        wait_until(lambda: not cluster.nodes[0].is_alive)
        assert "Start all of the node's processes again" in cluster.nodes[0].error
        assert "rank 0 has left: its node has lost rank 1" in cluster.nodes[2].log
        cluster.admit(cluster.node(0), cluster.node(1))
        assert_ddps_model(cluster, [0, 1, 2, 3])


@pytest.mark.slow(keep="partial")
@pytest.mark.parametrize("name", [*METHODS, "following"])
def test_the_last_node_trains_on_until_the_other_is_back(tmp_path, name):
    method = METHODS.get(name, ("PartialAveraging", {}))
    with Cluster(Job(tmp_path, "loop", *method, ranks=4, devices=2, epochs=6, seconds=0.01)) as cluster:
        cluster.found(hold=30, rank_2=("kill", "step", 12))
        cluster.reach(0, 30)
        wait_until(lambda: not cluster.nodes[3].is_alive)
        assert not cluster.nodes[0].error
        cluster.admit(cluster.node(2), cluster.node(3))
        finals = cluster.finish()
    assert sorted(finals) == [0, 1, 2, 3] and all(torch.equal(each, finals[0]) for each in finals.values())


@pytest.mark.slow
def test_the_last_node_takes_the_mean_of_its_devices_under_a_codec(tmp_path):
    """Nothing is rounded, since the other node is lost in the first exchange."""
    finals = []
    for codec in (None, "int8"):
        arguments = {"every": 4, "codec": codec}
        job = Job(tmp_path / str(codec), "loop", "DiLoCo", arguments, ranks=4, devices=2, epochs=1)
        with Cluster(job) as cluster:
            cluster.found(rank_2=("kill", "data", 1))
            finals.append(cluster.finish()[0])
    torch.testing.assert_close(*finals)


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_a_node_with_a_frozen_device_joins_again_and_all_validate_one_model(tmp_path, name):
    job = Job(tmp_path, "loop", *METHODS[name], ranks=6, devices=2, epochs=8, timeout=100, seconds=0.01)
    with Cluster(job) as cluster:
        cluster.found(hold=22, rank_3=("freeze", "step", 12))
        cluster.let_time_out(3)
        cluster.reach(0, 22)
        cluster.admit(cluster.nodes[3])
        finals = cluster.finish()
        assert sorted(finals) == list(range(6)) and "rank 2 has joined" in cluster.nodes[0].log
        assert all(torch.equal(each, finals[0]) for each in finals.values())


@pytest.mark.slow(keep="diloco")
@pytest.mark.parametrize("name", ["diloco", "sparse"])
def test_a_node_is_one_replica_as_on_a_fixed_group(tmp_path, name):
    algorithm, arguments = METHODS[name]
    job = Job(tmp_path, "loop", algorithm, arguments, ranks=4, devices=2, epochs=1)
    finals = []
    for each in (job, replace(job, folder=tmp_path / "fixed", elastic=False)):
        with Cluster(each) as cluster:
            cluster.found()
            finals.append(cluster.finish()[3])
    torch.testing.assert_close(*finals, atol=1e-6, rtol=0)
