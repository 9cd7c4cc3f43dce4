"""Tests and times all that this machine's GPUs can show, and writes one file that can be sent to us.

The most important comes first, and the file has each figure as soon as it is measured.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import closing, suppress
from functools import partial
from importlib import metadata
from pathlib import Path

import gpu_local_gradients
import gpu_partial
import gpu_shakespeare
import gpu_steps
import torch

from tests.gpu.ranks import Ranks, gpus

ROOT = Path(__file__).resolve().parents[1]
# They run side by side, since each of them leaves the GPU mostly idle.
FIRST_TESTS = {"fused passes": "fused_pass", "partial averaging": "test_partial.py and not gloo"}
TESTS = {
    "kernels": "(test_kernels.py and not fused_pass) or test_trial.py or side_stream",
    "ranks over gloo": "gloo",
    "ranks over NCCL, under Lightning": "nccl and test_strategies.py",
    "ranks over NCCL, otherwise": "nccl and (test_exchanges.py or test_loops.py)",
    "faults, and synclab wrap": "test_faults.py or synclab_wrap",
    "elastic": "test_elastic.py",
}
TEST_SECONDS = 300
KERNEL_SECONDS = 180
TRAINING_SECONDS = 900
PACKAGES = "torch", "triton", "pytorch-lightning", "transformers"


def machine(device):
    """Lines that name the machine and its packages."""
    installed = metadata.distributions()
    versions = {package.name.lower().replace("_", "-"): package.version for package in installed}
    lines = [f"Python {platform.python_version()} on {platform.platform()}, {os.cpu_count()} CPUs"]
    lines.append(", ".join(f"{name} {versions.get(name, 'absent')}" for name in PACKAGES))
    if device.type == "cuda":
        lines.append(f"CUDA {torch.version.cuda}, NCCL {'.'.join(map(str, torch.cuda.nccl.version()))}")
        lines += map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
    return lines


def tests(device, folder, groups):
    """Run each group of tests/gpu in a pytest of its own, all at once, and yield their output."""
    command = [sys.executable, "-m", "pytest", "tests/gpu", "-q", "--tb=short", f"--device={device.type}"]
    logs = {name: folder / f"{number}.log" for number, name in enumerate(groups)}
    running = []
    try:
        for name, chosen in groups.items():
            with logs[name].open("w") as log:
                options = {"cwd": ROOT, "stdout": log, "stderr": log, "start_new_session": True}
                running.append(subprocess.Popen([*command, "-k", chosen], **options))
        deadline = time.monotonic() + TEST_SECONDS
        for process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
    finally:
        for process in running:
            # Interrupted, pytest still tells what has failed.
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    for name, log in logs.items():
        yield f"{name}:\n{log.read_text(errors='replace')}"
    if any(process.wait() for process in running):
        raise RuntimeError("Some tests have failed, or have not ended.")


def kernels(device, folder):
    command = [sys.executable, "-m", "synclab.lab.cli", "bench", "--kernels", "--device", device.type]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=KERNEL_SECONDS)
    yield done.stdout + done.stderr
    done.check_returncode()


def on_ranks(device, count, measure):
    """Start ``count`` ranks, and yield the lines that ``measure`` makes with them."""
    backend = "nccl" if device.type == "cuda" else "gloo"
    devices = gpus(count) if device.type == "cuda" else [device] * count
    with closing(Ranks(backend, devices, TRAINING_SECONDS)) as ranks:
        yield from measure(ranks)


def local_gradients(record, ranks):
    """In a rank's process, so that a kernel that hangs or crashes costs this section alone."""
    return ranks.run(gpu_local_gradients.measure, record.resolve())[0]


def default_record(device, report):
    """A CPU's record does not count, so it must not replace a GPU's."""
    if device.type == "cuda":
        return ROOT / gpu_local_gradients.RECORD
    return report.with_name(gpu_local_gradients.RECORD.name)


def is_chosen(title, only):
    if only is None or title == "Machine":
        return True
    if only == "local-gradients":
        return title == "Local gradients"
    return title.startswith("Tests") == (only == "tests")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu tries this script")
    parser.add_argument("--only", choices=["tests", "benchmarks", "local-gradients"])
    parser.add_argument("--out", type=Path, default=Path("results", "gpu-check.txt"))
    parser.add_argument("--record", type=Path, help=f"where else to write {gpu_local_gradients.RECORD}")
    arguments = parser.parse_args()
    device = torch.device(arguments.device)
    count = torch.cuda.device_count()
    if device.type == "cuda" and not count:
        sys.exit(f"PyTorch {torch.__version__} sees no GPU here. Check nvidia-smi, and PyTorch's CUDA build.")
    several = f"{count} GPUs" if count > 1 else "two ranks that take turns on the device, over TCP"
    record = arguments.record or default_record(device, arguments.out)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        on_one = partial(on_ranks, device, 1)
        sections = {
            "Machine": partial(machine, device),
            "Local gradients": partial(on_one, partial(local_gradients, record)),
            "Tests of partial averaging": partial(tests, device, folder, FIRST_TESTS),
            "Partial averaging's own work": partial(on_one, gpu_partial.own_work),
            "Coders": partial(on_one, gpu_partial.coders),
            "Tests of the rest": partial(tests, device, folder, TESTS),
            "nanoGPT": partial(on_one, gpu_shakespeare.alone),
            "nanoGPT on four ranks": partial(on_ranks, device, 4, gpu_shakespeare.on_four),
            "Codecs": partial(on_one, lambda ranks: ranks.run(gpu_steps.codecs)[0]),
            "Steps on one rank": partial(on_one, gpu_steps.steps),
            f"Steps on {several}": partial(on_ranks, device, max(count, 2), gpu_steps.steps),
            "Kernels": partial(kernels, device, folder),
        }
        sections = {title: section for title, section in sections.items() if is_chosen(title, arguments.only)}
        failed = run(sections, arguments.out)
    if "Local gradients" in sections and "Local gradients" not in failed:
        print(f"The record of the local gradients is {record}")
    print(f"{'Failed: ' + ', '.join(failed) if failed else 'All passed'}. The report is {arguments.out}")
    sys.exit(bool(failed))


def run(sections, out):
    """Write each section's lines to the report as they come. Returns the titles of those that failed."""
    out.parent.mkdir(parents=True, exist_ok=True)
    failed = []
    with out.open("w", encoding="utf-8") as report:
        report.write("synclab's GPU check, format 2. All figures are measured.\n")
        for title, section in sections.items():
            print(f"{title}...", flush=True)
            start = time.monotonic()
            print(f"\n== {title}", file=report, flush=True)
            try:
                for line in section():
                    print(line, file=report, flush=True)
            except Exception:
                traceback.print_exc(file=report)
                failed.append(title)
            outcome = "FAILED" if title in failed else "Done"
            print(f"{outcome} in {time.monotonic() - start:.0f} s", file=report, flush=True)
    return failed


if __name__ == "__main__":
    main()
