"""What the laboratory does on a machine with GPUs, with stand-ins for the calls that need one."""

import threading
import time
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.distributed as dist

from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.rank_context import run_rank
from synclab.lab.isolation import isolated
from synclab.lab.runs.recorder import Recorder
from tests.lab.test_real_clusters import spec_of
from tests.support import on_ranks

ONE_GPU = Cluster(launcher="local", nodes=1, devices_per_node=1, accelerator="gpu")


def test_asking_for_cuda_leaves_a_process_fit_to_fork(monkeypatch):
    # Importing Lightning sets it, which the commands' own process never does.
    monkeypatch.delenv("PYTORCH_NVML_BASED_CUDA_CHECK")
    assert isolated("os:getenv", "PYTORCH_NVML_BASED_CUDA_CHECK") == "1"


def started_on_a_gpu():
    start, asked = dist.init_process_group, []

    def with_gloo(backend, device_id=None, **others):
        asked.append((backend, device_id))
        start("gloo", **others)
        dist.group.WORLD.bound_device_id = device_id

    dist.init_process_group, torch.cuda.set_device = with_gloo, lambda _: None
    work = lambda context: context.control.bound_device_id  # noqa: E731
    return run_rank(ONE_GPU, ONE_GPU.workers[0], work, None, Path("store").resolve(), False), asked


def test_the_default_group_is_bound_as_lightning_binds_it_and_the_laboratorys_own_is_not():
    assert isolated(f"{__name__}:started_on_a_gpu") == (None, [("nccl", torch.device("cuda", 0))])


class Event:
    def __init__(self, _timed):
        self.moment = time.monotonic()

    def elapsed_time(self, later):
        return 1e3 * (later.moment - self.moment)


def outrun_the_scoring(context, spec, has_server):
    """Returns the most copies that waited, and the time on the clock, in which only scoring takes any."""
    stream = SimpleNamespace(record_event=lambda event: event)
    vars(torch.cuda).update(Event=Event, current_stream=lambda: stream, synchronize=lambda: None)
    torch.cuda.is_current_stream_capturing = lambda: False
    now, real_sleep = [0.0], time.sleep
    time.monotonic = lambda: now[0]

    def score(seconds):
        """Scoring gets its turn only when training waits."""
        if threading.current_thread() is threading.main_thread():
            now[0] += len(list(snapshots.collect()))
        real_sleep(seconds)

    time.sleep = score
    object.__setattr__(context, "cluster", ONE_GPU)
    recorder = Recorder(spec, context, Path())
    snapshots = recorder._snapshots
    most = 0
    recorder.trace.has_server, recorder._global_batch, recorder._shares_clock = has_server, 1, False
    recorder._start_clock()
    trainer = SimpleNamespace(strategy=object(), should_stop=False, current_epoch=0, is_global_zero=True)
    trainer.optimizers = []
    for _ in range(20):
        recorder.end_step(trainer, torch.nn.Linear(1, 1))
        snapshots.flush()
        most = max(most, len(list(Path().glob("agreed-*"))))
    return most, now[0], recorder._clock.since_start(recorder._clock.now())


def spec_for_gpus():
    return spec_of("cluster=gpu_1x4", "task.snapshot_samples=1").model_copy(update={"timing": "measured"})


def test_gpus_pause_off_the_clock_for_the_scoring():
    ((most, paused, on_the_clock),) = on_ranks(1, outrun_the_scoring, spec_for_gpus(), False)
    assert most <= 8 and paused == 16 and on_the_clock == 0


def test_with_an_interaction_node_they_skip_snapshots_instead():
    assert on_ranks(1, outrun_the_scoring, spec_for_gpus(), True) == [(8, 0, 0)]
