"""Modules and data that were not written for the laboratory."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
import torch

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.sweep import expand
from synclab.lab.errors import UsageError
from tests.lab.support import plan, write_conf
from tests.support import ROOT

PROJECT = """
import time
import torch
import {package} as L
from torch.utils.data import DataLoader, StackDataset, random_split

def everything():
    points = torch.randn(160, 6, generator=torch.Generator().manual_seed(0))
    return StackDataset(x=points, y=points[:, :4].argmax(dim=1), number=torch.arange(160))

class Data(L.LightningDataModule):
    def prepare_data(self):
        print("prepared", file=open("prepared", "a"))
    def setup(self, stage):
        if stage == "fit":
            self.train, self.val = random_split(everything(), [128, 32])
    def train_dataloader(self):
        return DataLoader(self.train, 8, shuffle=True)
    def val_dataloader(self):
        return DataLoader(self.val, 5)

class Tested(Data):
    def test_dataloader(self):
        return DataLoader(everything(), 50)

class Net(L.LightningModule):
    def __init__(self, lr=0.5, busy=0, optimizer=torch.optim.SGD):
        super().__init__()
        self.layer, self.lr, self.busy, self.optimizer = torch.nn.Linear(6, 4), lr, busy, optimizer
    def loss(self, batch, log):
        print(*batch["number"].tolist(), file=open(log, "a"))
        return torch.nn.functional.cross_entropy(self.layer(batch["x"]), batch["y"])
    def training_step(self, batch):
        until = time.process_time() + self.busy / 1e3
        while time.process_time() < until:
            pass
        return self.loss(batch, f"trained-{{self.global_rank}}")
    def validation_step(self, batch):
        self.log("Loss/valid", self.loss(batch, "validated"))
    def test_step(self, batch):
        self.log("Loss/test", self.loss(batch, "tested"))
    def configure_optimizers(self):
        optimizer = self.optimizer(self.parameters(), lr=self.lr)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
        return dict(optimizer=optimizer, lr_scheduler=dict(scheduler=plateau, monitor="Loss/valid"))
    def configure_callbacks(self):
        return [L.callbacks.EarlyStopping("Loss/valid"), L.callbacks.ModelCheckpoint(monitor="Loss/valid")]

class Broken(Net):
    def training_step(self, batch):
        return batch["missing"]

class Unvalidated(Net):
    validation_step = L.LightningModule.validation_step
"""
TASK = "model: project.Net\ndata: project.Data\nmetric: Loss/valid\ntarget: 0\nepochs: 2\n"


def project(package="pytorch_lightning"):
    Path("project.py").write_text(PROJECT.format(package=package))
    write_conf("task/mine", TASK)


def planned(*overrides):
    """The study, with none of the traces that its rehearsal left."""
    study = plan("task=mine", *overrides)
    for path in [*Path().glob("trained-*"), *Path().glob("validated"), *Path().glob("prepared")]:
        path.unlink()
    return study


def only_spec(*overrides):
    (run,) = planned(*overrides).runs.values()
    return run.spec


def batches(log):
    return [list(map(int, line.split())) for line in Path(log).read_text().splitlines()]


def seen(log):
    return {number for batch in batches(log) for number in batch}


def everything():
    points = torch.randn(160, 6, generator=torch.Generator().manual_seed(0))
    return points, points[:, :4].argmax(dim=1)


@pytest.mark.parametrize(
    ("package", "algorithm", "accumulate"),
    [("lightning.pytorch", "ddp", 2), ("pytorch_lightning", "single", 1), ("lightning.pytorch", "ring", 1)],
)
@pytest.mark.slow(keep="lightning.pytorch-ddp")
def test_a_run_equals_plain_pytorch_on_the_same_batches(package, algorithm, accumulate, emulator):
    project(package)
    flags = f"task.trainer={{gradient_clip_val:0.2,accumulate_grad_batches:{accumulate}}}"
    study = planned(f"algorithm={algorithm}", "cluster.nodes=2", "seed=3", "task.data=project.Tested", flags)
    (name,) = study.runs
    result = study.train(name)
    assert result.status == "ok" and "accounts for" not in result.reason, result.reason
    assert Path("prepared").read_text() == "prepared\n" and not list(Path().rglob("checkpoints"))

    logs = sorted(Path().glob("trained-*"))
    trained = set().union(*map(seen, logs))
    assert len(trained) == 128 and seen("validated") == set(range(160)) - trained
    points, labels = everything()
    torch.manual_seed(3)
    layer = torch.nn.Linear(6, 4)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.5)

    def loss(numbers):
        return torch.nn.functional.cross_entropy(layer(points[numbers]), labels[numbers])

    steps = torch.tensor([batches(log) for log in logs]).transpose(0, 1)
    for numbers in steps.reshape(len(steps) // accumulate, -1):
        optimizer.zero_grad()
        loss(numbers).backward()
        torch.nn.utils.clip_grad_norm_(layer.parameters(), 0.2)
        optimizer.step()
    assert result.curve[-1].samples == 256
    assert result.curve[-1].value == pytest.approx(loss(list(seen("validated"))).item(), rel=1e-4)
    assert study.evaluate(name).value == pytest.approx(loss(list(range(160))).item(), rel=1e-4)


@pytest.mark.slow
def test_parts_written_for_one_lightning_package_serve_a_module_of_the_other():
    project("lightning.pytorch")
    Path("parts.py").write_text(
        "import synclab\n"
        "class Noting(synclab.ModelAveragingStrategy):\n"
        "    def on_train_start(self):\n"
        "        super().on_train_start()\n"
        "        open('noted', 'w').write(str(self.precision_plugin.precision))\n"
    )
    write_conf("algorithm/noting", "strategy: {_target_: parts.Noting, every: 2}")
    adam = "task.model.optimizer={_target_:torch.optim.Adam,_partial_:true}"
    flags = ["task.trainer.precision=bf16-mixed", "task.model.lr=0.05", "timing=predicted", "cluster.nodes=2"]
    study = planned("algorithm=noting,torch_post_local", adam, *flags)
    for name in study.runs:
        result = study.train(name)
        assert result.status == "ok" and result.curve[-1].value < 0.9, result.reason
    assert Path("noted").read_text() == "bf16-mixed"
    # This task has no test split.
    assert study.evaluate(name).model_dump() == {"format": 1, "value": None, "reason": ""}


def test_a_model_is_timed_once_and_stretched_for_its_largest_cluster():
    project()
    spec = only_spec("task.model.busy=20")
    timings = Path("results/step_times.json")
    stored = json.loads(timings.read_text())
    (timing,) = stored["models"].values()
    assert spec.task.measured.cpu_step == timing["cpu_step_s"] >= 0.02
    assert (spec.batch_size, spec.task.snapshot_samples) == (8, 8)

    timing.update(cpu_step_s=0.04, cores=2)
    timings.write_text(json.dumps(stored))
    study = planned("task.model.busy=20", "task.model.lr=0.1,0.2", "cluster.nodes=1,4")
    (step_time,) = {run.spec.task.step_time for run in study.runs.values()}
    assert (step_time.fixed, step_time.per_sample) == (0.048, 0.024)
    assert only_spec("task.model.busy=20", "task.model.lr=0.1").folder_name in study.runs
    larger = planned("task.model.busy=20", "cluster.nodes=2,8").runs.values()
    assert {run.spec.task.step_time.fixed for run in larger} == {0.096}
    assert json.loads(timings.read_text()) == stored

    timings.write_text("{")
    with pytest.raises(UsageError, match="is damaged"):
        planned()


def test_a_real_cluster_neither_trains_nor_times_while_planning():
    project()
    spec = only_spec("cluster=local", "task.model=project.Broken")
    assert (spec.batch_size, spec.task.step_time) == (8, None) and not Path("results").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["task.model=project.Broken"], "KeyError: 'missing' (project.py, line 51)"),
        (["task.model=project.Unvalidated"], "needs a validation_step"),
        (["task.metric=Loss/val"], "Did you mean 'Loss/valid'"),
        (["task.metric=wobble"], "add higher_is_better"),
        (["task.trainer.precision=8"], "task.trainer: Precision 8 is invalid"),
        (["task.partition={label:x}"], "batch['x'] holds float32 in the shape (8, 6)"),
        (["task.partition=label", "algorithm=ddp,boa"], "'boa' moves samples between workers"),
        (["task.partition=label", "algorithm=diloco_batch"], "'diloco_batch' moves samples"),
    ],
)
def test_a_mistake_shows_before_any_run(overrides, message):
    project()
    with pytest.raises(UsageError, match=re.escape(message)):
        plan("task=mine", *overrides)


@pytest.mark.parametrize(
    ("algorithm", "extra"),
    [
        ("ddp", "task.partition=label"),
        ("diloco_steps", "cluster.speeds=[1,0.3]"),
        ("auto", "cluster.speeds=[1,0.3]"),
        ("mean_fusion", "cluster.interaction_node=dedicated"),
    ],
)
@pytest.mark.slow
def test_workers_keep_to_the_shards_that_the_run_folder_records(algorithm, extra, emulator):
    project()
    study = planned(f"algorithm={algorithm}", "cluster.nodes=2", "task.partition={alpha:0.1}", extra)
    (name,) = study.runs
    result = study.train(name)
    assert result.status == "ok", result.reason
    record = json.loads((study.folder(name).path / "partition.json").read_text())
    *_, first, second = map(seen, sorted(Path().glob("trained-*")))
    assert not first & second and not (first | second) & seen("validated")
    labels = everything()[1]
    for numbers, worker in zip((first, second), record["workers"], strict=True):
        counts = Counter(str(labels[number].item()) for number in numbers)
        assert worker["samples"] == 64 and counts <= Counter(worker["labels"])
        assert algorithm != "ddp" or (counts == worker["labels"] and len(counts) < 4)


def test_a_flag_that_the_model_needs_reaches_the_baselines_too():
    axes = {"algorithm": ["single", "ddp", "int8"], "algorithm.strategy.find_unused_parameters": [True]}
    single, *others = (run.spec.algorithm.strategy for run in expand(Catalogue(), axes))
    assert single is None and [each["find_unused_parameters"] for each in others] == [True, True]


def test_the_example_project_is_what_the_manual_prints():
    task = (ROOT / "examples/own_project/conf/task/spirals.yaml").read_text()
    assert task in (ROOT / "docs" / "studies.md").read_text("utf-8")
