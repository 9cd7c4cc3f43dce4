"""Every use of a private Lightning or PyTorch name. Each has a test in tests/test_upstream.py."""

from functools import partial
from typing import Any

from torch import nn
from torch.nn.parallel import DistributedDataParallel


def end_lockstep(trainer: Any) -> None:
    """Stop the SIGTERM broadcast that Lightning makes before every batch.

    Its signal handler broadcasts too, and would now pair with the wrong collective. The replacement
    passes the signal to the launcher's children, and each rank stops after its current batch.
    """
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = _do_nothing
    trainer._signal_connector._sigterm_notifier_fn = partial(_note_sigterm, trainer)


def _do_nothing() -> None:
    pass


def _note_sigterm(trainer: Any, signum: int, _frame: object) -> None:
    if not trainer.received_sigterm and trainer.strategy.launcher is not None:
        trainer.strategy.launcher.kill(signum)
    trainer._signal_connector.received_sigterm = True


def detach_reducer(wrapper: DistributedDataParallel) -> None:
    """Make a DDP wrapper stop reacting to gradients, so that another can take its place."""
    wrapper._remove_autograd_hooks()


def names_ddp_ignores(module: nn.Module) -> set[str]:
    return set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
