"""The examples, under the real torchrun."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from synclab.lab.cluster.rank_context import LOOPBACK
from tests.support import HANG_SECONDS, ROOT

# One pair of ranks runs them all, since importing takes longer than training.
SCRIPT = """
import runpy, sys
sys.path.insert(0, {folder!r})
for name in ("plain_loop", "plain_loop", "with_fabric", "with_accelerate"):
    runpy.run_path(f"{folder}/{{name}}.py")
    assert name != "plain_loop" or "pytorch_lightning" not in sys.modules
"""


@pytest.mark.slow
def test_the_plain_loop_trains_and_resumes_and_so_do_fabric_and_accelerate():
    Path("all.py").write_text(SCRIPT.format(folder=str(ROOT / "examples")))
    launch = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    finished = subprocess.run(
        [sys.executable, "-m", *launch, "--local-addr=127.0.0.1", "all.py"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK},
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert finished.returncode == 0, finished.stderr
    # The second run of the plain loop finds all its epochs done.
    last = re.findall(r"epoch 4: accuracy (\S+)", finished.stdout)
    assert len(last) == 3 and min(map(float, last)) > 0.85
