"""Real processes are killed, frozen and started again. The oracle is one process on DDP's batches."""

import pytest
import torch

from tests.elastic.jobs import Job, one_process
from tests.elastic.lives import Cluster, wait_until

DOORS = "loop", "lightning", "hf"


def assert_ddps_model(cluster, ranks):
    finals = cluster.finish()
    assert sorted(finals) == ranks
    assert all(torch.equal(each, finals[ranks[0]]) for each in finals.values())
    torch.testing.assert_close(finals[ranks[0]], one_process(cluster.job), atol=1e-8, rtol=0)


@pytest.mark.slow(keep="(loop-2|lightning-1|hf-2)")
@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize("door", DOORS)
def test_rank_zero_is_killed_in_an_exchange_and_comes_back(tmp_path, door, accumulate):
    with Cluster(Job(tmp_path, door, epochs=4 * accumulate, accumulate=accumulate)) as cluster:
        cluster.found(hold=14, rank_0=("kill", "data", 30))
        cluster.reach(1, 14)
        wait_until(lambda: not cluster.nodes[0].is_alive)
        cluster.admit(cluster.node(0))
        assert_ddps_model(cluster, [0, 1, 2])
        assert "rank 0 has left: its connection closed" in cluster.nodes[1].log
        assert "rank 0 has joined" in cluster.nodes[1].log


@pytest.mark.slow(keep="lightning")
@pytest.mark.parametrize("door", DOORS)
def test_a_frozen_node_is_left_behind_and_joins_again_in_the_same_process(tmp_path, door):
    with Cluster(Job(tmp_path, door, epochs=2, timeout=100, workers=1)) as cluster:
        cluster.found(hold=14, rank_1=("freeze", "data", 20))
        cluster.let_time_out(1)
        cluster.reach(0, 14)
        cluster.admit(cluster.nodes[1])
        assert_ddps_model(cluster, [0, 1, 2])
        assert "rank 1 has left: it was silent for 100 s" in cluster.nodes[0].log


@pytest.mark.slow
@pytest.mark.parametrize("door", DOORS)
def test_a_new_rank_joins_rounds_and_all_end_with_one_model(tmp_path, door):
    job = Job(tmp_path, door, "DiLoCo", {"every": 5, "codec": "int8"}, epochs=4, seconds=0.02, norm=True)
    with Cluster(job) as cluster:
        cluster.found(hold=14)
        cluster.reach(0, 14)
        cluster.admit(cluster.node(3))
        finals = cluster.finish()
        assert sorted(finals) == [0, 1, 2, 3]
        assert all(torch.equal(each, finals[0]) for each in finals.values())


@pytest.mark.slow(keep="loop")
@pytest.mark.parametrize("door", DOORS)
def test_without_a_coordinator_rank_zero_stops_the_job_and_its_checkpoint_goes_on(tmp_path, door):
    with Cluster(Job(tmp_path, door, epochs=2), coordinator=False) as cluster:
        cluster.found(rank_2=("kill", "step", 3), rank_0=("kill", "step", 17))
        assert cluster.finish() == {}
        assert "Rank 0 is lost" in cluster.nodes[1].error and "synclab coordinator" in cluster.nodes[1].error
        cluster.restarts = True
        last = {"loop": "last", "lightning": "last.ckpt", "hf": "checkpoint-15"}[door]
        for rank in range(3):
            cluster.node(rank, resume=str(tmp_path / last) if rank == 1 else None).start()
        assert_ddps_model(cluster, [0, 1, 2])


@pytest.mark.slow(keep="lightning-sum")
@pytest.mark.parametrize("changes", [{"reduction": "sum"}, {"norm": True}], ids=["sum", "norm"])
@pytest.mark.parametrize("door", DOORS[1:])
def test_a_loss_that_is_no_mean_over_samples_still_makes_ddps_updates(tmp_path, door, changes):
    with Cluster(Job(tmp_path, door, epochs=1, **changes)) as cluster:
        cluster.found(rank_1=("kill", "step", 3))
        assert_ddps_model(cluster, [0, 2])


@pytest.mark.slow
def test_the_next_leader_goes_on_in_the_same_mlflow_run_and_writes_the_checkpoints(tmp_path):
    from mlflow import MlflowClient

    client = MlflowClient(uri := f"sqlite:///{tmp_path}/runs.db")
    experiment = client.create_experiment("lightning_logs", str(tmp_path / "artifacts"))
    with Cluster(Job(tmp_path, "lightning", epochs=2, tracking=uri)) as cluster:
        cluster.found(rank_0=("kill", "step", 7))
        assert_ddps_model(cluster, [1, 2])
    (run,) = client.search_runs([experiment])
    assert run.info.status == "FINISHED" and run.data.metrics["synclab/nodes"] == 2
    assert "rank 0 has left: its connection closed, so its process has ended" in run.data.tags.values()
    assert {each.step for each in client.get_metric_history(run.info.run_id, "loss_step")} >= set(
        range(7, 24)
    )
    assert torch.load(tmp_path / "last.ckpt", weights_only=False)["global_step"] == 20


@pytest.mark.slow
def test_a_node_that_raises_and_saves_leaves_at_once_and_says_why(tmp_path):
    with Cluster(Job(tmp_path, "lightning", ranks=2, epochs=1, saves_on_exception=True)) as cluster:
        cluster.found(rank_0=("error", "step", 3))
        assert_ddps_model(cluster, [1])
        assert "rank 0 has left: it raised OSError('The disk is gone.')" in cluster.nodes[1].log
