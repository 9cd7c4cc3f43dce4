"""benchmarks/faults.py restarts jobs under the real torchrun."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch.distributed as dist

from synclab.faults.restarts import name_of_attempt


def test_each_attempt_agrees_on_a_new_name_whatever_the_store_holds():
    store, names = dist.HashStore(), []
    for size in (3, 2, 4):
        with ThreadPoolExecutor(size) as pool:
            asked = [pool.submit(name_of_attempt, store, r, size, timedelta(minutes=1)) for r in range(size)]
        names.append({each.result() for each in asked})
    assert list(map(len, names)) == [1, 1, 1] and len(set.union(*names)) == 3
    with pytest.raises(RuntimeError, match=r"ranks \[1\] did not start"):
        name_of_attempt(store, 0, 2, timedelta(seconds=0.1))
