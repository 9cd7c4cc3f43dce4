"""The private names of PyTorch by which a loop is followed. tests/test_upstream.py fails when one changes."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch.optim import Optimizer

from synclab._upstream import shadowed


def after_this_backward(call: Callable[[], None]) -> None:
    """From a gradient hook, have ``call`` run once the backward pass and DDP's all-reduce have ended."""
    queue = torch.autograd.Variable._execution_engine.queue_callback
    # Queued twice, it comes after DDP's own callback, which waits for the last bucket.
    queue(lambda: queue(call))


def before_loss_scaler_steps(optimizer: Optimizer, call: Callable[[], None]) -> AbstractContextManager[None]:
    """A context in which ``call`` runs whenever a ``GradScaler`` is about to take or skip a step.

    A skipped step runs no optimiser hook. But the scaler first tests an attribute of the optimiser, which is
    replaced here by an object that notices the test.
    """
    unscales = bool(getattr(optimizer, "_step_supports_amp_scaling", False))

    class Answer:
        def __bool__(self) -> bool:
            call()
            return unscales

    return shadowed(optimizer, _step_supports_amp_scaling=Answer())
