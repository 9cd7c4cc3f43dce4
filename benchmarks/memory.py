"""A round's time and each method's extra memory, up to distilgpt2's size, and the time of importing synclab.

    python benchmarks/memory.py [import] [METHOD ...]

Two ranks on loopback, Linux only. The figures are the busiest rank's CPU time and peak resident memory, less
those of the same steps on one device. Exits with 1 if a peak is above its formula, or far below.
"""

import ctypes
import logging
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo", LOCAL_RANK="0")

import pytorch_lightning as pl
import torch
import torch._dynamo
import torch.distributed as dist
from torch.utils.data import DataLoader

import synclab
from synclab.core.spec import Spec
from synclab.planner.memory import extra_models

RANKS, LAYERS, WARM_ROUNDS, TIMED_ROUNDS = 2, (1, 3, 6), 2, 2
Sync, Averaging, Fusion = (
    synclab.GradientSyncStrategy,
    synclab.ModelAveragingStrategy,
    synclab.MeanFusionStrategy,
)
EACH_STEP = {"sample_rate": 1, "max_staleness": 0}
METHODS = {
    "gradient_sync": (Sync, {}, "gradient"),
    **{codec: (Sync, {"codec": codec}, "gradient") for codec in ("fp16", "int8", "int4", "topk", "powersgd")},
    "bml": (synclab.BMLStrategy, {"interfaces": ["lo"]}, "gradient"),
    "boa": (synclab.BatchOrchestrationStrategy, {}, "gradient"),
    "model_averaging": (Averaging, {"every": 2}, "round"),
    "diloco_int8": (Averaging, {"every": 2, "outer_momentum": 0.5, "codec": "int8"}, "round"),
    "overlap": (Averaging, {"every": 4, "overlap": True}, "round"),
    "partial": (synclab.PartialAveragingStrategy, {"every": 8}, "partial"),
    "mean_fusion": (Fusion, EACH_STEP, "fusion"),
    "delta_fusion": (Fusion, {"fusion": "delta", **EACH_STEP}, "fusion"),
    "backup_workers": (synclab.BackupWorkersStrategy, {"backups": 0}, "backup"),
}


def shapes(layers):
    """distilgpt2's matrices at 6 layers. The vocabulary shrinks with the depth."""
    block = [(768, 2304), (768, 768), (768, 3072), (3072, 768)]
    return [(50257 * layers // 6, 768), (1024 * layers // 6, 768), *block * layers]


def peak_since_last():
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    Path("/proc/self/clear_refs").write_text("5")
    return peak


class Matrices(pl.LightningModule):
    """Dense gradients for little arithmetic and no activations."""

    def __init__(self, layers):
        super().__init__()
        self.matrices = torch.nn.ParameterList(torch.full(shape, 0.01) for shape in shapes(layers))
        self.starts, self.peaks = [], []

    def training_step(self, _batch):
        return sum((each @ torch.randn(each.shape[1])) @ torch.randn(len(each)) for each in self.matrices)

    def on_train_batch_start(self, *_):
        self.starts.append(time.process_time())
        self.peaks.append(peak_since_last())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)


def train(rank, name, layers, store, results):
    # By default, malloc keeps freed blocks of up to 32 MB.
    ctypes.CDLL(None).mallopt(-3, 1 << 20)
    os.environ["NODE_RANK"] = str(rank)
    dist.init_process_group("gloo", store=dist.FileStore(store, RANKS), rank=rank, world_size=RANKS)
    kind, arguments, _ = METHODS.get(name, (None, {}, None))
    every = arguments.get("every", 1)
    warm = max(WARM_ROUNDS, every)
    steps = warm + max(TIMED_ROUNDS, every)
    flags = {"strategy": kind(**arguments), "num_nodes": RANKS} if kind else {}
    trainer = pl.Trainer(accelerator="cpu", devices=1, max_steps=steps + 1, barebones=True, **flags)
    module = Matrices(layers)
    trainer.fit(module, DataLoader(range(100)))
    # A rank may take fewer turns than there are steps.
    timed = module.starts[min(warm, len(module.starts) - 2) :]
    seconds = (timed[-1] - timed[0]) / (len(timed) - 1)
    results.put((seconds, max(module.peaks[-len(timed) + 1 :]), max(*module.peaks, peak_since_last())))
    dist.barrier()


def measure(name, layers):
    """CPU seconds for a step, and the busiest rank's peaks in a step and in all of ``fit``."""
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    with tempfile.TemporaryDirectory() as folder:
        work = [(rank, name, layers, f"{folder}/store", results) for rank in range(RANKS)]
        ranks = [context.Process(target=train, args=each, daemon=True) for each in work]
        for process in ranks:
            process.start()
        figures = [results.get(timeout=300) for _ in ranks]
        for process in ranks:
            process.join()
    return [max(column) for column in zip(*figures, strict=True)]


def formula(name):
    _, arguments, engine = METHODS[name]
    method = Spec(
        engine=engine,
        codec=synclab.codecs.resolve(arguments.get("codec")),
        every=arguments.get("every", 1),
        overlap=arguments.get("overlap", False),
        momentum="outer_momentum" in arguments or arguments.get("fusion") == "delta",
    )
    return extra_models(method, RANKS)


def import_seconds():
    timed = "t = time.perf_counter(); import synclab; print(time.perf_counter() - t)"
    command = [sys.executable, "-c", f"import time, pytorch_lightning; {timed}"]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(3))


def main(names):
    if unknown := set(names) - {"import", *METHODS}:
        raise SystemExit(f"Unknown: {', '.join(unknown)}. Choices: import, {', '.join(METHODS)}.")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    if "import" in names:
        print(f"import synclab adds {import_seconds():.3f} s to Lightning's import")
    if not (names := [name for name in names if name in METHODS]):
        return False
    counts = [sum(rows * columns for rows, columns in shapes(layers)) for layers in LAYERS]
    alone, missed = [measure("alone", layers) for layers in LAYERS], False
    sizes = " / ".join(f"{count / 1e6:.0f}M" for count in counts)
    print(
        f"| method | ns a parameter in a round, at {sizes} | extra copies in a step | formula | in all fit |"
    )
    print("|---|---|---|---|---|")
    for name in names:
        times, copies = [], []
        for layers, count, (step, base, _) in zip(LAYERS, counts, alone, strict=True):
            seconds, peak, whole = measure(name, layers)
            times.append(f"{(seconds - step) * METHODS[name][1].get('every', 1) / count * 1e9:.1f}")
            copies.append((peak - base) / (4 * count))
        missed |= abs(copies[-1] / formula(name) - 1) > 0.1
        cells = " / ".join(times), " / ".join(f"{each:.2f}" for each in copies), f"{formula(name):.2f}"
        print(f"| {name} | {' | '.join(cells)} | {(whole - alone[-1][2]) / (4 * count):.2f} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["import", *METHODS]))
