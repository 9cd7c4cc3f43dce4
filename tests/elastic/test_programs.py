"""Programs that train without ``elastic`` do the same with it. The oracle is one process."""

import os
import shutil
import statistics
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import synclab
from synclab.codecs import PowerSGD
from synclab.groups.elastic import attempt, transfer
from synclab.groups.elastic.mesh import Mesh
from tests.elastic import jobs
from tests.elastic.jobs import Job
from tests.elastic.lives import Cluster, Thread, wait_until
from tests.elastic.test_doors import assert_ddps_model
from tests.elastic.test_nodes import diloco_in_one_process, running
from tests.integrations.test_doors import the_manuals_class
from tests.strategies.variants import OnASlowLink
from tests.support import ROOT


def step(job, net, optimizer, schedule, model, batch):
    jobs.loss_of(job, model, *batch).backward()
    nn.utils.clip_grad_norm_(net.parameters(), jobs.CLIP)
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()


@pytest.mark.parametrize("reduction", ["sum", "contrastive"])
def test_a_loops_loss_that_is_no_mean_keeps_ddps_updates_when_a_node_is_lost(tmp_path, reduction):
    job = Job(tmp_path, "loop", "Auto", ranks=4, epochs=1, reduction=reduction)
    with running(job, rank_3=("kill", "step", 2)) as cluster:
        assert_ddps_model(cluster, [0, 1, 2])


@pytest.mark.parametrize("message", [2, 9, 20, 27])
def test_a_loop_may_accumulate_without_no_sync(tmp_path, message):
    job = Job(tmp_path, epochs=1, accumulate=2, uses_no_sync=False)
    with running(job, rank_1=("kill", "data", message)) as cluster:
        assert_ddps_model(cluster, [0, 2])


def with_own_batches(job, rank, life, net):
    parts = jobs.optimizer_and_schedule(net)
    sync = jobs.attach(job, rank, life, net, *parts)
    for of_each_rank in jobs.batches_of_ddp(job, 0):
        step(job, net, *parts, sync.model, jobs.data(job)[of_each_rank[rank]])
        life.on_step(sync.step)
    assert sync.step == 12
    sync.finish()


def test_a_loop_without_shard_trains_on_its_own_batches(tmp_path):
    with running(Job(tmp_path, with_own_batches, epochs=1)) as cluster:
        assert_ddps_model(cluster, [0, 1, 2])


def test_a_node_that_steps_early_while_another_is_lost_leaves_and_nobody_hangs(tmp_path):
    def program(job, rank, life, net):
        parts = jobs.optimizer_and_schedule(net)
        sync = jobs.attach(job, rank, life, net, *parts)
        for of_each_rank in jobs.batches_of_ddp(job, 0):
            batch = jobs.data(job)[of_each_rank[rank]]
            step(job, net, *parts, sync.model, batch)
            life.on_step(sync.step)
            if sync.step == 3:
                wait_until(lambda: len(life.group._transactions.membership.view.names) == 3)
            if sync.step == 3 and rank != 2:
                life.group.gather(None)
        sync.finish()

    with running(Job(tmp_path, program, ranks=4, epochs=1), rank_3=("kill", "step", 3)) as cluster:
        assert sorted(cluster.finish()) == [0, 1]
    assert "since it trained on, while the others came to a collective" in cluster.nodes[2].error


def test_the_trainers_counts_take_nobody_twice_when_a_node_is_lost(tmp_path):
    from synclab.integrations.hf.patches.totals import Totals

    states = {}

    def program(job, rank, life, net):
        sync = jobs.attach(job, rank, life, net, *jobs.optimizer_and_schedule(net))
        life.on_step(1)
        states[rank] = SimpleNamespace(total_flos=0.0)
        trainer = SimpleNamespace(current_flos=100 * (rank + 1), state=states[rank])
        totals = Totals(trainer, sync._sync, batch_index=None)
        totals._own_tokens = 10 * (rank + 1)
        totals.store_flos(stock=None)
        sync.finish()

    with running(Job(tmp_path, program), rank_2=("kill", "step", 1)) as cluster:
        assert sorted(cluster.finish()) == [0, 1]
    assert vars(states[0]) == vars(states[1]) == {"total_flos": 300, "num_input_tokens_seen": 30}


def two_models(job, rank, life, net):
    other = jobs.network(job, seed=rank)
    trained = [(each, *jobs.optimizer_and_schedule(each)) for each in (net, other)]
    syncs = [jobs.attach(job, rank, life, *parts) for parts in trained]
    for of_each_rank in jobs.batches_of_ddp(job, 0):
        for parts, sync in zip(trained, syncs, strict=True):
            step(job, *parts, sync.model, jobs.data(job)[of_each_rank[rank]])
    for sync in syncs:
        sync.finish()
    assert torch.equal(jobs.weights(net), jobs.weights(other))


def test_two_models_may_be_attached(tmp_path):
    with running(Job(tmp_path, two_models, epochs=1), coordinator=False) as cluster:
        assert_ddps_model(cluster, [0, 1, 2])


def with_a_large_buffer(job, rank, life, net):
    net.register_buffer("bank", torch.zeros(100_000))
    parts = jobs.optimizer_and_schedule(net)
    sync = jobs.attach(job, rank, life, net, *parts)
    for batch in sync.shard(DataLoader(jobs.data(job), job.batch_size, shuffle=True)):
        assert net.bank.eq(sync.step).all()
        net.bank += 1 + rank
        step(job, net, *parts, sync.model, batch)
    sync.finish()


def test_a_large_buffer_is_rank_zeros_in_every_step(tmp_path):
    with running(Job(tmp_path, with_a_large_buffer, epochs=1)) as cluster:
        assert_ddps_model(cluster, [0, 1, 2])


def test_the_interface_for_data_need_not_be_the_coordinators(tmp_path):
    job = Job(tmp_path, ranks=2, epochs=1)
    with (
        patch("synclab.groups.elastic.admission.own_address", return_value="127.0.0.2"),
        running(job, coordinator=False) as cluster,
    ):
        assert_ddps_model(cluster, [0, 1])


class CountingRoute(synclab.routes.Ring):
    sums = 0

    def sum(self, flat):
        self.sums += 1
        super().sum(flat)


class Hooked(synclab.algorithms.GradientSync):
    def __init__(self, **elastic):
        super().__init__(route=CountingRoute(), **elastic)
        self.heard = []

    def after_step(self):
        super().after_step()
        group = self.replica.group
        self.heard.append(group.broadcast(SimpleNamespace(rank=group.rank), source=1))
        assert self.route.sums >= len(self.heard) == self.replica.step
        assert self.heard[-1] == SimpleNamespace(rank=1)


def test_a_subclass_keeps_its_hooks_its_route_and_its_broadcasts(tmp_path):
    with running(Job(tmp_path, "loop", Hooked, epochs=1)) as cluster:
        assert_ddps_model(cluster, [0, 1, 2])
    assert len(cluster.nodes[0].sync._sync.algorithm.heard) == 12


def test_the_manuals_own_algorithm_is_the_same_on_either_group_and_outlives_a_node(tmp_path):
    job = Job(tmp_path, "loop", the_manuals_class(), {"every": 2, "pull": 0.2})
    with running(job, hold=14, rank_1=("kill", "data", 9)) as cluster:
        cluster.reach(0, 14)
        cluster.admit(cluster.node(1))
        finals = cluster.finish()
    assert sorted(finals) == [0, 1, 2] and all(torch.equal(each, finals[0]) for each in finals.values())
    trained = jobs.network(job)
    nn.utils.vector_to_parameters(finals[0], trained.parameters())
    losses = [jobs.loss_of(job, net, *jobs.data(job).tensors) for net in (trained, jobs.network(job))]
    assert losses[0] < 0.9 * losses[1]


def test_a_job_that_grows_from_one_node_follows_the_link(tmp_path):
    job = Job(tmp_path, "loop", OnASlowLink, {"lossy": True}, ranks=1, epochs=2, samples=80)
    with running(job, hold=8) as cluster:
        cluster.reach(0, 8)
        cluster.admit(cluster.node(1))
        assert sorted(cluster.finish()) == [0, 1]
    assert all("PartialAveraging" in life.sync._sync.algorithm.stats().explanation for life in cluster.lives)


def test_a_node_that_is_stuck_in_its_loader_is_left_behind(tmp_path, caplog):
    goes_on = threading.Event()

    class Stuck(torch.utils.data.TensorDataset):
        def __getitem__(self, index):
            life = getattr(Thread.local, "life", None)
            if life is not None and life.rank == 1 and life.shared.step == 3:
                goes_on.wait()
            return super().__getitem__(index)

    with patch.object(jobs, "TensorDataset", Stuck), running(Job(tmp_path, epochs=1, timeout=1)) as cluster:
        wait_until(lambda: not cluster.nodes[0].is_alive)
        goes_on.set()
        assert_ddps_model(cluster, [0, 2])
    assert "rank 1 has left: its loader has given no batch" in caplog.text


def test_a_joiner_drives_nobody_out_while_all_wait_for_their_loaders(tmp_path, caplog):
    goes_on = threading.Event()

    class Slow(torch.utils.data.TensorDataset):
        def __getitem__(self, index):
            life = getattr(Thread.local, "life", None)
            if life is not None and life.shared.step == 3:
                goes_on.wait()
            return super().__getitem__(index)

    job = Job(tmp_path, epochs=1, timeout=1)
    with patch.object(jobs, "TensorDataset", Slow), running(job) as cluster:
        for rank in range(3):
            cluster.reach(rank, 3)
        cluster.admit(cluster.node(3))
        time.sleep(1.5 * job.timeout)
        goes_on.set()
        assert_ddps_model(cluster, [0, 1, 2, 3])
    assert "has left" not in caplog.text


def test_a_joiner_waits_for_the_next_step_however_long_that_takes(tmp_path, caplog):
    with running(Job(tmp_path, epochs=1), hold=3) as cluster:
        for rank in range(3):
            cluster.reach(rank, 3)
        with patch.object(attempt, "LONGEST_WAIT_SECONDS", 0):
            cluster.node(3).start()
            wait_until(lambda: len(cluster.coordinator.slots[0].view["members"]) > 3)
            time.sleep(1)
        cluster.release()
        assert_ddps_model(cluster, [0, 1, 2, 3])
    assert "has left" not in caplog.text


@pytest.mark.parametrize(
    ("algorithm", "arguments"),
    [("LocalSGD", {"every": 500}), ("PartialAveraging", {"every": 500, "accelerate": False})],
)
def test_a_mean_during_which_the_other_node_is_lost_is_the_survivors_model(tmp_path, algorithm, arguments):
    own = {}

    def program(job, rank, life, net):
        parts = jobs.optimizer_and_schedule(net)
        sync = jobs.attach(job, rank, life, net, *parts)
        for batch in sync.shard(DataLoader(jobs.data(job), job.batch_size)):
            step(job, net, *parts, sync.model, batch)
        sync._sync.settle()
        own[rank] = jobs.weights(net)
        if rank == 1:
            life.arm("kill", "data")
        sync.finish()

    job = Job(tmp_path, program, algorithm, arguments, ranks=2, samples=16)
    with running(job) as cluster:
        final = cluster.finish()[0]
    moved = (own[0] - jobs.weights(jobs.network(job))).norm()
    assert (final - own[0]).norm() < 0.1 * moved


def test_powersgd_drops_its_errors_when_a_node_is_replaced_within_a_round(tmp_path):
    job = Job(tmp_path, "loop", "DiLoCo", {"every": 8, "codec": "powersgd"}, epochs=1)
    dropped = []
    with (
        patch.object(PowerSGD, "on_ranks_lost", lambda _: dropped.append(Thread.local.life.rank)),
        running(job, hold=10, rank_2=("kill", "step", 9)) as cluster,
    ):
        cluster.reach(0, 10)
        wait_until(lambda: len(cluster.coordinator.slots[0].view["members"]) == 2)
        cluster.admit(cluster.node(2))
        assert sorted(cluster.finish()) == [0, 1, 2]
    assert {0, 1} <= set(dropped)


def test_the_job_trains_on_while_mlflow_is_down(tmp_path, caplog):
    def refuse(*_, **__):
        raise ConnectionError("MLflow is down")

    run = SimpleNamespace(info=SimpleNamespace(run_id="a run"))
    mlflow = SimpleNamespace(active_run=lambda: run, MlflowClient=lambda: SimpleNamespace(log_metric=refuse))
    with (
        patch.dict(sys.modules, mlflow=mlflow),
        running(Job(tmp_path, epochs=1), rank_2=("kill", "step", 3)) as cluster,
    ):
        assert_ddps_model(cluster, [0, 1])
    assert "was not told who left or joined: MLflow is down" in caplog.text


def test_a_joiner_gets_the_state_in_small_messages_and_makes_no_second_copy(tmp_path):
    sizes = []
    made = []

    def empty_tensor(form, own=transfer.empty_tensor):
        made.append(own(form))
        return made[-1]

    with patch.object(transfer, "_MESSAGE_BYTES", 256), running(Job(tmp_path, ranks=2), hold=5) as cluster:
        cluster.reach(0, 5)
        own = Mesh.send

        def send(mesh, path, view, topic, packet):
            sizes.extend([len(packet[1])] * topic.endswith(":state"))
            own(mesh, path, view, topic, packet)

        with patch.object(Mesh, "send", send), patch.object(transfer, "empty_tensor", empty_tensor):
            cluster.admit(cluster.node(2))
            assert_ddps_model(cluster, [0, 1, 2])
    # The weights, and Adam's two moments.
    assert sum(sizes) >= 3 * jobs.weights(jobs.network(cluster.job)).nbytes and max(sizes) < 3 * 256
    # The weights have arrived in the model, and the moments in the tensors that the optimiser has kept.
    (optimizer,) = cluster.nodes[2].sync._optimizers
    kept = {state[key].data_ptr() for state in optimizer.state.values() for key in ("exp_avg", "exp_avg_sq")}
    assert {tensor.data_ptr() for tensor in made if tensor.dtype == torch.float64} == kept


@pytest.mark.slow
def test_a_nodes_messages_in_a_step_grow_far_slower_than_the_job(tmp_path):
    def messages_of_a_node(ranks):
        own = Mesh.send
        sent = Counter()

        def send(mesh, path, view, topic, packet):
            # Heartbeats belong to no view, and steps 2 to 4 hold no checkpoint.
            sent[mesh.life.rank] += view is not None and 1 <= mesh.life.shared.step < 4
            own(mesh, path, view, topic, packet)

        job = Job(tmp_path / str(ranks), ranks=ranks, epochs=1, samples=16 * ranks, timeout=100)
        with patch.object(Mesh, "send", send), running(job) as cluster:
            assert_ddps_model(cluster, list(range(ranks)))
        return statistics.median(sent.values())

    # With a message to each peer, it would be five times as many.
    assert 0 < messages_of_a_node(16) <= 2.5 * messages_of_a_node(4)


@pytest.mark.slow(keep="loop")
@pytest.mark.parametrize("door", ["loop", "lightning", "hf"])
@pytest.mark.parametrize("saved_elastic", [False, True])
def test_a_checkpoint_resumes_with_or_without_elastic(tmp_path, door, saved_elastic):
    """From the middle of a round, with the outer momentum and each rank's own weights and optimiser."""
    job = Job(tmp_path, door, "DiLoCo", {"every": 4}, 2, 2, 12, batch_size=1, elastic=saved_elastic)
    with Cluster(job) as cluster:
        cluster.found()
        torch.testing.assert_close(cluster.finish()[1], diloco_in_one_process(job, 4, 0.7, 0.9))
    last = {"loop": "last", "lightning": "last.ckpt", "hf": "checkpoint-10"}[door]
    job = replace(job, folder=tmp_path / "on", resume=str(tmp_path / last), elastic=not saved_elastic)
    with Cluster(job) as cluster:
        cluster.found()
        torch.testing.assert_close(cluster.finish()[1], diloco_in_one_process(job, 4, 0.7, 0.9))


@pytest.mark.slow(keep="(True-loop|False-lightning|True-hf)")
@pytest.mark.parametrize("door", ["loop", "lightning", "hf"])
@pytest.mark.parametrize("elastic", [False, True])
def test_a_released_elastic_checkpoint_resumes_with_its_outer_momentum(tmp_path, door, elastic):
    shutil.copytree(ROOT / "tests/released/e998c05/elastic", tmp_path / "old")
    last = tmp_path / "old" / {"loop": "loop", "lightning": "last.ckpt", "hf": "checkpoint-10"}[door]
    job = Job(tmp_path, door, "DiLoCo", {"every": 5}, 1, 2, 40, resume=str(last), elastic=elastic)
    with Cluster(job) as cluster:
        cluster.found()
        torch.testing.assert_close(cluster.finish()[0], diloco_in_one_process(job, 5, 0.7, 0.9))
        assert "All ranks resume from its weights" in cluster.nodes[0].log


@pytest.mark.slow(keep="lightning")
@pytest.mark.parametrize("door", ["loop", "lightning", "hf"])
def test_if_the_leader_is_killed_while_it_saves_the_next_one_writes_that_checkpoint(tmp_path, door):
    with Cluster(Job(tmp_path, door, epochs=1, samples=72)) as cluster:
        cluster.found(hold=4)
        cluster.reach(0, 4)
        cluster.nodes[0].arm("kill", "write", 1)
        cluster.release()
        assert_ddps_model(cluster, [1, 2])
    path = {"loop": "last/checkpoint.pt", "lightning": "last.ckpt", "hf": "checkpoint-5/synclab.pt"}[door]
    assert (tmp_path / path).exists()


def test_a_checkpoint_in_mid_round_holds_what_the_replicas_have_learnt(tmp_path):
    """So that nodes which lack their own files lose nothing."""
    job = Job(tmp_path, "loop", "LocalSGD", {"every": 3}, ranks=2, epochs=1, samples=40)
    with running(job) as cluster:
        final = cluster.finish()[0]
    saved = torch.load(tmp_path / "last" / "checkpoint.pt")["model"]
    torch.testing.assert_close(torch.cat([each.flatten() for each in saved.values()]), final)


def test_a_second_process_with_a_rank_that_is_taken_stays_out(tmp_path):
    with running(Job(tmp_path, ranks=2, epochs=1), hold=2) as cluster:
        cluster.reach(0, 2)
        twin = Thread(cluster.job, 1, 9).start()
        wait_until(lambda: twin.mesh is not None and twin.sync is not None)
        twin._thread.join(0.5)
        cluster.release()
        assert_ddps_model(cluster, [0, 1])
        wait_until(lambda: not twin.is_alive)
    assert twin.weights is None and not twin.error


def in_lightning(job, rank, life, net, *, streams=False, manual=False, gathers=False):
    import pytorch_lightning as pl

    os.environ.update(job.variables(rank))
    dataset = jobs.data(job)

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return (dataset[of_each_rank[rank]] for of_each_rank in jobs.batches_of_ddp(job, 0))

    class Module(pl.LightningModule):
        def training_step(self, batch):
            if gathers:
                return contrast(net(batch[0]), self.all_gather(net(batch[0]), sync_grads=True))
            if not manual:
                return jobs.loss_of(job, net, *batch)
            self.manual_backward(jobs.loss_of(job, net, *batch))
            self.optimizers().step()
            self.optimizers().zero_grad()
            return None

        def on_train_batch_end(self, *_):
            life.on_step(self.global_step)

        def validation_step(self, batch):
            self.log("samples", float(len(batch[0])), reduce_fx="sum", sync_dist=True)
            self.log("score", jobs.loss_of(job, net, *batch))
            self.seen += len(batch[0])

        def configure_optimizers(self):
            return torch.optim.SGD(net.parameters(), 0.1)

    module = Module()
    module.net = net
    module.seen = 0
    module.automatic_optimization = not manual
    trainer = pl.Trainer(
        strategy=synclab.SyncStrategy(job.build_algorithm()),
        accelerator="cpu",
        num_nodes=job.ranks,
        precision="64-true",
        max_epochs=1,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
    )
    loader = DataLoader(Stream(), None) if streams else DataLoader(dataset, job.batch_size, shuffle=True)
    trainer.fit(module, loader, DataLoader(dataset, 12))
    print("validated", module.seen, "of", int(trainer.callback_metrics["samples"]))
    score = jobs.loss_of(job, net, *dataset.tensors).item()
    assert trainer.callback_metrics["score"].item() == pytest.approx(score)


def contrast(own, of_all_ranks):
    return (own @ of_all_ranks.flatten(0, 1).T).logsumexp(1).mean()


@pytest.mark.slow(keep="gathers")
@pytest.mark.parametrize("kind", ["streams", "manual", "gathers"])
def test_lightning_goes_on_without_samples_that_cannot_move_and_shares_validation(tmp_path, kind):
    job = Job(tmp_path, partial(in_lightning, **{kind: True}), epochs=1)
    with Cluster(job) as cluster:
        cluster.found(rank_2=("kill", "step", 4))
        finals = cluster.finish()
    assert sorted(finals) == [0, 1] and torch.equal(finals[0], finals[1])
    assert "validated 72 of 144" in cluster.nodes[0].log
    if kind != "manual":
        net = jobs.network(job)
        optimizer = torch.optim.SGD(net.parameters(), 0.1)
        for index, of_each_rank in enumerate(jobs.batches_of_ddp(job, 0)):
            optimizer.zero_grad()
            batch = jobs.data(job)[torch.cat(of_each_rank[: 3 if index < 4 else 2])]
            outputs = net(batch[0])
            loss = contrast(outputs, outputs[None]) if kind == "gathers" else jobs.loss_of(job, net, *batch)
            loss.backward()
            optimizer.step()
        torch.testing.assert_close(finals[0], jobs.weights(net))
