"""torchrun and SLURM send SIGTERM to every process of a job, a loader's workers among them."""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys
import time

import psutil
import pytest
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader

import synclab
from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.runs.fitting import QUIET
from tests.support import Hook, Toy, eventually, on_ranks, survivors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who sent a signal")


def signalled(context, method):
    # This process was forked from one that has a fork server, and that pytest started.
    multiprocessing.forkserver._forkserver.__init__()
    multiprocessing.resource_tracker._resource_tracker.__init__()
    multiprocessing.set_forkserver_preload([])
    sys.modules["__main__"] = type(sys)("__main__")
    family = []

    def signal_all(trainer, _):
        if trainer.global_step == 1:
            family.extend(psutil.Process().children(recursive=True))
            os.system(f"kill -TERM {' '.join(str(each.pid) for each in family)}")

    loader = DataLoader(range(8), num_workers=1, multiprocessing_context=method)
    flags = {**QUIET, "max_epochs": 1, "limit_val_batches": 0, "accelerator": "cpu", "devices": 1}
    hook = Hook(on_train_batch_end=signal_all, on_train_batch_start=lambda *_: time.sleep(0.02))
    trainer = Trainer(
        strategy=synclab.GradientSyncStrategy(), plugins=[RankEnvironment(context)], callbacks=[hook], **flags
    )
    trainer.fit(Toy(), loader)

    # A process that is started later, by the same fork server too, has no shield.
    later = multiprocessing.get_context(method)
    process = later.Process(target=signal.raise_signal, args=(signal.SIGTERM,), daemon=True)
    process.start()
    process.join()
    return trainer.global_step, process.exitcode, [each.pid for each in family]


@pytest.mark.slow(keep="fork]|spawn")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_worker_outlives_a_sigterm_that_its_rank_did_not_send(method):
    ((steps, later, family),) = on_ranks(1, signalled, method)
    assert family and steps == 8 and later == -signal.SIGTERM
    eventually(lambda: not survivors(psutil.Process(pid) for pid in family if psutil.pid_exists(pid)))
