"""What an editor and mypy know of the public names."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
from pytorch_lightning.strategies import DDPStrategy
from torch.nn.parallel import DistributedDataParallel

import synclab
from synclab.groups.preflight import parameters_of
from synclab.integrations.lightning.arguments import DDPArguments

SCRIPT = """\
from datetime import timedelta

import lightning.pytorch
import pytorch_lightning

import synclab

pytorch_lightning.Trainer(strategy=synclab.AutoStrategy())
lightning.pytorch.Trainer(strategy=synclab.AutoStrategy(lossy=True, timeout=timedelta(minutes=5)))
pytorch_lightning.Trainer(strategy=synclab.lightning.DiLoCoStrategy(every=50, codec="int8"))
lightning.pytorch.Trainer(strategy=synclab.lightning.SyncStrategy(synclab.algorithms.Auto()))
synclab.GradientSyncStrategy(find_unused_parameters=True).stats()
print(synclab.hf.Trainer, synclab.attach, synclab.enable, synclab.__version__)

synclab.AutoStrategy(lossy="yes")  # arg-type
synclab.lightning.DiLoCoStrategy(every="often")  # arg-type
synclab.AutoStrategy(lossey=True)  # call-arg
synclab.AutoStrategie()  # attr-defined
synclab.lightning.AutoStrategie()  # attr-defined
"""


@pytest.mark.parametrize("algorithm", synclab.algorithms.BY_NAME.values())
def test_a_strategys_types_are_those_of_its_algorithm(algorithm):
    strategy = getattr(synclab, f"{algorithm.__name__}Strategy")
    (arguments,) = get_args(get_type_hints(strategy.__init__)["arguments"])
    expected = {name: parameter.annotation for name, parameter in parameters_of(algorithm).items()}
    assert get_type_hints(arguments) == expected | get_type_hints(DDPArguments)
    assert type(strategy().algorithm) is algorithm


def test_every_argument_of_ddp_has_a_type_unless_lightning_or_the_algorithm_sets_it():
    upstream = {*inspect.signature(DDPStrategy).parameters}
    upstream |= {*inspect.signature(DistributedDataParallel).parameters}
    hooks = {"ddp_comm_hook", "ddp_comm_state", "ddp_comm_wrapper", "model_averaging_period"}
    placement = {"module", "device_ids", "output_device", "process_group", "device_mesh"}
    assert upstream - get_type_hints(DDPArguments).keys() == {*hooks, *placement, "init_sync", "kwargs"}


@pytest.mark.slow
def test_mypy_finds_a_scripts_mistakes_and_nothing_else(tmp_path):
    root = Path(__file__).parents[2]
    script = tmp_path / "train.py"
    script.write_text(SCRIPT)
    # From the repository's root, mypy has the settings and the cache of ``make lint``.
    command = [sys.executable, "-m", "mypy", str(script)]
    environment = os.environ | {"MYPYPATH": str(root / "src")}
    result = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, timeout=900)
    found = re.findall(r"train\.py:(\d+): error: .*\[([a-z-]+)\]$", result.stdout, re.MULTILINE)
    lines = enumerate(SCRIPT.splitlines(), start=1)
    expected = [(str(number), line.partition("# ")[2]) for number, line in lines if "# " in line]
    assert found == expected, result.stdout + result.stderr
