"""benchmarks/faults.py also times restarts, and has torchrun go on with fewer nodes."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from synclab.faults.restarts import name_of_attempt
from synclab.lab.isolation import isolated
from tests.support import assert_close, one_process


def test_torchrun_restarts_a_killed_job_which_ends_as_one_unbroken_process():
    script = Path(__file__).with_name("restarted_script.py")
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    forked = ["--start-method=fork", "--run-path"]
    command = ["torchrun", "--nproc-per-node=2", "--max-restarts=1", *meeting, *forked, script]
    assert isolated("tests.strategies.test_launching:start_all", "torch", [({}, command)]) == [0]
    for rank in range(2):
        first_step, final = torch.load(f"final{rank}.pt")
        assert first_step == 6
        assert_close(final, one_process(2, 12, "adam"))


def test_each_attempt_agrees_on_a_new_name_whatever_the_store_holds():
    store, names = dist.HashStore(), []
    for size in (3, 2, 4):
        with ThreadPoolExecutor(size) as pool:
            asked = [pool.submit(name_of_attempt, store, r, size, timedelta(minutes=1)) for r in range(size)]
        names.append({each.result() for each in asked})
    assert list(map(len, names)) == [1, 1, 1] and len(set.union(*names)) == 3
    with pytest.raises(RuntimeError, match=r"ranks \[1\] did not start"):
        name_of_attempt(store, 0, 2, timedelta(seconds=0.1))
