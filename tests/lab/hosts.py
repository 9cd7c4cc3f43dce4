"""Emulated hosts that share no folder, and whose names resolve to loopback, as Debian's do by default."""

import ctypes
import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.support import HANG_SECONDS, SYNCLAB

_NEW_HOST_NAME = 0x04000000


def torchrun(context, devices, words, prefixes=((), ())):
    """For ``on_ranks``: start ``synclab WORDS`` as the manual says to, in the folder hostN."""
    node = context.worker.node
    folder = Path(f"host{node}").resolve()
    folder.mkdir(exist_ok=True)
    assert ctypes.CDLL(None).unshare(_NEW_HOST_NAME) == 0
    socket.sethostname("localhost")
    environment = {name: value for name, value in os.environ.items() if "SOCKET_IFNAME" not in name}
    command = [
        "timeout",
        str(HANG_SECONDS - 10),
        *prefixes[node],
        sys.executable,
        "-m",
        "torch.distributed.run",
    ]
    command += [f"--nnodes={len(devices)}", f"--nproc-per-node={devices[node]}", f"--node-rank={node}"]
    command += ["--master-addr=10.100.0.1", "--no-python", SYNCLAB, *words]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
