"""Times LeNet-5's step with pushed and with pulled local gradients, for the CUDA paper's claim on them.

``make gpu-check`` runs this, and ``make results`` reads its record. It needs only PyTorch and Lightning.
"""

import json
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

from benchmarks.results import behaviours
from synclab.kernels.availability import can_fuse
from synclab.lab.bench.stopwatch import Call, side_by_side
from synclab.lab.files import write_text
from synclab.lab.tasks.lenet import LeNet

ROOT = Path(__file__).resolve().parents[1]
RECORD = Path("published", "local_gradients.json")
FORMAT = 1
BEHAVIOURS = ("kernels", "task.cnn")
# The most that a verdict takes. They cost seconds, so none is spared.
SEEDS = 10
# As in conf/task/cnn.yaml and conf/algorithm/online_mode.yaml.
BATCH_SIZES = {"batch_mode": 16, "online_mode": 1}


def measure(device: torch.device, record: Path) -> list[str]:
    """Write the record, and return a line of text for each seed and mode."""
    if device.type == "cuda" and not can_fuse(torch.ones(1, device=device)):
        raise RuntimeError("Push and pull would not be the GPU's kernels. Install Triton and a C compiler.")
    lines = []
    runs = []
    for seed in range(SEEDS):
        seconds = {}
        for mode, batch_size in BATCH_SIZES.items():
            steps = {way: _step(way, batch_size, seed, device) for way in ("push", "pull")}
            seconds[mode] = side_by_side(steps, device)
            times = ", ".join(f"{way} {time * 1e6:,.0f} µs" for way, time in seconds[mode].items())
            lines.append(f"seed {seed}, {mode}: {times}")
        runs.append({"seed": seed, "seconds": seconds})
    content = {
        "format": FORMAT,
        "revisions": behaviours.Revisions(ROOT / behaviours.FILE).of(BEHAVIOURS),
        "commit": _commit(),
        "device_type": device.type,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
        "torch": torch.__version__,
        "runs": runs,
    }
    write_text(record, json.dumps(content, indent=1) + "\n")
    return lines


def _step(way: str, batch_size: int, seed: int, device: torch.device) -> Call:
    """One whole training step. On a GPU, online mode replays it from a CUDA graph, as the task cnn does."""
    torch.manual_seed(seed)
    model = LeNet("adam", local_gradient=way).to(device)
    optimizer = model.configure_optimizers()
    images = torch.randn(batch_size, 1, 28, 28, device=device)
    labels = torch.randint(10, (batch_size,), device=device)
    if batch_size == 1 and device.type == "cuda":
        return partial(model.graphed_step(optimizer), images, labels)

    def eager_step() -> None:
        optimizer.zero_grad()
        model.loss(images, labels).backward()
        optimizer.step()

    return eager_step


def _commit() -> str:
    """Empty in a copy of the source that is no git repository."""
    with suppress(OSError):
        command = ["git", "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    return ""
