"""Mean fusion and backup workers: their results, and what they do when a rank fails."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader

import synclab
from synclab.lab.cluster.children import RankFailure
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.launcher import Job
from synclab.lab.isolation import isolated
from tests.strategies.rows import (
    Memory,
    Regression,
    Rows,
    distance_to_optimum,
    linear,
    loss_of,
    rows_of_epoch,
    train,
)
from tests.support import (
    HANG_SECONDS,
    Hook,
    Toy,
    assert_close,
    assert_same_bits,
    eventually,
    fit,
    on_ranks,
    one_process,
    weights,
)

DELAYS = (0.0001, 0.0001, 0.0005)


def decay(progress):
    return (1 - progress) ** 2


CONVEX = {
    "delta": {"fusion": "delta"},
    "mean, int8, own node": {"codec": "int8", "dedicated_node": True},
    "delta, bounded": {"fusion": "delta", "sample_rate": 0.01, "max_staleness": 2},
}
# Without a bound it would hardly ever ask, so its model grows old in whatever order the ranks run.
CASES = CONVEX | {"delta, unbounded": {"fusion": "delta", "sample_rate": 0.01}}

# A worker that gets no core holds the paper's mean back with its old copy, until a validation renews that.
MEETINGS = {"max_epochs": 10, "validate": True, "val_check_interval": 5}


def convex(context):
    outcomes = {}
    for case, arguments in CASES.items():
        module = Regression(DELAYS, schedule=decay, lr=0.3)
        strategy = synclab.MeanFusionStrategy(**{"sample_rate": 0.5, **arguments})
        flags = MEETINGS if case.startswith("mean") else {"max_epochs": 4}
        trainer = train(context, strategy, module, DataLoader(Rows(600), 20), logger=Memory(), **flags)
        outcomes[case] = module.seen, weights(module.net), trainer.logger.last
    return outcomes, [thread.name for thread in threading.enumerate() if "synclab" in thread.name]


@pytest.fixture(scope="module")
def fused():
    outcomes, threads = zip(*on_ranks(3, convex), strict=True)
    assert threads == ([], [], [])
    return {case: list(zip(*(rank[case] for rank in outcomes), strict=True)) for case in CASES}


@pytest.mark.parametrize("case", CONVEX)
def test_fusion_ends_with_one_model_that_has_learnt(fused, case):
    """How near it comes depends on the order of arrivals, which tests/algorithms fixes."""
    _, final, _ = fused[case]
    assert_same_bits(final)
    assert distance_to_optimum(final[0]) < 0.1 * distance_to_optimum(weights(linear()))


def test_staleness_is_recorded_and_keeps_to_its_bound(fused):
    def worst(case):
        return max(fused[case][2][0][f"fusion/max_staleness/rank{rank}"] for rank in range(3))

    assert worst("delta, bounded") == 2 < worst("delta, unbounded")


def test_a_dedicated_node_leaves_all_samples_to_the_others(fused):
    seen = fused["mean, int8, own node"][0]
    assert len(seen[0]) == MEETINGS["max_epochs"]
    assert rows_of_epoch(seen[1:], 3) == list(range(600))


class Counting(Regression):
    """Every step adds one to the bias, so its end value counts the steps that reached the fused model."""

    def training_step(self, batch, index):
        # As an LSTM does on a GPU, whenever it flattens its parameters.
        self.net.bias.data = self.net.bias.data.clone()
        return 0 * super().training_step(batch, index) - self.net.bias.sum()


def counted(context):
    gains = []
    for codec in (None, *synclab.codecs.Codec.by_name):
        module = Counting(DELAYS, lr=1.0)
        strategy = synclab.MeanFusionStrategy(
            sample_rate=0.7, fusion="delta", outer_lr=3.0, outer_momentum=0.0, codec=codec
        )
        train(context, strategy, module, DataLoader(Rows(240), 4), validate=True, val_check_interval=12)
        gains.append((module.net.bias - linear().bias).tolist())
    return gains


def test_no_local_progress_is_lost_with_any_codec():
    for gain in on_ranks(3, counted)[0]:
        assert gain == pytest.approx([60, 60], abs=1e-3)


def without_backups(context):
    module = Toy("adam")
    fit(
        context,
        synclab.BackupWorkersStrategy(backups=0),
        module,
        accumulate_grad_batches=2,
        gradient_clip_val=0.3,
    )
    return weights(module.net)


def test_no_backups_is_one_process_on_the_whole_batch():
    assert_close(on_ranks(3, without_backups)[2], one_process(3, 8, "adam", accumulate=2, clip=0.3))


class Late(Regression):
    """Rank 2's gradients are poison, and are sent only once the others have gone past their step."""

    def training_step(self, batch, index):
        loss = super().training_step(batch, index)
        if self.global_rank != 2:
            return loss
        if len(self.seen) > 1:
            Path("caught up").touch()
        while not Path(f"past{self.global_step + 2}").exists() and not Path("past20").exists():
            time.sleep(0.001)
        return loss * torch.nan

    def on_train_batch_end(self, *_):
        if self.global_rank == 0:
            Path(f"past{self.global_step}").touch()
            # The others must not finish before the late one has had its turn on a core.
            if self.global_step == 10:
                eventually(Path("caught up").exists)


def with_a_late_worker(context):
    module = Late(momentum=0.9)
    trainer = train(
        context,
        synclab.BackupWorkersStrategy(),
        module,
        DataLoader(Rows(240), 4),
        logger=Memory(),
        gradient_clip_val=0.5,
    )
    return module.seen, weights(module.net), trainer.logger.last


def test_late_gradients_are_dropped_and_the_late_worker_catches_up():
    seen, final, logged = zip(*on_ranks(3, with_a_late_worker), strict=True)
    net = linear()
    optimizer = torch.optim.SGD(net.parameters(), 0.05, 0.9)
    for first, second in zip(seen[0], seen[1], strict=True):
        optimizer.zero_grad()
        loss_of(net, first.rows + second.rows).backward()
        nn.utils.clip_grad_norm_(net.parameters(), 0.5)
        optimizer.step()
    assert_same_bits(final)
    assert_close(final[2], weights(net))
    assert [logged[0][f"backup/used/rank{rank}"] for rank in range(3)] == [20, 20, 0]
    assert 1 < len(seen[2]) <= 10


FAULTS = {
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "frozen": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "stuck in a step": lambda: time.sleep(HANG_SECONDS),
}


def with_a_fault(context, name, victim, fault):
    def strike(trainer, module):
        if context.worker.rank == victim and len(module.seen) == 4:
            FAULTS[fault]()

    strategy = (
        synclab.BackupWorkersStrategy(patience=2)
        if name == "backup"
        else synclab.MeanFusionStrategy(sample_rate=0.5, patience=2)
    )
    module = Regression((0.0002,) * 3, schedule=decay, lr=0.2)
    callbacks = [Hook(on_train_batch_start=strike), ModelCheckpoint("saved", "best", monitor="val_loss")]
    flags = {"max_epochs": 5, "callbacks": callbacks, "enable_checkpointing": True}
    try:
        trainer = train(context, strategy, module, DataLoader(Rows(600), 10), True, **flags)
    except RuntimeError as error:
        Path(f"error{context.worker.rank}").write_text(str(error))
        if fault == "frozen":
            os.kill(int(Path("pid0").read_text()), signal.SIGKILL)
        raise
    trainer.save_checkpoint("after.ckpt")
    return weights(module.net)


def launch_tolerantly(*arguments):
    def work(context):
        Path(f"pid{context.worker.rank}").write_text(str(os.getpid()))
        return with_a_fault(context, *arguments)

    signal.alarm(HANG_SECONDS)
    try:
        return Job(Cluster(nodes=3), work, shaped=False, scratch=Path.cwd(), tolerant=True).results()
    except RankFailure as failure:
        return failure


def survive(*arguments):
    return isolated("tests.strategies.test_with_a_server:launch_tolerantly", *arguments)


@pytest.mark.parametrize(
    ("name", "fault"), [*(("fusion", fault) for fault in FAULTS), ("backup", "killed"), ("backup", "frozen")]
)
@pytest.mark.slow
def test_the_others_finish_without_a_lost_worker(name, fault):
    first, lost, last = survive(name, 1, fault)
    assert isinstance(lost, RankFailure)
    assert_same_bits([first, last])
    assert distance_to_optimum(first) < 0.04
    stored = torch.load("saved/best.ckpt", weights_only=True)["synclab"]["ranks"]
    assert [state is None for state in stored] == [False, True, False]
    assert_close(torch.load("after.ckpt")["state_dict"]["net.weight"], first["weight"])


@pytest.mark.parametrize(
    ("fault", "symptom"), [("killed", "closed its connection"), ("frozen", "not answered for 2 s")]
)
@pytest.mark.slow(keep="killed")
def test_all_stop_with_the_cause_when_the_interaction_node_is_lost(fault, symptom):
    assert isinstance(survive("fusion", 0, fault), RankFailure)
    errors = [path.read_text() for path in Path().glob("error*")]
    assert all("The interaction node" in error for error in errors)
    assert any(symptom in error for error in errors)
