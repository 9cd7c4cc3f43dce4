from pathlib import Path

import numpy as np
import pytest
import torch
from mlflow import MlflowClient
from sklearn.datasets import load_digits

from synclab.lab.errors import UsageError
from synclab.lab.tasks.classifiers import MLP
from tests.lab.support import TINY, plan, tracked, write_conf

MODEL_BYTES = 4 * (64 * 512 + 512 + 512 * 256 + 256 + 256 * 10 + 10)
LOW_RANK_BYTES = 4 * (8 * (64 + 512 + 512 + 256) + 512 + 256 + 256 * 10 + 10)
STEPS = 18


def train(*overrides):
    study = plan(*TINY, *overrides)
    (name,) = study.runs
    return study.train(name), study.evaluate(name), study.folder(name)


@pytest.mark.parametrize(
    ("overrides", "summed_bytes"),
    [
        (["algorithm=ddp"], STEPS * MODEL_BYTES),
        (["algorithm=torch_powersgd", "algorithm.strategy.rank=8"], 2 * MODEL_BYTES + 16 * LOW_RANK_BYTES),
        # Two steps of DDP, averages after steps 3 and 11, and one to close.
        (
            ["algorithm=torch_post_local", "algorithm.strategy.every=8", "algorithm.strategy.warmup_steps=2"],
            5 * MODEL_BYTES,
        ),
        (["algorithm=int8"], STEPS * MODEL_BYTES * 260 / 1024),
        (["algorithm=bml"], STEPS * MODEL_BYTES),
        (["algorithm=ps"], STEPS * MODEL_BYTES),
        (["algorithm=one_shot"], MODEL_BYTES),
        (["algorithm=single", "task.data.batch_size=64"], 0),
    ],
)
@pytest.mark.slow(keep="overrides0|overrides2")
def test_the_kernels_counters_show_that_each_algorithm_really_ran(emulator, overrides, summed_bytes):
    result, _, _ = train(*overrides)
    last = result.curve[-1]
    assert (result.status, last.step) == ("ok", STEPS) and "hook" not in result.reason
    assert 6 * summed_bytes <= last.bytes_sent <= 1.12 * 6 * summed_bytes
    assert last.seconds > STEPS * 0.05


def test_the_training_loss_is_a_batchs_loss_though_batches_accumulate():
    untrained = ["task.model.lr=1e-9", "cluster.nodes=2", "timing=predicted"]
    result, _, _ = train(*untrained, "task.trainer.accumulate_grad_batches=4")
    assert result.curve[-1].train_loss == pytest.approx(np.log(10), rel=0.1)


@pytest.mark.slow
def test_a_slow_device_makes_the_others_wait(emulator):
    result, _, _ = train(
        "algorithm=local_sgd", "cluster.nodes=2", "cluster.speeds=[1,0.25]", "task.data.batch_size=64"
    )
    fast, slow = result.workers
    assert slow.compute > 9 * 0.6 and fast.waiting > slow.waiting + 2


NORMED = """
from torch import nn
from synclab.lab.tasks.classifiers import MLP

class Normed(MLP):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.network.append(nn.BatchNorm1d(10))
"""


@pytest.mark.slow
def test_a_wait_for_ddps_buffers_is_neither_compute_nor_lateness(emulator):
    Path("normed.py").write_text(NORMED)
    cluster = ["cluster.nodes=2", "cluster.speeds=[0.25,1]", "task.data.batch_size=64"]
    steps = ["task.step_time={fixed:0ms,per_sample:1ms}", "task.model._target_=normed.Normed"]
    result, _, _ = train("algorithm=torch_post_local", *cluster, *steps)
    slow, fast = result.workers
    assert result.checks["lateness"] < 1 and fast.compute < slow.compute


@pytest.mark.slow
def test_nor_is_the_wait_for_its_new_buckets_in_the_second_step(emulator):
    """The server's sends return while its link still holds them, and its broadcast queues behind those."""
    cluster = ["cluster.nodes=4", "cluster.network.bandwidth=2 Mbit/s", "task.model.widths=[64,512,10]"]
    result, _, _ = train("algorithm=ps", *cluster, "task.trainer.limit_train_batches=3")
    assert result.checks["lateness"] < 1 and result.workers[0].compute < 2 * result.workers[1].compute


FAILING = """
import os, signal
from synclab.lab.tasks.classifiers import MLP

class Failing(MLP):
    def on_train_batch_start(self, *_):
        if self.global_rank == 3 and self.global_step >= 4:
            os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
def test_fusion_on_a_node_of_its_own_outlives_a_worker(emulator):
    Path("failing.py").write_text(FAILING)
    cluster = ["cluster.nodes=3", "cluster.interaction_node=dedicated", "cluster.speeds=[1,0.3,1]"]
    result, evaluation, _ = train("algorithm=delta_fusion", "task.model._target_=failing.Failing", *cluster)
    assert result.status == "ok" and result.target_step and evaluation.value > 0.7
    assert "went on after rank 3 was killed by SIGKILL" in result.reason and "hook" not in result.reason
    samples = {rank: sum(each.samples for each in own) for rank, own in result.timelines.items()}
    assert list(samples) == [0, 1, 2] and samples[0] == 16 < samples[2] < samples[1]


@pytest.mark.slow
def test_orchestration_moves_samples_off_a_device_that_slows_down(emulator):
    slowdown = "cluster.slowdowns=[{device:1,factor:0.2,start:0.3s}]"
    result, _, _ = train("algorithm=boa", "cluster.nodes=2", slowdown)
    shares = [each.samples for each in result.timelines[1]]
    assert shares[0] == 16 and shares[-1] < 10 and result.curve[-1].samples == 32 * len(shares)


@pytest.mark.slow
def test_online_mode_takes_one_pattern_a_step():
    result, _, _ = train("timing=predicted", "algorithm=online_mode")
    assert (result.curve[-1].step, result.curve[-1].samples) == (299, 1196)


def test_an_algorithms_own_model_is_the_one_that_is_scored_and_may_clip_under_mixed_precision():
    flags = ["task.trainer={precision:bf16-mixed,gradient_clip_val:1}", "algorithm.model.widths=[64,80,10]"]
    result, evaluation, _ = train("timing=predicted", "algorithm=single", *flags)
    assert result.status == "ok" and evaluation.value > 0.5


def test_steps_shorter_than_the_real_work_make_the_run_invalid(emulator):
    result, _, _ = train("algorithm=local_sgd", "task.step_time={fixed:0.01ms,per_sample:0ms}")
    assert result.status == "ok" and not result.valid and "late" in result.reason


@pytest.mark.slow
def test_the_test_score_is_that_of_the_checkpoint():
    _, evaluation, folder = train("timing=predicted", "algorithm=one_shot")
    model = MLP([64, 512, 256, 10])
    model.load_state_dict(torch.load(folder.checkpoint, weights_only=True)["state_dict"])
    pixels, labels = load_digits(return_X_y=True)
    held_out = np.random.RandomState(0).permutation(len(labels))[-300:]
    guesses = model(torch.tensor((pixels[held_out] - 4.9) / 6).float()).argmax(dim=1).numpy()
    assert evaluation.value == pytest.approx((guesses == labels[held_out]).mean()) and evaluation.value > 0.7


@pytest.mark.slow
def test_all_algorithms_get_the_same_data_and_initial_weights():
    def weights(*overrides):
        folder = train("timing=predicted", "task.model.optimizer=sgd", "task.model.lr=0.1", *overrides)[2]
        return torch.load(folder.checkpoint, weights_only=True)["state_dict"]

    alone = weights("algorithm=single", "task.data.batch_size=64")
    for overrides in (["algorithm=ddp"], ["algorithm=local_sgd", "algorithm.strategy.every=1"]):
        torch.testing.assert_close(weights(*overrides), alone, rtol=0, atol=1e-5)
    assert not torch.allclose(weights("seed=1")["network.1.weight"], alone["network.1.weight"], atol=1e-2)


@pytest.mark.slow
def test_a_run_ends_at_the_first_snapshot_that_meets_the_target():
    common = ["cluster=local", "cluster.accelerator=cpu", "cluster.devices_per_node=2", "task.target=0.85"]
    whole, _, folder = train(*common)
    stopped, _, _ = train(*common, "task.stop_at_target=true", "task.epochs=500")
    first = next(point for point in whole.curve if point.value >= 0.85)
    assert (
        stopped.target_step
        == whole.target_step
        == stopped.curve[-1].step
        == first.step
        < whole.curve[-1].step
    )
    assert stopped.curve[-1].value == first.value and folder.read_spec().timing == "measured"


SLOW_TO_SCORE = """
import time
from synclab.lab.tasks.classifiers import MLP

class SlowToScore(MLP):
    def on_validation_start(self):
        time.sleep(0.1)

    def training_step(self, batch):
        assert self.global_step < 60, "training ran away from its scores"
        return super().training_step(batch)
"""


@pytest.mark.slow
def test_ranks_on_real_cores_do_not_run_far_past_a_target_that_is_scored_late():
    Path("slow.py").write_text(SLOW_TO_SCORE)
    cluster = ["cluster=local", "cluster.accelerator=cpu", "cluster.devices_per_node=1"]
    task = ["task.model._target_=slow.SlowToScore", "task.snapshot_samples=16", "task.stop_at_target=true"]
    result, _, _ = train(*cluster, *task)
    assert result.status == "ok" and result.target_step < 20


def test_predictions_share_a_routes_bytes_among_its_ports_and_count_its_hops():
    result, _, _ = train("timing=predicted", "algorithm=bml", "cluster.network.latency=5ms")
    step = 0.05 + 0.75 * MODEL_BYTES / (12.5e6 * 1448 / 1514) + 4 * 0.005
    assert result.curve[-1].seconds == pytest.approx(STEPS * step, rel=0.01)


def test_an_algorithm_that_depends_on_timing_is_left_out_of_predictions():
    write_conf("algorithm/racy", "defaults: [diloco, _self_]\ntiming_dependent: true")
    result, evaluation, _ = train("timing=predicted", "algorithm=racy")
    assert (result.status, evaluation.value) == ("skipped", None) and "depends on timing" in result.reason


@pytest.mark.slow
def test_a_broken_tracking_store_costs_no_run_and_is_made_up_for():
    Path("mlflow.db").write_text("not a database" * 100)
    study = plan(*TINY, "timing=predicted")
    (name,) = study.runs
    assert study.train(name).status == "ok"
    Path("mlflow.db").unlink()
    study.publish([name])
    study.publish([name])
    client, (run,) = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}"), tracked("trial")
    curve = study.folder(name).read_result().curve
    assert [m.value for m in client.get_metric_history(run.info.run_id, "val_accuracy")] == [
        p.value for p in curve
    ]


def test_results_of_a_newer_format_are_refused():
    _, _, folder = train("timing=predicted", "algorithm=single")
    folder.result.write_text(folder.result.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(UsageError, match="Upgrade synclab"):
        folder.read_result()
