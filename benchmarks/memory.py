"""Each method's extra memory at distilgpt2's size, and the time of importing synclab.

    python benchmarks/memory.py [import] [METHOD ...]

Two ranks on loopback, Linux only. The figure is the busiest rank's peak resident memory in a fit that ends in
mid-round, less that of one device. Exits with 1 if a peak is above its formula.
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
from synclab.planner.memory import JobFacts, peak_memory

RANKS = 2
Sync = synclab.GradientSyncStrategy
Averaging = synclab.ModelAveragingStrategy
Fusion = synclab.MeanFusionStrategy
EACH_STEP = {"sample_rate": 1, "max_staleness": 0}
METHODS = {
    "gradient_sync": (Sync, {}, "gradient"),
    **{codec: (Sync, {"codec": codec}, "gradient") for codec in ("fp16", "int8", "int4", "topk", "powersgd")},
    "bml": (synclab.BMLStrategy, {"interfaces": ["lo"]}, "gradient"),
    "boa": (synclab.BatchOrchestrationStrategy, {}, "gradient"),
    "model_averaging": (Averaging, {"every": 2}, "round"),
    "diloco_int8": (Averaging, {"every": 2, "outer_momentum": 0.5, "codec": "int8"}, "round"),
    "overlap": (Averaging, {"every": 4, "overlap": True}, "round"),
    "overlap_int4": (
        Averaging,
        {"every": 8, "overlap": True, "outer_momentum": 0.5, "codec": "int4"},
        "round",
    ),
    "partial": (synclab.PartialAveragingStrategy, {"every": 8}, "partial"),
    "plain_partial": (synclab.PartialAveragingStrategy, {"every": 16, "accelerate": False}, "partial"),
    "mean_fusion": (Fusion, EACH_STEP, "fusion"),
    "delta_fusion": (Fusion, {"fusion": "delta", **EACH_STEP}, "fusion"),
    "backup_workers": (synclab.BackupWorkersStrategy, {"backups": 0}, "backup"),
}


# distilgpt2's matrices.
SHAPES = [(50257, 768), (1024, 768), *[(768, 2304), (768, 768), (768, 3072), (3072, 768)] * 6]


class Matrices(pl.LightningModule):
    """Dense gradients for little arithmetic and no activations."""

    def __init__(self):
        super().__init__()
        self.matrices = torch.nn.ParameterList(torch.full(shape, 0.01) for shape in SHAPES)

    def training_step(self, _batch):
        return sum((each @ torch.randn(each.shape[1])) @ torch.randn(len(each)) for each in self.matrices)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)


def train(rank, name, store, results):
    # By default, malloc keeps freed blocks of up to 32 MB.
    ctypes.CDLL(None).mallopt(-3, 1 << 20)
    os.environ["NODE_RANK"] = str(rank)
    dist.init_process_group("gloo", store=dist.FileStore(store, RANKS), rank=rank, world_size=RANKS)
    kind, arguments, _ = METHODS.get(name, (None, {}, None))
    steps = 2 * arguments.get("every", 2) + 1
    flags = {"strategy": kind(**arguments), "num_nodes": RANKS} if kind else {}
    trainer = pl.Trainer(accelerator="cpu", devices=1, max_steps=steps, barebones=True, **flags)
    trainer.fit(Matrices(), DataLoader(range(100)))
    results.put(int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024)
    dist.barrier()


def peak(name):
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    with tempfile.TemporaryDirectory() as folder:
        work = [(rank, name, f"{folder}/store", results) for rank in range(RANKS)]
        ranks = [context.Process(target=train, args=each, daemon=True) for each in work]
        for process in ranks:
            process.start()
        figures = [results.get(timeout=300) for _ in ranks]
        for process in ranks:
            process.join()
    return max(figures)


def formula(name):
    _, arguments, engine = METHODS[name]
    method = Spec(
        engine=engine,
        codec=synclab.codecs.resolve(arguments.get("codec")),
        every=arguments.get("every", 1),
        overlap=arguments.get("overlap", False),
        accelerate=arguments.get("accelerate", True),
        momentum="outer_momentum" in arguments or arguments.get("fusion") == "delta",
    )
    return peak_memory(method, RANKS, JobFacts(value_bytes=4, in_sites=False, own_data=False)).total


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
    alone = peak("alone")
    missed = False
    print("| method | extra copies at the peak | formula |")
    for name in names:
        copies = (peak(name) - alone) / (4 * sum(rows * columns for rows, columns in SHAPES))
        missed |= copies > formula(name)
        print(f"| {name} | {copies:.2f} | {formula(name):.2f} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["import", *METHODS]))
