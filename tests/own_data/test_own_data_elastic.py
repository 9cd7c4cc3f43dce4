"""Nodes with data of their own are killed and come back. The oracle is one process on the batches taken."""

import json

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from tests.elastic import jobs
from tests.elastic.jobs import Job
from tests.elastic.lives import Cluster, Process, wait_until

AMOUNTS = 72, 48, 24
DOORS = "loop", "lightning", "hf"
_whole_data = jobs.data


def own_data(job, rank):
    first = sum(AMOUNTS[:rank])
    return TensorDataset(*_whole_data(job)[first : first + AMOUNTS[rank]])


class WithOwnData(Process):
    """It notes its batch of each step."""

    def run(self):
        jobs.data = lambda job: own_data(job, self.rank)
        super().run()

    def on_batch(self, inputs):
        self.inputs = inputs
        return 1.0

    def on_step(self, step):
        if self.group.is_in:
            with (self.job.folder / f"batches {self.rank}").open("a") as file:
                print(json.dumps([step, self.inputs.tolist()]), file=file)
        super().on_step(step)


class WithOtherLabels(Process):
    def run(self):
        inputs, labels = _whole_data(self.job).tensors
        labels[::5] = (labels[::5] + 1) % 3
        jobs.data = lambda _: TensorDataset(inputs, labels)
        super().run()


def one_process(job):
    """The weights, and the ranks that took part in each step."""
    batches = [
        dict(map(json.loads, (job.folder / f"batches {rank}").read_text().splitlines())) for rank in range(3)
    ]
    net = jobs.network(job)
    optimizer, schedule = jobs.optimizer_and_schedule(net)
    presence = []
    for step in sorted(batches[0]):
        presence.append(ranks := [rank for rank in range(3) if step in batches[rank]])
        for rank in ranks:
            inputs = torch.tensor(batches[rank][step], dtype=torch.float64)
            assert len(inputs) == job.batch_size and torch.isin(inputs, own_data(job, rank).tensors[0]).all()
            loss = jobs.loss_of(job, net, inputs, (inputs[:, :3] * inputs[:, 3:]).argmax(1))
            (loss * AMOUNTS[rank] / sum(AMOUNTS[each] for each in ranks)).backward()
        nn.utils.clip_grad_norm_(net.parameters(), jobs.CLIP)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return jobs.weights(net), presence


def lose_and_admit(cluster):
    cluster.found(hold=14, rank_1=("kill", "step", 7))
    cluster.reach(0, 14)
    wait_until(lambda: not cluster.nodes[1].is_alive)
    cluster.admit(cluster.node(1))
    finals = cluster.finish()
    assert sorted(finals) == [0, 1, 2] and all(torch.equal(each, finals[0]) for each in finals.values())
    return finals[0]


@pytest.mark.slow(keep="lightning")
@pytest.mark.parametrize("door", DOORS)
def test_the_others_count_for_more_while_a_node_is_away_and_it_counts_again_afterwards(tmp_path, door):
    with Cluster(Job(tmp_path, door, arguments={"own_data": True}), WithOwnData) as cluster:
        final = lose_and_admit(cluster)
        expected, presence = one_process(cluster.job)
        assert len(presence) == 3 * sum(AMOUNTS) // 12
        assert presence[0] == presence[-1] == [0, 1, 2] and presence[10] == [0, 2]
        torch.testing.assert_close(final, expected, atol=1e-8, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("door", "algorithm", "arguments"),
    [
        ("loop", "PartialAveraging", {}),
        ("lightning", "Auto", {"lossy": True}),
        ("hf", "DiLoCo", {"every": 4}),
    ],
)
def test_replicas_that_train_alone_end_with_one_model(tmp_path, door, algorithm, arguments):
    job = Job(tmp_path, door, algorithm, arguments | {"own_data": True}, norm=True)
    with Cluster(job, WithOwnData) as cluster:
        lose_and_admit(cluster)


@pytest.mark.slow(keep="loop")
@pytest.mark.parametrize("door", DOORS)
def test_a_joiner_with_other_labels_is_refused_and_the_job_goes_on(tmp_path, door):
    with Cluster(Job(tmp_path, door, ranks=2, epochs=2)) as cluster:
        cluster.found(hold=6)
        cluster.reach(0, 6)
        cluster.kind = WithOtherLabels
        cluster.admit(cluster.node(2))
        finals = cluster.finish()
        assert sorted(finals) == [0, 1]
        assert "own_data=True" in cluster.nodes[2].error
        torch.testing.assert_close(finals[0], jobs.one_process(cluster.job), atol=1e-8, rtol=0)
