"""Runs the scripts of examples/unchanged as their users would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from synclab.lab.cluster.rank_context import LOOPBACK

EXAMPLES = Path(__file__).parents[2] / "examples" / "unchanged"
SYNCLAB = str(Path(sys.executable).with_name("synclab"))
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]


def run(*command, seconds=300, check=True, **variables):
    """All that the command has printed."""
    offline = {"GLOO_SOCKET_IFNAME": LOOPBACK, "HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": "datasets_cache"}
    finished = subprocess.run(
        list(map(str, command)),
        env=os.environ | offline | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=seconds,
    )
    assert not check or finished.returncode == 0, finished.stdout
    return finished.stdout


def held_out_loss(output):
    return float(re.findall(r"(?:held-out loss|eval_loss +=) +([\d.]+)", output)[-1])
