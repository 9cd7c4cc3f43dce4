"""Plain loops in threads, over real connections."""

import math
import socket
import time
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import pytest
import torch

from synclab.groups.elastic import admission, membership
from synclab.groups.elastic.attempt import Attempt
from synclab.groups.elastic.mesh import Mesh
from synclab.net import handshake
from tests.elastic import jobs
from tests.elastic.jobs import Job
from tests.elastic.lives import Cluster, Thread, threads, wait_until
from tests.elastic.test_doors import assert_ddps_model
from tests.support import HANG_SECONDS


@contextmanager
def running(job, coordinator=True, **founding):
    with threads(), Cluster(job, Thread, coordinator=coordinator) as cluster:
        cluster.found(**founding)
        yield cluster


@pytest.mark.slow
def test_a_node_that_alone_has_acted_on_an_exchange_gives_that_step_up(tmp_path):
    gather = Attempt.gather

    def cut_off_before_confirming(attempt, value, topic="note"):
        life = getattr(Thread.local, "life", None)
        if topic == "holds" and life is not None and life.rank == 0 and life.shared.step == 2:
            others = [name for name in attempt.names if name != attempt.name]
            view, confirmation = attempt.view.number, f"{attempt.lane}:holds"
            wait_until(lambda: all(life.mesh.has(view, name, confirmation) for name in others))
            life.freeze()
        return gather(attempt, value, topic)

    job = Job(tmp_path, epochs=2, timeout=1)
    with patch.object(Attempt, "gather", cut_off_before_confirming), running(job, hold=8) as cluster:
        cluster.reach(1, 8)
        assert cluster.nodes[0].shared.step == 3
        cluster.admit(cluster.nodes[0])
        assert_ddps_model(cluster, [0, 1, 2])


def refuse_after_an_exchange(job, rank, life, net):
    jobs.attach(job, rank, life, net, *jobs.optimizer_and_schedule(net))
    life.is_in_last_exchange = True
    life.group.gather(None)
    error = ValueError("Every rank refuses this.")
    life.group.report_error(error)
    raise error


@pytest.mark.slow
def test_an_error_that_all_raise_is_not_hidden_by_the_loss_of_rank_zero(tmp_path, monkeypatch):
    gather = Attempt.gather

    def lag_behind_rank_zero(attempt, value, topic="note"):
        values = gather(attempt, value, topic)
        life = Thread.local.life
        if topic == "holds" and life.rank == 1 and hasattr(life, "is_in_last_exchange"):
            wait_until(lambda: life.mesh.closed)
            time.sleep(0.5)
        return values

    monkeypatch.setattr(Attempt, "gather", lag_behind_rank_zero)
    # So that a busy host cannot use it up.
    monkeypatch.setattr(membership, "_OWN_ERROR_SECONDS", HANG_SECONDS)
    with running(Job(tmp_path, refuse_after_an_exchange, ranks=2), coordinator=False) as cluster:
        cluster.finish()
    assert [life.error.splitlines()[-1] for life in cluster.lives] == [
        "ValueError: Every rank refuses this."
    ] * 2


def diloco_in_one_process(job, every, rate, momentum):
    dataset, theta = jobs.data(job), jobs.network(job)
    outer = torch.optim.SGD(theta.parameters(), rate, momentum, nesterov=True)
    nets = [jobs.network(job) for _ in range(job.ranks)]
    inner = list(map(jobs.optimizer_and_schedule, nets))
    batches = (each for epoch in range(job.epochs) for each in jobs.batches_of_ddp(job, epoch))
    for step, of_each_rank in enumerate(batches, 1):
        for net, parts, samples in zip(nets, inner, of_each_rank, strict=True):
            net.zero_grad()
            jobs.loss_of(job, net, *dataset[samples]).backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), jobs.CLIP)
            for part in parts:
                part.step()
        if step % every == 0:
            for own, *others in zip(theta.parameters(), *(net.parameters() for net in nets), strict=True):
                own.grad = (own - torch.stack(others).mean(0)).detach()
            outer.step()
            for net in nets:
                net.load_state_dict(theta.state_dict())
    return jobs.weights(theta)


def test_with_batch_norm_a_loop_gets_the_lost_batches_whole(tmp_path):
    with running(Job(tmp_path, epochs=1, norm=True), rank_1=("kill", "step", 3)) as cluster:
        assert_ddps_model(cluster, [0, 2])


def test_a_slow_node_gets_a_smaller_share_and_the_updates_stay_ddps(tmp_path):
    sizes = []

    def on_batch(life, inputs):
        sizes.extend([len(inputs)] * (life.rank == 1))
        time.sleep(0.005 * len(inputs) * (life.rank == 1))
        return 1.0

    job = Job(tmp_path, "loop", "BatchOrchestration", batch_size=8)
    with patch.object(Thread, "on_batch", on_batch), running(job) as cluster:
        assert_ddps_model(cluster, [0, 1, 2])
    assert sizes[0] == 8 > min(sizes)


def test_undisturbed_rounds_are_diloco(tmp_path):
    with running(Job(tmp_path, "loop", "DiLoCo", {"every": 4}, epochs=2)) as cluster:
        torch.testing.assert_close(cluster.finish()[1], diloco_in_one_process(cluster.job, 4, 0.7, 0.9))


def test_the_samples_of_a_lost_round_are_trained_on_by_the_others(tmp_path):
    seen = {rank: [] for rank in range(3)}

    def on_batch(life, inputs):
        seen[life.rank] += inputs[:, 0].tolist()
        return 1.0

    job = Job(tmp_path, "loop", "ModelAveraging", {"every": 4}, epochs=1, samples=360)
    with patch.object(Thread, "on_batch", on_batch), running(job, rank_2=("kill", "step", 7)) as cluster:
        assert sorted(cluster.finish()) == [0, 1]
    # Its first round counts, and the three steps after that do not.
    kept = seen[0] + seen[1] + seen[2][: 4 * job.batch_size]
    assert sorted(kept) == sorted(jobs.data(job).tensors[0][:, 0].tolist())


def test_a_device_that_stays_not_finite_is_named_and_leaves_and_no_sample_is_lost(tmp_path, caplog):
    with running(Job(tmp_path, epochs=1), rank_0=("not finite", "step", 4)) as cluster:
        assert_ddps_model(cluster, [1, 2])
    assert "not finite 3 times in a row" in cluster.nodes[0].error
    assert "rank 0's update is not finite" in caplog.text
    saved = torch.load(tmp_path / "last" / "checkpoint.pt")
    assert saved["step"] == 10 and all(each.isfinite().all() for each in saved["model"].values())


def test_in_rounds_too_a_device_that_is_not_finite_poisons_nothing(tmp_path):
    job = Job(tmp_path, "loop", "DiLoCo", {"every": 2, "codec": "int8"}, epochs=2, norm=True)
    with running(job, rank_0=("not finite", "step", 4)) as cluster:
        finals = cluster.finish()
    assert sorted(finals) == [1, 2] and finals[1].isfinite().all() and torch.equal(finals[1], finals[2])


def test_a_bad_sample_skips_its_step_and_evicts_nobody(tmp_path, caplog):
    job = Job(tmp_path, epochs=3)
    bad = jobs.data(job).tensors[0][5, 0]
    on_batch = lambda life, inputs: math.nan if bad in inputs[:, 0] else 1.0  # noqa: E731
    with patch.object(Thread, "on_batch", on_batch), running(job) as cluster:
        finals = cluster.finish()
    assert sorted(finals) == [0, 1, 2] and finals[0].isfinite().all() and torch.equal(finals[0], finals[2])
    assert caplog.text.count("so it is skipped") == job.epochs * job.ranks


def test_a_node_that_is_busy_for_longer_than_the_time_out_stays(tmp_path, caplog):
    with running(Job(tmp_path, epochs=1, timeout=0.5), hold=1, held=[1]) as cluster:
        cluster.reach(1, 1)
        cluster.nodes[0]._thread.join(1.5)
        cluster.release()
        assert_ddps_model(cluster, [0, 1, 2])
    assert "has left" not in caplog.text


def test_rank_zero_when_cut_off_trains_no_second_model_though_it_is_the_coordinator(tmp_path):
    note_closed = Mesh._note_closed

    def once_mended(mesh, name):
        """A connection's end does not cross a cut either."""
        wait_until(lambda: not mesh.life.is_cut)
        note_closed(mesh, name)

    with (
        patch.object(Mesh, "_note_closed", once_mended),
        running(Job(tmp_path, timeout=0.5), coordinator=False, rank_0=("freeze", "step", 3)) as cluster,
    ):
        wait_until(lambda: not cluster.nodes[1].is_alive and not cluster.nodes[2].is_alive)
        wait_until(lambda: len(cluster.nodes[0].mesh.on_news.__self__._were_silent) == 2)
        cluster.nodes[0].thaw()
        assert cluster.finish() == {}
    assert cluster.nodes[0].shared.step == 3
    assert all("Rank 0" in life.error for life in cluster.lives)


def test_a_restarted_coordinator_learns_the_job_from_its_nodes(tmp_path):
    from synclab.groups.elastic.coordinator import Coordinator

    with running(Job(tmp_path, timeout=1), hold=2) as cluster:
        cluster.reach(0, 2)
        cluster.coordinator.close()
        cluster.nodes[2].arm("kill", "step", 3)
        cluster.release()
        wait_until(lambda: not cluster.nodes[2].is_alive)
        cluster.coordinator = Coordinator(*cluster.coordinator.address, jobs.SECRET.encode())
        assert_ddps_model(cluster, [0, 1])


def test_strangers_and_nodes_of_other_jobs_are_refused_and_the_job_goes_on(tmp_path):
    with running(Job(tmp_path, ranks=2, epochs=1), hold=1, held=[0]) as cluster:
        cluster.reach(0, 1)
        for address in (cluster.coordinator.address, *cluster.nodes[0].mesh.own.addresses):
            with pytest.raises(handshake.Refused, match="another SYNCLAB_SECRET"):
                handshake.dial(address, b"a guess", 5)
            with socket.create_connection(address) as stranger:
                stranger.sendall(b"GET / HTTP/1.1\r\nHost: synclab\r\n\r\n")
        other = cluster.node(2, algorithm="DiLoCo").start()
        wait_until(lambda: not other.is_alive)
        with patch.object(jobs, "SECRET", "another job's long secret"):
            stranger = cluster.node(3).start()
            wait_until(lambda: not stranger.is_alive)
        cluster.release()
        assert_ddps_model(cluster, [0, 1])
    assert "the algorithm is GradientSync there, but DiLoCo here" in other.error
    assert "same SYNCLAB_SECRET" in stranger.error


def test_a_job_goes_on_from_its_checkpoint_with_its_outer_momentum(tmp_path):
    job = Job(tmp_path, "loop", "DiLoCo", {"every": 5}, ranks=1, epochs=1, samples=40)
    with running(job):
        wait_until((tmp_path / "life 0.0.pt").exists)
    with running(replace(job, folder=tmp_path / "on", epochs=2, resume=tmp_path / "last")) as cluster:
        torch.testing.assert_close(cluster.finish()[0], diloco_in_one_process(cluster.job, 5, 0.7, 0.9))


@pytest.mark.slow
def test_a_job_that_is_started_again_at_once_takes_nothing_from_the_dead_one(tmp_path):
    with running(Job(tmp_path, timeout=1.5), hold=25) as cluster:
        cluster.reach(0, 25)
        for life in cluster.lives:
            life.stop()
        cluster.restarts = True
        cluster.job, cluster.nodes, cluster.lives = replace(cluster.job, ranks=2), {}, []
        cluster.found()
        assert_ddps_model(cluster, [0, 1])


def test_after_a_job_a_lost_rank_goes_home_and_any_other_waits_for_a_new_job(tmp_path):
    with (
        patch.object(admission, "_LATE_SECONDS", 0.1),
        running(Job(tmp_path, epochs=1), rank_2=("kill", "step", 2)) as cluster,
    ):
        assert_ddps_model(cluster, [0, 1])
        late = cluster.node(2).start()
        wait_until(lambda: not late.is_alive)
        assert not late.error and late.weights is None
        cluster.restarts = True
        first = cluster.node(1).start()
        first._thread.join(0.5)
        for rank in (0, 2):
            cluster.node(rank).start()
        finals = cluster.finish()
    assert sorted(finals) == [0, 1, 2] and torch.equal(finals[0], finals[2])
