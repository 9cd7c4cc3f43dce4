"""What holds wherever ranks take unequal numbers of steps."""

import itertools
import math
from datetime import timedelta
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from torch.utils.data import BatchSampler, DataLoader, IterableDataset
from torchmetrics import SumMetric

import synclab
from tests.clock import simulated_devices
from tests.strategies.rows import Regression, Rows, linear, loss_of, rows_of_epoch, train
from tests.support import Hook, assert_close, assert_same_bits, eventually, on_ranks, weights

DELAYS = (0.0005, 0.012, 0.0005)
STRATEGIES = {
    "steps": lambda: synclab.ModelAveragingStrategy(every=5, balance="steps"),
    "fusion": lambda: synclab.MeanFusionStrategy(sample_rate=0.5, fusion="delta", codec="int8"),
    "backup": lambda: synclab.BackupWorkersStrategy(),
}


def cosine(progress):
    return min(10 * progress + 0.1, (1 + math.cos(math.pi * progress)) / 2)


class Logging(Regression):
    def __init__(self, **arguments):
        super().__init__(DELAYS, **arguments)
        self.rows = SumMetric()

    def training_step(self, batch, index):
        loss = super().training_step(batch, index)
        self.rows.update(len(batch["row"]))
        self.log("rows", self.rows, on_step=False, on_epoch=True)
        self.log("loss", loss, sync_dist=True, on_step=True, on_epoch=True, batch_size=len(batch["row"]))
        if index % 4 == 3:
            self.log(f"at {index}", float(index), sync_dist=True, on_step=False, on_epoch=True, batch_size=1)
            self.rows.compute()
        return loss


class ByLength(BatchSampler):
    """Batches of rows with like numbers of tokens, and so of unlike sizes."""

    def __iter__(self):
        rows = sorted(self.sampler, key=lambda row: Rows(0)[row]["tokens"])
        edges = [0, *range(2, len(rows), 4), len(rows)]
        return (rows[start:stop] for start, stop in itertools.pairwise(edges))

    def __len__(self):
        return sum(1 for _ in self)


class Stream(IterableDataset):
    def __iter__(self):
        return (Rows(0)[row] for row in range(torch.distributed.get_rank(), 240, 3))


class Skipping(Regression):
    def on_train_batch_start(self, batch, index):
        skipped = Path(f"skipped in epoch {self.current_epoch}")
        if self.global_rank == 0 and index >= 3:
            skipped.touch()
            return -1
        # The others must not finish the epoch before rank 0 has had its turn on a core.
        if index >= 20:
            eventually(skipped.exists)
        return None


def stop_on_rank_2(trainer, _module):
    trainer.should_stop |= trainer.global_rank == 2 and trainer.global_step >= 5


def scenarios(context, name):
    def run(module, loader=None, **flags):
        loader = DataLoader(Rows(238), 4, shuffle=True) if loader is None else loader
        trainer = train(context, STRATEGIES[name](), module, loader, **{"max_epochs": 2, **flags})
        metrics = {key: float(value) for key, value in trainer.callback_metrics.items()}
        return {
            "seen": module.seen,
            "validated": module.validated,
            "final": weights(module.net),
            "step": trainer.global_step,
            "epoch": trainer.current_epoch,
            "metrics": metrics,
        }

    def saving(**when):
        saver = ModelCheckpoint(name, "{step}", save_top_k=-1, **when)
        return {"callbacks": [saver], "enable_checkpointing": True}

    stopper = EarlyStopping("val_loss", min_delta=99, patience=1)
    prefetching = DataLoader(Rows(238), 4, shuffle=True, num_workers=1)
    outcomes = {
        "plain": run(
            Logging(schedule=cosine), validate=True, val_check_interval=7, **saving(every_n_train_steps=13)
        ),
        "resumed": run(Logging(schedule=cosine), ckpt_path=f"{name}/step=26.ckpt"),
        "prefetching": run(Regression(DELAYS), prefetching, validate=True, val_check_interval=0.5),
        "accumulating": run(
            Regression(DELAYS), accumulate_grad_batches=3, validate=True, val_check_interval=4
        ),
        "bucketed": run(
            Regression(DELAYS), DataLoader(Rows(240), batch_sampler=ByLength(range(240), 4, False))
        ),
        "stream": run(Regression(DELAYS), DataLoader(Stream(), 4), validate=True),
        "max_steps": run(Regression(DELAYS), max_steps=27),
        "max_time": run(Regression(DELAYS), max_epochs=-1, max_time=timedelta(seconds=0.2)),
        "early": run(Regression(DELAYS), max_epochs=-1, validate=True, callbacks=[stopper]),
        "one asks": run(
            Regression(DELAYS),
            max_epochs=-1,
            min_steps=25,
            callbacks=[Hook(on_train_batch_end=stop_on_rank_2)],
        ),
        "one asks later": run(
            Regression(), max_epochs=-1, callbacks=[Hook(on_train_epoch_end=stop_on_rank_2)]
        ),
        "skipping": run(Skipping(DELAYS), DataLoader(Rows(600), 2)),
    }
    outcomes["checkpoints"] = sorted(path.name for path in Path(name).glob("*.ckpt"))
    outcomes["timed checkpoints"] = run(
        Regression(schedule=np.cos), max_steps=9, **saving(train_time_interval=timedelta(0))
    )
    return outcomes


@simulated_devices()
def scenarios_on_simulated_devices(context, name):
    return scenarios(context, name)


@cache
def outcomes_of(name):
    # With a server no speed is measured: a rank takes more batches by really coming sooner.
    ranks = on_ranks(3, scenarios_on_simulated_devices if name == "steps" else scenarios, name)
    return lambda scenario, key=None: [rank[scenario][key] if key else rank[scenario] for rank in ranks]


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.slow(keep="steps")) for name in STRATEGIES])
def ran(request):
    return request.param, outcomes_of(request.param)


ENDS = {
    "plain": 40,
    "resumed": 40,
    "prefetching": 40,
    "accumulating": 14,
    "bucketed": 42,
    "max_steps": 27,
    "early": 40,
    "timed checkpoints": 9,
    "one asks later": 20,
    "stream": None,
    "max_time": None,
    "one asks": None,
    "skipping": None,
}


@pytest.mark.parametrize("scenario", ENDS)
def test_all_ranks_end_at_one_step_with_one_model_and_validate_together(ran, scenario):
    _, of = ran
    (step,) = set(of(scenario, "step"))
    assert step == (ENDS[scenario] or step) > 0
    assert_same_bits(of(scenario, "final"))
    assert all(each == of(scenario, "validated")[0] for each in of(scenario, "validated"))


@pytest.mark.parametrize("scenario", ["plain", "prefetching", "accumulating", "bucketed"])
def test_each_sample_is_used_once_and_fast_ranks_take_more(ran, scenario):
    name, of = ran
    seen = of(scenario, "seen")
    assert len(seen[1]) < min(len(seen[0]), len(seen[2]))
    if name != "backup":
        for epoch in range(2):
            assert rows_of_epoch(seen, epoch) == list(range(240 if scenario == "bucketed" else 238))


def test_validation_checkpoints_and_schedules_follow_the_cluster(ran):
    _, of = ran
    assert [step for step, _ in of("plain", "validated")[1]] == [7, 14, 27, 34]
    assert len(of("accumulating", "validated")[1]) == 10
    assert of("checkpoints")[0] == ["step=13.ckpt", "step=26.ckpt", "step=39.ckpt"]
    for each in itertools.chain(*of("plain", "seen"), *of("resumed", "seen")):
        assert each.lr == pytest.approx(0.05 * cosine(each.step / 40))


def test_a_resumed_epoch_trains_on_what_was_left(ran):
    name, of = ran
    left = [[each for each in seen if each.step >= 26] for seen in of("plain", "seen")]
    assert min(each.step for seen in of("resumed", "seen") for each in seen) == 26
    assert name == "backup" or rows_of_epoch(of("resumed", "seen"), 1) == rows_of_epoch(left, 1)


def test_an_epochs_metrics_cover_all_ranks(ran):
    _, of = ran
    first, *others = of("plain", "metrics")
    assert first["rows"] == len(rows_of_epoch(of("plain", "seen"), 1))
    assert [each["loss_epoch"] for each in others] == [first["loss_epoch"]] * 2
    rare = {(key, value) for each in (first, *others) for key, value in each.items() if key.startswith("at ")}
    assert rare == {(f"at {index}", index) for index in range(3, 20, 4)}


def test_one_ranks_wish_reaches_all(ran):
    _, of = ran
    assert 25 <= of("one asks", "step")[0] <= 40
    assert of("skipping", "epoch") == [2] * 3 and of("skipping", "step")[0] < 150


def test_a_stream_keeps_to_its_rank_and_goes_on_where_it_stopped(ran):
    _, of = ran
    assert of("stream", "epoch") == [2] * 3 and len(of("stream", "validated")[0]) == 2
    for rank, seen in enumerate(of("stream", "seen")):
        rows = [row for each in seen for row in each.rows]
        assert rows == list(itertools.islice(itertools.cycle(range(rank, 240, 3)), len(rows)))


def test_rounds_of_unequal_steps_take_the_plain_mean_of_their_models():
    of, theta = outcomes_of("steps"), weights(linear())
    for start in range(0, 42, 5):
        total = {key: torch.zeros_like(value) for key, value in theta.items()}
        for seen in of("bucketed", "seen"):
            net, own = linear(), [each.rows for each in seen if start <= each.step < start + 5]
            net.load_state_dict(theta)
            optimizer = torch.optim.SGD(net.parameters(), 0.05)
            for rows in own:
                optimizer.zero_grad()
                loss_of(net, rows).backward()
                optimizer.step()
            total = {key: total[key] + value for key, value in weights(net).items()}
        theta = {key: value / 3 for key, value in total.items()}
    assert_close(of("bucketed", "final")[0], theta)


class Gathering(Regression):
    def training_step(self, batch, index):
        self.all_gather(batch["row"])


class Manual(Regression):
    automatic_optimization = False


def refusals(context):
    attempts = [
        (Gathering(), {}, "cannot call all_gather"),
        (Manual(schedule=cosine), {}, "schedulers that the module steps itself"),
        (Regression(), {"val_check_interval": timedelta(seconds=1)}, "Give it in batches"),
    ]
    for module, flags, message in attempts:
        with pytest.raises((ValueError, RuntimeError), match=message):
            train(context, STRATEGIES["steps"](), module, DataLoader(Rows(16), 4), **flags)


def test_what_needs_lockstep_is_refused():
    on_ranks(2, refusals)
