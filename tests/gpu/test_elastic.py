"""Elastic nodes on a GPU, of which one is killed and started again."""

import pytest
import torch

from tests.elastic.jobs import Job, network, one_process, weights
from tests.elastic.lives import Cluster, wait_until
from tests.elastic.test_doors import DOORS, assert_ddps_model


@pytest.fixture(autouse=True)
def on_a_gpu(device):
    if device.type != "cuda":
        pytest.skip("On CPUs, tests/elastic shows this.")


def lose_and_admit_rank_zero(cluster):
    cluster.found(hold=14, rank_0=("kill", "step", 6))
    cluster.reach(1, 14)
    wait_until(lambda: not cluster.nodes[0].is_alive)
    cluster.admit(cluster.node(0))


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.slow
def test_an_elastic_job_keeps_ddps_updates(tmp_path, door):
    if door == "hf":
        pytest.importorskip("transformers", minversion="5.3")
    with Cluster(Job(tmp_path, door, "Auto", epochs=3, accelerator="cuda")) as cluster:
        lose_and_admit_rank_zero(cluster)
        assert_ddps_model(cluster, [0, 1, 2])


@pytest.mark.parametrize(
    ("algorithm", "arguments"), [("PartialAveraging", {}), ("DiLoCo", {"every": 4, "codec": "int8"})]
)
@pytest.mark.slow
def test_elastic_replicas_end_with_one_model_that_has_moved_as_ddps_does(tmp_path, algorithm, arguments):
    job = Job(tmp_path, "loop", algorithm, arguments, epochs=3, seconds=0.01, accelerator="cuda")
    with Cluster(job) as cluster:
        lose_and_admit_rank_zero(cluster)
        finals = cluster.finish()
    assert sorted(finals) == [0, 1, 2]
    assert all(torch.equal(each, finals[0]) for each in finals.values())
    start = weights(network(job))
    assert torch.cosine_similarity(finals[0] - start, one_process(job) - start, dim=0) > 0.6
