"""A plain loop's own loss and validation, while a node is missing. The oracle is one process."""

from functools import partial
from unittest.mock import patch

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

from tests.elastic import jobs
from tests.elastic.jobs import Job
from tests.elastic.lives import Cluster, Thread
from tests.elastic.test_doors import assert_ddps_model
from tests.elastic.test_nodes import running


class Reversed(torch.autograd.Function):
    """Its gradient is that of another sample."""

    forward = staticmethod(lambda _context, outputs: outputs.clone())
    backward = staticmethod(lambda _context, gradient: gradient.flip(0))


def contrast(outputs, inputs):
    return cross_entropy(outputs @ inputs[:, :3].T, torch.arange(len(inputs)))


def centred_in_place(net, inputs, labels):
    inputs = inputs.clone()
    inputs[:, 0] -= inputs[:, 0].mean()
    return cross_entropy(net(inputs), labels)


def with_a_late_term(net, inputs, labels):
    outputs = net(inputs)
    with torch.no_grad():
        # By the weights, which the oracle shares, and from about the eighth step on.
        is_late = bool((jobs.weights(net) - jobs.weights(jobs.network(Job(None)))).abs().max() > 0.06)
    return cross_entropy(outputs, labels) + (outputs.std(0).sum() if is_late else 0)


def through_numpy(net, inputs, labels):
    return cross_entropy(net(torch.from_numpy(inputs.numpy() - inputs.numpy().mean(0))), labels)


CUT = {
    "mean": lambda net, inputs, labels: cross_entropy(net(inputs.flatten(1) / 2), labels),
    "sum": lambda net, inputs, labels: cross_entropy(net(inputs), labels, reduction="sum"),
}
WHOLE = {
    "contrastive": lambda net, inputs, labels: contrast(net(inputs), inputs),
    "variance": lambda net, inputs, labels: net(inputs).var(0).sum(),
    "divided by hand": lambda net, inputs, labels: CUT["sum"](net, inputs, labels) / len(labels),
    "fixed size": lambda net, inputs, labels: cross_entropy(net(inputs).view(4, 3), labels),
    "own gradient": lambda net, inputs, labels: cross_entropy(Reversed.apply(net(inputs)), labels),
    "in place": centred_in_place,
    "late": with_a_late_term,
    "numpy": through_numpy,
}


def sizes_in_the_last_batch(job, loss_of):
    sizes = {}

    def on_batch(life, inputs):
        sizes[life.rank] = len(inputs)
        return 1.0

    with (
        patch.object(Thread, "on_batch", on_batch),
        patch.object(jobs, "loss_of", lambda _job, *given: loss_of(*given)),
        running(job, rank_3=("kill", "step", 2)) as cluster,
    ):
        assert_ddps_model(cluster, [0, 1, 2])
    return sorted(sizes[rank] for rank in range(3))


@pytest.mark.slow(keep="(mean|sum|variance|divided|late)")
@pytest.mark.parametrize("name", [*CUT, *WHOLE])
def test_a_missing_nodes_batch_is_cut_only_where_the_loops_loss_allows_it(tmp_path, name):
    job = Job(tmp_path, ranks=4, epochs=1, samples=192)
    assert sizes_in_the_last_batch(job, (CUT | WHOLE)[name]) == ([5, 5, 6] if name in CUT else [4, 4, 4])


@pytest.mark.slow(keep="divided by hand-True")
@pytest.mark.parametrize("uses_no_sync", [True, False])
@pytest.mark.parametrize("name", ["mean", "divided by hand"])
def test_so_it_is_in_a_loop_that_accumulates(tmp_path, name, uses_no_sync):
    job = Job(tmp_path, ranks=4, epochs=2, samples=96, accumulate=2, uses_no_sync=uses_no_sync)
    assert (max(sizes_in_the_last_batch(job, (CUT | WHOLE)[name])) > 4) == (name in CUT)


@pytest.mark.slow
def test_a_node_joins_while_batches_are_cut_and_another_is_still_missing(tmp_path):
    faults = {"rank_3": ("kill", "step", 1), "rank_4": ("kill", "step", 1)}
    with running(Job(tmp_path, ranks=5, epochs=2, samples=120), hold=5, **faults) as cluster:
        cluster.reach(0, 5)
        cluster.admit(cluster.node(3))
        assert_ddps_model(cluster, [0, 1, 2, 3])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["compiled", "workers", "scaled"])
def test_real_processes_with_a_compiled_loss_workers_or_a_loss_scaler(tmp_path, name):
    with Cluster(Job(tmp_path, partial(with_extras, name), ranks=4, epochs=1, samples=192)) as cluster:
        cluster.found(rank_3=("kill", "step", 2))
        assert_ddps_model(cluster, [0, 1, 2])
    sizes = sorted(cluster.nodes[rank].log.partition("The last batch had ")[2][0] for rank in range(3))
    assert sizes == list("444" if name == "compiled" else "556")


def with_extras(name, job, rank, life, net):
    optimizer, schedule = jobs.optimizer_and_schedule(net)
    sync = jobs.attach(job, rank, life, net, optimizer, schedule)
    scaler = torch.amp.GradScaler("cpu", enabled=name == "scaled")
    loss_of = torch.compile(
        lambda *given: cross_entropy(*given), backend="aot_eager", fullgraph=True, disable=name != "compiled"
    )
    loader = DataLoader(jobs.data(job), job.batch_size, shuffle=True, num_workers=int(name == "workers"))
    for inputs, labels in sync.shard(loader):
        scaler.scale(loss_of(sync.model(inputs), labels)).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(net.parameters(), jobs.CLIP)
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
        optimizer.zero_grad()
        life.on_step(sync.step)
    sync.finish()
    print(f"The last batch had {len(inputs)} samples.", flush=True)


@pytest.mark.parametrize("streams", [False, True])
def test_an_evaluation_is_shared_and_a_lost_nodes_batches_are_scored_by_the_others(tmp_path, streams):
    scored = {rank: [] for rank in range(3)}

    def program(job, rank, life, net):
        sync = jobs.attach(job, rank, life, net, *jobs.optimizer_and_schedule(net))
        inputs, labels = jobs.data(job).tensors
        samples = range(job.samples)
        loader = torch.arange(job.samples).split(10) if streams else DataLoader(samples, 10, shuffle=True)

        def score(rows):
            scored[rank].append(len(rows))
            life.on_step(len(scored[rank]))
            return {"rows": rows, "loss": cross_entropy(net(inputs[rows]), labels[rows], reduction="sum")}

        for _ in range(2):
            scores = sync.evaluate(loader, score)
            assert sorted(torch.cat([each["rows"] for each in scores]).tolist()) == list(samples)
            expected = cross_entropy(jobs.network(job)(inputs), labels, reduction="sum")
            torch.testing.assert_close(sum(each["loss"] for each in scores), expected.detach())
        sync.finish()

    with running(Job(tmp_path, program, "LocalSGD", {"every": 2}), rank_2=("kill", "step", 7)) as cluster:
        assert sorted(cluster.finish()) == [0, 1]
    # Of 15 batches, five each. The second time, the others share rank 2's too.
    assert [len(scored[rank]) for rank in range(3)] == [13, 12, 7]
