"""Saves, restores and seeds the random generators of Python, NumPy and PyTorch together."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def rng_state(device: torch.device) -> dict[str, Any]:
    """The state of this rank's random generators, as tensors and plain values."""
    version, words, gauss = random.getstate()
    kind, keys, *rest = np.random.get_state()
    state = {
        "python": [version, torch.tensor(words), gauss],
        "numpy": [kind, torch.from_numpy(np.array(keys, np.int64)), *rest],
        "cpu": torch.get_rng_state(),
    }
    if device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(device)
    return state


def set_rng_state(state: dict[str, Any], device: torch.device) -> None:
    """Restore what ``rng_state`` returned."""
    version, words, gauss = state["python"]
    random.setstate((version, tuple(words.tolist()), gauss))
    kind, keys, *rest = state["numpy"]
    np.random.set_state((kind, keys.numpy().astype(np.uint32), *rest))
    torch.set_rng_state(state["cpu"])
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Context in which the host's generators start from ``seed``. Their states are restored afterwards."""
    cpu = torch.device("cpu")
    before = rng_state(cpu)
    for set_seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        set_seed(seed % 2**32)
    try:
        yield
    finally:
        set_rng_state(before, cpu)
