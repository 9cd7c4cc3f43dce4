"""``synclab wrap``, started as users start it."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from synclab.lab import cli
from tests.support import HANG_SECONDS
from tests.wrap.front_ends import SYNCLAB, run

# It starts its own ranks, under a shell that has started it, and ends without destroying its process group.
SPAWNING = """
import os, sys, torch, torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP

def train(rank):
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/meeting", rank=rank, world_size=2)
    torch.manual_seed(rank)
    model = DDP(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(7):
        model(torch.randn(8, 4)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"before {model.module.weight.sum():.6f}", flush=True)
    print(f"saved {model.state_dict()['module.weight'].sum():.6f}", flush=True)

if __name__ == "__main__":
    torch.multiprocessing.start_processes(train, nprocs=2, start_method=sys.argv[1])
"""
ALONE = """
import torch
weight = torch.zeros(1, requires_grad=True)
torch.optim.SGD([weight]).step()
print("stepped", flush=True)
"""
UNCHANGED = """
import pytorch_lightning, torch._dynamo, transformers.trainer
from pytorch_lightning.trainer.connectors.accelerator_connector import _AcceleratorConnector
owners = torch, torch.distributed, torch.nn.Module, torch.nn.parallel.DistributedDataParallel
owners += torch.utils.data.DataLoader, transformers.Trainer, _AcceleratorConnector

def functions():
    return [{name: each for name, each in vars(owner).items() if callable(each)} for owner in owners]

before = functions()
import synclab
synclab.algorithms, synclab.attach, synclab.enable, synclab.AutoStrategy
assert [{name: now[name] for name in then} for now, then in zip(functions(), before)] == before
synclab.enable()
assert all(now != then for now, then in zip(functions(), before))
"""


def values(word, output):
    """The ranks' lines may run into each other."""
    return set(re.findall(rf"{word} (-?[\d.]+)", output))


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.slow(keep="fork")
def test_it_reaches_the_ranks_that_a_command_starts(start, tmp_path):
    Path("train.py").write_text(SPAWNING)
    options = "--algorithm", "local_sgd", "--set", "every=5", "--set", "overlap=false"
    output = run(
        SYNCLAB, "wrap", *options, "sh", "-c", f"'{sys.executable}' train.py {start}", TMPDIR=str(tmp_path)
    )
    assert output.count("synclab") == 1
    assert "DistributedDataParallel(Linear) now synchronises with LocalSGD(every=5)." in output
    assert len(values("before", output)) == 2 and len(values("saved", output)) == 1
    assert not list(tmp_path.glob("synclab-wrap-*"))


def test_a_process_that_never_trains_loads_no_library_and_keeps_its_own_sitecustomize():
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("MARK = 'mine'")
    script = "import sys, sitecustomize; print(sitecustomize.MARK, {'torch', 'numpy'} & sys.modules.keys())"
    output = run(SYNCLAB, "wrap", "--lossy", "--", sys.executable, "-c", script, PYTHONPATH="own")
    assert "mine set()" in output and "had anything to take over" in output


@pytest.mark.slow
def test_a_script_that_trains_without_ddp_is_told_at_its_first_step():
    output = run(SYNCLAB, "wrap", sys.executable, "-c", ALONE)
    assert output.count("synclab:") == 1
    assert output.index("synclab.attach") < output.index("stepped")


def test_it_passes_on_signals_and_the_exit_status():
    script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen([SYNCLAB, "wrap", "sh", "-c", script], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(HANG_SECONDS) == 7


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--lossy", "Name a command"),
        ("train.py", "Write `python train.py`"),
        ("--algorithm dilico true", "Did you mean 'diloco'"),
        ("--algorithm diloco --lossy true", "Unknown DiLoCo argument 'lossy'"),
        ("--algorithm DiLoCo --set every=0 true", "every must be 1 or more"),
        ("--algorithm pathlib:Path true", "a subclass of Algorithm"),
        ("--algorithm missing:Class true", "No module named 'missing'"),
        ("--set every true", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named_before_the_command_runs(words, message, capsys, monkeypatch):
    def execute(program, *_):
        assert program == "train.py"
        raise FileNotFoundError(2, "No such file or directory")

    monkeypatch.setattr(os, "execvpe", execute)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert cli.main(["wrap", *words.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_importing_synclab_changes_no_framework():
    run(sys.executable, "-c", UNCHANGED)


@pytest.mark.slow
def test_the_trainer_may_be_the_first_import_where_a_secret_is_set():
    run(sys.executable, "-c", "import synclab, transformers.trainer", SYNCLAB_SECRET="0" * 16)


def test_the_library_works_without_lightning():
    script = (
        "import sys; sys.modules.update(lightning=None, pytorch_lightning=None, lightning_fabric=None)\n"
        "from synclab import *; enable(); import synclab.integrations.ddp.stand_in; print('enabled')\n"
        "synclab.AutoStrategy"
    )
    output = run(sys.executable, "-c", script, check=False)
    assert "enabled" in output and "pip install '.[lightning]'" in output
