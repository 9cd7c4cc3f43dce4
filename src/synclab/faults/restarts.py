"""Lets ranks find each other after torchrun has restarted them."""

import os
import time
import uuid
from datetime import timedelta

import torch.distributed as dist


def store_of_this_attempt(timeout: timedelta) -> dist.Store | None:
    """A store with a fresh key prefix for the process group that is about to start under torchrun.

    torchrun's store outlives a restart, so a rank could otherwise read the address that a peer had in the
    last attempt. Returns None if torchrun's store is not in use, or if the process group exists already.
    """
    if dist.is_initialized() or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return None
    store, rank, size = next(dist.rendezvous("env://", timeout=timeout))
    return dist.PrefixStore(name_of_attempt(dist.PrefixStore("synclab", store), rank, size, timeout), store)


def name_of_attempt(store: dist.Store, rank: int, size: int, timeout: timedelta) -> str:
    """Agree on a random name for this start of the job, through a store that may hold stale keys.

    torchrun's restart count will not do, since it differs between nodes. So each rank posts a fresh random
    question, and rank 0 answers with its own random name, until every rank has acknowledged that name.
    """
    own = uuid.uuid4().hex
    if rank > 0:
        store.set(f"question/{rank}", own)
        name = store.get(f"answer/{own}").decode()
        store.set(f"{name}/{rank}", "")
        return name
    deadline = time.monotonic() + timeout.total_seconds()
    missing = list(range(1, size))
    while True:
        missing = [peer for peer in missing if not store.check([f"{own}/{peer}"])]
        if not missing:
            return own
        if time.monotonic() > deadline:
            raise RuntimeError(f"The ranks {missing} did not start within {timeout.total_seconds():g} s.")
        for peer in missing:
            if store.check([f"question/{peer}"]):
                question = store.get(f"question/{peer}").decode()
                store.set(f"answer/{question}", own)
        time.sleep(0.02)
