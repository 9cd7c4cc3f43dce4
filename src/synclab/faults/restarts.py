"""Lets ranks find each other after torchrun has restarted them."""

import os
import time
import uuid
from datetime import timedelta

import torch.distributed as dist


def store_of_this_attempt(timeout: timedelta) -> dist.Store | None:
    """Under torchrun, keys of its own for a process group that is about to start.

    torchrun's store outlives a restart, so a rank could read the address that a peer had in the last attempt.
    """
    if dist.is_initialized() or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return None
    store, rank, size = next(dist.rendezvous("env://", timeout=timeout))
    return dist.PrefixStore(name_of_attempt(dist.PrefixStore("synclab", store), rank, size, timeout), store)


def name_of_attempt(store: dist.Store, rank: int, size: int, timeout: timedelta) -> str:
    """Any key may be left over, and the nodes count their restarts differently. So each rank asks anew."""
    own = uuid.uuid4().hex
    if rank > 0:
        store.set(f"question/{rank}", own)
        name = store.get(f"answer/{own}").decode()
        store.set(f"{name}/{rank}", "")
        return name
    deadline = time.monotonic() + timeout.total_seconds()
    missing = list(range(1, size))
    while missing := [peer for peer in missing if not store.check([f"{own}/{peer}"])]:
        if time.monotonic() > deadline:
            raise RuntimeError(f"The ranks {missing} did not start within {timeout.total_seconds():g} s.")
        for peer in missing:
            if store.check([f"question/{peer}"]):
                store.set(f"answer/{store.get(f'question/{peer}').decode()}", own)
        time.sleep(0.02)
    return own
