"""Other loaders than the usual, what is refused, and what must not leave a node."""

import logging
import os
import warnings
from dataclasses import replace
from itertools import chain
from unittest.mock import patch

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torchmetrics
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

import synclab
from synclab.algorithms import BackupWorkers, GradientSync, MeanFusion, ModelAveraging, PartialAveraging
from synclab.core.own_data.order import Device, OwnOrder
from tests.own_data import trainings
from tests.own_data.trainings import Net, Setting, rows_of
from tests.support import assert_close, on_ranks


@pytest.mark.parametrize("name", ["num_replicas", "world_size", "dp_size", "num_processes"])
def test_a_batch_sampler_that_leaves_data_to_other_ranks_is_refused(name):
    def order(ranks):
        batches = type("Shard", (list,), {name: ranks})([[0, 1], [2, 3]])
        return OwnOrder(DataLoader(range(8), batch_sampler=batches), Device(0))

    assert order(1).holding.samples == 4
    with pytest.raises(ValueError, match=f"Shard would leave most .* {name}=1"):
        order(2)
    with pytest.raises(ValueError, match="Shard would leave most"):
        order(np.int64(2))


def test_the_trainers_rebalancing_sampler_is_refused():
    from transformers.trainer_pt_utils import BatchRebalanceSampler

    batches = BatchRebalanceSampler([3] * 8, effective_batch_size=4, dp_size=2, grad_accum=1, rank=0)
    with pytest.raises(ValueError, match="BatchRebalanceSampler would leave most"):
        OwnOrder(DataLoader(range(8), batch_sampler=batches), Device(0))


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


class CountedStream(Stream):
    def __len__(self):
        return len(self.rows)


@given(st.integers(3, 40), st.integers(1, 3), st.lists(st.integers(1, 50), min_size=1, max_size=6))
def test_each_pass_of_a_nodes_devices_has_every_sample_once_however_it_is_cut(samples, devices, counts):
    loader = DataLoader(range(samples), 2, sampler=DistributedSampler(range(samples), 8, 5))
    orders = [OwnOrder(loader, Device(1, place, devices)) for place in range(devices)]
    for number in range(3):
        parts = [order.take(number * order.holding.samples, order.holding.samples) for order in orders]
        assert sorted(chain(*parts)) == list(range(samples))
    pieces = [orders[0].take(sum(counts[:place]), count) for place, count in enumerate(counts)]
    assert list(chain(*pieces)) == orders[0].take(0, sum(counts))


class Curriculum(list):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch


def test_a_new_pass_is_shuffled_anew_and_leaves_the_data_sets_epoch_alone():
    data = Curriculum(range(20))
    order = OwnOrder(DataLoader(data, 2, sampler=DistributedSampler(data, 2, 1)), Device(1))
    data.set_epoch(3)
    assert order.take(0, 20) != order.take(20, 20)
    assert data.epoch == 3


@pytest.mark.parametrize(
    "make", [MeanFusion, BackupWorkers, lambda **own: ModelAveraging(balance="steps", **own)], ids=range(3)
)
def test_an_algorithm_under_which_a_node_counts_by_its_speed_refuses(make):
    with pytest.raises(ValueError, match=r"by its speed, and with own_data=True it must count by its data"):
        make(own_data=True)


def quiet(context):
    warnings.simplefilter("ignore")
    logging.getLogger("synclab").setLevel(logging.ERROR)
    os.environ["GROUP_RANK"] = str(context.worker.node)


def train_on(loader, net, optimizer, algorithm, epochs=2, schedule=None):
    sync = synclab.attach(net, optimizer, algorithm, schedule)
    for _ in range(epochs):
        for batch in sync.shard(loader):
            sync.model(**batch)["loss"].backward()
            optimizer.step()
            optimizer.zero_grad()
            if schedule is not None:
                schedule.step()
    sync.finish()


class Point(nn.Module):
    """Its best place is the mean of the pooled data."""

    def __init__(self):
        super().__init__()
        self.place = nn.Parameter(torch.zeros(3))

    def forward(self, at):
        return {"loss": (self.place - at[:, None]).square().mean()}


def of_all_kinds(context):
    quiet(context)
    rank = context.worker.rank
    rows = rows_of(rank, (18, 6)[rank])
    loaders = {
        "a stream": DataLoader(CountedStream(rows), 3),
        "own batches": DataLoader(
            rows, batch_sampler=[[at, at + 1, at + 2] for at in range(0, len(rows), 3)]
        ),
        "a list": list(DataLoader(rows, 3)),
    }
    results = {}
    for name, loader in loaders.items():
        net = Net(Setting())
        optimizer, schedule = net.optimizer_and_schedule(8)
        train_on(loader, net, optimizer, GradientSync(own_data=True), schedule=schedule)
        results[name] = net.steps[:-1], net.state_dict()

    places = []
    for algorithm in (
        ModelAveraging(every=4, own_data=True),
        PartialAveraging(every=2, bits=8, own_data=True),
    ):
        net = Point()
        optimizer = torch.optim.SGD(net.parameters(), 0.5)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, 40)
        train_on(DataLoader([{"at": 4.0 * rank}] * len(rows), 3), net, optimizer, algorithm, 10, schedule)
        places.append(net.place.detach())

    def attempt(loader, steps=8):
        net = Net(Setting())
        optimizer, schedule = net.optimizer_and_schedule(steps)
        with pytest.raises(ValueError) as refusal:
            train_on(loader, net, optimizer, GradientSync(own_data=True), schedule=schedule)
        return str(refusal.value)

    assert "Rank 1's training loader has no length" in attempt(DataLoader(Stream(rows) if rank else rows, 3))
    assert "Rank 1's training loader has no samples" in attempt(DataLoader([] if rank else rows, 3))
    assert "learning rates are" in attempt(DataLoader(rows, 3), steps=len(rows))
    return results, places


@pytest.fixture(scope="module")
def kinds():
    return on_ranks(2, of_all_kinds)


@pytest.mark.parametrize("name", ["a stream", "own batches", "a list"])
def test_a_loader_that_makes_its_own_batches_goes_round_and_counts_by_its_samples(kinds, name):
    steps, states = zip(*(results[name] for results, _ in kinds), strict=True)
    assert trainings.numbers_by_node(steps) == [{0: [*range(18), *range(6)]}, {1: [*range(6)] * 4}]
    assert_close(states[0], trainings.replayed(Setting(), steps, [0.75, 0.25]).state_dict(), 1e-9)


def test_replicas_that_train_alone_end_at_the_best_place_for_the_pooled_data(kinds):
    for place in kinds[0][1]:
        assert_close(place, torch.ones(3), 0.02)


def evaluate_with_hugging_face(context):
    quiet(context)
    rank = context.worker.rank
    setting = Setting(epochs=1)
    net = Net(setting)
    net.register_forward_hook(lambda _net, _inputs, output: output | {"logits": net.latest[:, 1].double()})
    seen = set()

    def compute_metrics(prediction):
        seen.update(prediction.label_ids[:, 0].tolist())
        return {"mean_number": prediction.predictions.mean()}

    trainer = trainings.hf_trainer(
        context, setting, net, rows_of(rank, 9), 3, compute_metrics=compute_metrics
    )
    trainer.train()
    scores = trainer.evaluate()
    predicted = trainer.predict(trainings.validation_rows(rank))
    assert seen == {rank} and len(predicted.predictions) == len(trainings.validation_rows(rank))
    numbers = [*range(100, 112), *range(100, 106)]
    assert scores["eval_mean_number"] == pytest.approx(sum(numbers) / len(numbers))
    assert scores["eval_loss"] == pytest.approx(trainings.pooled_score(net.state_dict(), 2))


@pytest.mark.slow
def test_the_trainer_keeps_labels_and_predictions_on_their_node_and_pools_the_scores():
    on_ranks(2, evaluate_with_hugging_face)


class Tokens(nn.Module):
    """Its loss is a mean over tokens, of which a sample has one more than its node's number."""

    accepts_loss_kwargs = True

    def __init__(self):
        super().__init__()
        self.place = nn.Parameter(torch.zeros((), dtype=torch.float64))

    def forward(self, labels, num_items_in_batch=None, **_):
        return {"loss": ((self.place - labels).square() * (labels != -100)).sum() / num_items_in_batch}


def step_on_tokens(context):
    import synclab.hf
    from tests.integrations.doors import training_arguments

    quiet(context)
    rank = context.worker.rank
    rows = [{"labels": torch.tensor([[0, 1, -100, -100], [0, 5, 5, 5]][rank])}] * (9, 3)[rank]
    net = Tokens()
    arguments = training_arguments(
        context, max_steps=1, per_device_train_batch_size=2, max_grad_norm=0, lr_scheduler_type="constant"
    )
    optimizers = torch.optim.SGD(net.parameters(), 0.5), None
    algorithm = GradientSync(own_data=True)
    synclab.hf.Trainer(net, arguments, train_dataset=rows, optimizers=optimizers, algorithm=algorithm).train()
    return net.place.item()


@pytest.mark.slow
def test_a_mean_over_tokens_is_that_of_the_pooled_data():
    """One step at this rate goes to the mean of all labels."""
    assert on_ranks(2, step_on_tokens) == [pytest.approx((9 * 1 + 3 * 15) / (9 * 2 + 3 * 4))] * 2


def fail_on_a_sample(context):
    quiet(context)
    setting = Setting()
    module = trainings.Module(Net(setting))
    module.curve = torchmetrics.AUROC("binary")
    loader = DataLoader(rows_of(context.worker.rank, 9), 3)
    with pytest.raises(
        ValueError, match=r"curve is a BinaryAUROC, which would send every prediction and label"
    ):
        trainings.lightning_trainer(context, setting).fit(module, loader)

    sent = []
    with patch("synclab.faults.monitor.Monitor.explain", lambda _monitor, text, _wait: sent.append(text)):
        trainer = trainings.lightning_trainer(context, replace(setting, epochs=1), limit_val_batches=0)
        module = trainings.Module(Net(setting))
        module.on_train_start = lambda: int("a patient's name")
        with pytest.raises(ValueError, match="patient"):
            trainer.fit(module, loader)
    assert sent == ["ValueError."]


@pytest.mark.slow
def test_neither_a_metric_nor_an_error_takes_a_sample_to_another_node():
    on_ranks(2, fail_on_a_sample)


def scripts_without_a_sampler(context):
    quiet(context)
    synclab.enable(GradientSync(own_data=True))
    rank = context.worker.rank
    loader = DataLoader(rows_of(rank, (18, 6)[rank]), 3)
    net = Net(Setting())
    optimizer, schedule = net.optimizer_and_schedule(8)
    model = DistributedDataParallel(net)
    for _ in range(2):
        for number, batch in enumerate(loader, start=1):
            trainings.step(net.setting, model, optimizer, schedule, number, batch)
    result = net.steps[:-1], {name: value.clone() for name, value in net.state_dict().items()}
    dist.barrier()
    asked = DataLoader(loader.dataset, 3)
    assert len(asked) == (6, 2)[rank]
    with pytest.raises(ValueError, match="an epoch has 4, so its schedule would be wrong"):
        for batch in asked:
            model(**batch)
    trainings.end_script()
    return result


@pytest.mark.slow
def test_a_script_needs_no_distributed_sampler_unless_it_asks_for_the_length_beforehand():
    steps, states = zip(*on_ranks(2, scripts_without_a_sampler), strict=True)
    assert len(steps[0]) == 8
    assert_close(states[0], trainings.replayed(Setting(), steps, [0.75, 0.25]).state_dict(), 1e-9)


class Bowl(nn.Module):
    """A sample pulls it to its ``at``, as strongly as its ``pull``."""

    def __init__(self):
        super().__init__()
        self.place = nn.Parameter(torch.full((4,), 10.0))

    def forward(self, at, pull):
        return {"loss": (pull[:, None] * (self.place - at[:, None]).square()).mean()}


def settle_under_adam(context):
    quiet(context)
    rank = context.worker.rank
    rows = [{"at": (10.0, 12.0)[rank], "pull": (1.0, 9.0)[rank]}] * (300, 100)[rank]
    net = Bowl()
    optimizer = torch.optim.Adam(net.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, 400)
    algorithm = PartialAveraging(every=2, bits=8, own_data=True)
    train_on(DataLoader(rows, 1), net, optimizer, algorithm, schedule=schedule)
    return net.place.detach()


@pytest.mark.slow
def test_the_correction_keeps_adam_to_the_pooled_objective():
    """Adam takes steps of one length on both nodes, so plain averages would settle below 10.6."""
    best = (300 * 1 * 10 + 100 * 9 * 12) / (300 * 1 + 100 * 9)
    assert_close(on_ranks(2, settle_under_adam)[0], torch.full((4,), best), 0.4)


def test_a_shard_of_ready_batches_is_refused_since_no_other_node_has_the_rest():
    ready = list(torch.arange(24).split(4))
    loader = DataLoader(ready, batch_size=None, sampler=DistributedSampler(ready, 2, 0))
    with pytest.raises(ValueError, match="num_replicas=1"):
        OwnOrder(loader, Device(0))
