"""Signals leave a checkpoint, and no fault leaves a part of one."""

import errno
import os
import shutil
import signal
import warnings
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch.utils.data import DataLoader

import synclab
from benchmarks.injection import Fault
from benchmarks.small_disk import mount_small_disk
from synclab import _whole_files
from synclab.core import rank_files
from synclab.integrations.lightning.checkpoints import claim_last_path
from synclab.lab.cluster.description import Cluster
from synclab.lab.isolation import Crash, isolated
from tests.integrations.doors import DOORS
from tests.released.scenario import SAVED_STEP
from tests.support import Hook, Toy, fit, launch, on_ranks


@pytest.mark.parametrize(
    "fault",
    [
        Fault("sigterm", "ring_topk", 2, step=4, flags={"accumulate_grad_batches": 2}),
        Fault("sigterm_all", "one_shot", 0, step=4),
        Fault("sigterm", "diloco", 1, in_validation=True),
        Fault("sigterm", "steps", 0),
        Fault("sigterm_all", "mean_fusion", 1),
        Fault("sigterm", "backup", 2),
    ],
    ids=lambda fault: fault.strategy,
)
@pytest.mark.slow(keep="ring_topk|diloco|mean_fusion")
def test_sigterm_leaves_a_checkpoint_from_which_the_job_goes_on(fault):
    isolated("benchmarks.injection:inject", replace(fault, timeout=60))


def signal_at(step, number=signal.SIGTERM):
    def send(trainer, _module):
        if trainer.is_global_zero and trainer.global_step == step:
            os.kill(os.getpid(), number)

    return Hook(on_train_batch_end=send)


def restarted(context, flags):
    def attempt(*callbacks, **more):
        module = Toy("adam")
        settings = {"logger": CSVLogger("logs"), "max_epochs": 3, **flags, **more}
        trainer = fit(
            context, synclab.GradientSyncStrategy(), module, 4, callbacks=list(callbacks), **settings
        )
        return trainer.current_epoch, trainer.global_step, module.net[0].weight.tolist()

    unbroken, steps = attempt(default_root_dir="other", logger=False), []
    with pytest.raises(SIGTERMException):
        attempt(signal_at(4))
    resumed = attempt(Hook(on_train_batch_start=lambda t, _: steps.append(t.global_step)), ckpt_path="last")
    return resumed == unbroken, steps[0]


@pytest.mark.parametrize("flags", [{"enable_checkpointing": True}, {"max_steps": 10, "validate": True}])
def test_last_finds_the_checkpoint_of_an_epoch_s_end_with_a_new_log_folder_or_no_saver(flags):
    assert on_ranks(1, restarted, flags) == [(True, 4)]


def requeued(context):
    class OnSlurm(SLURMEnvironment):
        world_size = staticmethod(lambda: 2)
        global_rank = node_rank = staticmethod(lambda: context.worker.rank)
        local_rank = staticmethod(lambda: 0)

    os.environ.update(SLURM_JOB_ID="7", PATH=str(Path.cwd()))
    strategy = synclab.ModelAveragingStrategy(every=5)
    trainer = Trainer(
        strategy=strategy,
        accelerator="cpu",
        num_nodes=2,
        plugins=[OnSlurm()],
        callbacks=[signal_at(2, signal.SIGUSR1)],
        max_epochs=1000,
        limit_val_batches=0,
        logger=False,
        enable_progress_bar=False,
    )
    with pytest.raises(SIGTERMException):
        trainer.fit(Toy(), DataLoader(range(16)))
    return trainer.global_step


def test_slurm_s_requeue_signal_saves_every_rank_between_two_steps():
    Path("scontrol").write_text('#!/bin/sh\necho "$@" >> asked\n')
    Path("scontrol").chmod(0o755)
    first, second = on_ranks(2, requeued)
    stored = torch.load("hpc_ckpt_1.ckpt", weights_only=True)
    assert first == second == stored["global_step"] and len(list(Path().rglob("hpc_ckpt_1*/rank*.pt"))) == 2
    assert Path("asked").read_text() == "requeue 7\n"


def resumed_from_half_a_file(context):
    trainer = fit(context, synclab.GradientSyncStrategy(), Toy(), 2)
    trainer.save_checkpoint("saved/whole.ckpt")
    Path("saved/copy.ckpt").write_bytes(Path("saved/whole.ckpt").read_bytes()[:-2000])
    with pytest.raises(ValueError, match=r"copy.ckpt is damaged.* newest whole one: saved/whole.ckpt"):
        fit(context, synclab.GradientSyncStrategy(), Toy(), 2, "saved/copy.ckpt")


def test_a_checkpoint_that_was_cut_short_is_named_with_the_newest_whole_one():
    on_ranks(1, resumed_from_half_a_file)


@pytest.mark.parametrize(
    ("door", "path", "whole"),
    [
        ("loop", "saved/checkpoint.pt", "earlier"),
        ("hf", f"saved/checkpoint-{SAVED_STEP}/model.safetensors", "saved/checkpoint-0"),
    ],
)
def test_so_is_a_file_of_the_other_doors(door, path, whole):
    on_ranks(2, DOORS[door], synclab.algorithms.GradientSync(), "saved")
    shutil.copytree(Path(path).parent, whole)
    os.utime(whole, (2**32, 2**32))
    os.truncate(path, 100)
    with pytest.raises(Crash, match=f"{path} is damaged.* newest whole one: .*{Path(whole).name}"):
        on_ranks(2, DOORS[door], synclab.algorithms.GradientSync(), None, "saved")


def names_in(folder):
    return [path.name for path in Path(folder).iterdir()]


class Fatal:
    def __reduce__(self):
        os.kill(os.getpid(), signal.SIGKILL)


def killed_while_saving(context):
    module = Toy()
    trainer = fit(context, synclab.GradientSyncStrategy(), module, 2)
    trainer.save_checkpoint("saved/last.ckpt")
    module.on_save_checkpoint = lambda checkpoint: checkpoint.update(global_step=-1, fatal=Fatal())
    trainer.save_checkpoint("saved/last.ckpt")


def test_a_kill_during_a_write_leaves_the_old_checkpoint_and_nothing_else():
    with pytest.raises(Crash, match="SIGKILL"):
        on_ranks(1, killed_while_saving)
    assert torch.load("saved/last.ckpt")["global_step"] == 2
    assert names_in("saved") == ["last.ckpt"] or not hasattr(os, "O_TMPFILE")


def with_one_checkpoint(context, dies_at=None, resume=None):
    """Rank 1 dies as it begins to write its part of the checkpoint of that step."""
    module = Toy("adam")
    write = rank_files.write_whole

    def write_or_die(state, path):
        if context.worker.rank == 1 and module.global_step == dies_at:
            os.kill(os.getpid(), signal.SIGKILL)
        write(state, path)

    rank_files.write_whole = write_or_die
    saver = ModelCheckpoint("saved", every_n_train_steps=3, save_top_k=0, save_last=True)
    steps = []
    noting = Hook(on_train_batch_start=lambda trainer, _: steps.append(trainer.global_step))
    warnings.filterwarnings("error", ".*afresh")
    strategy = synclab.ModelAveragingStrategy(every=4, outer_momentum=0.5)
    fit(context, strategy, module, 8, resume, callbacks=[saver, noting], enable_checkpointing=True)
    return steps[0], module.net[0].weight.tolist()


def resumed_and_unbroken(context):
    return with_one_checkpoint(context, resume="last"), with_one_checkpoint(context)


def test_a_checkpoint_is_replaced_only_once_every_rank_has_written_its_part_of_the_next():
    with pytest.raises(Crash, match=r"SIGKILL|Rank 1"):
        on_ranks(2, with_one_checkpoint, 6)
    (first_step, resumed), (_, unbroken) = on_ranks(2, resumed_and_unbroken)[0]
    assert first_step == 3
    assert resumed == unbroken


def save_on_a_small_disk(context):
    module = Toy()
    trainer = fit(context, synclab.GradientSyncStrategy(), module, 2)
    trainer.save_checkpoint("disk/last.ckpt")
    module.on_save_checkpoint = lambda checkpoint: checkpoint.update(ballast=torch.zeros(2**20))
    with pytest.raises(OSError, match="Earlier checkpoints are intact") as caught:
        trainer.save_checkpoint("disk/last.ckpt")
    return caught.value.errno, names_in("disk"), torch.load("disk/last.ckpt")["global_step"]


def with_a_small_disk():
    mount_small_disk(Path("disk"), 2**20)
    return launch(Cluster(nodes=1), False, save_on_a_small_disk, ())


def test_a_full_disk_leaves_the_old_checkpoint_and_says_so(emulator):
    outcome = isolated("benchmarks.small_disk:in_a_fork", with_a_small_disk)
    assert outcome == [(errno.ENOSPC, ["last.ckpt"], 2)]


def test_without_nameless_files_the_next_write_removes_what_a_kill_left(monkeypatch):
    monkeypatch.setattr(_whole_files, "_nameless_file", lambda _folder: None)
    with _whole_files.replacing(Path("saved/a")) as partial:
        partial.write_text("old")
    partial.with_name(partial.name.replace(f".{os.getpid()}.", ".1.")).write_text("cut sh")
    with pytest.raises(KeyboardInterrupt), _whole_files.replacing(Path("saved/a")) as partial:
        partial.write_text("new")
        raise KeyboardInterrupt
    assert names_in("saved") == ["a"] and Path("saved/a").read_text() == "old"


@pytest.mark.parametrize("enable_version_counter", [True, False])
def test_the_checkpoint_at_a_signal_is_named_as_lightning_names_its_last(enable_version_counter):
    def beside_another_jobs_file(folder):
        Path(folder).mkdir()
        Path(folder, "last.ckpt").touch()
        saver = ModelCheckpoint(folder, save_last=True, enable_version_counter=enable_version_counter)
        return Trainer(accelerator="cpu", logger=False, callbacks=saver, max_steps=1)

    stock = beside_another_jobs_file("stock")
    stock.fit(Toy(), DataLoader(range(1)))
    claimed = claim_last_path(beside_another_jobs_file("claimed"))
    assert Path(claimed).name == Path(stock.checkpoint_callback.last_model_path).name
